"""The stat cache: files only, bounded by count, with a TTL that runs from when the request was sent."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tffs._base.cancellation import Watch, check_cancelled
from tffs._base.pool import Task, on_main_thread
from tffs._cache.invalidation import InvalidationLog, Stamp
from tffs.errors import CancelledError
from tffs.plugin import Stat

_T = TypeVar("_T")

OWN_TRIES = 3  # of a call whose own request is cancelled by others; at exit, every request is


@dataclass(frozen=True, eq=False, slots=True)
class Owner:
    """Stands for a store in the keys of both caches, which thus keep no store and its connections alive."""

    scheme: str
    ttl: float
    immutable: tuple[str, ...] = ()  # how the paths begin whose files never change, each path taken with a final slash

    def never_changes(self, path: str) -> bool:
        return bool(self.immutable) and f"{path}/".startswith(self.immutable)


@dataclass(frozen=True, slots=True)
class VersionOwner(Owner):
    """Keeps a named version apart in both caches, so that it neither passes for the live one nor evicts it."""

    store: Owner | None = None
    version: str | None = None

    @classmethod
    def of(cls, store: Owner, version: str | None) -> VersionOwner:
        return cls(store.scheme, store.ttl, (), store, version)


class Entry(NamedTuple):
    stat: Stat
    stamp: Stamp
    partial: bool = False  # from the reply to a read: enough to open the file, but not to answer `stat`


class StatCache:
    def __init__(self, max_entries: int, log: InvalidationLog) -> None:
        self._log = log
        self._max_entries = max_entries or math.inf
        self._entries: OrderedDict[tuple[Owner, str], Entry] = OrderedDict()  # the least recently used first
        self._requests: dict[tuple[Owner, str, object], tuple[Stamp, Task[Any]]] = {}

    def get(self, owner: Owner, path: str) -> Entry | None:
        entry = self._entries.get((owner, path))
        if entry is None or not self._is_current(owner, path, entry.stamp):
            return None
        with suppress(KeyError):  # another thread has just evicted it
            self._entries.move_to_end((owner, path))
        return entry

    def put(self, owner: Owner, entry: Entry) -> None:
        """Keep an entry, unless a later one is known."""
        path, entries = entry.stat.path, self._entries
        if entry.stat.is_dir or path.endswith("/") or not self._is_current(owner, path, entry.stamp):
            return
        if entry.stat.abridged or (entry.stat.deleted_ns is not None and not isinstance(owner, VersionOwner)):
            self.drop(owner, path)
            return
        known = entries.pop((owner, path), None)
        entries[owner, path] = known if known is not None and known.stamp > entry.stamp else entry
        if len(entries) > self._max_entries:
            with suppress(KeyError):
                entries.popitem(last=False)

    def put_each(self, owner: Owner, stats: Iterable[Stat], stamp: Stamp) -> Iterator[Stat]:
        """Pass a listing on, and `put` each file at a fraction of the cost. `get` finds out which were changed."""
        entries, most, clock, expiry = self._entries, self._max_entries, self._log.clock, stamp.time + owner.ttl
        for stat in stats:
            if owner.ttl and clock() <= expiry and not stat.is_dir and stat.path[-1:] != "/":
                key = owner, stat.path
                known = entries.pop(key, None)
                if not stat.abridged:
                    entries[key] = known if known is not None and known.stamp > stamp else Entry(stat, stamp)
                if len(entries) > most:
                    try:  # noqa: SIM105 - `suppress` would slow long listings down
                        entries.popitem(last=False)
                    except KeyError:
                        pass
            yield stat

    def drop(self, owner: Owner, path: str) -> None:
        self._entries.pop((owner, path), None)

    def share(self, owner: Owner, path: str, purpose: object, request: Callable[[Stamp], _T]) -> _T:
        """Make `request`, or wait for the same one in flight if its answer would still be current."""
        key, own_tries = (owner, path, purpose), 0
        while True:
            stamp = self._log.stamp()
            mine = stamp, Task(partial(request, stamp), shared=True)
            found = self._requests.setdefault(key, mine)
            if found is not mine and (
                found[1].done or not self._is_current(owner, path, found[0]) or not found[1].is_safe_to_join()
            ):
                found = self._requests[key] = mine
            try:
                if found is mine and not on_main_thread():
                    with Watch(mine[1]):
                        mine[1].run()
                result: _T = found[1].result()
                return result
            except CancelledError:  # if it was another call that gave up, this one asks for itself
                check_cancelled()
                own_tries += found is mine
                if own_tries == OWN_TRIES:
                    raise
            finally:
                if found is mine:
                    if self._requests.get(key) is mine:
                        self._requests.pop(key, None)
                    mine[1].stop()

    def _is_current(self, owner: Owner, path: str, stamp: Stamp) -> bool:
        age = self._log.clock() - stamp.time
        in_time = (owner.ttl > 0 and age <= owner.ttl) or owner.never_changes(path)
        fresh = in_time and age != math.inf  # that age is too old for an endless TTL too
        return fresh and not self._log.changed(owner.scheme, path, stamp.sequence)
