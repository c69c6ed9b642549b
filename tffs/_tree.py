"""Going through a directory and everything under it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from functools import partial

from tffs import _directories, _uri
from tffs._mounts import Location
from tffs._pool import Task
from tffs._store import Store
from tffs.errors import NotDirectoryError, NotFoundError, OpError, UnimplementedError
from tffs.plugin import Stat

LISTINGS_AHEAD = 64

OnError = Callable[[OpError], object]


@dataclass(slots=True)
class Listing:
    """One directory. The caller may take directories out of `dirs` before it asks for the next listing."""

    prefix: str
    files: list[Stat] = field(default_factory=list)
    dirs: list[Stat] = field(default_factory=list)
    marker: Stat | None = None
    depth: int = 0


@dataclass(frozen=True, slots=True)
class Trail:
    """Where a directory really is, and the same for each above it: a link that leads to one of them is a loop."""

    real: str
    parent: Trail | None = None

    @classmethod
    def at(cls, store: Store, prefix: str, parent: Trail | None = None) -> Trail:
        return cls(resolve(store, prefix), parent)

    def enter(self, store: Store, entry: Stat) -> Trail | None:
        """None if `entry` leads back to where this trail has been."""
        if not entry.is_link:
            return Trail(f"{self.real}{entry.path.rpartition('/')[2]}/", self)
        entered = Trail.at(store, entry.path, self)
        above: Trail | None = self
        while above is not None and not above.real.startswith(entered.real):
            above = above.parent
        return entered if above is None else None


def resolve(store: Store, path: str) -> str:
    """The one spelling of a place, as a directory's."""
    try:
        return _uri.as_directory(store.driver.resolve(path))
    except Exception as error:
        raise store.translate(error, path)  # noqa: B904 - translate sets the cause


def descend(at: Location, *, follow_links: bool, onerror: OnError | None = None) -> Generator[Listing, None, None]:
    """Each directory, parents first. Nothing under the top is listed before the top has been handed over."""
    store = at.store
    stack: list[tuple[Task[Listing], Trail]] = [(Task(partial(_list_top, at)), Trail.at(store, at.prefix))]
    started: set[Task[Listing]] = set()
    try:
        while stack:
            if store.remote and len(stack) > 1:
                for task, _ in reversed(stack[-LISTINGS_AHEAD:]):
                    if task not in started:
                        started.add(store.process.pool.start(task))
            task, trail = stack.pop()
            started.discard(task)
            try:
                listing = task.result()
            except OpError as error:
                if trail.parent is not None and isinstance(error, NotFoundError | NotDirectoryError):
                    continue  # removed since its parent was listed
                if onerror is None:
                    raise
                onerror(error)
                continue
            yield listing
            for entry in reversed(listing.dirs):
                if (follow_links or not entry.is_link) and (entered := trail.enter(store, entry)) is not None:
                    stack.append((Task(partial(_list, store, f"{entry.path}/", listing.depth + 1)), entered))
    finally:
        for task in started:
            task.cancel()


def entries(at: Location, *, follow_links: bool, onerror: OnError | None = None) -> Iterator[Stat]:
    """Every file under a directory, and a path ending in `/` for each real directory or marker, the top included.

    A link to a directory that is not followed, or that would loop, comes as one entry with `is_link` and `is_dir`.
    """
    store, prefix = at.store, at.prefix
    if store.flat and "list_tree" in store.offers:
        empty = True
        try:
            for entry in store.list_tree(prefix):
                empty = False
                yield entry
        except UnimplementedError:
            if not empty:
                raise
        else:
            if empty and not _directories.has_directory(store, prefix):
                raise _directories.missing_directory(at)
            return
    links: dict[str, Stat] = {}  # to directories, until their own listing shows that they were followed
    for listing in descend(at, follow_links=follow_links, onerror=onerror):
        links.pop(listing.prefix, None)
        if not store.flat:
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


def _list_top(at: Location) -> Listing:
    listing = _list(at.store, at.prefix, 0)
    if at.store.flat and at.path and not (listing.files or listing.dirs or listing.marker):
        raise _directories.missing_directory(at)
    return listing


def _list(store: Store, prefix: str, depth: int) -> Listing:
    listing = Listing(prefix, depth=depth)
    for entry in store.list(prefix):
        if _directories.is_marker(entry):
            listing.marker = entry
        else:
            (listing.dirs if entry.is_dir else listing.files).append(entry)
    return listing
