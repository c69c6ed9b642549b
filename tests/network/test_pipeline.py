"""`read_many` of many small files runs on one thread, and behaves as it does with a thread for each."""

import gzip
import os

import pytest

import tffs
from tests.core.conftest import settled, until
from tests.processes.children import forked
from tests.support.faults import Cut, Flip, Gate, LostReply, Reset, Stall, Status
from tests.support.timing import hedge_only_if
from tffs import errors
from tffs._base import process
from tffs._store.throttle import Throttles
from tffs._trees.feeder import Feeder
from tffs_gcs import GcsDriver

NAMES = [f"{number:03}" for number in range(60)]
LATE = NAMES[50]


@pytest.fixture(autouse=True)
def piped(server, monkeypatch):
    """The names of the files whose first request went through the pipeline."""
    tffs.configure(workers=4, retry_delay=0.001, stat_ttl=600)
    tffs.configure("gs", transport="curl")
    for name in NAMES:
        server.put(name, name.encode() * 100)
    names, finish = [], Feeder._finish
    monkeypatch.setattr(Feeder, "_finish", lambda self, sent: (names.append(sent.path[-3:]), finish(self, sent)))
    return names


def read(server, names=NAMES, **options):
    return list(tffs.read_many(map(server.url, names), **options))


def contents(names=NAMES):
    return [name.encode() * 100 for name in names]


@pytest.mark.parametrize("listed", [False, True])
def test_each_file_costs_one_request_and_fills_both_caches(server, piped, listed):
    if listed:
        tffs.listdir(server.url())
        server.log.clear()
    assert read(server) == read(server) == contents()
    assert len(piped) > 40
    assert server.log.kinds == ["download"] * 60
    assert tffs.stats()["requests"] == 60 + listed
    if listed:
        assert tffs.stat(server.url(LATE)).mtime_ns
        assert len(server.log) == 60


def test_it_runs_over_tls(server, tls, piped, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", tls.ca_file)
    tffs.configure("gs", endpoint=tls.endpoint, anonymous=True)
    assert read(server) == contents()
    assert len(piped) > 40


def test_a_file_that_is_named_twice_is_fetched_once(server):
    names = [*NAMES[:50], *(name for name in NAMES[50:] for _ in range(3))]
    assert read(server, names) == contents(names)
    assert len(server.log) == 60


@pytest.mark.parametrize("fault", [Status(503), Status(429), Reset(), LostReply(), Cut(100), Stall(100)], ids=repr)
def test_a_transient_fault_is_retried(server, piped, fault):
    if isinstance(fault, Stall):
        tffs.configure(timeout=2)
    server.faults.add(fault, name=LATE)
    assert read(server) == contents()
    assert LATE in piped
    assert tffs.stats()["retries"] == 1
    assert len(server.log) == 61


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (Status(403), errors.PermissionDeniedError),
        (Status(404), errors.NotFoundError),
        (Flip("reply"), errors.DataLossError),
    ],
    ids=repr,
)
def test_a_failure_comes_in_its_place(server, piped, fault, error):
    server.faults.add(fault, name=LATE)
    results = read(server, return_exceptions=True)
    failure = results.pop(50)
    assert (type(failure), failure.filename) == (error, server.url(LATE))
    assert results == contents(NAMES[:50] + NAMES[51:])
    assert LATE in piped
    assert tffs.read_bytes(server.url(LATE)) == contents([LATE])[0]


@pytest.mark.parametrize("size", [0, 3 << 20])
def test_an_empty_or_a_large_file_among_small_ones(server, piped, size):
    server.put(LATE, data := os.urandom(size))
    assert read(server)[50] == data
    assert LATE in piped


def test_a_gzip_encoded_file_is_decoded(server):
    server.put(LATE, gzip.compress(b"plain"), contentEncoding="gzip")
    assert read(server)[50] == b"plain"


def test_an_expired_token_is_renewed(server, oauth, piped):
    tffs.configure("gs", credentials=oauth.service_account_file())
    results = tffs.read_many(map(server.url, NAMES))
    first = [next(results) for _ in range(25)]
    oauth.revoke()
    assert [*first, *results] == contents()


def test_a_late_reply_is_hedged(server, piped, monkeypatch):
    tffs.configure(hedging=True)
    gate = server.faults.add(Gate(), name=LATE)
    hedge_only_if(monkeypatch, lambda _: gate.fired and len(server.log) >= len(NAMES))
    assert read(server) == contents()
    assert LATE in piped
    assert tffs.stats()["hedges_won"] >= 1
    assert tffs.stats()["retries"] == 0


def test_leaving_early_ends_the_requests_and_the_thread(server, spare):
    gate = server.faults.add(Gate(), name=LATE)
    results = tffs.read_many(map(server.url, NAMES))
    assert [next(results) for _ in range(49)] == contents(NAMES[:49])
    gate.wait(1)
    results.close()
    settled()
    until(lambda: not spare.busy)
    assert not process.current().attached(Throttles).of("gs", f"{server.bucket}/")._in_flight


@pytest.mark.parametrize("late", [NAMES[1], LATE], ids=["on a thread", "in the pipeline"])
def test_a_child_that_drops_the_iterator_leaves_its_parents_requests_alone(server, late):
    gate = server.faults.add(Gate(), name=late)
    results = tffs.read_many(map(server.url, NAMES))
    first = [next(results) for _ in range(NAMES.index(late))]
    gate.wait(1)
    forked(results.close)
    gate.release()
    assert [*first, *results] == contents()
    assert len(server.log) == 60


@pytest.mark.parametrize("count", [0, 1, 60])
@pytest.mark.parametrize("return_exceptions", [False, True])
def test_an_error_of_the_paths_comes_after_the_files_before_it(server, count, return_exceptions):
    def paths():
        yield from map(server.url, NAMES[:count])
        raise KeyError("no more")

    results = tffs.read_many(paths(), return_exceptions=return_exceptions)
    assert [next(results) for _ in range(count)] == contents(NAMES[:count])
    with pytest.raises(KeyError, match="no more"):
        next(results)


@pytest.mark.parametrize("method", ["send", "receive"])
def test_a_pipeline_that_breaks_leaves_the_files_to_the_pool(server, monkeypatch, method):
    make = GcsDriver.pipeline

    def broken(self):
        pipeline = make(self)
        setattr(pipeline, method, lambda *_: 1 / 0)
        return pipeline

    monkeypatch.setattr(GcsDriver, "pipeline", broken)
    assert read(server) == contents()


def test_a_subclass_with_a_read_of_its_own_gets_every_read(server):
    seen = set()

    class Watching(GcsDriver):
        aliases = ()

        def read(self, path, options):
            seen.add(path)
            return super().read(path, options)

    tffs.register("watching", Watching, replace=True)
    assert list(tffs.read_many(server.url(name).replace("gs", "watching", 1) for name in NAMES)) == contents()
    assert len(seen) == 60
