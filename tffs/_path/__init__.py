"""pathlib's interface for every scheme."""

from __future__ import annotations

import glob
import os
import pathlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import fields
from stat import S_IFDIR, S_IFREG
from typing import IO, Any, Literal, Self, overload

from tffs._api import default as _fs
from tffs._base import uri
from tffs._base.uri import PathArg
from tffs._files.streams.reading import BinaryReader, TextReader
from tffs._files.streams.writing import BinaryWriter, TextWriter
from tffs._files.versions import Version
from tffs._path.lexical import Lexical, is_url
from tffs._trees import globbing, moving
from tffs.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError
from tffs.plugin import Stat


class PathStat(Stat):
    """A `Stat` that also answers to the names of `os.stat_result`; for a local path, to all of them."""

    __slots__ = ()

    @property
    def st_size(self) -> int:
        return self.size

    @property
    def st_mtime(self) -> float:
        return self.mtime_ns / 10**9

    @property
    def st_mtime_ns(self) -> int:
        return self.mtime_ns

    @property
    def st_mode(self) -> int:
        """Only a local path has permission bits."""
        return int(self.native.st_mode) if self.native else S_IFDIR if self.is_dir else S_IFREG

    def __getattr__(self, name: str) -> Any:
        if name.startswith("st_") and self.native:
            return getattr(self.native, name)
        raise AttributeError(f"this stat has no {name!r}")


class Path(Lexical):
    """A path of any scheme, with the methods of `pathlib.Path`.

    What follows `scheme://` is kept as it is written, but for one final slash. A local path is parsed as pathlib does.
    """

    __slots__ = ()

    def absolute(self) -> Self:
        return type(self)(pathlib.Path(self).absolute()) if self._local else self

    def expanduser(self) -> Self:
        return type(self)(os.path.expanduser(self)) if self._local else self

    def resolve(self, strict: bool = False) -> Self:
        if strict:
            _fs.stat(self)
        return type(self)(os.path.realpath(self)) if self._local else self

    def stat(self, *, version: Version | None = None) -> PathStat:
        found = _fs.stat(self, version=version)
        values = {field.name: getattr(found, field.name) for field in fields(Stat)}
        values["native"] = os.stat(self) if self._local else None
        return PathStat(**values)

    def exists(self) -> bool:
        return _fs.exists(self)

    def is_file(self) -> bool:
        return _fs.isfile(self)

    def is_dir(self) -> bool:
        return _fs.isdir(self)

    @overload
    def open(self, mode: Literal["r", "rt"] = "r", *args: Any, **options: Any) -> TextReader: ...
    @overload
    def open(self, mode: Literal["rb"], *args: Any, **options: Any) -> BinaryReader: ...
    @overload
    def open(self, mode: Literal["w", "wt", "a", "at", "x", "xt"], *args: Any, **options: Any) -> TextWriter: ...
    @overload
    def open(self, mode: Literal["wb", "ab", "xb"], *args: Any, **options: Any) -> BinaryWriter: ...
    @overload
    def open(self, mode: str, *args: Any, **options: Any) -> IO[Any]: ...
    def open(
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        **options: Any,
    ) -> IO[Any]:
        """As `tffs.open`, with its options. Only a local file heeds `buffering` and has the `+` modes."""
        if self._local and not options and (buffering != -1 or "+" in mode):
            return open(self, mode, buffering, encoding if "b" in mode else encoding or "utf-8", errors, newline)
        return _fs.open(self, mode, encoding=encoding, errors=errors, newline=newline, **options)

    def read_bytes(self, *, raw: bool = False, version: Version | None = None) -> bytes:
        return _fs.read_bytes(self, raw=raw, version=version)

    def read_text(
        self,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *,
        version: Version | None = None,
    ) -> str:
        return _fs.read_text(self, encoding, errors, newline, version=version)

    def write_bytes(self, data: bytes | bytearray | memoryview, **options: Any) -> int:
        return _fs.write_bytes(self, data, **options)

    def write_text(
        self,
        data: str,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        **options: Any,
    ) -> int:
        return _fs.write_text(self, data, encoding, errors, newline, **options)

    def local_path(self) -> AbstractContextManager[pathlib.Path]:
        return _fs.local_path(self)

    def staged(self) -> AbstractContextManager[pathlib.Path]:
        return _fs.staged(self)

    def set_attributes(self, **changes: Any) -> Stat:
        return _fs.set_attributes(self, **changes)

    def versions(self, *, soft_deleted: bool = False) -> list[Stat]:
        return _fs.versions(self, soft_deleted=soft_deleted)

    def restore(self, **options: Any) -> list[Stat]:
        return _fs.restore(self, **options)

    def touch(self, mode: int = 0o666, exist_ok: bool = True) -> None:
        """Make an empty file. One that exists keeps its content and, unless it is local, its time."""
        if self._local:
            pathlib.Path(self).touch(mode, exist_ok)
            return
        try:
            _fs.open(self, "xb").close()
        except AlreadyExistsError:
            if not exist_ok:
                raise

    def iterdir(self) -> Iterator[Self]:
        return (self._of(self._anchor, (*self._names, name)) for name in _fs.listdir(self))

    def glob(self, pattern: PathArg) -> Iterator[Self]:
        """The matches under this path, sorted, in `tffs.glob`'s dialect. As in pathlib, `**` follows no link."""
        relative = self._pattern(pattern)
        base = str(self) if self._anchor else os.path.join(".", *self._names)
        at = _fs._locate(uri.as_directory(glob.escape(base)) + relative)
        return iter(sorted({type(self)(url) for url in globbing.glob(at, links="not **")}))

    def rglob(self, pattern: PathArg) -> Iterator[Self]:
        return self.glob(f"**/{self._pattern(pattern)}" if pattern else "**/")

    def _pattern(self, pattern: PathArg) -> str:
        text = uri.text(pattern)
        if not text or is_url(text) or pathlib.PurePath(text).anchor:
            raise InvalidArgumentError(f"the pattern is {text!r}; it must be relative, as in '*.csv'", str(self))
        return text

    def walk(
        self, top_down: bool = True, on_error: Callable[[OSError], object] | None = None, follow_symlinks: bool = False
    ) -> Iterator[tuple[Self, list[str], list[str]]]:
        """As in pathlib, except that without `on_error` a directory that cannot be listed raises."""
        for top, directories, files in _fs.walk(self, top_down, on_error, follow_symlinks):
            if self._local and not follow_symlinks:  # pathlib counts a link as a file, and os.walk does not
                for link in [name for name in directories if os.path.islink(os.path.join(top, name))]:
                    directories.remove(link)
                    files.append(link)
            yield type(self)(top), directories, files

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        """Only a local directory has a `mode`, and one in a bucket needs no parent."""
        if self._local and mode != 0o777:
            pathlib.Path(self).mkdir(mode, parents, exist_ok)
        elif parents:
            _fs.makedirs(self, exist_ok)
        else:
            try:
                _fs.mkdir(self)
            except AlreadyExistsError:
                if not (exist_ok and self.is_dir()):
                    raise

    def rmdir(self) -> None:
        _fs.rmdir(self)

    def unlink(self, missing_ok: bool = False, *, version: Version | None = None) -> None:
        try:
            _fs.remove(self, version=version)
        except NotFoundError:
            if not missing_ok:
                raise

    def rename(self, target: PathArg) -> Self:
        """Move to any scheme, and return the new path. As in pathlib, a directory is not merged into another."""
        moved = type(self)(target)
        moving.rename(*_fs._locate_pair(self, target), overwrite=True, merge=False)
        return moved

    replace = rename
