"""The one back-off policy: jittered, doubling pauses under a deadline."""

from __future__ import annotations

import random
import time

from tffs._base.cancellation import sleep
from tffs._base.counters import Counters, note_wait
from tffs._base.log import log
from tffs._base.settings import StoreSettings
from tffs.errors import OpError, OutcomeUnknownError, ThrottledError, UnavailableError, UnreachableError

_LONGEST_DELAY = 16.0
_NEVER_REACHED_DEADLINE = 3.0  # an endpoint that has never answered is more likely mistyped than down
SLOWEST_PROGRESS = 100  # bytes a second; a reply that trickles more slowly does not renew the deadline
_jitter = random.SystemRandom()  # leaves the program's seeded generator alone, and differs between forked workers


def may_have_applied(error: OpError) -> bool:
    """Whether a change that failed with this error may have been made all the same."""
    turned_away = isinstance(error, ThrottledError | UnreachableError)
    return isinstance(error, UnavailableError | OutcomeUnknownError) and not turned_away


class RetryPolicy:
    """What all calls to one store share. Only a remote store is retried."""

    def __init__(self, settings: StoreSettings, counters: Counters) -> None:
        self.settings = settings
        self.counters = counters
        self.enabled = False
        self.reached = False  # the store has answered at least once


class Backoff:
    """The pauses between the tries of one call. The deadline runs from the first failure since the last progress."""

    __slots__ = ("_failed_at", "_policy", "tries")

    def __init__(self, policy: RetryPolicy) -> None:
        self._policy = policy
        self.tries = 0  # that have failed since the last progress
        self._failed_at = 0.0

    def restart(self) -> None:
        self.tries = 0

    def note_progress(self, count: int, seconds: float) -> None:
        """A try has moved this many bytes in this time."""
        if count > seconds * SLOWEST_PROGRESS:
            self.restart()

    def pause(self, error: OpError) -> bool:
        """Sleep until the next try. False if there is to be none."""
        policy, now = self._policy, time.monotonic()
        if not policy.enabled or not isinstance(error, UnavailableError) or error._final:
            return False
        if not self.tries:
            self._failed_at = now
        self.tries += 1
        deadline, spent = policy.settings.retry_deadline, now - self._failed_at
        if isinstance(error, UnreachableError) and not policy.reached:
            deadline = min(deadline, _NEVER_REACHED_DEADLINE)
        asked = error.retry_after or 0
        if spent + asked >= deadline:
            error._final = True
            error.message += f" (gave up after {self.tries} tries in {spent:.1f} s"
            error.message += f"; the store asked to wait {asked:g} s more)" if asked else ")"
            return False
        first = policy.settings.retry_delay
        longest = max(first, min(first * 2 ** min(self.tries - 1, 32), _LONGEST_DELAY))
        delay = min(asked + longest * _jitter.uniform(0.5, 1), deadline - spent)
        policy.counters.add("retries")
        log.info("retrying in %.2f s: %s", delay, str(error))
        sleep(delay)
        note_wait(now)
        return True
