"""fsspec's `rm`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fsspec import AbstractFileSystem

from tffs._base.uri import PathArg
from tffs._files import directories, versions
from tffs._files.paths import is_link, same_file
from tffs._mounts import Location
from tffs._trees import removal
from tffs.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from tffs.fsspec import _options, _versions
from tffs.fsspec._arguments import FILES_AHEAD
from tffs.fsspec._info import is_directory
from tffs.fsspec._listing import expand, topmost
from tffs.plugin import Stat


def rm_file(fs: AbstractFileSystem, path: PathArg, options: Mapping[str, Any]) -> None:
    """With `version_aware`, a generation names a version to delete for good. Otherwise it is a precondition."""
    path, options = _versions.split(fs, path, options)
    at = fs._at(path)
    version = _options.version("delete", options, at.url)
    if version is None:
        directories.remove(at)
    elif fs.version_aware and options.get("generation"):
        versions.remove(at, version)
    else:
        directories.remove_if_version(at, version)


def rm(
    fs: AbstractFileSystem, paths: list[PathArg], recursive: bool, maxdepth: int | None, options: Mapping[str, Any]
) -> None:
    top = fs._at(paths[0] if paths else "")
    if _options.version("delete", options, top.url) is not None:
        if len(paths) != 1 or recursive:
            raise UnimplementedError("a generation is one file's; call rm_file for each", top.url)
        rm_file(fs, paths[0], options)
        return
    if len(paths) > 1 or recursive:
        paths = _without_generations(fs, paths)
    whole = recursive and maxdepth is None
    if recursive:
        for path in paths:
            refuse_working_directory(fs._at(path))
    found = expand(fs, paths, recursive and not whole, maxdepth, "none")
    if len(paths) == 1 and list(found.values()) == [None] and not whole:
        fs.rm_file(paths[0])
        return
    files = [
        Stat(path=name, version=(info or {}).get("generation"))
        for name, info in found.items()
        if not (is_directory(info) or (whole and info is None))
    ]
    removal.remove_many(top, files)
    if whole:
        trees = [f"{name}/" for name in topmost(name for name in found if is_directory(found[name]))]
        trees += [name for name, info in found.items() if info is None]
        named = [fs._at(name, explains_missing=False) for name in trees]
        removed = list(top.map(removal.remove_file_and_tree, named, FILES_AHEAD))
        if not any(removed) and trees and not files:
            raise NotFoundError("no such file or directory", fs._url(trees[0]))


def _without_generations(fs: AbstractFileSystem, paths: list[PathArg]) -> list[PathArg]:
    """Delete those that name a generation, and return the others."""

    def remove(path: PathArg) -> None:
        try:
            rm_file(fs, path, {})
        except NotFoundError:
            if len(paths) == 1:
                raise

    list(fs._at("").map(remove, [path for path in paths if _versions.has_generation(fs, path)], FILES_AHEAD))
    return [path for path in paths if not _versions.has_generation(fs, path)]


def refuse_working_directory(at: Location) -> None:
    """As fsspec's own local filesystem does: a path from an empty variable would name the working directory."""
    if not at.scheme and same_file(at, at.to(".")) and not is_link(at):
        raise InvalidArgumentError("it is the working directory; leave it before you remove it", at.url)
