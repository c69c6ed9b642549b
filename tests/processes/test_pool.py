"""No work waits for a thread that will never come."""

import os
import threading

import pytest

import tffs
from tests.processes.children import PATIENCE
from tests.support.threads import refuse_threads
from tffs._base import process
from tffs._base.pool import Pool

CHUNK = 256 << 10


def every_parallel_call(server):
    tffs.configure(block_size=4096, chunk_size=CHUNK)
    data, names = os.urandom(2 * CHUNK + 1), ["a/big", "a/sub/big", "b/big"]
    tffs.write_bytes(server.url("top/a/big"), data)
    tffs.filesystem("gs", composite_uploads=True).write_bytes(server.url("top/a/sub/big"), data)
    with tffs.open(server.url("top/b/big"), "ab") as file:
        file.write(data)
    tffs.copytree(server.url("top"), "ram://one-worker")
    tffs.rename("ram://one-worker", server.url("back"))
    tffs.rename(server.url("back"), server.url("moved"))
    tffs.flush_caches()

    urls = tffs.glob(server.url("moved/**/big"))
    assert urls == [server.url(f"moved/{name}") for name in names]
    assert tffs.read_ranges(urls[0], [(0, 5), (-5, None)]) == [data[:5], data[-5:]]
    assert list(tffs.read_many(urls)) == [data] * 3
    assert sum(len(files) for _, _, files in tffs.walk(server.url())) == 6
    tffs.rmtree(server.url())
    assert server.names() == []


def test_one_worker_is_enough(server):
    tffs.configure(workers=1)
    every_parallel_call(server)


def test_one_worker_that_is_busy_is_enough(server):
    tffs.configure(workers=1)
    over = threading.Event()
    process.current().pool.submit(over.wait)
    try:
        every_parallel_call(server)
    finally:
        over.set()


def test_no_thread_at_all_is_enough(server, monkeypatch):
    refuse_threads(monkeypatch)
    every_parallel_call(server)


def test_idle_workers_leave_and_come_back(monkeypatch):
    monkeypatch.setattr("tffs._base.pool._IDLE_SECONDS", 0.01)
    pool = Pool(2)
    worker = pool.submit(threading.current_thread).result()

    worker.join(PATIENCE)

    assert not worker.is_alive()
    assert pool.submit(threading.current_thread).result() not in (worker, threading.current_thread())


def test_worker_outlives_a_task_that_exits():
    def leave():
        raise SystemExit

    pool = Pool(1)
    with pytest.raises(tffs.errors.CancelledError):
        pool.submit(leave).result()
    ran = threading.Event()
    pool.submit(ran.set)
    assert ran.wait(PATIENCE)
