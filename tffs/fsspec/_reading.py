"""Reading whole files and ranges. A missing file costs one request, since zarr asks for many such."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any

from fsspec import AbstractFileSystem

from tffs._base.uri import PathArg
from tffs._files import bulk
from tffs._mounts import Location
from tffs._trees.read_many import read_many
from tffs.errors import IsDirectoryError, NotDirectoryError, NotFoundError, OpError
from tffs.fsspec import _gzip, _options, _versions
from tffs.fsspec._arguments import FILES_AHEAD, as_range
from tffs.fsspec._files import ReadFile

_MISSING = NotFoundError | IsDirectoryError | NotDirectoryError


def cat_file(
    fs: AbstractFileSystem, path: PathArg, start: int | None, end: int | None, options: Mapping[str, Any]
) -> bytes:
    path, options = _versions.split(fs, path, options)
    at = fs._at(path, explains_missing=False)
    _, arguments = _options.open_arguments("rb", options, at.url)
    if arguments["if_version"] is not None:
        with ReadFile(fs, at.path, **arguments) as file:
            start, end, _ = slice(start, end).indices(file.size)
            file.seek(start)
            return file.read(max(0, end - start))
    if not start and end is None:
        return _whole(fs, at, arguments["raw"])
    return bulk.read_ranges(at, [as_range(start, end)], bool(arguments["raw"]))[0]


def _whole(fs: AbstractFileSystem, at: Location, raw: bool | None) -> bytes:
    content = bulk.read_bytes(at, bool(raw))
    if raw is None and _gzip.must_stay_encoded(at.path, content):
        with ReadFile(fs, at.path, None, None) as file:
            return file.read()
    return content


def cat(
    fs: AbstractFileSystem, names: list[str], on_error: str, options: Mapping[str, Any]
) -> dict[str, bytes | OpError]:
    """`on_error` is one of fsspec's, or "return missing", which raises any other failure."""
    rest = {name: value for name, value in options.items() if name not in ("start", "end")}
    _options.check("read", rest, fs._url(names[0] if names else ""))

    def checked(result: bytes | OpError) -> bytes | OpError:
        tolerated = on_error == "return" or (on_error != "raise" and isinstance(result, _MISSING))
        if isinstance(result, OpError) and not tolerated:
            raise result
        return result

    def read(name: str) -> bytes | OpError:
        try:
            return cat_file(fs, name, options.get("start"), options.get("end"), rest)
        except OpError as error:
            return checked(error)

    if options or any(_versions.has_generation(fs, name) for name in names if fs.version_aware):
        results = list(fs._at("").map(read, names, FILES_AHEAD))
    else:
        with closing(read_many(names, partial(fs._at, explains_missing=False), True)) as contents:
            results = [
                read(name)
                if isinstance(content, bytes) and _gzip.must_stay_encoded(name, content)
                else checked(content)
                for name, content in zip(names, contents, strict=True)
            ]
    pairs = zip(names, results, strict=True)
    return {name: result for name, result in pairs if on_error != "omit" or not isinstance(result, OpError)}


def cat_ranges(
    fs: AbstractFileSystem, paths: list[PathArg], ranges: list[bulk.Range], on_error: str, options: Mapping[str, Any]
) -> list[bytes | OpError]:
    _, arguments = _options.open_arguments("rb", options, fs._url(paths[0] if paths else ""))
    raw = arguments["raw"]
    wanted: dict[str, list[int]] = defaultdict(list)
    for index, path in enumerate(paths):
        wanted[fs._spelled(path)].append(index)
    results: list[bytes | OpError] = [b""] * len(paths)

    def read(path: str) -> None:
        own = [ranges[index] for index in wanted[path]]
        parts: list[Any]
        try:
            at = fs._at(path, explains_missing=False)
            if arguments["if_version"] is not None or _versions.has_generation(fs, path):
                parts = [cat_file(fs, path, start, end, options) for start, end in own]
            else:
                parts = [_whole(fs, at, raw)] if own == [(0, None)] else bulk.read_ranges(at, own, bool(raw))
        except OpError as error:
            if on_error != "return":
                raise
            parts = [error] * len(own)
        for index, part in zip(wanted[path], parts, strict=True):
            results[index] = part

    list(fs._at("").map(read, wanted, FILES_AHEAD))
    return results
