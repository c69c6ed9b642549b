"""Python's glob dialect, with as few listings as the pattern allows.

A pattern is a list of parts. A directory is visited with the set of parts that its entries could match next, so no
pattern backtracks, and no directory is listed twice.
"""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal

from tffs._files import directories
from tffs._mounts import Location
from tffs._trees import walking
from tffs._trees.walking import Ancestors
from tffs.errors import NotDirectoryError, NotFoundError, UnimplementedError
from tffs.plugin import ListOptions

MAGIC = re.compile(r"[*?\[]")

_States = frozenset[int]
# Which parts of a pattern may lead through a link: all, as in `glob`; all but `**`, as in pathlib; or only those before
# the first `**`, for a command that deletes what it finds.
Links = Literal["all", "not **", "before **"]


class Pattern:
    """A state is the index of a part that the next name could match. The state `end` says that a directory matches."""

    def __init__(self, pattern: str, links: Links = "all") -> None:
        self.parts = pattern.split("/")
        self.end = len(self.parts)
        recursive = [index for index, part in enumerate(self.parts) if part == "**" and links != "all"]
        self._stop_at_links = set(range(recursive[0], self.end) if recursive and links == "before **" else recursive)
        self._matchers: list[Callable[[str], object]] = [
            re.compile(fnmatch.translate(part)).match if MAGIC.search(part) else part.__eq__ for part in self.parts
        ]

    def enter(self, index: int) -> _States:
        """The states of a directory that has matched the parts before `index`."""
        if index == self.end or (index == self.end - 1 and not self.parts[index]):
            return frozenset([self.end])
        return frozenset([index]) | (self.enter(index + 1) if self.parts[index] == "**" else frozenset())

    def matches(self, states: _States, name: str) -> bool:
        """Whether an entry of a directory in these states is a result."""
        return bool(name) and self.end - 1 in states and bool(self._matchers[-1](name))

    def descend(self, states: _States, name: str, *, is_link: bool = False) -> _States:
        """The states of a subdirectory. Only `**` and a doubled slash lead into a nameless one."""
        reached: set[int] = set()
        for index in (states - self._stop_at_links if is_link else states) - {self.end}:
            last = index == self.end - 1
            if self.parts[index] == "**":
                reached |= {index} if last else self.enter(index)
            elif not last and (self._matchers[index](name) if name else not self.parts[index]):
                reached |= self.enter(index + 1)
        return frozenset(reached)

    def matches_path(self, path: str) -> bool:
        """Whether a file or a marker matches, by its whole path."""
        *above, name = path.split("/")
        states = reduce(self.descend, above, self.enter(0))
        if not name and self.end in states:
            return True
        return self.end - 1 in states and bool(self._matchers[-1](name))


@dataclass(frozen=True, slots=True)
class _Visit:
    prefix: str
    states: _States
    ancestors: Ancestors | None = None  # None if the pattern spelled this directory out, and no listing has shown it


def glob(at: Location, links: Links = "all") -> list[str]:
    if not MAGIC.search(at.path):
        try:
            directories.stat(at, fresh=True)
        except (NotFoundError, NotDirectoryError):
            return []
        return [at.url]
    pattern, found = Pattern(at.path, links), set()
    level = [_Visit("", pattern.enter(0))]
    while level:
        search = partial(_visit, at, pattern)
        results = map(search, level) if len(level) == 1 else at.store.map(search, level, walking.LISTINGS_AHEAD)
        level = []
        for matches, deeper in results:
            found.update(matches)
            level += deeper
    return sorted(at.to(path).url for path in found if path)


def _visit(at: Location, pattern: Pattern, visit: _Visit) -> tuple[list[str], list[_Visit]]:
    try:
        return _search(at.to(visit.prefix), pattern, visit)
    except (NotFoundError, NotDirectoryError):
        if at.store.is_object_store:
            raise  # an object store lists a missing directory as empty: this is a missing bucket
        return [], []


def _search(at: Location, pattern: Pattern, visit: _Visit) -> tuple[list[str], list[_Visit]]:
    store, prefix, states = at.store, visit.prefix, visit.states
    itself = [prefix] if pattern.end in states else []
    parts = [pattern.parts[index] for index in states if index < pattern.end]
    if not parts:
        return (itself if visit.ancestors or directories.isdir(at) else []), []
    if len(states) == 1 and not MAGIC.search(parts[0]):
        if min(states) < pattern.end - 1:
            return [], [_Visit(f"{prefix}{parts[0]}/", pattern.enter(min(states) + 1))]
        if not store.is_object_store:
            store.fresh_stat(prefix + parts[0], of_link=True)
            return [prefix + parts[0]], []
    if "**" in parts and store.is_object_store and "list_tree" in store.capabilities:
        with suppress(UnimplementedError):
            return _search_tree(at, pattern, states), []
    start = MAGIC.split(parts[0], 1)[0] if len(states) == 1 else ""
    entries = list(store.list(prefix, ListOptions(starts_with=start)))
    ancestors = visit.ancestors or Ancestors.at(store, prefix)
    matches, deeper = itself if entries or not store.is_object_store else [], []
    for entry in entries:
        name = entry.path[len(prefix) :]
        if pattern.matches(states, name):
            matches.append(entry.path)
        if entry.is_dir and (reached := pattern.descend(states, name, is_link=entry.is_link)):
            entered = ancestors.enter(store, entry)
            if entered is not None or "**" not in parts:
                deeper.append(_Visit(f"{entry.path}/", reached, entered))
    return matches, deeper


def _search_tree(at: Location, pattern: Pattern, states: _States) -> list[str]:
    """Match everything under an object store's directory from one listing, in which directories are only implied."""
    known, matches = {at.path: states}, []
    empty = True
    for entry in at.store.list_tree(at.path):
        empty = False
        cut = entry.path.rfind("/") + 1
        parent, name = entry.path[:cut], entry.path[cut:]
        if parent not in known:
            prefix = at.path
            for step in parent[len(prefix) :].split("/")[:-1]:
                above, prefix = known[prefix], f"{prefix}{step}/"
                if prefix not in known:
                    known[prefix] = pattern.descend(above, step)
                    if pattern.matches(above, step):
                        matches.append(prefix[:-1])
        if pattern.matches(known[parent], name):
            matches.append(entry.path)
    return [] if empty else matches + [prefix for prefix, reached in known.items() if pattern.end in reached]
