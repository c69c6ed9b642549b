"""A large read fetches its ranges straight into its result."""

import gc
import itertools
import random
import tracemalloc
from unittest import mock

import pytest

import tffs
from tests.core.conftest import caches, fetched, settled, spans, until
from tests.support.faults import Call, Cut, Flip, Gate, Reset, Status
from tffs import errors
from tffs._cache.target import Target

KIB, MIB = 1 << 10, 1 << 20
SIZE = 3 * MIB + 5


@pytest.fixture(autouse=True)
def _scaled_down(monkeypatch):
    monkeypatch.setattr("tffs._base.memory.LARGE_RESULT", 256 * KIB)
    tffs.configure(block_size=KIB, cache_size=2 * MIB, stat_ttl=600, retry_delay=0.001, hedging=False)


@pytest.fixture
def direct(monkeypatch):
    """The length of each range that is fetched into a result."""
    sizes, fetch = [], Target.fetch

    def noting(self, start, stop):
        sizes.append(stop - start)
        fetch(self, start, stop)

    monkeypatch.setattr(Target, "fetch", noting)
    return sizes


def is_second(record):
    return record.range.startswith(f"bytes={16 * KIB}-")


@pytest.mark.parametrize("workers", [1, 128])
@pytest.mark.parametrize("transport", ["auto", "http.client"])
def test_each_byte_is_fetched_once_and_none_stays_in_the_cache(server, direct, workers, transport):
    tffs.configure(workers=workers)
    tffs.configure("gs", transport=transport)
    data = server.put_random("f", SIZE)
    assert tffs.read_bytes(server.url("f")) == data
    assert all(before[1] == after[0] for before, after in itertools.pairwise(spans(server)))
    assert (sum(direct), caches().blocks.size) == (SIZE - 16 * KIB, 0)


def test_the_result_is_not_copied():
    data = random.Random(0).randbytes(SIZE)
    result = tffs._base.memory.large_result(SIZE)
    result.view[:] = data
    tracemalloc.start()
    try:
        value, (_, peak) = result.value(), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    del result
    gc.collect()
    assert value == data
    assert peak < SIZE // 2


def test_a_file_that_the_cache_can_keep_goes_through_it(server, direct):
    tffs.configure(cache_size=16 * MIB)
    data = server.put_random("f", SIZE)
    assert [tffs.read_bytes(server.url("f")) for _ in range(2)] == [data, data]
    assert (fetched(server), direct) == (SIZE, [])


@pytest.mark.parametrize("seed", range(6))
def test_any_range_is_right_whatever_the_cache_holds(server, direct, seed):
    data, generator, url = server.put_random("f", SIZE), random.Random(seed), server.url("f")
    with tffs.open(url, "rb") as file:
        for _ in range(3):
            tffs.read_ranges(url, [(at, at + generator.randrange(40_000)) for at in generator.sample(range(SIZE), 5)])
            start = generator.randrange(2 * MIB)
            stop = start + generator.randrange(256 * KIB, 2 * MIB)
            assert tffs.read_ranges(url, [(start, stop)]) == [data[start:stop]]
            file.seek(start)
            assert file.read(generator.randrange(100_000)) + file.read() == data[start:]
    assert direct


@pytest.mark.parametrize("fault", [lambda: Status(503), Reset, lambda: Cut(5000)], ids=["503", "reset", "cut"])
def test_a_failed_try_leaves_nothing_in_the_result(server, direct, fault):
    data = server.put_random("f", SIZE)
    server.faults.add(fault(), kind="download", nth=5, times=4)
    assert tffs.read_bytes(server.url("f")) == data
    assert direct


def test_a_damaged_range_is_noticed(server):
    server.put_random("f", SIZE)
    server.faults.add(Flip("reply"), kind="download", nth=5)
    with pytest.raises(errors.DataLossError):
        tffs.read_bytes(server.url("f"))


def test_it_starts_again_on_a_new_version(server):
    server.put_random("f", SIZE)
    new = random.Random(1).randbytes(SIZE - 1)
    server.faults.add(Call(lambda: server.put("f", new)), kind="download", nth=5)
    assert tffs.read_bytes(server.url("f")) == new


def test_a_refusal_stops_the_other_ranges_and_the_file_can_be_read_again(server):
    data = server.put_random("f", SIZE)
    with tffs.open(server.url("f"), "rb") as file:
        server.faults.add(Status(403), kind="download", where=is_second)
        gate = server.faults.add(Gate(), kind="download", where=lambda record: not is_second(record), times=None)
        with pytest.raises(errors.PermissionDeniedError):
            file.read()
        settled()
        gate.release()
        file.seek(0)
        assert file.read() == data


def test_two_readers_at_once_both_get_the_file(server, threads):
    data, url = server.put_random("f", 8 * MIB), server.url("f")
    gate = server.faults.add(Gate(), kind="download", nth=2, times=None)
    reads = [threads.submit(tffs.read_bytes, url) for _ in range(2)]
    until(lambda: len(caches().blocks.scans) == 2)
    gate.release()
    assert [read.result() for read in reads] == [data, data]


def test_a_large_range_stays_in_the_cache(server):
    tffs.configure(cache_size=8 * MIB)
    data = server.put_random("f", SIZE)
    with tffs.open(server.url("f"), "rb") as file:
        for _ in range(2):
            server.log.clear()
            file.seek(2 * MIB)
            assert file.read() == data[2 * MIB :]
            settled()
    assert not server.log.downloads


def test_a_file_reads_on_if_an_interrupt_skips_the_end_of_a_large_read(server, monkeypatch):
    data = server.put_random("f", SIZE)
    with tffs.open(server.url("f"), "rb") as file:
        server.faults.add(Status(403), kind="download", where=is_second)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Target, "close", mock.Mock(side_effect=KeyboardInterrupt))
            file.read()
        file.seek(0)
        assert file.read(SIZE) == data
