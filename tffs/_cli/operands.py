"""The paths of a command line: wildcards, and going on after one has failed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import typer

from tffs._api import default
from tffs._cli import output
from tffs._files import directories, versions
from tffs._mounts import Location
from tffs._trees import braces, globbing
from tffs.errors import InvalidArgumentError, NotDirectoryError, NotFoundError, OpError
from tffs.plugin import Stat

_STATS_AHEAD = 32
_VERSION = re.compile(r"(.*[^/])#([1-9][0-9]{0,17})", re.DOTALL)

locate = default._locate


class Operand(NamedTuple):
    at: Location
    stat: Stat
    matched: bool = False  # by a wildcard
    version: str | None = None  # if the path named one


class Errors:
    """As in `cp`, a path that fails is reported, the others are still dealt with, and the exit status is 1."""

    def __init__(self) -> None:
        self._any = False

    def __enter__(self) -> Errors:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._any:
            raise typer.Exit(1)

    @contextmanager
    def reported(self) -> Iterator[None]:
        try:
            yield
        except OpError as error:
            self.add(error)

    def add(self, error: OpError) -> None:
        self._any = True
        output.report(error)

    def expand(self, paths: Iterable[str], *, versioned: bool = False) -> Iterator[Operand]:
        for path in paths:
            with self.reported():
                yield from expand(path, versioned=versioned)


def expand(path: str, *, versioned: bool = False) -> list[Operand]:
    """The path itself if it exists, else what it matches. As in `gcloud storage`, `**` gives files only.

    With `versioned`, a path that does not exist may be a file's name, `#` and a version.
    """
    at = locate(path)
    try:
        return [Operand(at, _stat(at))]
    except (NotFoundError, NotDirectoryError, InvalidArgumentError) as error:  # with its braces it may be too long
        if versioned and (named := split_version(at)) is not None:
            try:
                return [Operand(named[0], versions.stat(*named), version=named[1])]
            except NotFoundError:
                if not globbing.MAGIC.search(at.path):
                    raise
        patterns = braces.expand(at.path)
        if patterns == [at.path] and (isinstance(error, InvalidArgumentError) or not globbing.MAGIC.search(at.path)):
            raise
    each_pattern = at.map(_matches, [at.to(pattern) for pattern in patterns if pattern], _STATS_AHEAD)
    found = {operand.at.url: operand for operands in each_pattern for operand in operands}
    if not found:
        raise NotFoundError("nothing has this name or matches it as a pattern", path)
    return list(found.values())


def _matches(pattern: Location) -> list[Operand]:
    urls = globbing.glob(pattern, links="before **") if globbing.MAGIC.search(pattern.path) else [pattern.url]
    found = [each for each in pattern.map(_match, urls, _STATS_AHEAD) if each is not None]
    if "**" in pattern.path.split("/") and not pattern.path.endswith("/"):
        return [each for each in found if not each.stat.is_dir]
    return found


def split_version(at: Location) -> tuple[Location, str] | None:
    found = _VERSION.fullmatch(at.path) if versions.are_kept(at) else None
    return None if found is None else (at.to(found[1]), found[2])


def _match(url: str) -> Operand | None:
    at = locate(url)
    with suppress(NotFoundError, NotDirectoryError):  # it was deleted since it was listed, or only braces name it
        return Operand(at, _stat(at), matched=True)
    return None


def _stat(at: Location) -> Stat:
    """A remote match is in the cache already, from its listing. Locally, `fresh` finds a link that leads nowhere."""
    return directories.stat(at, fresh=not at.is_remote)


def locate_destination(path: str) -> Location:
    at = locate(path)
    if not directories.is_persistent(at):
        raise InvalidArgumentError(
            f"{at.scheme}:// ends with this command, so nothing would be kept; name another destination", path
        )
    return at
