"""The listings that a walk will need, fetched ahead: in parallel, and many small directories to a request."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from tffs._base.pool import Task
from tffs._store.store import Store
from tffs.errors import NotDirectoryError, NotFoundError, PermissionDeniedError, UnimplementedError
from tffs.plugin import Stat

_SMALLEST_GROUP = 4
_LARGEST_GROUP = 16


@dataclass(slots=True)
class Listing:
    """One directory. The caller may take directories out of `dirs` before it asks for the next listing.

    Attributes:
        names: of its files.
        files: their stats, which take several times the memory. Empty unless `with_stats`.
    """

    prefix: str
    depth: int
    with_stats: bool
    names: list[str] = field(default_factory=list)
    files: list[Stat] = field(default_factory=list)
    dirs: list[Stat] = field(default_factory=list)
    marker: Stat | None = None

    @property
    def empty(self) -> bool:
        return not (self.names or self.dirs or self.marker)

    def add(self, entry: Stat) -> None:
        if entry.is_dir:
            self.dirs.append(entry)
        elif entry.path[-1:] == "/":
            self.marker = entry
        else:
            self.names.append(entry.path[len(self.prefix) :])
            if self.with_stats:
                self.files.append(entry)


_Group = Task[dict[str, Listing]]  # by prefix, at every depth under the directories that one request covered


class Pending:
    """A directory that has yet to be listed, by a request of its own unless `group` covers it."""

    def __init__(self, store: Store, listing: Listing, group: _Group | None = None) -> None:
        self.prefix = listing.prefix
        self.depth = listing.depth
        self.group = group
        self._store = store
        self._own = Task(partial(self._list, listing))

    def start(self) -> None:
        """Begin the next request that it needs, if there is one."""
        group = self.group
        if group is not None and not group.done:
            if not group.queued:
                self._store.pool.start(group)
        elif not self._own.queued and not self._covered():
            self._store.pool.start(self._own)

    def result(self) -> Listing:
        return self.group.result().pop(self.prefix) if self.group and self._covered() else self._own.result()

    def cancel(self) -> None:
        self._own.stop()
        if self.group is not None:
            self.group.stop()

    def _covered(self) -> bool:
        return self.group is not None and not self.group.failed and self.prefix in self.group.result()

    def _list(self, listing: Listing) -> Listing:
        for entry in self._store.list(self.prefix):
            listing.add(entry)
        return listing


class Grouping:
    """Sibling directories are asked for together, except at a depth where they have proved too large for that."""

    def __init__(self, store: Store, *, with_stats: bool) -> None:
        self._store = store
        self._with_stats = with_stats
        self._possible = store.remote and store.is_object_store and "list_siblings" in store.capabilities
        self._too_large: set[int] = set()

    def below(self, parent: Pending, prefixes: Sequence[str]) -> list[Pending]:
        store, depth, known = self._store, parent.depth + 1, parent.group
        listings = [Listing(prefix, depth, self._with_stats) for prefix in prefixes]
        if known is not None and not known.failed and any(prefix in known.result() for prefix in prefixes):
            return [Pending(store, listing, known) for listing in listings]
        if not self._possible or len(prefixes) < 2 * _SMALLEST_GROUP:
            return [Pending(store, listing) for listing in listings]
        size, pending = min(max(len(prefixes) // 6, _SMALLEST_GROUP), _LARGEST_GROUP), []
        for start in range(0, len(prefixes), size):
            group = Task(partial(self._list, prefixes[start : start + size], depth))
            pending += [Pending(store, listing, group) for listing in listings[start : start + size]]
        return pending

    def _list(self, prefixes: Sequence[str], depth: int) -> dict[str, Listing]:
        try:
            found = {} if depth in self._too_large else self._store.list_siblings(prefixes)
        except (NotDirectoryError, NotFoundError, PermissionDeniedError, UnimplementedError):
            found = {}  # it may hold for only one of them, so each is asked for on its own
        if len(found) < min(2, len(prefixes)):
            self._too_large.add(depth)
        listings: dict[str, Listing] = {}
        for top, stats in found.items():
            listings[top] = Listing(top, depth, self._with_stats)
            for stat in stats:
                _directory(listings, top, stat.path[: stat.path.rfind("/") + 1]).add(stat)
        return listings


def take(store: Store, upcoming: Sequence[Pending]) -> Listing:
    """The listing of the last of `upcoming`, with those of the others under way."""
    wanted = upcoming[-1]
    if store.remote and len(upcoming) > 1:
        for pending in reversed(upcoming):
            pending.start()
    if wanted.group is not None and not wanted.group.done:
        wanted.group.result()
        return take(store, upcoming)
    return wanted.result()


def _directory(listings: dict[str, Listing], top: str, prefix: str) -> Listing:
    """The listing of `prefix`. If it is new, it is made, and added to its parents' listings up to `top`."""
    if prefix not in listings:
        above = listings[top]
        for name in prefix[len(top) :].split("/")[:-1]:
            path = above.prefix + name
            if f"{path}/" not in listings:
                above.add(Stat(path=path, is_dir=True))
                listings[f"{path}/"] = Listing(f"{path}/", above.depth + 1, above.with_stats)
            above = listings[f"{path}/"]
    return listings[prefix]
