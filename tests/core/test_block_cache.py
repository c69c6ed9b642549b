"""The block cache, seen through the requests that reads make."""

import random

import pytest

import tffs
from tests.core.conftest import caches, fetched, settled, spans, together, until
from tests.support.faults import Call, Gate, Hold, Status
from tffs import errors

KIB, MIB = 1 << 10, 1 << 20
BLOCK = 64 * KIB


@pytest.fixture(autouse=True)
def _long_ttl():
    tffs.configure(stat_ttl=600)


def block(server, index, name="f"):
    return tffs.read_ranges(server.url(name), [(index * BLOCK + 1, index * BLOCK + 9)])[0]


@pytest.mark.parametrize("budget", [0, 1, 512, 4096, MIB])
def test_any_offset_and_length_give_the_right_bytes(server, budget):
    tffs.configure(block_size=512, cache_size=budget)
    data, generator = server.put_random("f", 40_001), random.Random(budget)
    with tffs.open(server.url("f"), "rb") as file:
        for _ in range(12):
            start, length = generator.randrange(41_000), generator.choice([1, 511, 512, 513, 5000, 50_000])
            file.seek(start)
            assert file.raw.seek(start) == start
            assert file.raw.read(length) == data[start : start + length]
    settled()
    assert all(start % 512 == 0 for start, _ in spans(server))
    assert tffs.stats()["cached_bytes"] <= (budget or 64 * 16 * 512)
    assert caches().blocks._incoming == {}


def test_a_fetch_is_whole_blocks_and_none_is_fetched_twice(server):
    data = server.put_random("f", 8 * BLOCK + 5)
    block(server, 3)
    assert tffs.read_ranges(server.url("f"), [(BLOCK + 7, 9 * BLOCK)]) == [data[BLOCK + 7 :]]
    assert spans(server) == [(BLOCK, 3 * BLOCK), (3 * BLOCK, 4 * BLOCK), (4 * BLOCK, 8 * BLOCK + 5)]


def test_a_read_far_past_the_end_spoils_nothing(server):
    data = server.put_random("f", 100)
    assert tffs.read_ranges(server.url("f"), [(10 * MIB, 11 * MIB)]) == [b""]
    assert tffs.read_bytes(server.url("f")) == data


def test_the_least_recently_read_block_goes(server):
    tffs.configure(cache_size=2 * BLOCK)
    server.put_random("f", 8 * BLOCK)
    for index in 1, 3, 1, 5, 1:
        block(server, index)
    assert len(server.log.downloads) == 3
    block(server, 3)
    assert len(server.log.downloads) == 4


def test_a_short_block_is_never_taken_for_the_end(server):
    from tffs_ram import RamDriver

    class Short(RamDriver):
        remote = True

        def read(self, path, options):
            data = b"".join(super().read(path, options).body)
            return tffs.plugin.Download(stat=self.stat(path), body=[data[: max(0, 1000 - options.start)]])

    tffs.register("short-block", Short, replace=True)
    tffs.write_bytes("short-block://f", bytes(3 * BLOCK))
    with pytest.raises(errors.InternalError, match="ended a body at byte 1000"):
        tffs.read_bytes("short-block://f")
    assert tffs.stats()["cached_bytes"] == 0


def test_a_new_version_drops_the_old_blocks(server, clock):
    server.put_random("f", 2 * MIB)
    tffs.read_bytes(server.url("f"))
    settled()
    data = server.put_random("f", MIB)
    clock.now += 601
    assert tffs.read_bytes(server.url("f")) == data
    assert tffs.stats()["cached_bytes"] == MIB


def test_flush_frees_everything(server):
    server.put_random("f", 2 * MIB)
    tffs.read_bytes(server.url("f"))
    assert tffs.stats()["cached_bytes"] == 2 * MIB
    tffs.flush_caches()
    assert tffs.stats()["cached_bytes"] == 0


def test_a_fetch_from_before_a_flush_does_not_land(server, threads):
    data = server.put_random("f", 4 * BLOCK)
    tffs.stat(server.url("f"))
    hold = server.faults.add(Hold(), kind="download")
    result = threads.submit(block, server, 2)
    hold.wait()
    until(lambda: tffs.stats()["misses"] == 1)  # or the reader asks after the flush, and that fetch may land
    tffs.flush_caches()
    hold.release()
    assert result.result() == data[2 * BLOCK + 1 : 2 * BLOCK + 9]
    assert tffs.stats()["cached_bytes"] == 0


