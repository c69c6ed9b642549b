"""Windows, ranges, chunks and the number of transfers follow what has been measured of the link."""

import pytest

import tffs
from tests.core.conftest import caches, fetched, settled, spans, until
from tests.support.faults import Gate, Reset
from tffs import _mounts
from tffs._cache import readahead
from tffs._store.link import Direction, Link, UploadLimit
from tffs._trees import read_many

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def measured(server, monkeypatch):
    """Make the link seem to carry this many bytes a second each way, whatever the server does."""

    def pretend(rate):
        monkeypatch.setattr(Direction, "record", lambda *_: None)
        monkeypatch.setattr(Link, "record_wait", lambda *_: None)
        link = _mounts.default("gs").store.link
        link.down.total = link.up.total = rate

    return pretend


def window_after(rounds, *, latency, each, total):
    """The window after some rounds of 12 parallel ranges, on a link with these rates for one request and for all."""
    link, window = Link(), MIB
    link.record_wait("read", latency)
    for count in [1, *[12] * rounds]:
        before, seconds = link.down.moved, latency + window / min(total, count * each)
        for _ in range(count):
            link.down.record(window // count, before, link.moving_time(seconds))
        window = min(link.window(link.down), 96 * MIB)
    return window


@pytest.mark.parametrize("latency", [0.001, 0.04, 0.3])
def test_the_window_opens_on_a_fast_link_at_any_distance(latency):
    assert window_after(2, latency=latency, each=100e6, total=1000e6) == 96 * MIB


def test_the_window_stays_small_on_a_thin_link():
    assert window_after(20, latency=0.04, each=100e6, total=5e6) <= 2 * MIB


def test_the_window_grows_where_only_each_connection_is_slow():
    assert window_after(2, latency=0.04, each=5e6, total=1000e6) > 20 * MIB


def test_a_scan_of_a_thin_link_fetches_little_beyond_what_is_read(server, measured):
    server.put_random("f", 24 * MIB)
    measured(5e6)
    with tffs.open(server.url("f"), "rb") as file:
        for _ in range(6):
            file.read(MIB)
        settled()
    assert fetched(server) <= 8 * MIB
    assert {stop - start for start, stop in spans(server)} == {MIB}


@pytest.mark.parametrize("leave", [lambda file: file.close(), lambda file: (file.seek(0), file.read(1))])
def test_a_close_or_a_seek_ends_the_requests_in_flight(server, transport, leave):
    tffs.configure(block_size=4 * KIB, stat_ttl=600)
    server.put_random("f", 4 * MIB)
    gate = server.faults.add(Gate(), kind="download", where=lambda r: r.range.startswith("bytes=524288-"), times=None)
    with tffs.open(server.url("f"), "rb") as file:
        for _ in range(4):
            file.read(64 * KIB)
        gate.wait(1)
        leave(file)
        settled()
    assert tffs.stats()["retries"] == 0


def test_idle_readers_give_their_share_back(server, measured, monkeypatch):
    monkeypatch.setattr(readahead, "_IDLE_SECONDS", 0)
    tffs.configure(block_size=KIB, cache_size=4 * MIB)
    measured(1e9)
    server.put_random("active", 8 * MIB)
    server.put_many(map(str, range(50)), bytes(64 * KIB))

    def requests_of_a_scan():
        before = tffs.stats()["requests"]
        with tffs.open(server.url("active"), "rb") as file:
            while file.read(16 * KIB):
                pass
        return tffs.stats()["requests"] - before

    alone = requests_of_a_scan()
    idle = [tffs.open(server.url(str(number)), "rb") for number in range(50)]
    for file in idle:
        file.read(1)
    settled()
    assert len(caches().blocks.scans) == 50
    assert requests_of_a_scan() <= alone + 10
    assert [file.read() for file in idle] == [bytes(64 * KIB - 1)] * 50


def test_one_late_file_does_not_idle_read_many(server, threads):
    names = [f"{number:03}" for number in range(300)]
    server.put_many(names, b"content")
    gate = server.faults.add(Gate(), name="000")
    result = threads.submit(lambda: list(tffs.read_many(map(server.url, names))))
    until(lambda: len(server.log) == 300)
    gate.release()
    assert result.result() == [b"content"] * 300


def test_read_many_asks_for_no_more_files_until_the_first_have_come(server, threads, monkeypatch):
    names = [f"{number:03}" for number in range(200)]
    server.put_many(names, b"content")
    gate, turns, admit = server.faults.add(Gate(), times=None), [], read_many._Window._admit
    monkeypatch.setattr(read_many._Window, "_admit", lambda self: (turns.append(self._in_flight), admit(self)))
    result = threads.submit(lambda: list(tffs.read_many(map(server.url, names))))
    until(lambda: len(turns) > 5)
    assert max(turns) == 64
    gate.release()
    assert result.result() == [b"content"] * 200


def test_chunks_shrink_on_a_thin_link(server, measured):
    tffs.configure(chunk_size=MIB)
    measured(30_000)
    tffs.write_bytes(server.url("f"), bytes(2 * MIB))
    assert [record.bytes_in for record in server.log if record.bytes_in and record.kind == "chunk"] == [
        MIB,
        *[256 * KIB] * 4,
    ]


@pytest.mark.parametrize("size", [2 * MIB, 6 * MIB + 5])
def test_a_write_finishes_on_a_link_that_cuts_long_requests(server, transport, size):
    tffs.configure(chunk_size=4 * MIB, retry_delay=0.001)
    data = server.put_random("source", size)
    server.faults.add(Reset(), where=lambda record: int(record.headers.get("content-length", 0)) > 800_000, times=None)
    tffs.write_bytes(server.url("f"), data)
    assert server.get("f") == data
    assert tffs.stats()["retries"] <= 5


def test_the_upload_limit_needs_two_failures_and_grows_back():
    limit = UploadLimit()
    limit.least = 5 * MIB
    sizes = []
    for _ in range(4):
        limit.note_failure(limit.size or 16 * MIB)
        sizes.append(limit.size)
    assert sizes == [None, 8 * MIB, 5 * MIB, 5 * MIB]
    for _ in range(64):
        limit.note_success(limit.size)
    assert limit.size is None


def test_a_driver_that_states_no_least_chunk_gets_no_smaller_ones():
    limit = UploadLimit()
    for _ in range(4):
        limit.note_failure(16 * MIB)
    assert limit.size is None


@pytest.mark.parametrize(("rate", "at_once"), [(0, 6), (100_000, 4), (1e9, 12)])
def test_sync_starts_as_many_files_as_the_link_carries(server, measured, threads, tmp_path, rate, at_once):
    for number in range(12):
        (tmp_path / str(number)).write_bytes(bytes(200 * KIB))
    measured(rate)
    gate, reports = server.faults.add(Gate(), kind="upload", times=None), []
    result = threads.submit(tffs.sync, tmp_path, server.url("d"), progress=reports.append)
    gate.wait(at_once)
    seen = len(reports)
    until(lambda: len(reports) > seen + 1)
    assert server.log.kinds.count("upload") == at_once
    gate.release()
    assert len(result.result().copied) == 12
