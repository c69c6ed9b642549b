"""Sending a second request when the first is far slower than its like. Only reads, stats and listings are hedged."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from tffs._base.counters import Counters
from tffs._base.pool import Task, spare
from tffs._store.link import LARGE_BODY, Link
from tffs._store.request_log import Trace
from tffs._store.throttle import Throttle

_T = TypeVar("_T")

_TICK_SECONDS = 0.02
_IDLE_TICKS = 10
_ABANDONED_SECONDS = 1.0

_LEAST_PATIENCE = 0.15  # seconds; a busy machine can hold up a thread for nearly that long
_FIRST_PATIENCE = 1.0  # until there are enough samples
_ENOUGH_SAMPLES = 5
_SLOWER = 5  # times the median, for the wait and for the body alike
_FEW = 2

# A hedge costs 1, and gets half back if it wins. So in the long run, hedges add 5% of requests at most.
_FIRST_BUDGET, _LARGEST_BUDGET = 8.0, 16.0
_BUDGET_PER_REQUEST = 0.025
_REFUND = 0.5


class Request(Task[_T]):
    """One try at a call of a remote driver.

    Attributes:
        kind: "read", "stat" or "list" if it is safe to send twice, else None.
        size: the bytes that it is to move, if that is known.
        again: makes the same request once more, less the given number of bytes that have arrived.
        replied: when the first bytes of its reply were seen.
        rival: the hedge.
        backing_off: the driver is retrying inside it, and a hedge would undo that pause.
        operation: what `tffs.stats()` and the log count it as.
        sent: how many requests it has been counted as.
        trace: None unless the request log is on.
    """

    __slots__ = (
        "again",
        "backing_off",
        "kind",
        "mark",
        "operation",
        "replied",
        "rival",
        "sent",
        "size",
        "started",
        "throttle",
        "trace",
    )

    times_waits = False  # `Calls.once` times the whole try

    def __init__(
        self, call: Callable[[], _T], throttle: Throttle, kind: str | None, size: int, again: Callable[[int], _T]
    ) -> None:
        Task.__init__(self, call, shared=True)
        self.throttle, self.kind, self.size, self.again = throttle, kind, size, again
        self.started = 0.0
        self.backing_off = False
        self.operation, self.sent = "other", 0
        self.trace: Trace | None = None
        self.replied: float | None = None
        self.mark = 0.0, 0  # a time, and the bytes that had arrived by then
        self.rival: Task[_T] | None = None

    @property
    def beaten(self) -> bool:
        return self.rival is not None and self.rival.done and not self.rival.failed


class Hedger:
    """Follows one store's requests from a thread that runs while there are any.

    A request runs on its caller's thread, so a healthy one costs no hand-off. A hedge that wins interrupts it.
    """

    def __init__(self, link: Link, counters: Counters, *, enabled: bool, follows_bodies: bool) -> None:
        self._link = link
        self._counters = counters
        self._enabled = enabled
        self._follows_bodies = follows_bodies  # the driver reports how many bytes have arrived
        self._requests: set[Request[Any]] = set()
        self._watcher: Task[None] | None = None
        self._budget = _FIRST_BUDGET
        self._latest_answered = 0.0  # the start of the youngest request that has succeeded

    def add(self, request: Request[Any]) -> None:
        request.started = time.monotonic()
        if request.kind is None:
            return
        self._requests.add(request)
        watcher = self._watcher
        if watcher is None or watcher.done or not watcher.queued:
            self._watcher = spare.start(Task(self._watch, shared=True))

    def remove(self, request: Request[Any]) -> None:
        self._requests.discard(request)
        if request.rival is not None:
            request.rival.stop()

    def note_success(self, request: Request[Any]) -> None:
        self._budget = min(self._budget + _BUDGET_PER_REQUEST, _LARGEST_BUDGET)
        if request.started > self._latest_answered:
            self._latest_answered = request.started
        if request.kind is not None and not request.backing_off:
            self._link.record_wait(request.kind, (request.replied or time.monotonic()) - request.started)

    def inspect(self, now: float) -> None:
        """Hedge each request that has become a straggler."""
        requests, patience, late = [*self._requests], self._patience(), []
        for request in requests:
            if request.done and now - request.started > _ABANDONED_SECONDS:  # Ctrl-C has cut `remove` short
                self._requests.discard(request)
                request.throttle.leave(request)
            if request.replied is None and request.kind == "read" and (moved := request.moved()):
                request.replied, request.mark = max(request.started, now - _TICK_SECONDS / 2), (now, moved)
            kind = None if request.done else request.kind
            if kind is None or request.rival is not None or request.backing_off or request.throttle.limit is not None:
                continue
            if now - max(request.started, request.mark[0]) >= patience[kind] and self._lags(request, now):
                late.append(request)
        for request in sorted(late, key=lambda each: each.started):
            # When all are slow, none is a straggler. One that a younger request has overtaken is.
            if self._enabled and self._budget >= 1 and (len(late) <= _FEW or self._latest_answered > request.started):
                self._budget -= 1
                self._counters.add("hedges")
                request.rival = rival = Task(partial(request.again, request.mark[1]))
                if request in self._requests:  # or else it has just ended, and nobody would stop its rival
                    spare.submit(partial(self._race, request, rival))

    def _patience(self) -> dict[str, float]:
        """By kind, the seconds after which a request is late. Nothing is before the store has answered once."""
        link = self._link
        result = dict.fromkeys(link.waits, max(_FIRST_PATIENCE, _SLOWER * link.latency) if link.latency else math.inf)
        for kind, samples in link.waits.items():
            if samples:
                least = _LEAST_PATIENCE if len(samples) >= _ENOUGH_SAMPLES else _FIRST_PATIENCE
                result[kind] = max(least, _SLOWER * samples.quantile(0.5), 2 * samples.quantile(0.9))
        return result

    def _lags(self, request: Request[Any], now: float) -> bool:
        """Whether it has no reply yet, or has moved far less since its mark than other bodies do in such a time."""
        moved, typical = request.moved(), self._link.down.each.quantile(0.5)
        if not moved:
            if self._follows_bodies or request.size < LARGE_BODY:
                return True
            return bool(typical) and now - request.started > _SLOWER * (self._link.latency + request.size / typical)
        since, before = request.mark
        rate, left = (moved - before) / (now - (since or request.started)), request.size - moved
        if left > rate * _LEAST_PATIENCE and _SLOWER * rate < typical:
            request.mark = since, moved
            return True
        request.mark = now, moved
        return False

    def _race(self, request: Request[Any], rival: Task[Any]) -> None:
        rival.run()
        if request.beaten and not request.done:
            self._counters.add("hedges_won")
            self._budget += _REFUND
            request.interrupt()

    def _watch(self) -> None:
        idle = 0
        while idle < _IDLE_TICKS:
            time.sleep(_TICK_SECONDS)
            idle = 0 if self._requests else idle + 1
            if not idle:
                self.inspect(time.monotonic())