def test_different_blocks_are_fetched_at_once(server, threads):
    server.put_random("f", 16 * BLOCK)
    tffs.stat(server.url("f"))
    gate = server.faults.add(Gate(), times=None)
    results = together(threads, 8, lambda number: block(server, 2 * number + 1))
    gate.wait(8)
    gate.release()
    assert all(len(result.result()) == 8 for result in results)


def test_a_failure_reaches_every_waiter_and_is_not_cached(server, threads):
    data = server.put_random("f", 4 * BLOCK)
    tffs.stat(server.url("f"))
    gate = server.faults.add(Gate(), kind="download")
    server.faults.add(Status(403, applied=True), kind="download")
    results = together(threads, 4, lambda _: block(server, 2))
    until(lambda: tffs.stats()["misses"] == 4)
    gate.release()
    assert all(isinstance(result.exception(), PermissionError) for result in results)
    assert block(server, 2) == data[2 * BLOCK + 1 : 2 * BLOCK + 9]


def test_memory_levels_off_at_the_budget(server):
    tffs.configure(cache_size=MIB, block_size=4 * KIB)
    names = [str(number) for number in range(30)]
    server.put_many(names, bytes(200_000))
    for name in names:
        with tffs.open(server.url(name), "rb") as file:
            file.read()
        assert tffs.stats()["cached_bytes"] <= MIB
    assert tffs.stats()["cached_bytes"] > MIB // 2
    assert len(caches().blocks._files) <= 8


def test_a_scan_of_a_large_file_leaves_the_cache_alone(server):
    tffs.configure(cache_size=4 * MIB, block_size=8 * KIB)
    server.put_random("hot", 100 * KIB)
    data = server.put_random("large", 8 * MIB)
    tffs.read_bytes(server.url("hot"))
    with tffs.open(server.url("large"), "rb") as file:
        assert b"".join(iter(lambda: file.read(100_000), b"")) == data
    assert tffs.stats()["cached_bytes"] == 100 * KIB
    assert fetched(server) == 8 * MIB + 128 * KIB


def test_scans_that_cannot_all_fit_leave_the_cache_alone(server):
    tffs.configure(cache_size=4 * MIB, block_size=4 * KIB)
    server.put_random("hot", 50 * KIB)
    server.put_many("abcdefgh", bytes(MIB))
    tffs.read_bytes(server.url("hot"))
    files = [tffs.open(server.url(name), "rb") for name in "abcdefgh"]
    for _ in range(16):
        assert all(len(file.read(64 * KIB)) == 64 * KIB for file in files)
    server.log.clear()
    tffs.read_bytes(server.url("hot"))
    assert server.log.downloads == []


def test_a_size_of_zero_stops_retention_but_not_read_ahead(server, threads, monkeypatch):
    monkeypatch.setenv("GCS_READ_CACHE_MAX_SIZE_MB", "0")
    data = server.put_random("f", 6 * MIB)
    gate = server.faults.add(Gate(), kind="download", nth=2, times=None)
    result = threads.submit(tffs.read_bytes, server.url("f"))
    gate.wait(5)
    gate.release()
    assert result.result() == data
    assert (fetched(server), tffs.stats()["cached_bytes"]) == (6 * MIB, 0)


def test_an_open_file_never_mixes_versions(server):
    old = server.put_random("f", 4 * MIB)
    with tffs.open(server.url("f"), "rb") as file:
        assert file.read(10) == old[:10]
        server.put_random("f", 4 * MIB)
        with pytest.raises(errors.FileChangedError) as caught:
            file.read()
    assert not isinstance(caught.value, FileNotFoundError)


@pytest.mark.parametrize("seen", ["nothing", "size", "version"])
def test_a_file_starts_again_only_if_nothing_was_handed_over(server, seen):
    server.put("f", b"old")
    tffs.stat(server.url("f"))
    server.put("f", b"newer")
    with tffs.open(server.url("f"), "rb") as file:
        if seen == "nothing":
            assert (file.read(), file.version) == (b"newer", server.resource("f")["generation"])
            return
        assert (file.seek(0, 2), file.seek(0)) == (3, 0) if seen == "size" else file.version
        with pytest.raises(errors.FileChangedError):
            file.read()


def test_a_file_deleted_within_the_ttl_is_missing_at_the_first_read(server):
    server.put("f", b"old")
    tffs.stat(server.url("f"))
    server.delete("f")
    with tffs.open(server.url("f"), "rb") as file, pytest.raises(FileNotFoundError):
        file.read()


def test_a_whole_read_starts_again_on_a_new_version(server):
    server.put_random("f", 3 * MIB)
    server.faults.add(Call(lambda: server.put("f", b"new")), kind="download", nth=2)
    assert tffs.read_bytes(server.url("f")) == b"new"
