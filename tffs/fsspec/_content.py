"""Opening, reading, writing and deleting, one file or many in parallel."""

from __future__ import annotations

import io
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import IO, Any

from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.mapping import FSMap

from tffs._base import uri
from tffs._base.uri import PathArg
from tffs._files import bulk, directories
from tffs._files import paths as paths_
from tffs._files.streams.base import MODES, check_text_arguments
from tffs._trees import removal
from tffs._trees.failures import Failures
from tffs._trees.read_many import read_many
from tffs.errors import InvalidArgumentError, IsDirectoryError, NotDirectoryError, NotFoundError, OpError
from tffs.fsspec import _gcsfs
from tffs.fsspec._base import Key, is_directory
from tffs.fsspec._files import ReadFile, TextWriteFile, WriteFile
from tffs.fsspec._listing import Paths, Searching, as_list, is_single, topmost
from tffs.fsspec._mapper import Mapper
from tffs.plugin import Stat

FILES_AHEAD = 64
_MISSING = NotFoundError | IsDirectoryError | NotDirectoryError


class Content(Searching):
    def open(
        self,
        path: PathArg,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: object = None,
        compression: str | None = None,
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        autocommit: bool | None = None,
        **options: Any,
    ) -> Any:
        path, url, binary = self._spelled(path), self._url(path), MODES.get(mode)
        if binary is None:
            raise InvalidArgumentError(f"invalid mode {mode!r}; use one of r, w, a and x, with b or t", url)
        text = encoding or "utf-8", errors, newline
        if not binary:
            check_text_arguments(*text)
        codec = compr[get_compression(path, compression)] if get_compression(path, compression) else None
        mode, arguments = _gcsfs.open_arguments(mode.strip("bt") + "b", options, url)
        if mode == "rb":
            reader: IO[bytes] = ReadFile(self, path, **arguments)
            reader = reader if codec is None else codec(reader, mode="r")
            return reader if binary else io.TextIOWrapper(reader, *text)
        autocommit = not self._intrans if autocommit is None else autocommit
        file = self._core.open(url, mode, atomic=mode != "ab" or not autocommit, **arguments)
        writer = WriteFile(self, path, file, autocommit, codec and partial(codec, mode="w"))
        if self._intrans and not autocommit:
            self.transaction.files.append(writer)
        return writer if binary else TextWriteFile(writer, *text)

    def _open(self, path: PathArg, mode: str = "rb", **options: Any) -> Any:
        return self.open(path, mode, **options)

    def get_mapper(
        self, root: str = "", check: bool = False, create: bool = False, missing_exceptions: Any = None
    ) -> Mapper:
        return Mapper(root, self, check, create, missing_exceptions)

    def cat_file(self, path: PathArg, start: int | None = None, end: int | None = None, **options: Any) -> bytes:
        at = self._at(path, Key)
        _, arguments = _gcsfs.open_arguments("rb", options, at.url)
        if arguments["if_version"] is not None:
            with ReadFile(self, at.path, **arguments) as file:
                start, end, _ = slice(start, end).indices(file.size)
                file.seek(start)
                return file.read(max(0, end - start))
        if not start and end is None:
            return bulk.read_bytes(at, arguments["raw"])
        return bulk.read_ranges(at, [_range(start, end)], arguments["raw"])[0]

    def cat(self, path: Paths, recursive: bool = False, on_error: str = "raise", **options: Any) -> Any:
        """As fsspec's, except that "omit" leaves out only what is missing, and raises any other failure."""
        _check_choice(on_error, "raise", "omit", "return")
        options.pop("batch_size", None)
        found = self._expand(path, recursive, options.pop("maxdepth", None), "named")
        names = [name for name, info in found.items() if not is_directory(info)]
        if is_single(path) and names == [self._spelled(as_list(path)[0])]:
            return self.cat_file(names[0], **options)

        def read(name: str) -> bytes | OpError:
            try:
                return self.cat_file(name, **options)
            except OpError as error:
                return error

        # A plain FSMap that was told to "omit" asks for "return", and then drops every error as a missing key.
        caller = sys._getframe(1)
        strict = on_error == "omit" or (
            caller.f_code is FSMap.getitems.__code__ and caller.f_locals.get("on_error") == "omit"
        )
        contents: dict[str, bytes | OpError] = {}
        pool, locate = self._at("").store.process.pool, partial(self._at, kind=Key)
        with closing(pool.map(read, names, FILES_AHEAD) if options else read_many(names, locate, True)) as results:
            for name, result in zip(names, results, strict=True):
                if isinstance(result, OpError) and (
                    on_error == "raise" or (strict and not isinstance(result, _MISSING))
                ):
                    raise result
                if on_error != "omit" or not isinstance(result, OpError):
                    contents[name] = result
        return contents

    def cat_ranges(
        self,
        paths: list[PathArg],
        starts: Iterable[int | None] | int | None,
        ends: Iterable[int | None] | int | None,
        max_gap: int | None = None,
        on_error: str = "return",
        **options: Any,
    ) -> list[bytes | OpError]:
        """The ranges of one file come from one version of it, and near ones share a request."""
        if is_single(paths):
            raise TypeError("cat_ranges takes a list of paths, one for each range")
        starts, ends = (list(each) if isinstance(each, Iterable) else [each] * len(paths) for each in (starts, ends))
        if not len(paths) == len(starts) == len(ends):
            raise InvalidArgumentError("paths, starts and ends differ in length; give one of each for each range")
        ranges = list(map(_range, starts, ends))
        wanted: dict[str, list[int]] = defaultdict(list)
        for index, path in enumerate(paths):
            wanted[self._spelled(path)].append(index)
        results: list[bytes | OpError] = [b""] * len(paths)

        def read(path: str) -> None:
            own, raw = [ranges[index] for index in wanted[path]], options.get("raw", False)
            parts: list[Any]
            try:
                at = self._at(path, Key)
                parts = [bulk.read_bytes(at, raw)] if own == [(0, None)] else bulk.read_ranges(at, own, raw)
            except OpError as error:
                if on_error != "return":
                    raise
                parts = [error] * len(own)
            for index, part in zip(wanted[path], parts, strict=True):
                results[index] = part

        list(self._at("").store.map(read, wanted, FILES_AHEAD))
        return results

    def pipe_file(self, path: PathArg, value: Any = None, mode: str = "overwrite", **options: Any) -> None:
        data = memoryview(options.pop("data", value))  # gcsfs's name for it
        with self.open(path, write_mode(mode), **options) as file:
            file.write(data if data.c_contiguous else data.tobytes())

    def pipe(self, path: PathArg | Mapping[str, Any], value: Any = None, **options: Any) -> None:
        if isinstance(path, Mapping):
            list(self._at("").store.map(lambda item: self.pipe_file(*item, **options), path.items(), FILES_AHEAD))
        else:
            self.pipe_file(path, value, **options)

    def touch(self, path: PathArg, truncate: bool = True, **options: Any) -> None:
        if self._spelled(path).endswith("/"):  # how a gcsfs program asks for a marker
            self._core.makedirs(self._url(path), exist_ok=True)
        else:
            super().touch(path, truncate, **options)

    def rm(self, path: Paths, recursive: bool = False, maxdepth: int | None = None, **options: Any) -> None:
        """Of several names, those that are missing are passed over. A bucket is emptied, and never removed."""
        paths, whole = as_list(path), recursive and maxdepth is None
        if recursive:
            self._spare_working_directory(paths)
        found = self._expand(paths, recursive and not whole, maxdepth, "none")
        if len(paths) == 1 and list(found.values()) == [None] and not whole:
            self.rm_file(paths[0])
            return
        files = [
            Stat(path=name, version=(info or {}).get("generation"))
            for name, info in found.items()
            if not (is_directory(info) or (whole and info is None))
        ]
        self._delete(files, paths[0] if paths else "")
        if whole:
            trees = [f"{name}/" for name in topmost(name for name in found if is_directory(found[name]))]
            trees += [name for name, info in found.items() if info is None]
            if not any(list(self._at("").store.map(self._remove_all, trees, FILES_AHEAD))) and trees and not files:
                raise NotFoundError("no such file or directory", self._url(trees[0]))

    def _delete(self, files: list[Stat], named: PathArg) -> None:
        """In batches, passing over what is missing. An error bears the path `named`."""
        top, failures = self._at(named), Failures()
        top.store.require_writable(top.path)
        removal.delete_files(top, files, failures)
        failures.check("deleted", top.url)

    def _spare_working_directory(self, paths: Iterable[PathArg]) -> None:
        """As fsspec's own local filesystem does, for it is what an empty variable comes to."""
        for at in map(self._at, paths) if self._scheme == uri.LOCAL else ():
            if paths_.same_file(at, at.to(".")) and not paths_.is_link(at):
                raise InvalidArgumentError("it is the working directory; leave it before you remove it", at.url)

    def _remove_all(self, path: str) -> bool:
        """Remove the file and the directory of this name, and say whether there was either."""
        at, removed = self._at(path, Key), False
        if not directories.spelled_as_directory(at):
            with suppress(NotFoundError, IsDirectoryError):
                directories.remove(at)
                removed = True
        if directories.isdir(at):
            removal.rmtree(at)
            return True
        return removed


def write_mode(mode: str) -> str:
    _check_choice(mode, "overwrite", "create")
    return "xb" if mode == "create" else "wb"


def _check_choice(value: str, *choices: str) -> None:
    if value not in choices:
        raise InvalidArgumentError(f"{value!r} is not one of {', '.join(map(repr, choices))}")


def _range(start: int | None, end: int | None) -> bulk.Range:
    """In fsspec a range that ends before it starts is empty."""
    start = start or 0
    return start, start if end is not None and 0 <= end < start else end
