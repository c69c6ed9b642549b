"""Stores for the bridge to reach, all on loopback, and a registry that each test leaves as it found it."""

import secrets

import fsspec
import pytest

import tffs
from tests.plugins.web import Web
from tffs import _mounts
from tffs._base import registry


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_drivers", dict(registry._drivers))
    yield
    registry.claims.cache_clear()
    _mounts._defaults.clear()


@pytest.fixture
def memory():
    root = f"memory://{secrets.token_hex(6)}"
    yield root
    other = fsspec.filesystem("memory")
    if other.exists(root):
        other.rm(root, recursive=True)


@pytest.fixture
def local(tmp_path):
    """A blocking filesystem with real directories, as sftp and HDFS are."""
    return f"local://{tmp_path}"


@pytest.fixture(scope="session")
def moto():
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield {"endpoint_url": "http://{}:{}".format(*server.get_host_and_port()), "key": "test-key", "secret": "hush-hush"}
    server.stop()


@pytest.fixture
def s3(moto):
    bucket = f"bucket-{secrets.token_hex(6)}"
    fsspec.filesystem("s3", **moto).mkdir(bucket)
    tffs.configure("s3", **moto)
    return f"s3://{bucket}"


@pytest.fixture
def gcsfs(server):
    pytest.importorskip("gcsfs")
    tffs.configure("gcsfs", token="anon", endpoint_url=server.endpoint)
    return f"gcsfs://{server.bucket}"


@pytest.fixture
def web():
    with Web() as running:
        yield running
