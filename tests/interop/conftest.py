import fsspec
import pytest


@pytest.fixture
def fs(server):
    return fsspec.filesystem("tffs")


@pytest.fixture
def top(server):
    """pyarrow would resolve a plain gs:// by itself."""
    return f"tffs://{server.bucket}"


@pytest.fixture
def frame():
    import pandas

    rows = range(300)
    return pandas.DataFrame({"n": rows, "half": [n / 2 for n in rows], "kind": [f"k{n % 3}" for n in rows]})
