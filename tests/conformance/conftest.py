import pytest

import tffs
from tests.conformance import complete, minimal
from tffs._base import registry


@pytest.fixture
def serve(monkeypatch):
    """Register a driver for this test alone, and give a root in it."""
    monkeypatch.setattr(registry, "_drivers", dict(registry._drivers))
    monkeypatch.setattr("tffs_ram._memories", {})

    def register(driver):
        tffs.register("kit", driver, replace=True)
        return "kit://top/root"

    yield register
    minimal.FILES.clear()
    complete.UNFINISHED.clear()
