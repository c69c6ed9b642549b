"""One side of a sync, listed in full."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tffs._mounts import Location
from tffs._trees import walking
from tffs._trees.failures import Failures
from tffs._trees.sync.filters import Filter
from tffs.plugin import Stat


@dataclass(slots=True)
class Side:
    """Paths are relative to the top, which is "". A directory's ends in a slash.

    Attributes:
        files: with them, each link to a directory that was not followed.
        directories: the real ones, or the markers.
        links: the symbolic links, if they are to be followed.
        with_excluded: the directories that hold something that the filter leaves alone.
    """

    files: dict[str, Stat] = field(default_factory=dict)
    directories: dict[str, Stat] = field(default_factory=dict)
    links: list[Stat] = field(default_factory=list)
    with_excluded: set[str] = field(default_factory=set)


def list_side(
    at: Location,
    chosen: Filter,
    failures: Failures,
    *,
    follow_links: bool,
    enter: Callable[[str], bool] = lambda directory: True,
) -> Side:
    """Of real directories, only those that `enter` accepts and that the filter enters are read at all."""
    side, start = Side(), len(at.prefix)
    onerror = failures.collector(at)

    def kept(relative: str, test: Callable[[str], bool]) -> bool:
        if not (passed := test(relative)):
            add_parents(side.with_excluded, [relative])
        return passed

    def worth_listing(prefix: str) -> bool:
        return kept(prefix[start:], chosen.enters) and enter(prefix[start:])

    for entry in walking.entries(at, follow_links=follow_links, onerror=onerror, enter=worth_listing):
        relative = entry.path[start:]
        spelled = f"{relative}/" if entry.is_link and entry.is_dir and not relative.endswith("/") else relative
        if entry.is_link and follow_links and (chosen.enters if entry.is_dir else chosen.takes)(spelled):
            side.links.append(entry)
        if kept(spelled, chosen.takes):
            if not relative or relative.endswith("/"):
                side.directories[relative] = entry
            elif not (entry.is_dir and follow_links):
                side.files[relative] = entry
    return side


def parent(relative: str) -> str:
    return relative[: relative.rfind("/", 0, -1) + 1]


def add_parents(directories: set[str], paths: Iterable[str]) -> set[str]:
    """Add every directory above these paths to a set that already holds the parents of its own members."""
    for path in paths:
        while path and (path := parent(path)) not in directories:
            directories.add(path)
    return directories
