"""Fetching the ranges of a large read straight into its result."""

from __future__ import annotations

from collections import deque
from functools import partial

from tffs._base.pool import Task
from tffs._store.source import Segment
from tffs._store.store import Store
from tffs.plugin import Stat


class Target:
    """The memory for the bytes from `start` of a file.

    Its ranges are not in the block cache, where one would keep the whole result alive. Each place has one writer: the
    fetch that was started for it, or else the reader.

    Attributes:
        frontier: where the last fetch ends.
    """

    def __init__(self, store: Store, stat: Stat, start: int, memory: memoryview) -> None:
        self._store, self._stat = store, stat
        self._start, self._memory = start, memory
        self._fetches: deque[tuple[int, Task[Segment]]] = deque()
        self.frontier, self.stop = start, start + len(memory)

    @property
    def next_start(self) -> int:
        """Where the first range begins that has not been taken. The bytes before it must come from elsewhere."""
        return self._fetches[0][0] if self._fetches else self.stop

    def fetch(self, start: int, stop: int) -> None:
        assert self.frontier <= start < stop <= self.stop
        place = self._memory[start - self._start : stop - self._start]
        self._fetches.append((start, task := Task(partial(_fetch, self._store, self._stat, start, place))))
        self.frontier = stop
        self._store.counters.add("misses")
        self._store.pool.start(task)

    def take(self) -> Segment:
        segment = self._fetches[0][1].result()
        self._fetches.popleft()
        return segment

    def close(self) -> None:
        while self._fetches:
            self._fetches.pop()[1].stop()


def _fetch(store: Store, stat: Stat, start: int, place: memoryview) -> Segment:
    stop = start + len(place)
    return Segment(start, stop, store.read(stat, start, stop, place))
