"""The one object that holds a process's threads, caches and counters, and what a fork does to it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from tffs._base.counters import Counters
from tffs._base.pool import Pool
from tffs._base.settings import ProcessSettings, resolve
from tffs._base.setup import setup_lock

_T = TypeVar("_T")


class Process:
    def __init__(self, settings: ProcessSettings) -> None:
        self.settings = settings
        self.counters = Counters()
        self.pool = Pool(settings.workers)
        self.stores: weakref.WeakSet[object] = weakref.WeakSet()
        self._attached: dict[object, Any] = {}

    def attached(self, make: Callable[[Process], _T]) -> _T:
        """This process's one result of `make`. The layers above keep their shared state this way."""
        found: _T = self._attached[make] if make in self._attached else self._attached.setdefault(make, make(self))
        return found

    def apply(self, settings: ProcessSettings) -> None:
        self.settings = settings
        self.pool.limit = settings.workers


configured: dict[str | None, dict[str, Any]] = {}  # by scheme, and under None for all; a forked child keeps it
active: Process | None = None
_inherited: list[object] = []  # never freed, since a driver's finalizer could close one of the parent's connections


def current() -> Process:
    global active
    if active is None:
        with setup_lock:
            if active is None:
                made = Process(resolve(ProcessSettings, configured.get(None, {})))
                active = active or made  # a signal handler may have made one meanwhile
    return active


def reset() -> None:
    """Forget caches, drivers, counters and configured settings, as in a new process."""
    global active
    with setup_lock:
        configured.clear()
        active = None


def _after_fork_in_child() -> None:
    global active
    if active is not None:
        active.pool.inherited = True
        _inherited.extend([active, *active.stores])
        active = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
