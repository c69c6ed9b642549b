"""The one object that a process's threads, locks and caches hang from, and what a fork does to it."""

from __future__ import annotations

import os
import weakref
from typing import Any

from tffs._base.counters import Counters
from tffs._base.pool import Pool
from tffs._base.settings import ProcessSettings, resolve
from tffs._base.setup import setup_lock
from tffs._cache.blocks import BlockCache
from tffs._cache.changes import Changes
from tffs._cache.stat import StatCache


class Process:
    def __init__(self, settings: ProcessSettings) -> None:
        self.counters = Counters()
        self.changes = Changes()
        self.pool = Pool(settings.workers)
        self.uploads: weakref.WeakSet[object] = weakref.WeakSet()  # those that are sending chunks
        self.drivers: list[object] = []
        self.apply(settings)

    def apply(self, settings: ProcessSettings) -> None:
        """Take new settings, with empty caches."""
        self.pool.limit = settings.workers
        self.stats = StatCache(settings.stat_cache_entries, self.changes, self.counters)
        self.blocks = BlockCache(settings.cache_size, settings.block_size, self.changes, self.counters, self.pool)


configured: dict[str | None, dict[str, Any]] = {}  # by scheme, and under None for all; a forked child keeps it
active: Process | None = None
_inherited: list[Process] = []  # never freed, since a finalizer could touch one of the parent's locks or connections


def current() -> Process:
    global active
    if active is None:
        with setup_lock:
            if active is None:
                active = Process(resolve(ProcessSettings, configured.get(None, {})))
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
        _inherited.append(active)
        active = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
