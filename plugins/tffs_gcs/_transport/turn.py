"""A lock for work that one thread can do for all, such as a login."""

from __future__ import annotations

import threading
from contextvars import ContextVar

from tffs.plugin import Context

_POLL_SECONDS = 0.05
_POLLS = 1200  # after a minute, a thread does the work for itself

_entered: ContextVar[tuple[tuple[Turn, bool], ...]] = ContextVar("turns", default=())  # and whether each was locked


class Turn:
    """It only saves work, so a call that a finalizer makes inside it, with that call's tasks, goes straight in.

    With a `context`, a cancellation ends the wait.
    """

    def __init__(self, context: Context | None = None) -> None:
        self._context = context
        self._lock = threading.Lock()

    @property
    def entered(self) -> bool:
        """By this call, or by one that it is inside of."""
        return any(turn is self for turn, _ in _entered.get())

    def __enter__(self) -> None:
        outer, polls = _entered.get(), 0 if self.entered else _POLLS
        _entered.set((*outer, (self, False)))
        try:
            for _ in range(polls):
                if self._lock.acquire(timeout=_POLL_SECONDS):
                    _entered.set((*outer, (self, True)))
                    return
                if self._context is not None:
                    with self._context.watch(self):
                        pass
        except BaseException:
            _entered.set(outer)
            raise

    def __exit__(self, *error: object) -> None:
        turns = _entered.get()
        if turns[-1][1]:
            self._lock.release()
        _entered.set(turns[:-1])

    def interrupt(self) -> None:
        """The next poll sees it."""

    def moved(self) -> int:
        return 0
