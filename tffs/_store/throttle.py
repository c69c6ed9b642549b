"""One limit on the requests in flight to a bucket, which all threads share once the bucket is overloaded."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from tffs._base.cancellation import Bell
from tffs._base.process import Process
from tffs.errors import ThrottledError, UnavailableError

_FIRST_LIMIT = 16  # at least, so that a stray refusal does not slow down work that has yet to start
_GROWTH = 0.02  # for each success. Each refusal takes 1 away, so about one request in fifty is refused
_GROWTH_PER_QUIET_SECOND = 0.1
# Some refusals come at any rate. So while fewer than this share are refused, the limit falls only a little further than
# where it was when more were: a bucket that refuses a quarter still accepts three quarters.
_CROWDED_SHARE, _FLOOR_SHARE = 0.25, 0.7
_SHARE_SAMPLES = 32
_LIFTED_AFTER = 5.0  # seconds without a refusal
_COUNTED_SECONDS = 1.0  # a longer transfer adds little to the rate of requests, and must not hold up the others
_SHORTEST_GAP, _LONGEST_GAP = 0.002, 0.1  # seconds
_GAP_GROWTH = 1.25  # for each refusal
_GAP_DECAY = _GAP_GROWTH ** (-1 / 30)  # for each success
_LONGEST_SLEEP = 0.5  # of a waiting thread; one that is admitted is woken
_LONGEST_HOLD = 60.0  # seconds for which one Retry-After holds back other calls
_BUCKETS_KEPT = 1024


class Throttle:
    """The requests in flight to one bucket.

    Attributes:
        limit: on their number; None while the bucket refuses nothing.
        gap: the seconds from one to the next, for a bucket so near that even one at a time is too many.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.limit: float | None = None
        self.gap = 0.0
        self._clock = clock
        self._in_flight: dict[object, float] = {}  # with the time at which each was admitted
        self._waiting: deque[tuple[object, Bell]] = deque()
        self._refused_share = self._floor = 0.0
        self._refused_at = self._not_before = self._admitted_at = 0.0

    @property
    def in_use(self) -> bool:
        return bool(self._in_flight or self._waiting) or self._clock() < self._not_before + _LIFTED_AFTER

    def __contains__(self, request: object) -> bool:
        return request in self._in_flight

    def has_room(self) -> bool:
        """For a pipeline's request. Its refusal is seen late, so there is none while many are refused."""
        if (limit := self.limit) is None:
            return True
        is_calm = self._refused_share <= _CROWDED_SHARE and not (self.gap or self._waiting)
        return is_calm and len(self._in_flight) + 1 <= limit and self._clock() >= self._not_before

    def enter(self, request: object, patience: float) -> None:
        """Wait for the request's turn, for at most `patience` seconds. Call `leave` afterwards, whatever happens."""
        now = self._clock()
        if self.limit is not None:
            bell = Bell()
            self._waiting.append((request, bell))
            try:
                self._admit()
                while request not in self._in_flight and (left := now + patience - self._clock()) > 0:
                    held = self._held_for() if self._first_bell() is bell else 0
                    bell.wait(min(left, held or _LONGEST_SLEEP, _LONGEST_SLEEP))
                    self._admit()
            finally:
                with suppress(ValueError):
                    self._waiting.remove((request, bell))
        self._in_flight.setdefault(request, now)

    def leave(self, request: object) -> None:
        self._in_flight.pop(request, None)
        if self._waiting:
            self._admit()
            if self._held_for() and (bell := self._first_bell()) is not None:
                bell.interrupt()  # the first in line watches the clock for all

    def note_success(self) -> None:
        if (limit := self.limit) is not None:
            now = self._clock()
            self._refused_share -= self._refused_share / _SHARE_SAMPLES
            if now >= self._admitted_at + self.gap:  # or else it is the gap that sets the pace
                self.limit = limit + _GROWTH + _GROWTH_PER_QUIET_SECOND * (now - self._refused_at)
            self.gap = self.gap * _GAP_DECAY if self.gap > _SHORTEST_GAP / 2 else 0.0

    def note_refusal(self, error: UnavailableError, *, in_flight: bool = True) -> None:
        """A request that has left already, as a pipeline's do all at once, says nothing about the present count."""
        now, count, limit = self._clock(), len(self._in_flight), self.limit
        self._refused_at = now
        self._not_before = max(self._not_before, now + min(error.retry_after or 0, _LONGEST_HOLD))
        self._refused_share += (1 - self._refused_share) / _SHARE_SAMPLES
        if limit is not None and self._refused_share > _CROWDED_SHARE:
            self._floor = _FLOOR_SHARE * min(limit, max(count, _FIRST_LIMIT))
        if limit is None:
            self.limit = max(count, _FIRST_LIMIT) - 1
            self._refused_share, self._floor = 0, _FLOOR_SHARE * self.limit
        elif in_flight and count == 1 and limit < 2 and isinstance(error, ThrottledError):  # a 503 may come at any rate
            self.gap = min(_LONGEST_GAP, max(_SHORTEST_GAP, self.gap * _GAP_GROWTH))
        elif in_flight and count > 1:  # a request that is alone has its own back-off
            self.limit = max(1, self._floor, min(limit, max(count, _FIRST_LIMIT)) - 1)

    def _held_for(self) -> float:
        """The seconds until the next request may go, if there is room."""
        return max(0, max(self._not_before, self._admitted_at + self.gap) - self._clock())

    def _first_bell(self) -> Bell | None:
        try:
            return self._waiting[0][1]
        except IndexError:
            return None

    def _admit(self) -> None:
        """Let waiting requests go, first come first served, as far as there is room."""
        now = self._clock()
        if now > self._not_before + _LIFTED_AFTER:
            self.limit, self.gap = None, 0.0
        count = sum(since > now - _COUNTED_SECONDS for since in [*self._in_flight.values()])
        with suppress(IndexError):
            while ((limit := self.limit) is None or count + 1 <= limit) and not self._held_for():
                request, bell = self._waiting.popleft()
                self._in_flight[request] = self._admitted_at = now
                bell.interrupt()
                count += 1


class Throttles:
    """Those of one process, by scheme and bucket. In a store without buckets, a top directory counts as one."""

    def __init__(self, process: Process) -> None:
        self._known: dict[tuple[str, str], Throttle] = {}

    def of(self, scheme: str, path: str) -> Throttle:
        key = scheme, path[: path.find("/") + 1]
        if (found := self._known.get(key)) is not None:
            return found
        if len(self._known) >= _BUCKETS_KEPT:
            self._known = {name: throttle for name, throttle in self._known.copy().items() if throttle.in_use}
        return self._known.setdefault(key, Throttle())
