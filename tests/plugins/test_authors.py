"""The plugins of docs/plugins.md: what they get for free, and what happens when they go wrong."""

import random
import threading
import types
from dataclasses import replace

import pytest

import tffs
from tests.plugins import manual
from tffs import errors
from tffs.plugin import Download, Stat

DATA = random.Random(0).randbytes(8 << 20)
METHODS = {"stat", "read", "list", "create", "delete"}


@pytest.fixture
def page():
    module = types.ModuleType("tffs_blobs")
    exec(manual.files()["tffs_blobs.py"], vars(module))
    tffs.register("blobs", module.BlobDriver)
    tffs.register("blobs-ro", module.BlobReader)
    tffs.configure(retry_delay=0.001)
    return module


def intercept(monkeypatch, owner, name, around):
    """Have `around(real, *args)` answer in place of a method."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda self, *args: around(lambda: real(self, *args), *args))


def test_the_plugins_have_three_and_five_methods(page):
    def methods(kind):
        return {name for name, value in vars(kind).items() if callable(value)}

    assert methods(page.BlobReader) == {"stat", "read", "list"}
    assert methods(page.BlobReader) | methods(page.BlobDriver) == METHODS


@pytest.mark.parametrize("scheme", ["blobs", "blobs-ro"])
def test_second_read_comes_from_the_cache(page, scheme):
    tffs.configure(stat_ttl=600)
    page.put_blob("a", DATA)
    assert tffs.read_bytes(f"{scheme}://a") == DATA
    before = tffs.stats()

    assert tffs.read_bytes(f"{scheme}://a") == DATA
    assert tffs.stat(f"{scheme}://a").size == len(DATA)
    after = tffs.stats()
    assert after["requests"] == before["requests"] > 0
    assert after["hits"] > before["hits"]
    assert after["stat_hits"] > before["stat_hits"]


def test_scan_reads_ahead_in_parallel(page, monkeypatch):
    lock, waiting, overlapped = threading.Lock(), [], threading.Event()

    def hold_until_another_comes(real, path, options):
        if options.start >= len(DATA) // 2:
            with lock:
                waiting.append(options)
                if len(waiting) == 2:
                    overlapped.set()
            assert overlapped.wait(30)
        return real()

    intercept(monkeypatch, page.BlobReader, "read", hold_until_another_comes)
    page.put_blob("a", DATA)
    with tffs.open("blobs-ro://a", "rb") as file:
        assert b"".join(iter(lambda: file.read(64 << 10), b"")) == DATA
    assert overlapped.is_set()


@pytest.mark.parametrize("method", sorted(METHODS))
def test_outage_is_retried(page, monkeypatch, method):
    failures = [ConnectionResetError(), TimeoutError()]

    def flaky(real, *args):
        if failures:
            raise failures.pop()
        return real()

    intercept(monkeypatch, page.BlobDriver, method, flaky)
    tffs.write_bytes("blobs://d/a", b"x")
    assert (tffs.read_bytes("blobs://d/a"), tffs.listdir("blobs://d")) == (b"x", ["a"])
    tffs.remove("blobs://d/a")
    assert (page.BLOBS, tffs.stats()["retries"]) == ({}, 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda: tffs.open("blobs-ro://d/new", "w"),
        lambda: tffs.open("blobs-ro://d/a", "ab"),
        lambda: tffs.write_bytes("blobs-ro://d/a", b""),
        lambda: tffs.remove("blobs-ro://d/a"),
        lambda: tffs.makedirs("blobs-ro://d/new"),
        lambda: tffs.rmdir("blobs-ro://d"),
        lambda: tffs.rmtree("blobs-ro://d"),
        lambda: tffs.copy("blobs-ro://d/a", "blobs-ro://d/new"),
        lambda: tffs.rename("blobs-ro://d/a", "blobs://moved"),
    ],
)
def test_read_only_plugin_says_so(page, change):
    blob = page.put_blob("d/a", b"kept")
    with pytest.raises(errors.UnimplementedError, match=r"blobs-ro://d.*read-only.*BlobReader"):
        change()
    assert list(page.BLOBS.items()) == [("d/a", blob)]


class OwnError(Exception):
    pass


def fail(*args):
    raise OwnError("its own")


def half_then_fail(download):
    yield b"WRO"
    fail()


FAULTS = {
    "stat raises": ("stat", fail),
    "stat gives None": ("stat", lambda stat: None),
    "stat of another path": ("stat", lambda stat: replace(stat, path="other")),
    "negative size": ("stat", lambda stat: replace(stat, size=-1)),
    "no version": ("stat", lambda stat: replace(stat, version=None)),
    "read raises": ("read", fail),
    "read gives bytes": ("read", lambda download: b"WRONG"),
    "body of text": ("read", lambda download: replace(download, body=["WRONG"])),
    "body is bytes itself": ("read", lambda download: replace(download, body=b"WRONG")),
    "body is None": ("read", lambda download: replace(download, body=None)),
    "body too long": ("read", lambda download: replace(download, body=[b"WRONG", b"!"])),
    "body empty": ("read", lambda download: replace(download, body=[])),
    "body raises halfway": ("read", lambda download: replace(download, body=half_then_fail(download))),
    "download without a stat": ("read", lambda download: Download(stat=None, body=[b"WRONG"])),
    "list raises": ("list", fail),
    "list gives None": ("list", lambda entries: None),
    "list gives names": ("list", lambda entries: ["a"]),
    "list gives bare paths": ("list", lambda entries: [Stat(path="a", size=1, version="wrong")]),
    "list goes too deep": ("list", lambda entries: [Stat(path="d/e/f", size=1, version="wrong")]),
    "create raises": ("create", fail),
    "create gives None": ("create", lambda upload: None),
}
CALLS = {
    "stat": lambda: tffs.stat("blobs://d/a"),
    "read": lambda: tffs.read_bytes("blobs://d/a"),
    "list": lambda: tffs.listdir("blobs://d"),
    "create": lambda: tffs.write_bytes("blobs://d/a", b"WRONG"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_names_the_plugin_and_poisons_no_cache(page, monkeypatch, fault):
    tffs.configure(stat_ttl=600)
    method, spoil = FAULTS[fault]
    page.put_blob("d/a", b"right")
    with monkeypatch.context() as patch:
        intercept(patch, page.BlobDriver, method, lambda real, *args: spoil(real()))
        with pytest.raises(errors.PluginError, match=r"blobs://d.*tffs_blobs\.BlobDriver") as caught:
            CALLS[method]()

    assert isinstance(caught.value.__cause__, OwnError) == ("raises" in fault)
    assert not tffs.exists("blobs://d/e/f")
    assert tffs.stat("blobs://d/a").size == 5
    assert tffs.read_bytes("blobs://d/a") == b"right"


def test_commit_that_returns_nothing_leaves_no_stale_stat(page, monkeypatch):
    tffs.configure(stat_ttl=600)
    tffs.write_bytes("blobs://a", b"old")
    assert tffs.read_bytes("blobs://a") == b"old"
    intercept(monkeypatch, page.BlobUpload, "commit", lambda real: real() and None)
    with pytest.raises(errors.PluginError, match="BlobDriver"):
        tffs.write_bytes("blobs://a", b"newer")
    assert tffs.read_bytes("blobs://a") == b"newer"
