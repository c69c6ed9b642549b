"""Which filesystem the bridge picks, and what it makes of a careless one."""

import importlib
import secrets
import sys
import traceback

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import tffs
from tffs import errors

registry = importlib.import_module("fsspec.registry")


@pytest.fixture(autouse=True)
def _own_fsspec_registry():
    before = [(table, dict(table)) for table in (registry._registry, registry.known_implementations)]
    yield
    for table, content in before:
        table.clear()
        table.update(content)


def serve(**methods):
    """A new scheme, served by a filesystem with these methods."""
    scheme = f"x{secrets.token_hex(4)}"
    fsspec.register_implementation(scheme, type("Careless", (fsspec.AbstractFileSystem,), methods))
    return scheme


def test_unknown_scheme_lists_those_there_are():
    with pytest.raises(errors.UnimplementedError, match=r"unknown scheme 'nowhere'.*file, .*gcs, .*gs, .*ram"):
        tffs.exists("nowhere://a")


def test_fsspecs_name_for_tffs_does_not_go_through_the_bridge():
    assert tffs.filesystem("tffs+ram") is tffs.filesystem("ram")
    with pytest.raises(errors.UnimplementedError, match="unknown scheme 'nowhere'"):
        tffs.exists("tffs+nowhere://a")


@pytest.mark.parametrize(("scheme", "package"), [("az", "adlfs"), ("gcsfs", "gcsfs")])
def test_missing_package_is_named(monkeypatch, scheme, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(errors.UnimplementedError, match=f"needs the package {package}"):
        tffs.filesystem(scheme, unused=True)


def test_scheme_that_fsspec_hands_to_tffs_does_not_loop(memory):
    fsspec.register_implementation("memory", type(tffs.fsspec.filesystem("memory")), clobber=True)
    assert not issubclass(fsspec.get_filesystem_class("memory"), MemoryFileSystem)
    tffs.filesystem("memory", global_store=True).write_bytes(f"{memory}/a", b"once")
    assert MemoryFileSystem().cat_file(f"{memory}/a") == b"once"


def test_scheme_that_only_tffs_would_serve_does_not_loop():
    fsspec.register_implementation("mirror", tffs.fsspec.RamFileSystem)
    with pytest.raises(errors.UnimplementedError, match="back to tffs"):
        tffs.exists("mirror://a")


def test_gcsfs_scheme_is_gcsfs_after_tffs_took_over_gs(server):
    tffs.fsspec.install("gs")
    server.put("a", b"x")
    fs = tffs.filesystem("gcsfs", token="anon", endpoint_url=server.endpoint)
    assert fs.read_bytes(f"gcsfs://{server.bucket}/a") == b"x"
    assert "gcsfs" in server.log.downloads[0].headers["User-Agent"]


@pytest.mark.parametrize(
    ("failure", "kind"), [(TimeoutError, errors.UnavailableError), (PermissionError, errors.PermissionDeniedError)]
)
def test_failure_dressed_as_missing_is_still_a_failure(failure, kind):
    def info(self, path):
        try:
            raise failure("the real cause")
        except OSError:
            raise FileNotFoundError(path) from None

    tffs.configure(retry_deadline=0)
    with pytest.raises(kind, match="the real cause"):
        tffs.exists(f"{serve(info=info)}://a")


def test_missing_key_file_is_not_a_missing_path(tmp_path):
    scheme = serve(__init__=lambda self: (tmp_path / "key.json").read_text())
    with pytest.raises(errors.InvalidArgumentError, match=r"cannot be set up.*key\.json"):
        tffs.exists(f"{scheme}://a")


def test_librarys_own_error_is_wrapped_without_the_settings_secrets():
    def info(self, path):
        raise RuntimeError(f"rejected {self.storage_options}")

    scheme, password = serve(info=info), secrets.token_hex(8)
    fs = tffs.filesystem(scheme, region="north", client_kwargs={"password": password})
    with pytest.raises(errors.UnknownError, match=r"Careless raised RuntimeError.*north") as caught:
        fs.stat(f"{scheme}://a")
    assert password not in "".join(traceback.format_exception(caught.value))


def test_short_read_is_an_error():
    scheme = serve(
        info=lambda self, path: {"name": path, "type": "file", "size": 10, "ETag": "1"},
        cat_file=lambda self, path, start, end: b"01234"[start:end],
    )
    with pytest.raises(errors.PluginError, match="ended a body at byte 5"):
        tffs.read_bytes(f"{scheme}://a")
