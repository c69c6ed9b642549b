"""pathlib's interface for every scheme."""

from __future__ import annotations

import glob
import os
import pathlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import fields
from typing import IO, Any, Literal, Self, overload

from tffs._api import default as _fs
from tffs._base import uri
from tffs._base.uri import PathArg
from tffs._files import directories, paths
from tffs._files.attributes import presented
from tffs._files.streams.reading import BinaryReader, TextReader
from tffs._files.streams.writing import BinaryWriter, TextWriter
from tffs._files.versions import Version
from tffs._path import patterns
from tffs._path.lexical import Lexical, is_url
from tffs._path.local import LocalMembers
from tffs._path.status import PathInfo, PathStat
from tffs._trees import globbing, moving, overlap
from tffs.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, UnimplementedError
from tffs.plugin import Stat


class Path(LocalMembers):
    """A path of any scheme, with the methods of `pathlib.Path`.

    What follows `scheme://` is kept as it is written, but for one final slash. A local path is parsed as pathlib does.
    """

    __slots__ = ("_info",)

    _info: PathInfo

    @property
    def info(self) -> PathInfo:
        """Keeps its answers for as long as this object lives. Those of a path from `iterdir` cost no request."""
        if not hasattr(self, "_info"):
            self._info = PathInfo(str(self))
        return self._info

    def resolve(self, strict: bool = False) -> Self:
        if strict:
            _fs.stat(self)
        return self.with_segments(os.path.realpath(self)) if self._local else self

    def stat(self, *, follow_symlinks: bool = True, version: Version | None = None) -> PathStat:
        if follow_symlinks or version is not None or not self.is_symlink():
            found = _fs.stat(self, version=version)
        else:
            at = _fs._locate(self)
            found = presented(at, directories.stat(at, fresh=True))
        values = {field.name: getattr(found, field.name) for field in fields(Stat)}
        values["native"] = os.stat(self, follow_symlinks=follow_symlinks) if self._local else None
        return PathStat(**values)

    def lstat(self) -> PathStat:
        return self.stat(follow_symlinks=False)

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return PathInfo(str(self)).exists(follow_symlinks=follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return PathInfo(str(self)).is_file(follow_symlinks=follow_symlinks)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return PathInfo(str(self)).is_dir(follow_symlinks=follow_symlinks)

    def is_symlink(self) -> bool:
        return PathInfo(str(self)).is_symlink()

    def samefile(self, other_path: PathArg) -> bool:
        """Whether both lead to one file or directory, however they are spelled. Both must exist."""
        other = Path(other_path)
        mine, theirs = self.stat(), other.stat()
        if self._local and other._local:
            return os.path.samestat(mine.native, theirs.native)
        return paths.same_file(*_fs._locate_pair(self, other))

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
        """As `tffs.open`, with its options. Only a local file has the `+` modes."""
        if self._local and not options and "+" in mode:
            return open(self, mode, buffering, encoding if "b" in mode else encoding or "utf-8", errors, newline)
        return _fs.open(self, mode, buffering, encoding, errors, newline, **options)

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
        at = _fs._locate(self)
        folders: set[str] = set()
        files: set[str] = set()
        links: set[str] = set()
        for entry in directories.children(at):
            (links if entry.is_link else folders if entry.is_dir else files).add(entry.path[len(at.prefix) :])
        return (
            self._child(name) if name in links else self._child(name, isdir=name in folders, isfile=name in files)
            for name in sorted(folders | files | links)
        )

    def _child(self, name: str, **known: bool) -> Self:
        path = self._derived(self._anchor, (*self._names, name))
        if known:
            path._info = PathInfo(str(path), exists=True, islink=False, **known)
        return path

    def glob(
        self, pattern: PathArg, *, case_sensitive: bool | None = None, recurse_symlinks: bool = False
    ) -> Iterator[Self]:
        """The matches under this path, sorted, in `tffs.glob`'s dialect. `**` follows links only if asked."""
        relative = self._pattern(pattern)
        relative = relative if case_sensitive in (None, True) else patterns.in_any_case(relative)
        base = str(self) if self._anchor else os.path.join(".", *self._names)
        at = _fs._locate(uri.as_directory(glob.escape(base)) + relative)
        found = globbing.glob(at, links="all" if recurse_symlinks else "not **")
        return iter(sorted({self.with_segments(url) for url in found}))

    def rglob(
        self, pattern: PathArg, *, case_sensitive: bool | None = None, recurse_symlinks: bool = False
    ) -> Iterator[Self]:
        pattern = f"**/{self._pattern(pattern)}" if pattern else "**/"
        return self.glob(pattern, case_sensitive=case_sensitive, recurse_symlinks=recurse_symlinks)

    def _pattern(self, pattern: PathArg) -> str:
        text = uri.text(pattern)
        if not text or is_url(text) or pathlib.PurePath(text).anchor:
            raise InvalidArgumentError(f"the pattern is {text!r}; it must be relative, as in '*.csv'", str(self))
        return text

    def walk(
        self, top_down: bool = True, on_error: Callable[[OSError], object] | None = None, follow_symlinks: bool = False
    ) -> Iterator[tuple[Self, list[str], list[str]]]:
        """As in pathlib, except that without `on_error` a directory that cannot be listed raises."""
        for top, folders, files in _fs.walk(self, top_down, on_error, follow_symlinks):
            if self._local and not follow_symlinks:  # pathlib counts a link as a file, and os.walk does not
                for link in [name for name in folders if os.path.islink(os.path.join(top, name))]:
                    folders.remove(link)
                    files.append(link)
            yield self.with_segments(top), folders, files

    def mkdir(
        self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False, *, parent_mode: int | None = None
    ) -> None:
        """Only a local directory has a mode, and one in a bucket needs no parent."""
        if self._local and parents and parent_mode is not None and not self.parent.exists():
            self.parent.mkdir(parent_mode, parents=True, exist_ok=True, parent_mode=parent_mode)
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
        moved = self.with_segments(target)
        moving.rename(*_fs._locate_pair(self, target), overwrite=True, merge=False)
        return moved

    replace = rename

    def move(self, target: PathArg) -> Self:
        """As `rename`, except that a move onto the same file raises."""
        self._refuse_itself(target)
        return self.rename(target)

    def move_into(self, target_dir: PathArg) -> Self:
        return self.move(self._inside(target_dir))

    def copy(self, target: PathArg, *, follow_symlinks: bool = True, preserve_metadata: bool = False) -> Self:
        """Copy to any scheme, and return the new path. A file replaces a file, and a directory needs a free name.

        Only local disk can hold links, and the times and modes that `preserve_metadata` keeps.
        """
        copied = self.with_segments(target)
        self._refuse_itself(copied)
        is_tree = (follow_symlinks or not self.is_symlink()) and not self.is_file() and self.is_dir()
        if is_tree and copied.exists(follow_symlinks=False):
            raise AlreadyExistsError("it exists already; to merge into it, use tffs.copytree", str(copied))
        if self._local and copied._local and (preserve_metadata or not follow_symlinks):
            _copy_on_disk(self, copied, is_tree, follow_symlinks, preserve_metadata)
            return copied
        if self._local and not follow_symlinks:
            for path in (self, *self.rglob("*")) if is_tree else (self,):
                if path.is_symlink():
                    raise UnimplementedError("only local disk can hold a link; pass follow_symlinks=True", str(path))
        (_fs.copytree if is_tree else _fs.copy)(self, copied)
        return copied

    def copy_into(self, target_dir: PathArg, *, follow_symlinks: bool = True, preserve_metadata: bool = False) -> Self:
        return self.copy(self._inside(target_dir), follow_symlinks=follow_symlinks, preserve_metadata=preserve_metadata)

    def _copy_from(self, source: PathArg, **options: bool) -> None:
        """pathlib's own `copy` and `move` call this on their target."""
        Path(source).copy(self, **options)

    def _inside(self, directory: PathArg) -> Self:
        if self.name in ("", ".", ".."):
            raise InvalidArgumentError("it has no name to keep; give the whole target to copy or move", str(self))
        return self.with_segments(directory, Lexical._of("", (self.name,)))

    def _refuse_itself(self, target: PathArg) -> None:
        if paths.same_file(*_fs._locate_pair(self, target)):
            raise InvalidArgumentError("the source and the target are the same; name another target", str(self))


def _copy_on_disk(source: Path, target: Path, is_tree: bool, follow_symlinks: bool, preserve_metadata: bool) -> None:
    def copy_file(old: PathArg, new: PathArg) -> None:
        if not follow_symlinks and os.path.islink(old):
            os.symlink(os.readlink(old), new)
        else:
            _fs.copy(old, new)
        if preserve_metadata:
            shutil.copystat(old, new, follow_symlinks=follow_symlinks)

    if is_tree:
        overlap.refuse_into_itself(*_fs._locate_pair(source, target), "copied")
        shutil.copytree(source, target, symlinks=not follow_symlinks, copy_function=copy_file)
    else:
        copy_file(source, target)
