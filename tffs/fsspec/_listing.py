"""Listing, finding and matching. A directory that cannot be listed raises, where fsspec would leave it out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import has_magic
from typing import Any, Literal

from fsspec import AbstractFileSystem

from tffs._base import uri
from tffs._files import directories
from tffs._files.paths import is_link
from tffs._mounts import Location
from tffs._trees import walking
from tffs._trees.listings import Listing
from tffs.errors import FileChangedError, InvalidArgumentError, NotDirectoryError, NotFoundError, PermissionDeniedError
from tffs.fsspec import _options, _versions
from tffs.fsspec._arguments import Paths, as_list, check_depth
from tffs.fsspec._info import Info, describe, directory, is_directory

# Which links to directories are entered: all, those that were named or matched, or none, as by `rm` and `mv`.
Links = Literal["all", "named", "none"]


def info_of(at: Location, options: Mapping[str, Any]) -> Info:
    version = _options.version("stat", options, at.url)
    if (named := _versions.find(at, options.get("generation"))) is not None:
        return describe(named)
    stat = directories.stat(at, fresh=bool(options.get("refresh")) or version is not None)
    if version not in (None, stat.version):
        raise FileChangedError(f"it is no longer at version {version}", at.url)
    return describe(stat)


def exists(at: Location, options: Mapping[str, Any]) -> bool:
    version = _options.version("stat", options, at.url)
    if version is None:
        return directories.exists(at)
    if _versions.find(at, options.get("generation")) is not None:
        return True
    return (stat := directories.find(at)) is not None and stat.version == version


def ls(at: Location, detail: bool, prefix: str) -> list[Any]:
    try:
        stats = [stat for stat in directories.children(at) if stat.path.startswith(at.prefix + prefix)]
    except NotDirectoryError:
        stats = [directories.stat(at)]
    stats.sort(key=lambda stat: stat.path)
    if detail:
        return [describe(stat) for stat in directories.with_true_sizes(at, stats)]
    return list(dict.fromkeys(stat.path for stat in stats))


def walk_step(at: Location, listing: Listing, *, detail: bool) -> tuple[str, Any, Any]:
    start = len(listing.prefix)
    dirs, files = (
        {stat.path[start:]: describe(stat) for stat in stats if stat.path[start:]}
        for stats in (listing.dirs, directories.with_true_sizes(at, listing.files) if detail else listing.files)
    )
    top = listing.prefix[:-1] or listing.prefix
    return (top, dirs, files) if detail else (top, list(dirs), list(files))


def find(
    at: Location, maxdepth: int | None, withdirs: bool, prefix: str = "", *, follow_links: bool
) -> dict[str, Info]:
    check_depth(maxdepth)
    try:
        stats = list(walking.entries(at, follow_links=follow_links, max_depth=maxdepth))
    except NotDirectoryError:
        stats = [directories.stat(at)] if directories.isfile(at) else []
    except NotFoundError:
        directories.require_bucket(at)
        stats = []
    found: dict[str, Info] = {}
    for stat in directories.with_true_sizes(at, stats):
        if prefix and not stat.path.startswith(at.prefix + prefix):
            continue
        info = describe(stat)
        if not is_directory(info):
            found[stat.path] = info
        if withdirs:
            _add_directories(found, at.prefix, uri.as_directory(stat.path) if stat.is_dir else stat.path)
    return dict(sorted(found.items()))


def is_pattern(at: Location) -> bool:
    """`a[1].txt` is a name if something has it, and `a*` if a file has. As a pattern it would match other files."""
    if "*" not in at.path:
        return has_magic(at.path) and not directories.exists(at)
    with suppress(PermissionDeniedError, InvalidArgumentError):  # an account may be allowed to list and not to look
        return not directories.isfile(at)
    return True


def expand(
    fs: AbstractFileSystem, paths: Paths, recursive: bool, maxdepth: int | None, links: Links
) -> dict[str, Info | None]:
    """fsspec's `expand_path`, with the info of each name that a listing has shown, so that none is asked for again."""
    check_depth(maxdepth)
    follow_links = links == "all"

    def expand_one(path: str) -> dict[str, Info | None]:
        found: dict[str, Info | None]
        if _versions.has_generation(fs, path):
            return {path: None}
        if not is_pattern(fs._at(path)):
            found = below(path, maxdepth) if recursive and not is_unfollowed_link(path) else {}
            return found or {path: None}
        found = links_as_names(fs.glob(path, maxdepth, detail=True, follow_links=follow_links))
        if recursive and maxdepth != 1:
            matched = [name for name in found if is_directory(found[name])]
            tops = [f"{name}/" for name in (topmost(matched) if maxdepth is None else matched)]
            deeper = None if maxdepth is None else maxdepth - 1
            for more in root.map(lambda top: below(top, deeper), tops, walking.LISTINGS_AHEAD):
                found |= more
        return found

    def below(top: str, depth: int | None) -> dict[str, Info | None]:
        return links_as_names(find(fs._at(top), depth, withdirs=True, follow_links=follow_links))

    def is_unfollowed_link(path: str) -> bool:
        return links == "none" and is_link(fs._at(path))

    def links_as_names(found: dict[str, Info]) -> dict[str, Info | None]:
        return {name: None if is_directory(info) and is_unfollowed_link(name) else info for name, info in found.items()}

    root, spelled = fs._at(""), [fs._spelled(path) for path in as_list(paths)]
    parallel = len(spelled) > 1 and (recursive or any(map(has_magic, spelled)))
    parts = root.map(expand_one, spelled, walking.LISTINGS_AHEAD) if parallel else map(expand_one, spelled)
    found = {name: info for part in parts for name, info in part.items()}
    if spelled and not found:
        raise NotFoundError("nothing matches this pattern", fs._url(spelled[0]))
    return found


def topmost(directories: Iterable[str]) -> Iterator[str]:
    """Those that are not inside one of the others."""
    last = None
    for prefix in sorted(f"{name}/" for name in directories):
        if last is None or not prefix.startswith(last):
            last = prefix
            yield prefix[:-1]


def _add_directories(found: dict[str, Info], top: str, path: str) -> None:
    """Add each directory from `top` down to `path`. A file of the same name goes first."""
    while (end := path.rfind("/")) >= max(1, len(top) - 1):
        path = path[:end]
        if not path.endswith("/"):
            if is_directory(found.get(path)):
                return
            found.setdefault(path, directory(path))
