"""Generations and attributes as gcsfs spells them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fsspec import AbstractFileSystem

from tffs._base.uri import PathArg
from tffs._files import attributes, directories, update, versions
from tffs._mounts import Location
from tffs.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from tffs.fsspec import _options
from tffs.fsspec._arguments import check_depth
from tffs.fsspec._info import Info, describe, directory
from tffs.plugin import Stat

_GENERATION = re.compile(r"(.+)(?:#|\?generation=)([0-9]+)", re.DOTALL)


def split(fs: AbstractFileSystem, path: PathArg, options: Mapping[str, Any]) -> tuple[PathArg, Mapping[str, Any]]:
    """With `version_aware`, a generation at the end of the path becomes the option."""
    if not fs.version_aware or (found := _GENERATION.fullmatch(fs._spelled(path))) is None:
        return path, options
    if str(options.get("generation") or found[2]) != found[2]:
        raise InvalidArgumentError("the path and generation= name two generations; give one", fs._url(path))
    return found[1], {**options, "generation": found[2]}


def has_generation(fs: AbstractFileSystem, path: PathArg) -> bool:
    return bool(split(fs, path, {})[1])


def find(at: Location, generation: versions.Version | None) -> Stat | None:
    """None if there is no such version, or the store keeps none. The caller then compares with the live one."""
    with suppress(NotFoundError):
        if generation and versions.are_kept(at):
            return versions.stat(at, generation)
    return None


def listed(fs: AbstractFileSystem, at: Location, prefix: str, maxdepth: int | None, withdirs: bool) -> dict[str, Info]:
    """Each version under the name `path#generation`."""
    if not fs.version_aware:
        raise UnimplementedError("versions=True needs a filesystem with version_aware=True", at.url)
    is_file, stats = versions.listed(at, soft_deleted=False)
    found: dict[str, Info] = {}
    for stat in stats:
        if not (is_file or stat.path.startswith(at.prefix + prefix)):
            continue
        *folders, name = [stat.path] if is_file else stat.path[len(at.prefix) :].split("/")
        for depth in range(1, min(len(folders), maxdepth or len(folders)) + 1) if withdirs else ():
            info = directory(at.prefix + "/".join(folders[:depth]))
            found[info["name"]] = info
        if name and (maxdepth is None or len(folders) < maxdepth):
            found[f"{stat.path}#{stat.version}"] = describe(stat) | {"name": f"{stat.path}#{stat.version}"}
    return found


def find_all(
    fs: AbstractFileSystem, at: Location, prefix: str, maxdepth: int | None, withdirs: bool
) -> dict[str, Info]:
    """As fsspec's `find`, which gives nothing for a directory that is missing."""
    check_depth(maxdepth)
    try:
        return listed(fs, at, prefix, maxdepth, withdirs)
    except NotFoundError:
        directories.require_bucket(at)
        return {}


def setxattrs(
    fs: AbstractFileSystem, path: PathArg, given: Mapping[str, Any], fixed: object, metadata: Mapping[str, str | None]
) -> dict[str, str]:
    path, options = split(fs, path, {})
    at = fs._at(path)
    changes = {name: value for name, value in given.items() if value is not None} | _options.fixed_keys(fixed, at.url)
    if not (changes or metadata):
        return dict(attributes.user_metadata(directories.file_stat(at)))
    stat = update.set_attributes(at, {**changes, "metadata": metadata}, options.get("generation"), None)
    return dict(attributes.user_metadata(stat))
