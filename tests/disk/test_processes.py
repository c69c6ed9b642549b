"""Many processes on one cache, some of which are killed or stopped."""

import multiprocessing
import os
import random
import signal
import time

import pytest

import tffs
from tests.core.conftest import until
from tests.disk.conftest import MIB, downloaded, entries, space
from tests.processes.children import Forked, forked, run
from tests.support.faults import Stall
from tffs._cache.disk import directory

pytestmark = pytest.mark.usefixtures("cache")


def shards(server, count, size):
    return {server.url(f"s/{index}"): server.put_random(f"s/{index}", size) for index in range(count)}


def all_right(files, order=None):
    for url in order or files:
        with tffs.open(url, "rb") as file:
            if b"".join(iter(lambda file=file: file.read(MIB), b"")) != files[url]:
                return False
    return True


@pytest.mark.parametrize(("count", "size"), [(3, 9 * MIB + 5), (24, 20_000)])
def test_eight_cold_readers_fetch_the_data_once(server, count, size):
    files, barrier = shards(server, count, size), multiprocessing.get_context("fork").Barrier(8)
    readers = [Forked(lambda: barrier.wait() >= 0 and all_right(files)) for _ in range(8)]
    assert [reader.result() for reader in readers] == [True] * 8
    assert downloaded(server) == count * size


def test_a_killed_holder_frees_its_chunks_though_its_child_lives(server):
    files, stall = shards(server, 1, MIB), Stall(100)
    server.faults.add(stall, kind="download", nth=1)
    go, done = os.pipe(), os.pipe()

    def hold():
        tffs._base.process.current().pool.submit(lambda: all_right(files))
        os.read(go[0], 1)
        if not os.fork():
            os.write(done[1], b"x")
            os.read(go[0], 1)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)

    holder = Forked(hold)
    stall.wait()
    os.write(go[1], b"x"), os.read(done[0], 1)
    try:
        tffs.configure(timeout=1000)  # so that only the lock's end can end the wait
        assert all_right(files)
    finally:
        os.write(go[1], b"x")
        holder.process.join()
        for descriptor in *go, *done:
            os.close(descriptor)


def test_a_stopped_holder_is_waited_for_once(server, anew, monkeypatch):
    files, stall = shards(server, 6, 1000), Stall(100)
    server.faults.add(stall, kind="download", times=6)
    holder = Forked(lambda: list(tffs.read_many(files)) == list(files.values()))
    stall.wait(6)
    os.kill(holder.process.pid, signal.SIGSTOP)
    try:
        waited_for, sleep = set(), time.sleep
        tffs.configure(timeout=2)
        for url in files:
            monkeypatch.setattr(
                "tffs._cache.disk.locks.sleep", lambda pause, url=url: waited_for.add(url) or sleep(pause)
            )
            assert all_right(files, [url])
        assert waited_for == {next(iter(files))}
    finally:
        os.kill(holder.process.pid, signal.SIGCONT)
        stall.release()
    assert holder.result()
    anew()
    assert (all_right(files), downloaded(server)) == (True, 0)


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("call", ["writev", "rename", "unlink"])
def test_a_writer_that_ends_or_stops_inside_a_change_harms_nobody(server, anew, cache, monkeypatch, call, sent):
    files, limit = shards(server, 8, 200_000), MIB
    anew(disk_cache_size=limit)
    monkeypatch.setattr(directory, "_PATIENCE_SECONDS", 0.05)

    def write():
        all_right(files, list(files)[:4])
        setattr(os, call, lambda *args, **named: os.kill(os.getpid(), sent))
        all_right(files)

    writer = Forked(write).process
    os.waitid(os.P_PID, writer.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    try:
        tffs.configure(timeout=2)
        assert all_right(files)
        assert space(cache) <= limit
    finally:
        writer.kill()
        writer.join()
    fitting = {server.url(f"new/{index}"): server.put_random(f"new/{index}", 220_000) for index in range(4)}
    for _ in range(2):
        anew()
        assert all_right(fitting)
    assert downloaded(server) == 0
    assert not list(cache.rglob("unfinished"))


def test_the_bound_holds_at_whatever_moment_racing_readers_are_stopped(server, anew, cache):
    files, limit, generator = shards(server, 40, 150_000), MIB, random.Random(0)
    anew(disk_cache_size=limit)

    def read(seed):
        tffs._cache.store.CachedStore.disk_cache(tffs._base.process.current()).keeps_all = True
        tffs.configure(cache_size=0, timeout=1)
        order = random.Random(seed).choices(list(files), k=100_000)
        for url, data in zip(order, tffs.read_many(order), strict=True):
            assert data == files[url]

    readers = [Forked(lambda seed=seed: read(seed)).process for seed in range(3)]
    try:
        until(lambda: len(entries(cache)) > 2)
        for _ in range(20):
            time.sleep(generator.random() / 20)
            for reader in readers:
                os.kill(reader.pid, signal.SIGSTOP)
                assert os.waitid(os.P_PID, reader.pid, os.WEXITED | os.WSTOPPED).si_code == os.CLD_STOPPED
            assert space(cache) <= limit
            for reader in readers:
                os.kill(reader.pid, signal.SIGCONT)
    finally:
        for reader in readers:
            reader.kill()
            reader.join()
    assert all_right(files)


def test_an_open_file_goes_on_from_disk_in_a_forked_child(server, anew):
    data = server.put_random("f", 3 * MIB)
    tffs.read_bytes(server.url("f"))
    anew(immutable=server.url())
    with tffs.open(server.url("f"), "rb") as file:
        first = file.read(10)
        assert forked(lambda: first + file.read() == data)
        assert first + file.read() == data
    assert server.log == []


def test_nothing_of_it_is_imported_while_it_is_off(server, monkeypatch):
    server.put("f", b"x")
    program = "import sys, tffs; tffs.read_bytes(sys.argv[1]); print('tffs._cache.disk' in sys.modules)"
    assert run(program, server.url("f")) == "True"
    monkeypatch.delenv("TFFS_DISK_CACHE")
    assert run(program, server.url("f")) == "False"
