import pytest

import tffs
from tests.conformance import minimal
from tffs import _registry


@pytest.fixture
def serve(monkeypatch):
    """Register a driver for this test alone, and give a root in it."""
    monkeypatch.setattr(_registry, "_drivers", dict(_registry._drivers))
    monkeypatch.setattr("tffs_ram._memories", {})

    def register(driver):
        tffs.register("kit", driver, replace=True)
        return "kit://top/root"

    yield register
    minimal.FILES.clear()
