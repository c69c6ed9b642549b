"""Work that nobody wants any more stops, and makes room."""

import asyncio
import errno
import gc
import threading

import pytest

import tffs
from tests.adapters.loops import idle, on_loop, until
from tests.endurance import stores
from tests.endurance.stores import on_remote_stores
from tests.faults.helpers import SMALL, noise
from tests.support.faults import Call, Status
from tffs import aio
from tffs._base import process
from tffs.errors import ResourceExhaustedError

DATA = noise(200_000)


async def first(items):
    return await anext(items)


async def in_a_block(url, mode):
    async with aio.open(url, mode) as file:
        await (file.read() if mode == "rb" else file.write(SMALL))


def coroutines(url):
    return tffs.fsspec.filesystem(url.partition("://")[0], asynchronous=True)


CALLS = [
    aio.read_bytes,
    aio.stat,
    aio.listdir,
    aio.remove,
    aio.rmtree,
    lambda url: aio.rename(url, f"{url}-moved"),
    lambda url: aio.sync(url, "ram://nowhere"),
    lambda url: aio.write_bytes(url, SMALL),
    lambda url: in_a_block(url, "rb"),
    lambda url: in_a_block(url, "ab"),
    lambda url: first(aio.scandir(url)),
    lambda url: first(aio.walk(url)),
    lambda url: first(aio.read_many([url, f"{url}-too"])),
    lambda url: coroutines(url)._cat_file(url),
    lambda url: coroutines(url)._pipe_file(url, SMALL),
    lambda url: coroutines(url)._rm(url),
    lambda url: first(coroutines(url)._walk(url)),
]


@pytest.fixture(autouse=True)
def _patient(_small_and_impatient):
    """Whatever is not stopped outlasts the test."""
    tffs.configure(retry_deadline=1000, timeout=1000, retry_delay=0.05, workers=24)


@pytest.mark.parametrize(
    ("store", "outage"),
    [(name, "refuse") for name in stores.REMOTE] + [("curl", "fall_silent"), ("http.client", "fall_silent")],
    indirect=["store"],
)
@on_loop
async def test_cancelled_calls_stop(spare, store, outage):
    coroutines(store.root)
    if outage == "fall_silent":
        tffs.glob(f"{store.root}/**/none")  # the question of a bucket's layout ends only with its timeout
    getattr(store, outage)()
    tasks = [asyncio.ensure_future(call(f"{store.root}/{n}")) for n, call in enumerate(CALLS * 18)]
    await until(lambda: tffs.stats()["requests"] >= len(CALLS))
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)
    del tasks, task
    gc.collect()  # an iterator stops when it is dropped, and a cancelled task's frames form a cycle
    await idle()
    await until(lambda: not spare.busy)


@on_remote_stores
@on_loop
async def test_an_iterator_that_is_kept_after_a_cancelled_step_holds_up_no_call(store):
    tffs.configure(workers=2)
    tffs.write_bytes(f"{store.root}/file", SMALL)
    store.fall_silent()
    kept = [aio.scandir(store.root) for _ in range(4)]
    for entries in kept:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(entries), 0.02)
    assert await aio.write_bytes("ram://room/file", SMALL) == len(SMALL)
    store.recover()
    assert [(await anext(entries)).size for entries in kept] == [len(SMALL)] * 4


@on_loop
async def test_cancelled_calls_do_not_wait_for_a_login(server, oauth, transport, monkeypatch):
    from tffs_gcs._credentials import Identity

    begun, over = threading.Event(), threading.Event()
    monkeypatch.setattr(Identity, "_refresh", lambda _: (begun.set(), over.wait(30)))
    tffs.configure("gs", credentials=oauth.service_account_file())
    threading.Thread(target=tffs.filesystem("gs")._mount.store._driver._client.identity.credentials).start()
    try:
        await until(begun.is_set)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(aio.stat(server.url(str(n))) for n in range(8))), 0.1)
        await idle()
    finally:
        over.set()


def scan(url):
    file = tffs.open(url, "rb")
    file.read(100)
    return file


def stride(url):
    file = tffs.open(url, "rb")
    for start in range(1 << 20, 6 << 20, 1 << 20):
        file.seek(start)
        file.read(100)
    return file


def many(url):
    files = tffs.read_many([f"{url}-small", url, url])
    next(files)
    return files


@pytest.mark.parametrize("begin", [scan, stride, many])
def test_what_a_dropped_reader_had_asked_for_stops(server, transport, begin):
    server.put("file", bytes(16 << 20 if begin is stride else 200_000))
    server.put("file-small", SMALL)

    def is_ahead(record):
        start = int(record.range.removeprefix("bytes=").partition("-")[0]) if record.kind == "download" else None
        return start is None or start >= (11 << 19 if begin is stride else 40_000)

    fault = server.faults.add(Status(500), where=is_ahead, times=None)
    reader = begin(server.url("file"))
    if begin is not many:
        fault.wait()
    del reader
    stores.until(lambda: not process.current().pool.busy)


def test_a_checksum_request_that_failed_long_ago_is_made_again(server):
    data = server.put_random("file", 100_000)
    tffs.configure(retry_deadline=0)
    fault = server.faults.add(Status(500), kind="metadata")
    with tffs.open(server.url("file"), "rb") as file:
        start = file.read(10)
        fault.wait()
        stores.until(lambda: not process.current().pool.busy)
        assert start + file.read() == data


@on_loop
async def test_a_short_change_that_is_cancelled_is_not_left_halfway(server, monkeypatch):
    monkeypatch.setattr("tffs._base.pool._GRACE_SECONDS", 30)
    monkeypatch.setattr("tffs._base.pool._timer", tffs._base.pool.Pool(1))
    server.put_many(["old/a", "old/b"])
    task, loop = asyncio.ensure_future(aio.rename(server.url("old"), server.url("new"))), asyncio.get_running_loop()
    server.faults.add(Call(lambda: loop.call_soon_threadsafe(task.cancel)), kind="list")
    await asyncio.wait([task])
    await idle()
    assert (task.cancelled(), server.names()) == (True, ["new/a", "new/b"])


def test_sync_to_a_full_disk_stops(server, transport, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    server.put_many([f"tree/{number}" for number in range(300)], SMALL)
    monkeypatch.setattr("tffs_local._atomic.AtomicUpload.write", full)
    with pytest.raises(ResourceExhaustedError):
        tffs.sync(server.url("tree"), tmp_path)
    assert len(server.log.downloads) < 100
