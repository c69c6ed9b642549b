"""Going through a directory and everything under it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

from tffs._files import directories
from tffs._mounts import Location
from tffs._store.store import Store
from tffs._trees.listings import Grouping, Listing, Pending, take
from tffs.errors import NotDirectoryError, NotFoundError, OpError, UnimplementedError
from tffs.plugin import Stat

LISTINGS_AHEAD = 64

OnError = Callable[[OpError], object]


@dataclass(frozen=True, slots=True)
class Trail:
    """Where a directory really is, and the same for each above it: a link that leads to one of them is a loop."""

    real: str
    parent: Trail | None = None

    @classmethod
    def at(cls, store: Store, prefix: str, parent: Trail | None = None) -> Trail:
        return cls(store.real_path(prefix), parent)

    def enter(self, store: Store, entry: Stat) -> Trail | None:
        """None if `entry` leads back to where this trail has been."""
        if not entry.is_link:
            return Trail(f"{self.real}{entry.path.rpartition('/')[2]}/", self)
        entered = Trail.at(store, entry.path, self)
        above: Trail | None = self
        while above is not None and not above.real.startswith(entered.real):
            above = above.parent
        return entered if above is None else None


def descend(at: Location, *, follow_links: bool, onerror: OnError | None = None) -> Generator[Listing, None, None]:
    """Each directory, parents first. Nothing under the top is listed before the top has been handed over."""
    store = at.store
    stack = [(Pending(store, at.prefix, 0), Trail.at(store, at.prefix))]
    grouping = Grouping(store)
    try:
        while stack:
            try:
                listing = take(store, [pending for pending, _ in stack[-LISTINGS_AHEAD:]])
                if store.is_object_store and not listing.depth and at.path and listing.empty:
                    raise directories.missing_directory(at)
            except OpError as error:
                if stack.pop()[0].depth and isinstance(error, NotFoundError | NotDirectoryError):
                    continue  # removed since its parent was listed
                if onerror is None:
                    raise
                onerror(error)
                continue
            parent, trail = stack.pop()
            yield listing
            entered = {
                f"{entry.path}/": below
                for entry in listing.dirs
                if (follow_links or not entry.is_link) and (below := trail.enter(store, entry)) is not None
            }
            stack += [(each, entered[each.prefix]) for each in reversed(grouping.below(parent, list(entered)))]
    finally:
        for pending, _ in stack:
            pending.cancel()


def entries(at: Location, *, follow_links: bool, onerror: OnError | None = None) -> Iterator[Stat]:
    """Every file under a directory, and a path ending in `/` for each real directory or marker, the top included.

    A link to a directory that is not followed, or that would loop, comes as one entry with `is_link` and `is_dir`.
    """
    store, prefix = at.store, at.prefix
    if store.is_object_store and "list_tree" in store.capabilities:
        empty = True
        try:
            for entry in store.list_tree(prefix):
                empty = False
                yield entry
        except UnimplementedError:
            if not empty:
                raise
        else:
            if empty and not directories.has_directory(store, prefix):
                raise directories.missing_directory(at)
            return
    links: dict[str, Stat] = {}  # to directories, until their own listing shows that they were followed
    for listing in descend(at, follow_links=follow_links, onerror=onerror):
        links.pop(listing.prefix, None)
        if not store.is_object_store:
            yield Stat(path=listing.prefix, is_dir=True)
        elif listing.marker is not None:
            yield listing.marker
        yield from listing.files
        links.update((f"{entry.path}/", entry) for entry in listing.dirs if entry.is_link)
    yield from links.values()


def walk(
    at: Location, *, topdown: bool, onerror: OnError | None, followlinks: bool
) -> Iterator[tuple[str, list[str], list[str]]]:
    above: list[tuple[str, list[str], list[str]]] = []
    for listing in descend(at, follow_links=followlinks, onerror=onerror):
        prefix, start = listing.prefix, len(listing.prefix)
        # A path with a doubled slash keeps its last one, or joining a name to it would lose a slash.
        path = at.path if not listing.depth else prefix if prefix.endswith("//") else prefix[:-1]
        named = {entry.path[start:]: entry for entry in listing.dirs}
        triple = at.to(path).url, [name for name in named if name], [entry.path[start:] for entry in listing.files]
        if topdown:
            yield triple
            kept = ["", *triple[1]] if "" in named else triple[1]
            listing.dirs = [named.get(name) or Stat(path=prefix + name, is_dir=True) for name in kept]
        else:
            while len(above) > listing.depth:
                yield above.pop()
            above.append(triple)
    yield from reversed(above)
