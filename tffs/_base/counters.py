"""The figures behind `tffs.stats()`."""

from __future__ import annotations

import time
from collections import deque

from tffs._base.cancellation import current

OPERATIONS = ("read", "stat", "list", "write", "copy", "move", "compose", "delete", "other")
REQUESTS_OF = {operation: f"requests_{operation}" for operation in OPERATIONS}

_NAMES = (
    *("requests", *REQUESTS_OF.values(), "retries", "hedges", "hedges_won"),
    *("bytes_read", "bytes_unread", "bytes_written"),
    *("hits", "misses", "stat_hits", "stat_misses"),
    *("disk_hits", "disk_misses", "disk_bytes_read"),
)
_LATENCIES_KEPT = 10_000
_PERCENTILES = (50, 90, 99)


class _Waited:
    seconds = 0.0


# By the program's own threads. A task, which belongs to no process, adds to it, so it is not in `Counters`.
waited = _Waited()


def note_wait(began: float) -> None:
    """This thread has been blocked since then. That counts unless it is doing tffs's own background work."""
    if current.get() is None:
        seconds = time.monotonic() - began
        waited.seconds += seconds


class Counters:
    """CPython switches threads only at calls and loops, so adding needs no lock.

    Attributes:
        counts: for the path of a small read, which adds to it directly and so spares a call.
        latencies: the seconds that the latest requests took.
    """

    def __init__(self) -> None:
        self.counts = dict.fromkeys(_NAMES, 0)
        self.latencies: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        waited.seconds = 0.0

    def add(self, name: str, amount: int = 1) -> None:
        self.counts[name] += amount

    def snapshot(self) -> dict[str, float]:
        ordered = sorted(self.latencies.copy()) or [0.0]
        latency = {f"latency_p{each}_ms": 1000 * ordered[(len(ordered) * each - 1) // 100] for each in _PERCENTILES}
        return {**self.counts, **latency, "wait_seconds": waited.seconds}
