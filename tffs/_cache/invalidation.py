"""The log of this process's changes, against which both caches test what they hold and what is about to arrive."""

from __future__ import annotations

import itertools
import time
from typing import NamedTuple

_REMEMBERED = 16384


class Stamp(NamedTuple):
    """The moment before a request was sent, as a sequence number and as a time."""

    sequence: int
    time: float


class InvalidationLog:
    """Keyed by scheme, so that a change through one filesystem reaches the entries of all the others.

    Recording a change costs the same however much is cached, for a whole directory too.
    """

    def __init__(self) -> None:
        self.clock = time.monotonic
        self._sequence = itertools.count(1)
        self._recent: dict[tuple[str, str], int] = {}  # the sequence number of each path's last change
        self._older: dict[tuple[str, str], int] = {}
        self._everything: dict[tuple[str, str], int] = {}  # the last change to any directory, and to all at once
        self._horizon = 0  # anything may have changed up to this number

    def stamp(self) -> Stamp:
        return Stamp(next(self._sequence), self.clock())

    def record(self, scheme: str, path: str) -> None:
        if len(full := self._recent) >= _REMEMBERED:
            horizon = max(self._older.values(), default=0)
            if self._recent is full:  # or else another thread has done this meanwhile
                self._horizon, self._older, self._recent = horizon, full, {}
        self._mark(self._recent, (scheme, path))

    def record_tree(self, scheme: str, prefix: str) -> None:
        self.record(f"{scheme}/", prefix)
        self._mark(self._everything, _ANY_TREE)

    def record_all(self) -> None:
        self._mark(self._everything, _ALL)

    def record_commit(self, scheme: str, path: str, sent: Stamp) -> Stamp | None:
        """Record a commit. Return a stamp for its result, unless another change may have overlapped it."""
        before = next(self._sequence)
        overlapped = self.changed(scheme, path, sent.sequence)
        self.record(scheme, path)
        after = next(self._sequence)
        return None if overlapped or after != before + 2 else Stamp(after, sent.time)

    def changed(self, scheme: str, path: str, since: int) -> bool:
        """Whether the file may have been changed after this sequence number."""
        if self._last_change((scheme, path)) > since or self._horizon > since:
            return True
        if self._everything.get(_ANY_TREE, 0) > since:
            above = (path[:end] for end in range(len(path) + 1) if not end or path[end - 1] == "/")
            if any(self._last_change((f"{scheme}/", prefix)) > since for prefix in above):
                return True
        return self._everything.get(_ALL, 0) > since

    def _last_change(self, key: tuple[str, str]) -> int:
        return self._recent.get(key) or self._older.get(key, 0)

    def _mark(self, changes: dict[tuple[str, str], int], key: tuple[str, str]) -> None:
        # One C call draws the number and stores it, so no thread can store an older number over a newer one.
        changes.update(zip([key], self._sequence, strict=False))


_ANY_TREE, _ALL = ("", "tree"), ("", "all")
