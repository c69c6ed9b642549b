"""Which requests are sent twice: the policy under a fake clock, and then whole calls against a server."""

import threading
import time

import pytest

import tffs
from tests.core.conftest import until
from tests.support import faults
from tests.support.faults import Gate, Stall
from tests.support.timing import hedge_only_if
from tffs import _mounts
from tffs._base.counters import Counters
from tffs._store import hedging
from tffs._store.calls import Call
from tffs._store.hedging import Hedger, Request
from tffs._store.link import Link
from tffs._store.throttle import Throttle
from tffs.errors import ThrottledError, UnavailableError
from tffs_ram import RamDriver

KIB, MIB = 1 << 10, 1 << 20


class Simulation:
    """Requests that never run, on a link whose replies have so far taken `latency` and moved 100 MB/s."""

    def __init__(self, monkeypatch, latency=0.04, samples=20):
        self.now, self.link, self.counters, self.throttle = 100.0, Link(), Counters(), Throttle()
        monkeypatch.setattr(hedging, "time", self)
        monkeypatch.setattr(hedging, "spare", self)
        self.hedger = Hedger(self.link, self.counters, enabled=True, follows_bodies=True)
        self.link.down.each.add(100e6)
        for _ in range(samples):
            self.answer(self.send(), after=latency)

    def monotonic(self):
        return self.now

    def submit(self, call):
        return hedging.Task(call)

    def start(self, task):
        return task

    def send(self, kind="read", size=0):
        request = Request(int, self.throttle, kind, size, int)
        self.hedger.add(request)
        return request

    def answer(self, request, after):
        self.now += after
        self.hedger.note_success(request)
        self.hedger.remove(request)

    def wait(self, seconds, moving=()):
        """Let time pass, in which each (request, rate) of `moving` receives bytes."""
        for _ in range(round(seconds / 0.02)):
            self.now += 0.02
            for request, rate in moving:
                request._moved += int(rate * 0.02)
            self.hedger.inspect(self.now)
        return self.counters.snapshot()["hedges"]


@pytest.mark.parametrize("latency", [0.04, 0.3, 2.0])
def test_a_reply_is_late_against_the_recent_ones(monkeypatch, latency):
    link = Simulation(monkeypatch, latency)
    link.send()
    assert link.wait(4 * latency) == 0
    assert link.wait(2 * latency) == 1
    assert link.wait(20 * latency) == 1


def test_a_hiccup_on_a_near_link_is_no_straggler(monkeypatch):
    link = Simulation(monkeypatch, 0.001)
    link.send()
    assert (link.wait(0.1), link.wait(0.1)) == (0, 1)


def test_nothing_is_hedged_before_the_store_has_answered(monkeypatch):
    link = Simulation(monkeypatch, samples=0)
    link.send()
    assert link.wait(10) == 0


def test_a_change_is_never_hedged(monkeypatch):
    link = Simulation(monkeypatch)
    link.send(kind=None)
    assert link.wait(10) == 0


def test_when_all_are_slow_none_is_a_straggler(monkeypatch):
    link = Simulation(monkeypatch)
    for _ in range(3):
        link.send()
    assert link.wait(2) == 0
    link.answer(link.send(), after=0.04)
    assert link.wait(0.02) == 3


def test_nothing_is_hedged_while_the_bucket_is_throttled(monkeypatch):
    link = Simulation(monkeypatch)
    link.send()
    link.throttle.note_refusal(ThrottledError("slow down"))
    assert link.wait(2) == 0


def test_hedges_stay_within_a_few_percent(monkeypatch):
    link = Simulation(monkeypatch)
    for _ in range(200):
        late = link.send()
        link.wait(0.3)
        link.hedger.remove(late)
        for _ in range(4):
            link.answer(link.send(), after=0.04)
    assert 20 <= link.wait(0) <= 30  # of 1,000 requests


@pytest.mark.parametrize(("rate", "hedges"), [(2e6, 1), (30e6, 0)])
def test_a_body_is_slow_against_the_others(monkeypatch, rate, hedges):
    link = Simulation(monkeypatch)
    assert link.wait(0.5, [(link.send(size=32 * MIB), rate)]) == hedges


