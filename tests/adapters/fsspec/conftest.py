import secrets

import fsspec
import pytest


@pytest.fixture
def gs(server):
    return fsspec.filesystem("tffs+gs")


@pytest.fixture(params=["gs", "ram"])
def place(request):
    """A filesystem, and an empty directory in it."""
    if request.param == "gs":
        return request.getfixturevalue("gs"), request.getfixturevalue("server").bucket
    return fsspec.filesystem("tffs+ram"), f"place-{secrets.token_hex(6)}"
