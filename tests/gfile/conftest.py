import subprocess
import sys
import uuid

import pytest

import tffs
from tffs_ram import RamDriver


@pytest.fixture(params=["disk", "ram", "gs"])
def root(request):
    """An empty directory in each store."""
    if request.param == "disk":
        return str(request.getfixturevalue("tmp_path"))
    return request.getfixturevalue("server").url("top") if request.param == "gs" else f"ram://{uuid.uuid4().hex}"


@pytest.fixture
def python(pytestconfig):
    """Run a program in a new interpreter, and return the finished process."""

    def run(program, *arguments):
        command = [sys.executable, "-c", program, *map(str, arguments)]
        done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=100)
        assert done.returncode == 0, done.stderr
        return done

    return run


class Plain(RamDriver):
    """A store with no preconditions, which therefore cannot append."""

    api_version = 1
    supports_if_absent = supports_if_version = False


@pytest.fixture
def plain():
    tffs.register("gfile-plain", Plain, replace=True)
    return f"gfile-plain://{uuid.uuid4().hex}"
