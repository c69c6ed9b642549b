"""The stat cache: files only, bounded by count, with a TTL that runs from when the request was sent."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tffs._base.counters import Counters
from tffs._base.pool import Task
from tffs._cache.changes import Changes, Ticket
from tffs._cache.lru import Lru
from tffs.errors import CancelledError, NotFoundError
from tffs.plugin import Stat

if TYPE_CHECKING:
    from tffs._store.store import Store

_T = TypeVar("_T")


class Entry(NamedTuple):
    stat: Stat
    ticket: Ticket
    abridged: bool = False  # from the reply to a read: enough to open the file, but not to answer `stat`


class StatCache:
    def __init__(self, max_entries: int, changes: Changes, counters: Counters) -> None:
        self._changes = changes
        self._counters = counters
        self._lock = threading.Lock()
        self._entries: Lru[tuple[Store, str], Entry] = Lru(max_entries or math.inf)
        self._flights: dict[tuple[Store, str, object], tuple[Ticket, Task[Any]]] = {}

    def get(self, store: Store, path: str) -> Entry | None:
        with self._lock:
            entry = self._entries.get((store, path))
        return entry if entry is not None and self._holds(store, path, entry.ticket) else None

    def put(self, store: Store, stat: Stat, ticket: Ticket, *, abridged: bool = False) -> None:
        """Keep `stat`, unless something later is known."""
        if stat.is_dir or stat.path.endswith("/") or not self._holds(store, stat.path, ticket):
            return
        key = store, stat.path
        with self._lock:
            if key not in self._entries or self._entries[key].ticket <= ticket:
                self._entries[key] = Entry(stat, ticket, abridged)

    def stat(self, store: Store, path: str) -> Stat:
        return self.entry(store, path).stat

    def entry(self, store: Store, path: str) -> Entry:
        """A full stat: the cached one, or that of one request for all who ask meanwhile."""
        entry = self.get(store, path)
        if entry is not None and not entry.abridged:
            self._counters.add("stat_hits")
            return entry
        self._counters.add("stat_misses")
        return self.share(store, path, "stat", partial(self._load, store, path))

    def share(self, store: Store, path: str, purpose: object, request: Callable[[Ticket], _T]) -> _T:
        """Make `request`, or wait for the same one in flight if its answer would still be good."""
        key = store, path, purpose
        while True:
            with self._lock:
                flight = self._flights.get(key)
                leading = flight is None or flight[1].done or not self._holds(store, path, flight[0])
                if flight is None or leading:
                    ticket = self._changes.ticket()
                    flight = self._flights[key] = ticket, Task(partial(request, ticket))
            try:
                result: _T = flight[1].result()
                return result
            except CancelledError:  # the thread that made the request was interrupted
                if leading:
                    raise
            finally:
                with self._lock:
                    if self._flights.get(key) is flight and flight[1].done:
                        del self._flights[key]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def _load(self, store: Store, path: str, ticket: Ticket) -> Entry:
        entry = self.get(store, path)  # a request may have ended between the caller's miss and now
        if entry is not None and not entry.abridged:
            return entry
        try:
            stat = store.fresh_stat(path)
        except NotFoundError:
            with self._lock:
                self._entries.pop((store, path), None)
            store.process.blocks.forget(store, path)
            raise
        self.put(store, stat, ticket)
        return Entry(stat, ticket)

    def _holds(self, store: Store, path: str, ticket: Ticket) -> bool:
        ttl, age = store.settings.stat_ttl, self._changes.clock() - ticket.time
        fresh = ttl > 0 and age <= ttl and age != math.inf  # that age is too old for an endless TTL too
        return fresh and not self._changes.since(store.scheme, path, ticket.tick)
