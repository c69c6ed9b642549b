"""Measures a block of code. It imports next to nothing, so that it can also time imports."""

import signal
import time


class Clock:
    """Ends the process with SIGALRM if the block takes more than `limit` seconds."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self.figures: dict[str, float] = {}

    def __enter__(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self._limit)
        self._cpu = time.process_time()
        self._began = time.monotonic()

    def __exit__(self, *exception: object) -> None:
        seconds, cpu = time.monotonic() - self._began, time.process_time() - self._cpu
        signal.setitimer(signal.ITIMER_REAL, 0)
        self.figures = {"began": self._began, "seconds": seconds, "cpu": cpu, "rss": _peak_rss()}


def _peak_rss() -> int:
    # `ru_maxrss` would include the peak of the parent process.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM:"))
