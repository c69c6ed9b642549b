"""A file's versions: listing them, and finding or deleting one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from tffs._files import directories
from tffs._mounts import Location
from tffs.errors import FileChangedError, InvalidArgumentError, NotFoundError, UnimplementedError
from tffs.plugin import Stat

Version = str | int


def listed(at: Location, *, soft_deleted: bool) -> tuple[bool, Iterator[Stat]]:
    """Whether the path names a file, and that file's versions or those of all files under it. Never empty."""
    _require_versions(at, "versions and restore")
    for path in ([] if directories.spelled_as_directory(at) else [at.path]) + [at.prefix]:
        found = at.store.list_versions(path, soft_deleted=soft_deleted)
        if (first := next(found, None)) is not None:
            return path != at.prefix, chain([first], found)
    raise NotFoundError("the store has no version of a file with this name or under it", at.url)


def stat(at: Location, version: Version, *, fresh: bool = False) -> Stat:
    """That version of a file, live or not."""
    name = checked(at, version)
    try:
        return (at.store.stat_version if fresh else at.store.named_version)(at.path, name)
    except (FileChangedError, NotFoundError):
        raise missing(at, name) from None


def named(at: Location, version: Version | None, *, fresh: bool = False) -> Stat | None:
    """For a call whose `version` may be left out."""
    return None if version is None else stat(at, version, fresh=fresh)


def remove(at: Location, version: Version) -> None:
    name = checked(at, version)
    at.store.require_writable(at.path)
    try:
        at.store.delete_version(at.path, name)
    except NotFoundError:
        raise missing(at, name) from None


def checked(at: Location, version: Version) -> str:
    _require_versions(at, "version=")
    if type(version) not in (str, int) or version == "":
        raise InvalidArgumentError(f"version is {version!r}; give a `version` that tffs reported", at.url)
    if directories.spelled_as_directory(at):
        raise directories.is_a_directory(at)
    return str(version)


def missing(at: Location, version: str) -> NotFoundError:
    advice = "`versions` lists those that are kept; a soft-deleted one has to be restored first"
    return NotFoundError(f"it has no version {version!r}. {advice}", at.url)


def are_kept(at: Location) -> bool:
    return at.store.supports_versions


def _require_versions(at: Location, what: str) -> None:
    if not are_kept(at):
        raise UnimplementedError(f"{at.store.scheme}:// keeps no old versions, so {what} cannot be used", at.url)
