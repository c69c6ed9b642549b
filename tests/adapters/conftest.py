import secrets

import pytest


@pytest.fixture(params=["local", "ram", "gs"])
def root(request):
    """An empty place on each store, without a final slash."""
    if request.param == "local":
        return str(request.getfixturevalue("tmp_path"))
    if request.param == "ram":
        return f"ram://{secrets.token_hex(6)}"
    return request.getfixturevalue("server").url("root")
