"""What each access pattern fetches."""

import io
import itertools
import random

import pytest

import tffs
from tests.core.conftest import caches, fetched, settled, spans
from tests.support.faults import Flip, Gate
from tests.support.timing import fast_link
from tffs import errors
from tffs._trees import read_many

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture(autouse=True)
def _steady(monkeypatch):
    tffs.configure(stat_ttl=600)
    fast_link(monkeypatch)


def scan(url, size):
    with tffs.open(url, "rb") as file:
        return b"".join(iter(lambda: file.read(size), b""))


@pytest.mark.parametrize("size", [100, 100_000, MIB, 5 * MIB])
@pytest.mark.parametrize("workers", [1, 128])
def test_a_scan_fetches_each_byte_once(server, size, workers):
    tffs.configure(workers=workers)
    data = server.put_random("f", 12 * MIB + 3)
    assert scan(server.url("f"), size) == data
    assert all(before[1] == after[0] for before, after in itertools.pairwise(spans(server)))
    assert not caches().blocks.scans


@pytest.mark.parametrize("seed", range(3))
def test_long_runs_of_small_reads_mix_with_any_other_call(server, seed):
    data, generator = server.put_random("f", 6 * MIB + 3), random.Random(seed)
    model = io.BytesIO(data)
    with tffs.open(server.url("f"), "rb") as file:
        for _ in range(12):
            for size in [generator.randrange(1, 9000)] * generator.choice([3, 400]):
                assert file.read(size) == model.read(size)
            near = max(0, model.tell() + generator.randrange(-100_000, 100_000))
            name, *args = generator.choice([("seek", near), ("seek", 0), ("read", 400_000), ("read",), ("readline",)])
            assert getattr(file, name)(*args) == getattr(model, name)(*args)
            assert file.tell() == model.tell()


def test_a_long_run_of_small_reads_is_checked(server):
    tffs.configure(hedging=False)
    server.put_random("f", 3 * MIB)
    server.faults.add(Flip("reply"), kind="download", nth=2)
    with pytest.raises(errors.DataLossError):
        scan(server.url("f"), 1000)


def test_the_rest_after_small_reads_is_not_fetched_again_past_the_checksum(server):
    tffs.configure(block_size=4 * KIB, cache_size=MIB, hedging=False)
    data = server.put_random("f", 2 * MIB)
    with tffs.open(server.url("f"), "rb") as file:
        start = b"".join(file.read(1000) for _ in range(1060))
        settled()
        assert start + file.read() == data
    position = len(start) + 32 * KIB  # past the buffer, and inside the batch
    assert sum(first <= position < stop for first, stop in spans(server)) == 1


def test_a_scan_runs_as_parallel_ranges_that_grow(server, threads):
    tffs.configure(block_size=4 * KIB)
    data = server.put_random("f", 12 * MIB)
    gate = server.faults.add(Gate(), kind="download", nth=2, times=None)
    result = threads.submit(scan, server.url("f"), 64 * KIB)
    gate.wait(8)
    gate.release()
    assert result.result() == data
    sizes = [stop - start for start, stop in spans(server)]
    assert (sizes[1], max(sizes)) == (64 * KIB, 512 * KIB)


def test_a_header_costs_only_the_first_request(server):
    data = server.put_random("f", 8 * MIB)
    with tffs.open(server.url("f"), "rb") as file:
        assert file.read(100) == data[:100]
    settled()
    assert spans(server) == [(0, MIB)]


@pytest.mark.parametrize("size", [100, 40 * KIB, 64 * KIB, 100 * KIB, 300 * KIB])
def test_a_random_read_is_one_small_request(server, size):
    tffs.configure(cache_size=32 * MIB)
    data = server.put_random("f", 24 * MIB)
    tffs.stat(server.url("f"))
    with tffs.open(server.url("f"), "rb") as file:
        for start in random.Random(size).sample(range(2 * MIB + 12345, 23 * MIB, 2 * MIB + 50_000), 10):
            file.seek(start)
            assert file.read(size) == data[start : start + size]
    settled()
    assert len(server.log.downloads) == 10
    assert fetched(server) <= 10 * (size + 160 * KIB)


@pytest.mark.parametrize("drift", [0, 2000])
def test_reads_that_skip_in_a_pattern_are_fetched_ahead(server, threads, drift):
    tffs.configure(cache_size=64 * MIB)
    data, generator = server.put_random("f", 24 * MIB), random.Random(0)
    starts = [row * 3 * MIB + column + generator.randint(0, drift) for row in range(8) for column in (9000, MIB)]
    tffs.stat(server.url("f"))
    gate = server.faults.add(Gate(), kind="download", nth=4, times=None)

    def read_columns():
        with tffs.open(server.url("f"), "rb") as file:
            return [(file.seek(start), file.read(200 * KIB)) for start in starts]

    result = threads.submit(read_columns)
    gate.wait(5)
    gate.release()
    assert result.result() == [(start, data[start : start + 200 * KIB]) for start in starts]
    assert fetched(server) <= 16 * (200 + 256) * KIB


def test_a_large_whole_read_is_right(server):
    data = server.put_random("f", 33 * MIB + 5)
    assert tffs.read_bytes(server.url("f")) == data
    settled()


