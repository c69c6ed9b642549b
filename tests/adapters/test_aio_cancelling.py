"""A cancelled call publishes nothing, leaks nothing, and never passes for a complete one."""

import asyncio
import gc
import os
import threading

import pytest

import tffs
from tests.adapters.loops import cancel_at, idle, on_loop, until
from tests.support.faults import Gate, Status
from tffs import aio
from tffs.errors import AbortedError
from tffs_local import LocalDriver

CHUNK = 256 << 10

# A file that is dropped unclosed warns from its finalizer.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture
def url(server):
    tffs.configure(chunk_size=CHUNK, retry_delay=0.001)
    server.put("file", b"old")
    return server.url("file")


def assert_untouched(server):
    assert (server.get("file"), server.names(), server.open_sessions) == (b"old", ["file"], 0)


async def in_a_block(url, text, mode="w"):
    async with aio.open(url, mode) as file:
        await file.write(text)


async def with_a_finally(url, text):
    file = await aio.open(url, "w")
    try:
        await file.write(text)
    finally:
        await file.close()


def as_bytes(url, text):
    return aio.write_bytes(url, text.encode())


@pytest.mark.parametrize("write", [in_a_block, with_a_finally, as_bytes, aio.write_text])
@pytest.mark.parametrize("chunk", [1, 3])
@on_loop
async def test_a_write_cancelled_before_its_last_chunk_aborts(server, url, write, chunk):
    gate = server.faults.add(Gate(), kind="chunk", nth=chunk)
    await cancel_at(gate, write(url, "x" * (3 * CHUNK + 100_000)))
    assert_untouched(server)
    assert len(server.log.of("chunk")) <= chunk + 1


@pytest.mark.parametrize("workers", [1, 64])
@pytest.mark.parametrize(("mode", "size"), [("a", 4), ("w", CHUNK + 1)], ids=["append", "composite upload"])
@on_loop
async def test_a_cancelled_write_deletes_a_part_only_once_it_has_arrived(server, url, monkeypatch, mode, size, workers):
    monkeypatch.setattr("tffs._base.pool._GRACE_SECONDS", 30)
    monkeypatch.setattr("tffs._base.pool._timer", tffs._base.pool.Pool(1))
    tffs.configure(composite_uploads=True, workers=workers)
    gate = server.faults.add(Gate(), kind="upload")
    task = asyncio.create_task(in_a_block(url, "x" * size, mode))
    await until(lambda: gate.fired)
    task.cancel()
    await asyncio.sleep(0.3)  # time for a delete that does not wait to overtake the part
    assert not server.log.of("delete", "batch")
    gate.release()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(lambda: all(upload.end for upload in server.log.of("upload")) and server.names() == ["file"])
    assert_untouched(server)


@on_loop
async def test_a_cancelled_write_is_not_tried_again(server, url):
    gate = server.faults.add(Gate(), kind="upload")
    server.faults.add(Status(503), kind="upload")
    await cancel_at(gate, aio.write_text(url, "new"))
    assert_untouched(server)


@on_loop
async def test_a_cancelled_copy_aborts(server, url):
    source = server.create_bucket()
    server.put("source", b"new", bucket=source)
    await cancel_at(server.faults.add(Gate(), name="source"), aio.copy(f"gs://{source}/source", url))
    assert_untouched(server)


@on_loop
async def test_a_commit_that_was_sent_lands_whole(server, url):
    await cancel_at(server.faults.add(Gate(), kind="upload"), aio.write_text(url, "new"))
    assert await aio.read_bytes(url) == server.get("file") == b"new"


@on_loop
async def test_a_block_cancelled_between_calls_aborts(root):
    tffs.write_text(f"{root}/file", "old")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout, aio.open(f"{root}/file", "w", atomic=True) as file:
            await file.write("new")
            timeout.reschedule(0)
            await asyncio.Event().wait()
    await idle()
    assert (file.closed, tffs.read_text(f"{root}/file"), tffs.listdir(root)) == (True, "old", ["file"])


@on_loop
async def test_a_writer_does_not_commit_around_a_cancelled_write(server, url):
    with pytest.raises(AbortedError, match="Open it anew"):
        async with aio.open(url, "wb") as file:
            await cancel_at(server.faults.add(Gate(), kind="chunk"), file.write(bytes(3 * CHUNK)))
            with pytest.raises(AbortedError):
                await file.write(b"more")
    assert_untouched(server)


@on_loop
async def test_calls_cancelled_in_the_queue_never_run(server, url):
    tffs.configure(workers=1)
    file = await aio.open(url, "w")
    await file.write("new")
    gate = server.faults.add(Gate(), kind="download")
    calls = [asyncio.create_task(call) for call in (aio.read_bytes(url), aio.remove(url), file.close())]
    await until(lambda: gate.fired)
    for call in calls[1:]:
        call.cancel()
    await asyncio.wait(calls[1:])
    gate.release()
    assert await calls[0] == b"old"
    await idle()
    assert file.closed
    assert_untouched(server)


@on_loop
async def test_a_cancelled_open_commits_nothing(server, url):
    await cancel_at(server.faults.add(Gate(), kind="metadata"), aio.open(server.url("new"), "x"))
    gc.collect()
    assert_untouched(server)


@pytest.mark.parametrize("moment", ["while it opens", "once it is open"])
@on_loop
async def test_a_cancelled_open_closes_its_file(tmp_path, moment):
    opened, resume = [], threading.Event()

    class Slow(LocalDriver):
        def open(self, *args):
            opened.append(super().open(*args))
            resume.wait(20)
            return opened[0]

    tffs.register("slow", Slow, replace=True)
    task = asyncio.create_task(aio.open(f"slow://{tmp_path}/file", "w"))
    await until(lambda: opened)
    if moment == "once it is open":
        resume.set()
        while tffs._base.process.current().pool.busy:  # without letting the loop tell the task
            os.sched_yield()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    resume.set()
    await until(lambda: opened[0].closed)


@on_loop
async def test_a_reader_does_not_skip_what_a_cancelled_read_took(server):
    data = server.put_random("file", 3 << 20)
    async with aio.open(server.url("file"), "rb") as file:
        await cancel_at(server.faults.add(Gate(), kind="download"), file.read(2 << 20))
        for call in (file.read, file.tell, file.__anext__):
            with pytest.raises(AbortedError, match="seek"):
                await call()
        await file.seek(0)
        assert await file.read() == data


@on_loop
async def test_an_iterator_goes_on_after_a_cancelled_step(server):
    server.put_many(["d/a", "d/b"])
    entries = aio.scandir(server.url("d"))
    await cancel_at(server.faults.add(Gate(), kind="list"), anext(entries))
    assert [entry.path async for entry in entries] == [server.url("d/a"), server.url("d/b")]
