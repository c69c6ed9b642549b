import secrets

import pytest


@pytest.fixture
def place(request, tmp_path):
    """Give a path that does not exist yet, on "local", "ram" or "gs"."""

    def new(kind):
        name = secrets.token_hex(4)
        if kind == "gs":
            return request.getfixturevalue("server").url(name)
        return f"ram://{name}/tree" if kind == "ram" else str(tmp_path / name)

    return new