def test_a_slow_body_that_is_nearly_done_is_left_alone(monkeypatch):
    link = Simulation(monkeypatch)
    assert link.wait(0.3, [(link.send(size=600 * KIB), 2e6)]) == 0


@pytest.fixture
def warm(server, transport, monkeypatch):
    """Hedging is on, and has seen how fast the server is. Each test says which requests it is to look at."""
    hedge_only_if(monkeypatch, lambda _: False)
    tffs.configure(hedging=True, stat_ttl=0, cache_size=0)
    data = server.put_random("d/f", 3 * MIB)
    for _ in range(5):
        assert tffs.read_bytes(server.url("d/f")) == data
        tffs.stat(server.url("d/f"))
        tffs.listdir(server.url("d"))
    server.log.clear()
    return data


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda url: len(tffs.read_bytes(url + "/f")), "download"),
        (lambda url: tffs.stat(url + "/f").size, "metadata"),
        (lambda url: next(tffs.scandir(url)).size, "list"),
    ],
)
def test_a_hedge_answers_for_a_request_that_never_does(server, warm, monkeypatch, call, kind):
    gate = server.faults.add(Gate(), kind=kind)
    hedge_only_if(monkeypatch, lambda _: gate.fired)
    assert call(server.url("d")) == len(warm)
    assert tffs.stats()["hedges_won"] > 0
    assert tffs.stats()["retries"] == 0


def test_a_hedge_asks_only_for_the_rest_of_a_body_and_on_the_same_version(server, warm, monkeypatch):
    hedge_only_if(monkeypatch, lambda request: request.moved() > 590_000 and stall.fired)
    stall = server.faults.add(
        Stall(600_000), kind="download", where=lambda each: each.range.startswith(f"bytes={MIB}-")
    )
    assert tffs.read_bytes(server.url("d/f")) == warm
    starts = {int(record.range[6:].split("-")[0]): record for record in server.log.downloads}
    rest = starts[max(start for start in starts if start < 2 * MIB)]
    assert MIB + 500_000 < int(rest.range[6:].split("-")[0]) <= MIB + 600_000
    assert rest.query["generation"] == server.resource("d/f")["generation"]
    assert tffs.stats()["retries"] == 0


def test_a_last_hedge_that_fails_is_not_taken_for_a_broken_upload(server):
    def breaks():
        raise UnavailableError("the connection was reset")

    calls = _mounts.default("gs").store._calls
    last = Call("bucket/name", breaks, "read", hedged=True, size=8 << 20).hedge(0).hedge(0)
    for _ in range(2):
        with pytest.raises(UnavailableError):
            calls.once(last)
    assert calls.link.upload_limit.size is None


def test_the_setting_turns_hedging_off(server, warm, monkeypatch):
    hedge_only_if(monkeypatch, lambda _: True)
    fs = tffs.filesystem("gs", hedging=False)
    for _ in range(5):
        fs.stat(server.url("d/f"))
    server.log.clear()
    server.faults.add(faults.Call(lambda: time.sleep(1)), kind="metadata")
    fs.stat(server.url("d/f"))
    assert (tffs.stats()["hedges"], server.log.kinds) == (0, ["metadata"])


def test_an_older_plugin_keeps_a_setting_of_that_name():
    given = []

    class Older(RamDriver):
        def __init__(self, context, hedging=None):
            super().__init__(context)
            given.append(hedging)

    tffs.register("older", Older, replace=True)
    tffs.filesystem("older", hedging="fast")
    assert given == ["fast"]


def test_a_driver_that_cannot_be_interrupted_is_hedged_too(monkeypatch):
    stuck, held, release = [], threading.Event(), threading.Event()
    hedge_only_if(monkeypatch, lambda _: held.is_set() and not tffs.stats()["hedges"])

    class Far(RamDriver):
        remote = True

        def read(self, path, options):
            if stuck and stuck.pop():
                held.set()
                release.wait()
            return super().read(path, options)

    tffs.register("stuck", Far, replace=True)
    tffs.configure(hedging=True, cache_size=0)
    tffs.write_bytes("stuck://f", b"content")
    for _ in range(5):
        tffs.read_bytes("stuck://f")
    stuck.append(True)
    try:
        assert tffs.read_bytes("stuck://f") == b"content"
        until(lambda: tffs.stats()["hedges_won"] == 1)
    finally:
        release.set()
