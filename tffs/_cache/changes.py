"""A record of invalidations, against which both caches test what they hold and what is about to land."""

from __future__ import annotations

import threading
import time
from typing import NamedTuple

_REMEMBERED = 16384


class Ticket(NamedTuple):
    """The moment before a request was sent: how many changes had been recorded, and the time."""

    tick: int
    time: float


class Changes:
    """Keyed by scheme, so that a change through one filesystem reaches the entries of all the others.

    Recording costs the same however much is cached, for a whole directory too.
    """

    def __init__(self) -> None:
        self.clock = time.monotonic
        self._lock = threading.Lock()
        self._tick = 0
        self._recent: dict[tuple[str, str], int] = {}
        self._older: dict[tuple[str, str], int] = {}
        self._recent_since = 0
        self._forgotten = 0  # anything may have changed up to this tick
        self._last_tree = 0

    def ticket(self) -> Ticket:
        return Ticket(self._tick, self.clock())

    def record(self, scheme: str, path: str) -> int:
        with self._lock:
            return self._record((scheme, path))

    def record_tree(self, scheme: str, prefix: str) -> None:
        with self._lock:
            self._last_tree = self._record((f"{scheme}/", prefix))

    def record_all(self) -> None:
        with self._lock:
            self._forgotten = self._tick = self._tick + 1

    def record_own(self, scheme: str, path: str, ticket: Ticket) -> Ticket | None:
        """Record a commit sent at `ticket`. Return a ticket for its result, unless another change overlapped it."""
        with self._lock:
            overlapped = self._since(scheme, path, ticket.tick)
            tick = self._record((scheme, path))
        return None if overlapped else Ticket(tick, ticket.time)

    def since(self, scheme: str, path: str, tick: int) -> bool:
        """Whether the file may have been changed after `tick`."""
        if tick == self._tick:
            return False
        with self._lock:
            return self._since(scheme, path, tick)

    def _since(self, scheme: str, path: str, tick: int) -> bool:
        keys = [(scheme, path)]
        if self._last_tree > tick:
            keys += [(f"{scheme}/", path[:end]) for end in range(len(path) + 1) if not end or path[end - 1] == "/"]
        return self._forgotten > tick or any((self._recent.get(key) or self._older.get(key, 0)) > tick for key in keys)

    def _record(self, key: tuple[str, str]) -> int:
        if len(self._recent) >= _REMEMBERED:
            self._forgotten = max(self._forgotten, self._recent_since)
            self._older, self._recent, self._recent_since = self._recent, {}, self._tick
        self._recent[key] = self._tick = self._tick + 1
        return self._tick
