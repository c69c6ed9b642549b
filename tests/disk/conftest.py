import logging
import os

import pytest

from tests.cli.conftest import cli  # noqa: F401 - a fixture
from tests.core.conftest import settled
from tffs._base import process

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Turns the disk cache on, for this process and its children, in a directory that does not exist yet."""
    monkeypatch.setenv("TFFS_DISK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def anew(server, monkeypatch):
    """Go on as a new process would, with these variables and an empty log of requests."""

    def anew(**variables):
        if process.active is not None:
            settled()
        for name, value in variables.items():
            monkeypatch.setenv(f"TFFS_{name.upper()}", str(value))
        process.reset()
        server.log.clear()

    return anew


@pytest.fixture
def warned(caplog):
    return lambda: [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def downloaded(server):
    return sum(record.bytes_out for record in server.log.downloads if record.status in (200, 206))


def entries(cache):
    return sorted(path for path in cache.glob("tffs-cache-1/??/*") if len(path.name) == 32)


def space(cache):
    """As `du` counts it, or by the files' sizes where that is more."""
    found = [os.stat(path) for path in (cache, *cache.rglob("*"))]
    return sum(max(each.st_size, 512 * each.st_blocks) for each in found)
