"""Measures a block of code. It imports next to nothing, so that it can also time imports."""

import os
import signal
import time


class Clock:
    """Ends the process with SIGALRM if the block takes more than `limit` seconds."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self.figures: dict[str, float] = {}

    def __enter__(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self._limit)
        self._cpu = _cpu_seconds()
        self._wall_time = time.time()
        self._began = time.monotonic()

    def __exit__(self, *exception: object) -> None:
        seconds, cpu = time.monotonic() - self._began, _cpu_seconds() - self._cpu
        signal.setitimer(signal.ITIMER_REAL, 0)
        self.figures = {"began": self._wall_time, "seconds": seconds, "cpu": cpu, "rss": _peak_rss()}


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _peak_rss() -> int:
    # `ru_maxrss` would include the peak of the parent process.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM:"))
