"""The `bandwidth_limit` setting: transfers are cut into short requests, and each waits for its share of time."""

from __future__ import annotations

import time

from tffs._base.cancellation import sleep
from tffs._base.settings import CHUNK_STEP, KIB

_BURST_SECONDS = 0.5  # what a link that was idle may catch up, and about what one request carries
_SMALLEST_READ = 16 * KIB


class Pacer:
    """Shared by all threads that use one store, for both directions.

    Attributes:
        read_step, write_step: the most bytes for one request.
    """

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self.read_step = max(_SMALLEST_READ, int(rate * _BURST_SECONDS))
        self.write_step = max(1, self.read_step // CHUNK_STEP) * CHUNK_STEP
        self._booked_until = time.monotonic()

    def wait_for(self, size: int) -> None:
        now = time.monotonic()
        # No call separates reading this from writing it, so no other thread can.
        start = self._booked_until if self._booked_until > now - _BURST_SECONDS else now - _BURST_SECONDS
        self._booked_until = due = start + size / self.rate
        if due > now:
            sleep(due - now)
