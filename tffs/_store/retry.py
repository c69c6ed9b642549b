"""Jittered back-off under one deadline."""

from __future__ import annotations

import logging
import random
import time

from tffs._base.counters import Counters
from tffs._base.settings import StoreSettings
from tffs.errors import OpError, OutcomeUnknownError, ThrottledError, UnavailableError, UnreachableError

log = logging.getLogger("tffs")

_LONGEST_DELAY = 16.0
_NEVER_REACHED_DEADLINE = 3.0  # an endpoint that has never answered is more likely mistyped than down
_jitter = random.SystemRandom()  # leaves the program's seeded generator alone, and differs between forked workers


def may_have_applied(error: OpError) -> bool:
    turned_away = isinstance(error, ThrottledError | UnreachableError)
    return isinstance(error, UnavailableError | OutcomeUnknownError) and not turned_away


class Backoff:
    """The pauses between the tries of one call that began at `started`."""

    def __init__(self, settings: StoreSettings, counters: Counters, started: float) -> None:
        self._deadline = settings.retry_deadline
        self._delay = settings.retry_delay
        self._counters = counters
        self._started = started
        self._tries = 0

    def pause(self, error: OpError, *, ever_reached: bool) -> None:
        """Sleep until the next try, or raise `error` if there is to be none."""
        if not isinstance(error, UnavailableError) or error._final:
            raise error
        self._tries += 1
        deadline = self._deadline
        if isinstance(error, UnreachableError) and not ever_reached:
            deadline = min(deadline, _NEVER_REACHED_DEADLINE)
        spent = time.monotonic() - self._started
        if spent >= deadline:
            error._final = True
            error.message += f" (gave up after {self._tries} tries in {spent:.1f} s)"
            raise error
        delay = min(self._delay * _jitter.uniform(0.5, 1), deadline - spent)
        self._delay = min(self._delay * 2, _LONGEST_DELAY)
        self._counters.add("retries")
        log.info("retrying in %.2f s: %s", delay, error)
        time.sleep(delay)
