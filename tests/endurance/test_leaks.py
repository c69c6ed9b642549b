"""What a program drops is freed at once, with the garbage collector off, and what it keeps stays small."""

import asyncio
import gc
import gzip
import os
import tracemalloc
from functools import partial

import pytest

import tffs
from tests.endurance.stores import on_remote_stores, until
from tests.faults.helpers import SMALL, together, write
from tests.promises import adapters
from tests.support.faults import Gate, Status
from tffs._base import process
from tffs_gcs._transport import origin

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _without_the_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def connections(server):
    """Those that the server has open. Its other clients are few."""
    return len(server.proxy._accepted)


def by_api(url, **settings):
    fs = tffs.filesystem("gs", **settings)
    assert (fs.read_bytes(url), fs.exists(f"{url}-not"), fs.write_bytes(f"{url}-new", b"")) == (SMALL, False, 0)
    assert len(fs.listdir(url.rpartition("/")[0])) == 2


def by_fsspec(url, **settings):
    fs = tffs.fsspec.filesystem("gs", **settings)
    with fs.open(url) as file:
        assert (file.read(), fs.exists(f"{url}-not")) == (SMALL, False)


def by_aio(url, **settings):
    async def use():
        fs = await tffs.aio.filesystem("gs", **settings)
        async with fs.open(url, "rb") as file:
            assert await file.read() == SMALL
        assert [data async for data in fs.read_many([url])] == [SMALL]
        with pytest.raises(FileNotFoundError):
            await fs.stat(f"{url}-not")

    asyncio.run(use())


@pytest.mark.parametrize("use", [by_api, by_fsspec, by_aio])
def test_filesystems_that_are_dropped_are_freed(server, transport, use):
    server.put("file", SMALL)
    before = connections(server)
    for number in range(24):
        use(server.url("file"), timeout=20 + number)
    until(lambda: len(process.current().stores) <= 18)
    until(lambda: connections(server) - before <= 2 * 18)


def test_filesystems_that_are_kept_share_one_limit_on_idle_connections(server, transport, monkeypatch):
    monkeypatch.setattr(origin, "_MOST_IDLE", 8)
    server.put_many(map(str, range(4)))
    before, kept = connections(server), [tffs.filesystem("gs", timeout=20 + number) for number in range(10)]
    for fs in kept:
        gate = server.faults.add(Gate(), times=4)
        together(
            lambda n, fs=fs, gate=gate: fs.stat(server.url(str(n))) if n < 4 else (gate.wait(4), gate.release()), 5
        )
    until(lambda: connections(server) - before <= 8 + 4)


@pytest.mark.parametrize("store", ["curl"], indirect=True)
def test_the_collector_does_not_close_a_socket_that_libcurl_still_uses(store, monkeypatch):
    from tffs_gcs._transport import libcurl

    def close(handle, close=libcurl.Handle.close):
        numbers.append(handle.socket.fileno())
        close(handle)

    assert not tffs.exists(f"{store.root}/file")
    numbers, cycle = [], [tffs.filesystem("gs")._mount.store._driver._client.origin.take()]
    monkeypatch.setattr(libcurl.Handle, "close", close)
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert numbers
    assert -1 not in numbers


def test_fsspec_still_gives_one_instance_for_one_set_of_options():
    kept = tffs.fsspec.filesystem("ram", timeout=1)
    for number in range(40):
        tffs.fsspec.filesystem("ram", timeout=2 + number)
    assert tffs.fsspec.filesystem("ram", timeout=1) is kept


def _is_light(before):
    gc.collect(1)
    return tracemalloc.get_traced_memory()[0] - before < MIB


def weight_of_errors(calls):
    """The calls whose kept error holds more than a little memory."""
    heavy, kept = {}, []
    with pytest.raises(OSError):
        next(iter(calls.values()))()
    tffs.flush_caches()
    tracemalloc.start()
    try:
        for name, call in calls.items():
            before = tracemalloc.get_traced_memory()[0]
            try:
                kept.append(call())
            except OSError as error:
                kept.append(error)
            assert isinstance(kept[-1], OSError), name
            tffs.flush_caches()
            until(lambda: not process.current().pool.busy)
            try:
                until(partial(_is_light, before), 10)  # the server, in this process, may still be sending
            except AssertionError:
                heavy[name] = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
    return heavy


@on_remote_stores
def test_the_error_of_a_read_keeps_no_buffer(store, tmp_path):
    def body(data):
        if data.endswith(b"end"):
            raise PermissionError("no")
        return [data]

    url, size = f"{store.root}/file", 3 * MIB
    tffs.configure(block_size=64 << 10)
    tffs.write_bytes(url, bytes(size - 3) + b"end")
    tffs.write_bytes(f"{url}-good", bytes(size // 2))
    if store.server:
        store.server.faults.add(Status(403), where=lambda each: str(each.range).endswith(str(size - 1)), times=None)
    else:
        store.plugin.body = staticmethod(body)
    calls = {
        "read_text": lambda: tffs.read_text(url),
        "read(n)": lambda: adapters.read_through(tffs.open(url, "rb"), 0, size),
        "read_ranges": lambda: tffs.read_ranges(url, [(0, size - 100), (size - 10, size)]),
        "read_many": lambda: next(tffs.read_many([url, f"{url}-good"])),
        "returned by read_many": lambda: next(tffs.read_many([url, f"{url}-good"], return_exceptions=True)),
        "copy": lambda: tffs.copy(url, tmp_path / "copy"),
        "rename": lambda: tffs.rename(url, tmp_path / "moved"),
        "mmap": lambda: tffs.mmap(url),
        "sync": lambda: tffs.sync(store.root, tmp_path / "tree"),
        "aio file": lambda: adapters.read_through(adapters.Aio().open(url, "rb")),
        "aio read_many": lambda: adapters.Aio().read_many([url, f"{url}-good"]),
    }
    for kind in adapters.having("read"):
        if kind is not adapters.Command and (store.server or "fsspec" not in kind.name):
            calls[kind.name] = lambda kind=kind: kind().read(url)
    assert weight_of_errors(calls) == {}


def test_the_error_of_damaged_gzip_keeps_no_buffer(server):
    server.put("file", gzip.compress(os.urandom(2 * MIB), 0)[:-9], contentEncoding="gzip")
    url = server.url("file")
    calls = {"read_bytes": lambda: tffs.read_bytes(url), "read_many": lambda: next(tffs.read_many([url]))}
    assert weight_of_errors(calls) == {}


@pytest.mark.parametrize("store", ["plugin"], indirect=True)
def test_the_error_of_a_write_keeps_no_buffer(spare, store, tmp_path):
    url, data = f"{store.root}/file", bytes(2 * MIB)
    (tmp_path / "source").write_bytes(data)
    tffs.configure(retry_deadline=0, chunk_size=4 * MIB)
    store.refuse()
    calls = {
        "write_bytes": lambda: tffs.write_bytes(url, bytes(2 * MIB)),
        "write_text": lambda: tffs.write_text(url, "x" * 2 * MIB),
        "open": lambda: write(url, data),
        "copy": lambda: tffs.copy(tmp_path / "source", url),
        "aio": lambda: asyncio.run(tffs.aio.write_bytes(url, data)),
    }
    assert weight_of_errors(calls) == {}
    until(lambda: not spare.busy)
