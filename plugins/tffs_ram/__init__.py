"""`ram://`: files in this process's memory, which behave as a bucket's do. A forked child gets a copy."""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tffs.errors import AlreadyExistsError, FileChangedError, NotFoundError
from tffs.plugin import Context, CreateOptions, DeleteOptions, Download, Driver, ListOptions, ReadOptions, Stat

__all__ = ["RamDriver"]


class _File(NamedTuple):
    stat: Stat
    data: bytes


@dataclass
class _Memory:
    files: dict[str, _File] = field(default_factory=dict)
    # What each directory holds directly, a subdirectory with its final slash, so that a listing scans nothing else.
    children: dict[str, set[str]] = field(default_factory=dict)

    def change(self, path: str, file: _File | None) -> None:
        try:
            if file is None:
                self.files.pop(path, None)
            else:
                self.files[path] = file
            self._index(path)
        except BaseException:  # after Ctrl-C, listings must still agree with the files
            self._index(path)
            raise

    def _index(self, path: str) -> None:
        exists = path in self.files
        for parent, name in _ancestry(path):
            names = self.children.setdefault(parent, set())
            names.add(name) if exists else names.discard(name)
            exists = bool(names)
            if not exists:
                self.children.pop(parent, None)


_memories: dict[str, _Memory] = {}  # by scheme
_versions = itertools.count(1)
_lock = threading.RLock()


def _after_fork() -> None:
    with suppress(RuntimeError):  # not held, if the fork was waiting for this module's own import
        _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_after_fork, after_in_child=_after_fork)


class RamDriver(Driver):
    api_version = 1
    supports_if_absent = supports_if_version = supports_metadata = True
    persistent = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._memory = _memories.setdefault(context.scheme, _Memory())

    def stat(self, path: str) -> Stat:
        return self._file(path).stat

    def read(self, path: str, options: ReadOptions) -> Download:
        stat, data = self._file(path)
        return Download(stat=stat, body=[data[options.start : options.stop]])

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        with _lock:
            names: Iterable[str] = self._memory.children.get(path, ())
            if options.starts_with:
                names = [name for name in tuple(names) if name.startswith(options.starts_with)]
            entries = []
            for name in sorted(itertools.islice(names, options.limit)):
                if name.endswith("/"):
                    entries.append(Stat(path=path + name[:-1], is_dir=True))
                elif file := self._memory.files.get(path + name):  # a signal handler or a finalizer may have deleted it
                    entries.append(file.stat)
            return entries

    def create(self, path: str, options: CreateOptions) -> _Upload:
        return _Upload(self, path, options)

    def delete(self, path: str, options: DeleteOptions) -> None:
        with _lock:
            self._file(path, options.if_version)
            self._memory.change(path, None)

    def copy(self, source: Stat, path: str, options: CreateOptions) -> Stat:
        return self.compose([source], path, options)

    def rename(self, source: Stat, path: str, options: CreateOptions) -> None:
        kept = replace(
            options,
            content_type=source.content_type,
            content_encoding=source.content_encoding,
            metadata=source.metadata,
        )
        with _lock:
            self.copy(source, path, kept)
            self.delete(source.path, DeleteOptions())

    def compose(self, parts: Sequence[Stat], path: str, options: CreateOptions) -> Stat:
        with _lock:
            return self._put(path, options, b"".join([self._file(part.path, part.version).data for part in parts]))

    def _file(self, path: str, version: str | None = None) -> _File:
        file = self._memory.files.get(path)
        if file is None:
            raise NotFoundError("no such file")
        if version is not None and file.stat.version != version:
            raise FileChangedError(f"it is no longer at version {version}")
        return file

    def _put(self, path: str, options: CreateOptions, data: bytes) -> Stat:
        with _lock:
            old = self._memory.files.get(path)
            if options.if_absent and old is not None:
                raise AlreadyExistsError("it exists already. Choose another name, or overwrite it")
            if options.if_version is not None and (old is None or old.stat.version != options.if_version):
                raise FileChangedError(f"it is no longer at version {options.if_version}; read it again")
            stat = Stat(
                path=path,
                size=len(data),
                mtime_ns=time.time_ns(),
                version=str(next(_versions)),
                content_type=options.content_type,
                content_encoding=options.content_encoding,
                metadata=dict(options.metadata),
            )
            self._memory.change(path, _File(stat, data))
            return stat


class _Upload:
    def __init__(self, driver: RamDriver, path: str, options: CreateOptions) -> None:
        self._driver, self._path, self._options = driver, path, options
        self._pieces: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._pieces.append(data)

    def commit(self) -> Stat:
        return self._driver._put(self._path, self._options, b"".join(self._pieces))

    def abort(self) -> None:
        self._pieces.clear()


def _ancestry(path: str) -> Iterable[tuple[str, str]]:
    """Each directory above a file, from the nearest to the top, with the name in it that leads to the file."""
    cut, end = path.rfind("/") + 1, len(path)
    while True:
        yield path[:cut], path[cut:end]
        if not cut:
            return
        cut, end = path.rfind("/", 0, cut - 1) + 1, cut
