"""The limit that all requests to an overloaded bucket share."""

import threading
import time
from collections import deque

import pytest

import tffs
from tests.core.conftest import Clock, until
from tests.faults.test_retries import pauses  # noqa: F401
from tffs import errors
from tffs._base.cancellation import Bell
from tffs._store.throttle import Throttle
from tffs_ram import RamDriver

REFUSAL = errors.ThrottledError("slow down")


def busy(count):
    clock = Clock()
    throttle = Throttle(clock)
    for request in range(count):
        throttle.enter(request, 0)
    return throttle, clock


def test_the_limit_falls_to_what_the_bucket_accepts():
    throttle, _ = busy(100)
    for request in range(80):
        throttle.note_refusal(REFUSAL)
        throttle.leave(request)
    assert throttle.limit == 20


def test_a_stray_refusal_costs_little():
    throttle, _ = busy(100)
    throttle.note_refusal(REFUSAL)
    for _ in range(60):
        throttle.note_success()
    assert throttle.limit >= 100


@pytest.mark.parametrize(("refusals", "has_room"), [(1, True), (30, False)])
def test_a_pipeline_sends_nothing_while_many_are_refused(refusals, has_room):
    throttle, _ = busy(0)
    for _ in range(refusals):
        throttle.note_refusal(REFUSAL, in_flight=False)
    assert throttle.has_room() == has_room
    for _ in range(40):
        throttle.note_success()
    assert throttle.has_room()


def test_refusals_that_come_at_any_rate_do_not_choke_the_bucket():
    throttle, _ = busy(100)
    for _ in range(500):
        throttle.note_refusal(REFUSAL)
        for _ in range(9):
            throttle.note_success()
    assert throttle.limit > 65


def test_one_name_that_is_refused_again_and_again_does_not_slow_the_bucket():
    throttle, _ = busy(1)
    for _ in range(50):
        throttle.note_refusal(REFUSAL)
    assert throttle.limit == 15


@pytest.mark.parametrize("latency", [0.001, 0.004, 0.04, 0.2])
@pytest.mark.parametrize("allowed", [50, 200])
def test_a_crowd_settles_near_the_allowed_rate_at_any_distance(latency, allowed):
    throttle, clock = busy(0)
    replies, tokens, accepted, refused = deque(), 0.0, 0, 0
    for tick in range(12_000):
        clock.now += 0.001
        tokens = min(tokens + allowed / 1000, allowed / 5)
        while replies and replies[0][0] <= clock.now:
            _, request, is_accepted = replies.popleft()
            throttle.note_success() if is_accepted else throttle.note_refusal(REFUSAL)
            throttle.leave(request)
        while len(throttle._waiting) + len(throttle._in_flight) < 128:
            throttle._waiting.append((object(), Bell()))
        throttle._admit()
        for request in [*throttle._in_flight][len(replies) :]:
            is_accepted = tokens >= 1
            tokens -= is_accepted
            replies.append((clock.now + latency, request, is_accepted))
            if tick >= 6000:  # once it has settled
                accepted, refused = accepted + is_accepted, refused + (not is_accepted)
    assert accepted > 0.85 * allowed * 6
    assert refused < 0.08 * accepted


def test_a_503_at_any_rate_leaves_no_gap_between_requests():
    throttle, _ = busy(2)
    for _ in range(50):
        throttle.note_refusal(errors.UnavailableError("try later"))
    assert (throttle.limit, throttle.gap) == (1, 0)


def test_the_limit_is_lifted_after_a_quiet_time():
    throttle, clock = busy(20)
    throttle.note_refusal(REFUSAL)
    clock.now += 6
    throttle.enter("next", 60)
    assert throttle.limit is None


@pytest.mark.parametrize("cause", ["another ends", "the others are long transfers"])
def test_a_request_waits_until_there_is_room(threads, cause):
    throttle, clock = busy(20)
    throttle.note_refusal(REFUSAL)
    throttle.leave(0)
    waiting = threads.submit(throttle.enter, "next", 60)
    until(lambda: throttle._waiting)
    assert not waiting.done()
    if cause == "another ends":
        throttle.leave(1)
    else:
        clock.now += 1.1
    waiting.result(30)


def test_retry_after_holds_back_the_other_requests_too(threads):
    throttle, clock = busy(0)
    refusal = errors.ThrottledError("slow down")
    refusal.retry_after = 30
    throttle.note_refusal(refusal)
    waiting = threads.submit(throttle.enter, "next", 60)
    until(lambda: throttle._waiting)
    clock.now += 29
    throttle._admit()
    assert throttle._waiting
    clock.now += 1
    waiting.result(30)


class Crowded(RamDriver):
    """Refuses a read while eight others are under way."""

    remote = True
    seats = threading.Semaphore(8)
    retry_after = None

    def read(self, path, options):
        if self.retry_after is not None or not self.seats.acquire(blocking=False):
            error = errors.ThrottledError("slow down")
            error.retry_after = self.retry_after
            raise error
        try:
            time.sleep(0.005)
            return super().read(path, options)
        finally:
            self.seats.release()


def test_many_reads_settle_at_the_rate_that_any_driver_allows():
    tffs.register("crowded", Crowded, replace=True)
    tffs.configure(retry_delay=0.001)
    paths = [f"crowded://bucket/{number}" for number in range(1000)]
    for path in paths:
        tffs.write_bytes(path, path.encode())
    assert list(tffs.read_many(paths)) == [path.encode() for path in paths]
    assert tffs.stats()["retries"] < 250


@pytest.mark.parametrize(("asked", "tries"), [(0.01, 3), (1000, 1)])
def test_no_retry_comes_before_retry_after(monkeypatch, pauses, asked, tries):  # noqa: F811
    tffs.register("crowded", Crowded, replace=True)
    tffs.configure(retry_delay=1e-6, retry_deadline=0.025)
    monkeypatch.setattr(Crowded, "retry_after", asked)
    with pytest.raises(errors.ThrottledError, match=f"gave up after {tries} tries.*asked to wait {asked} s"):
        tffs.read_bytes("crowded://bucket/f")
    assert len(pauses) == tries - 1
    assert all(pause >= asked for pause in pauses)
