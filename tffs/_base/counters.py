"""The figures behind `tffs.stats()`."""

from __future__ import annotations

_NAMES = (
    *("requests", "retries", "hedges", "hedges_won", "bytes_read", "bytes_written"),
    *("hits", "misses", "stat_hits", "stat_misses"),
    *("disk_hits", "disk_misses", "disk_bytes_read"),
)


class Counters:
    def __init__(self) -> None:
        self._counts = dict.fromkeys(_NAMES, 0)

    def add(self, name: str, amount: int = 1) -> None:
        self._counts[name] += amount  # CPython switches threads only at calls and loops, so this needs no lock

    def snapshot(self) -> dict[str, int]:
        return self._counts.copy()