def test_a_seek_stops_the_read_ahead(server):
    tffs.configure(block_size=4 * KIB, cache_size=16 * MIB)
    data = server.put_random("f", 12 * MIB)
    with tffs.open(server.url("f"), "rb") as file:
        for _ in range(4):
            file.read(64 * KIB)
        file.seek(10 * MIB)
        assert file.read(10) == data[10 * MIB : 10 * MIB + 10]
        settled()
        assert not caches().blocks.scans
    assert fetched(server) < 3 * MIB


def test_a_small_file_that_keeps_missing_gets_wider_fetches(server):
    tffs.configure(block_size=16 * KIB)
    data, generator = server.put_random("f", 16 * MIB), random.Random(1)
    with tffs.open(server.url("f"), "rb") as file:
        for _ in range(1000):
            file.seek(start := generator.randrange(16 * MIB))
            assert file.read(100) == data[start : start + 100]
    settled()
    assert len(server.log.downloads) < 128  # of 1,024 blocks
    assert fetched(server) <= 16 * MIB


def test_scans_share_half_the_budget(server):
    tffs.configure(block_size=4 * KIB, cache_size=2 * MIB)
    server.put_many("abcd", bytes(4 * MIB))
    files = [tffs.open(server.url(name), "rb") for name in "abcd"]
    for _ in range(24):
        for file in files:
            assert len(file.read(64 * KIB)) == 64 * KIB
    settled()
    assert MIB // 2 <= fetched(server) - 4 * 24 * 64 * KIB <= MIB + 4 * 64 * KIB
    for file in files:
        file.close()


def test_read_ranges_merges_near_ranges_and_fetches_far_ones_at_once(server, threads):
    data = server.put_random("f", 12 * MIB)
    tffs.stat(server.url("f"))
    ranges = [(start + offset, start + offset + 10) for start in (9 * MIB, MIB, 5 * MIB) for offset in (0, 300 * KIB)]
    gate = server.faults.add(Gate(), times=None)
    result = threads.submit(tffs.read_ranges, server.url("f"), ranges)
    gate.wait(3)
    gate.release()
    assert result.result() == [data[start:stop] for start, stop in ranges]
    assert len(server.log.downloads) == 3


@pytest.mark.parametrize("budget", [0, 8 * KIB, MIB])
def test_read_ranges_counts_as_slices_do(server, tmp_path, budget):
    tffs.configure(block_size=KIB, cache_size=budget)
    data = server.put_random("f", 50_000)
    (tmp_path / "f").write_bytes(data)
    ranges = [
        (5, 5),
        (40_000, 60_000),
        (-8, None),
        (None, 3),
        (0, 20_000),
        (10, 30),
        (70_000, 80_000),
        (-9, -2),
        (5, 9),
    ]
    for path in server.url("f"), tmp_path / "f":
        assert tffs.read_ranges(path, ranges) == [data[start:stop] for start, stop in ranges]
        assert tffs.read_ranges(path, []) == []


@pytest.mark.parametrize("bad", [(9, 3), (1,), (1.5, 3), 7])
def test_read_ranges_refuses_what_is_no_range(server, bad):
    with pytest.raises(errors.InvalidArgumentError, match=r"\(start, end\)"):
        tffs.read_ranges(server.url("f"), [bad])


def test_read_many_is_parallel_and_in_order(server, threads):
    names = [str(number) for number in range(40)]
    for name in names:
        server.put(name, name)
    gate = server.faults.add(Gate(), times=None)
    result = threads.submit(lambda: list(tffs.read_many(map(server.url, names))))
    gate.wait(40)
    gate.release()
    assert result.result() == [name.encode() for name in names]
    assert len(server.log) == 40


def test_read_many_takes_paths_as_it_needs_them():
    tffs.write_bytes("ram://endless", b"x")
    numbers = itertools.count()
    assert next(tffs.read_many("ram://endless" for _ in numbers)) == b"x"
    assert next(numbers) <= 97


def test_read_many_holds_few_large_files_at_once(server, monkeypatch):
    monkeypatch.setattr(read_many, "_BYTES_AHEAD", 7 * MIB)
    server.put_many("abcdefgh", bytes(3 * MIB))
    contents = tffs.read_many(map(server.url, "abcdefgh"))
    assert len(next(contents)) == 3 * MIB
    settled()
    assert fetched(server) <= 8 * MIB + 2 * 2 * MIB
    assert [len(content) for content in contents] == [3 * MIB] * 7


@pytest.mark.parametrize("workers", [1, 128])
def test_read_many_reports_each_failure_in_its_place(server, tmp_path, workers):
    tffs.configure(workers=workers)
    large = server.put_random("large", 3 * MIB)
    (tmp_path / "f").write_bytes(b"local")
    paths = [server.url("large"), server.url("missing"), tmp_path / "f", "gs:/folded"]
    first, second, third, fourth = tffs.read_many(paths, return_exceptions=True)
    assert (first, type(second), third, type(fourth)) == (
        large,
        errors.NotFoundError,
        b"local",
        errors.InvalidArgumentError,
    )
    contents = tffs.read_many(paths)
    assert next(contents) == large
    with pytest.raises(FileNotFoundError, match="missing"):
        next(contents)
