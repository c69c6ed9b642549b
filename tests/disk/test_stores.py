"""Which stores and files are cached, that none is taken for another, and that the first layout stays readable."""

import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import pytest

import tffs
from tests.disk.conftest import entries
from tests.support.faults import Status
from tests.support.server import Server
from tffs._base import process, registry
from tffs._cache.disk import layout
from tffs.errors import InvalidArgumentError
from tffs.plugin import Download, Driver, Stat

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def plugin(monkeypatch):
    """Registers a remote driver of API version 1, whose every file has `content` and `fields`."""

    class Plugin(Driver):
        api_version, remote = 1, True
        scheme, content, fields, reads = f"p{uuid.uuid4().hex}", b"one", Stat(path="", version="1"), 0

        def __init__(self, context, password=None):
            super().__init__(context)

        def stat(self, path):
            return replace(self.fields, path=path, size=len(self.content))

        def read(self, path, options):
            Plugin.reads += 1
            return Download(stat=self.stat(path), body=[self.content[options.start : options.stop]])

        def list(self, path, options):
            return []

    monkeypatch.setattr(registry, "_drivers", dict(registry._drivers))
    tffs.register(Plugin.scheme, Plugin)
    return Plugin


def read_anew(plugin, **settings):
    process.reset()
    return tffs.filesystem(plugin.scheme, **settings).read_bytes(f"{plugin.scheme}://b/f")


def test_a_plugin_is_cached_by_its_settings_and_they_stay_off_the_disk(plugin, cache):
    plugin.fields = Stat(path="", version="1", mtime_ns=5)
    assert read_anew(plugin, password="hunter2") == read_anew(plugin, password="hunter2") == b"one"
    assert plugin.reads == 1
    plugin.content = b"two"
    assert read_anew(plugin, password="other") == b"two"
    assert not any(b"hunter2" in path.read_bytes() for path in entries(cache))


@pytest.mark.parametrize("times", [(0, 0), (5, 6)])
def test_two_processes_stores_in_memory_are_not_confused(plugin, times):
    for content, mtime_ns in zip([b"one", b"two"], times, strict=True):
        plugin.content, plugin.fields = content, Stat(path="", version="1", mtime_ns=mtime_ns)
        assert read_anew(plugin) == content


def test_a_stated_identity_is_trusted_whatever_the_settings(plugin):
    plugin.cache_identity = lambda self: "host"
    assert read_anew(plugin, password=object()) == read_anew(plugin) == b"one"
    assert plugin.reads == 1


@pytest.mark.parametrize("reason", ["driver", "stat", "setting"])
def test_what_opts_out_leaves_nothing_on_disk(plugin, cache, reason):
    plugin.content = bytes(3 << 20)
    plugin.fields = Stat(path="", version="1", mtime_ns=5, cacheable=reason != "stat")
    if reason == "driver":
        plugin.cache_identity = lambda self: None
    password = object() if reason == "setting" else None
    assert read_anew(plugin, password=password, immutable=f"{plugin.scheme}://") == plugin.content
    assert entries(cache) == []


def test_fsspecs_memory_is_not_cached(cache):
    tffs.write_bytes(url := f"memory://{uuid.uuid4().hex}", b"x")
    assert (tffs.read_bytes(url), entries(cache)) == (b"x", [])
    tffs.remove(url)


def test_two_endpoints_with_the_same_name_are_told_apart(server, emulator):
    server.put("f", b"here")
    tffs.configure(immutable=server.url())
    assert tffs.read_bytes(server.url("f")) == b"here"
    with Server(emulator.endpoint) as other:
        other.faults.add(Status(404), times=100)
        with pytest.raises(FileNotFoundError):
            tffs.filesystem("gs", endpoint=other.endpoint, anonymous=True).read_bytes(server.url("f"))


@pytest.mark.parametrize("name", ["immutable", "disk_cache", "disk_cache_size"])
def test_a_plugin_keeps_a_setting_that_it_had_first(plugin, name):
    def named(self, context, immutable=False, disk_cache=False, disk_cache_size=False):
        got.append({"immutable": immutable, "disk_cache": disk_cache, "disk_cache_size": disk_cache_size}[name])

    got = []
    tffs.configure(immutable="gs://bucket/")
    plugin.__init__ = named
    tffs.filesystem(plugin.scheme), tffs.filesystem(plugin.scheme, **{name: True})
    plugin.__init__ = lambda self, context, **settings: got.append(settings)
    tffs.filesystem(plugin.scheme, **{name: 7})
    assert got == [False, True, {name: 7}]
    with pytest.raises(InvalidArgumentError, match=name):
        tffs.filesystem("gs", **{name: True})


FIRST_LAYOUT = Path(__file__).with_name("first_layout")


def test_the_first_layout_is_read_without_a_request(cache):
    """Never make the fixture again. A release with another layout has to read it, or leave it and fetch the files."""
    shutil.copytree(FIRST_LAYOUT, cache)
    fs = tffs.filesystem("gs", endpoint="http://127.0.0.1:1", anonymous=True, immutable="gs://fixture/")
    assert fs.read_bytes("gs://fixture/small.txt") == b"the first layout\n"
    assert fs.stat("gs://fixture/small.txt").metadata == {"colour": "blue"}
    assert fs.read_bytes("gs://fixture/empty") == b""
    assert fs.stat("gs://fixture/large \u2603").size == layout.CHUNK + 70_000
    assert fs.read_ranges("gs://fixture/large \u2603", [(-70_000, None)]) == [b"0123456789" * 7000]
    assert [fs.read_bytes(f"gs://fixture/packed/{n}") for n in range(3)] == [b"packed %d\n" % n for n in range(3)]
    assert tffs.stats()["requests"] == 0
