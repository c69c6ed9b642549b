"""Ctrl-C at each moment of a read, and other things that happen between two of its steps."""

import contextlib
import dataclasses
import gzip
import itertools
import math
import random
import sys
import threading
import tracemalloc

import pytest

import tffs
from tests.core.conftest import caches, settled
from tests.promises.interrupts import has_returned
from tests.support.faults import Call
from tffs import _api, errors
from tffs._base.pool import Pool, Task
from tffs._files.reader import Reader
from tffs_ram import RamDriver

DATA = random.Random(0).randbytes(600)


class Far(RamDriver):
    remote = True

    def read(self, path, options):
        download = super().read(path, options)
        return dataclasses.replace(download, stat=dataclasses.replace(download.stat, crc32c=None), abridged=True)


@pytest.fixture(autouse=True)
def _far():
    tffs.register("far", Far, replace=True)


def interrupted(call, moment):
    """Raise KeyboardInterrupt at the nth place where Python looks for signals. False if `call` has fewer."""
    moments = itertools.count()

    def profile(frame, event, argument):
        watched = frame.f_globals["__name__"].startswith(("tffs._cache", "tffs._base.pool"))
        if watched and (event == "call" or has_returned(event, argument)) and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        with contextlib.suppress(KeyboardInterrupt):
            call()
    finally:
        sys.setprofile(None)
    return next(moments) > moment


def promptly(call):
    task = Task(call)
    threading.Thread(target=task.run, daemon=True).start()
    task.wait(20)
    assert task.done, "it hangs"
    return task.result()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # an interrupt in a finalizer
def test_reads_work_after_an_interrupt_at_any_moment(monkeypatch):
    monkeypatch.setattr(Pool, "start", lambda _, task: task)  # as if no worker were free: the reader does it all
    tffs.write_bytes("far://a", DATA)
    tffs.write_bytes("far://b", DATA)
    for moment in itertools.count():
        tffs.configure(block_size=32, cache_size=1024, stat_cache_entries=1, stat_ttl=600)
        tffs.read_bytes("far://a")
        if not interrupted(lambda: tffs.read_bytes("far://b"), moment):
            break
        assert promptly(lambda: [tffs.read_bytes(f"far://{name}") for name in "bab"]) == [DATA] * 3, moment
    assert moment > 100


def test_an_interrupted_submit_leaves_a_working_pool():
    for moment in itertools.count():
        pool, ran = Pool(1), threading.Event()
        if not interrupted(lambda pool=pool: pool.submit(int), moment):
            break
        pool.submit(ran.set)
        assert ran.wait(10), moment
    assert moment > 3


def test_another_readers_failure_does_not_skip_the_checksum(monkeypatch):
    tffs.write_bytes("far://f", DATA)
    tffs.flush_caches()
    refusals = [errors.PermissionDeniedError("not this time")]

    def stat_version(self, path, _):
        if refusals:
            raise refusals.pop()
        return dataclasses.replace(self.stat(path), crc32c=1)

    monkeypatch.setattr(Far, "stat_version", stat_version)
    with tffs.open("far://f", "rb") as first, tffs.open("far://f", "rb") as second:
        with pytest.raises(errors.PermissionDeniedError):
            first.read()
        with pytest.raises(errors.DataLossError):
            second.read()


def test_a_new_block_size_in_the_middle_of_an_open(server):
    tffs.configure(block_size=1024)
    data = server.put_random("f", 100_000)
    server.faults.add(Call(lambda: tffs.configure(block_size=4096)), kind="download")
    with tffs.open(server.url("f"), "rb") as file:
        settled()
        file.seek(20_000)
        assert promptly(lambda: file.read(100)) == data[20_000:20_100]


def test_an_old_version_never_enters_a_stat_cache_without_expiry():
    tffs.configure(stat_ttl=math.inf)
    tffs.write_bytes("far://f", b"old")
    at = _api.default._locate("far://f")
    old = at.store.stat(at.path)
    tffs.write_bytes("far://f", b"newer")
    tffs.flush_caches()
    pinned = Reader(at, old)._source._file.entry  # as an open file has it in a forked child
    caches().stats.put(at.store._owner, pinned)  # as its request for the checksum does
    assert tffs.stat("far://f").size == 5


def test_read_many_does_not_hold_files_decoded(monkeypatch):
    size, read, stat = 2 << 20, Far.read, Far.stat

    def read_encoded(self, path, options):
        return dataclasses.replace(read(self, path, options), stat=self.stat(path))

    tffs.write_bytes("far://zeros", gzip.compress(bytes(size)))
    tffs.flush_caches()
    monkeypatch.setattr(Far, "read", read_encoded)
    monkeypatch.setattr(Far, "stat", lambda *args: dataclasses.replace(stat(*args), content_encoding="gzip"))
    tracemalloc.start()
    try:
        contents = tffs.read_many(["far://zeros"] * 16)
        for _ in range(2):
            assert len(next(contents)) == size
            settled()
        assert tracemalloc.get_traced_memory()[0] < 4 * size
    finally:
        tracemalloc.stop()


def test_a_failed_listing_of_siblings_does_not_hide_a_directory(monkeypatch):
    def list_siblings(self, prefixes):
        raise errors.NotFoundError("one of them is gone")

    monkeypatch.setattr(Far, "list_siblings", list_siblings)
    monkeypatch.setattr(Pool, "start", lambda _, task: task)
    for number in range(8):
        tffs.write_bytes(f"far://tree/{number}/f", b"")
    assert sum(len(files) for _, _, files in tffs.walk("far://tree")) == 8
