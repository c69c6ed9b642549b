"""The figures behind `tffs.stats()`."""

from __future__ import annotations

import threading

_NAMES = ("requests", "retries", "bytes_read", "bytes_written", "hits", "misses", "stat_hits", "stat_misses")


class Counters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = dict.fromkeys(_NAMES, 0)

    def add(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[name] += amount

    def snapshot(self) -> dict[str, int]:
        return self._counts.copy()
