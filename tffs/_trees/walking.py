"""Going through a directory and everything under it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from tffs._files import directories
from tffs._mounts import Location
from tffs._store.store import Store
from tffs._trees.listings import Grouping, Listing, Pending, take
from tffs.errors import NotDirectoryError, NotFoundError, OpError, UnimplementedError
from tffs.plugin import Stat

LISTINGS_AHEAD = 64

OnError = Callable[[OpError], object]
_Step = TypeVar("_Step", bound=tuple[str, Iterable[str], object])  # a directory, its subdirectories' names, its files


@dataclass(frozen=True, slots=True)
class Ancestors:
    """The real paths of a directory and of those above it in a walk. A link that leads to one of them is a loop."""

    real: str
    parent: Ancestors | None = None

    @classmethod
    def at(cls, store: Store, prefix: str, parent: Ancestors | None = None) -> Ancestors:
        return cls(store.real_path(prefix), parent)

    def enter(self, store: Store, entry: Stat) -> Ancestors | None:
        """The same for the subdirectory `entry`, or None if entering it would loop."""
        if not entry.is_link:
            return Ancestors(f"{self.real}{entry.path.rpartition('/')[2]}/", self)
        entered = Ancestors.at(store, entry.path, self)
        above: Ancestors | None = self
        while above is not None and not above.real.startswith(entered.real):
            above = above.parent
        return entered if above is None else None


def descend(
    at: Location,
    *,
    follow_links: bool,
    onerror: OnError | None = None,
    max_depth: int | None = None,
    with_stats: bool = True,
) -> Generator[Listing, None, None]:
    """Yield each directory, parents first. A `max_depth` of 1 is the top alone.

    Nothing under the top is listed before the top has been yielded.
    """
    store = at.store
    stack = [(Pending(store, Listing(at.prefix, 0, with_stats)), Ancestors.at(store, at.prefix))]
    grouping = Grouping(store, with_stats=with_stats)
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
            parent, ancestors = stack.pop()
            yield listing
            if listing.depth + 1 == max_depth:
                continue
            entered = {
                f"{entry.path}/": below
                for entry in listing.dirs
                if (follow_links or not entry.is_link) and (below := ancestors.enter(store, entry)) is not None
            }
            stack += [(each, entered[each.prefix]) for each in reversed(grouping.below(parent, list(entered)))]
    finally:
        for pending, _ in stack:
            pending.cancel()


def entries(
    at: Location,
    *,
    follow_links: bool,
    onerror: OnError | None = None,
    max_depth: int | None = None,
    enter: Callable[[str], bool] | None = None,
) -> Iterator[Stat]:
    """Every file under a directory, and a path ending in `/` for each real directory or marker, the top included.

    A directory that is not entered comes as one entry with `is_dir` and no final slash: one at `max_depth`, and a link
    that is not followed or that would loop.

    Args:
        enter: says whether a directory, given by its prefix, is worth a listing. It is not asked where the store
            lists the whole tree at once.
    """
    store, prefix = at.store, at.prefix
    if max_depth is None and store.is_object_store and "list_tree" in store.capabilities:
        empty = True
        try:
            for entry in store.list_tree(prefix):
                empty = False
                yield entry
        except UnimplementedError:
            if not empty:
                raise
        else:
            if empty and not directories.has_directory(at):
                raise directories.missing_directory(at)
            return
    unentered: dict[str, Stat] = {}  # by prefix, until a listing of its own shows that it was entered
    for listing in descend(at, follow_links=follow_links, onerror=onerror, max_depth=max_depth):
        link = unentered.pop(listing.prefix, None)
        if not store.is_object_store:
            yield Stat(path=listing.prefix, is_dir=True, is_link=link is not None)
        elif listing.marker is not None:
            yield listing.marker
        yield from listing.files
        deepest = listing.depth + 1 == max_depth
        unentered.update((f"{entry.path}/", entry) for entry in listing.dirs if entry.is_link or deepest)
        if enter is not None:
            listing.dirs = [entry for entry in listing.dirs if enter(f"{entry.path}/")]
    yield from unentered.values()


def files(at: Location, found: Stat, *, follow_links: bool, onerror: OnError | None = None) -> Iterator[Stat]:
    """The file that `found` describes, or if that is a directory, all files under it."""
    listed = entries(at, follow_links=follow_links, onerror=onerror) if found.is_dir else [found]
    return filter(directories.is_file, listed)


def walk(
    at: Location,
    present: Callable[[Location, Listing], _Step],
    *,
    topdown: bool,
    follow_links: bool,
    onerror: OnError | None,
    max_depth: int | None = None,
) -> Iterator[_Step]:
    """As `os.walk`. `present` makes each step, and top-down only the subdirectories left in it are entered."""
    above: list[_Step] = []
    stats = present is not names
    for listing in descend(at, follow_links=follow_links, onerror=onerror, max_depth=max_depth, with_stats=stats):
        step = present(at, listing)
        if topdown:
            yield step
            named = {entry.path[len(listing.prefix) :]: entry for entry in listing.dirs}
            kept = ["", *step[1]] if "" in named else step[1]  # a doubled slash makes a directory without a name
            listing.dirs = [named.get(name) or Stat(path=listing.prefix + name, is_dir=True) for name in kept]
        else:
            while len(above) > listing.depth:
                yield above.pop()
            above.append(step)
    yield from reversed(above)


def names(top: Location, listing: Listing) -> tuple[str, list[str], list[str]]:
    """A step as `os.walk` has it."""
    prefix, start = listing.prefix, len(listing.prefix)
    # A path with a doubled slash keeps its last one, or joining a name to it would lose a slash.
    path = top.path if not listing.depth else prefix if prefix.endswith("//") else prefix[:-1]
    subdirectories = [name for entry in listing.dirs if (name := entry.path[start:])]
    return top.to(path).url, subdirectories, listing.names
