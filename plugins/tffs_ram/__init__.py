"""`ram://`: files in this process's memory, which behave as a bucket's do. A forked child gets a copy."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tffs.errors import AlreadyExistsError, FileChangedError, InvalidArgumentError, NotFoundError
from tffs.plugin import (
    Context,
    CreateOptions,
    DeleteOptions,
    Download,
    Driver,
    ListOptions,
    ReadOptions,
    Stat,
    UpdateOptions,
    VersionOptions,
)

__all__ = ["RamDriver"]


class _File(NamedTuple):
    stat: Stat
    data: bytes


@dataclass
class _Memory:
    files: dict[str, _File] = field(default_factory=dict)
    old: dict[str, dict[str | None, _File]] = field(default_factory=dict)  # by path and version, the oldest first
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


class RamDriver(Driver):
    """With the setting `versioning`, what this filesystem replaces or deletes is kept as an old version."""

    api_version = 1
    supports_if_absent = supports_if_version = supports_metadata = supports_versions = True
    supported_attributes = frozenset(
        {"storage_class", "cache_control", "content_disposition", "content_language", "custom_time", "acl"}
    )
    persistent = False

    def __init__(self, context: Context, *, versioning: bool = False) -> None:
        super().__init__(context)
        if not isinstance(versioning, bool):
            raise InvalidArgumentError(f"the setting versioning is {versioning!r}; it must be True or False")
        self._versioning = versioning
        self._memory = _memories.setdefault(context.scheme, _Memory())

    def stat(self, path: str) -> Stat:
        return self._file(path).stat

    def stat_version(self, path: str, version: str) -> Stat:
        old = self._old(path, version)
        return super().stat_version(path, version) if old is None else old.stat

    def read(self, path: str, options: ReadOptions) -> Download:
        with self.context.lock:
            stat, data = self._old(path, options.version) or self._file(path)
        return Download(stat=stat, body=[data[options.start : options.stop]])

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        with self.context.lock:
            names: Iterable[str] = self._memory.children.get(path, ())
            if options.starts_with:
                names = [name for name in [*names] if name.startswith(options.starts_with)]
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
        with self.context.lock:
            self._retire(self._file(path, options.if_version))
            self._memory.change(path, None)

    def copy(self, source: Stat, path: str, options: CreateOptions) -> Stat:
        return self.compose([source], path, options)

    def rename(self, source: Stat, path: str, options: CreateOptions) -> None:
        kept = replace(
            options,
            content_type=source.content_type,
            content_encoding=source.content_encoding,
            metadata=source.metadata,
            like=source,
        )
        with self.context.lock:
            self._file(source.path, source.version)
            self.copy(source, path, kept)
            self.delete(source.path, DeleteOptions())

    def compose(self, parts: Sequence[Stat], path: str, options: CreateOptions) -> Stat:
        with self.context.lock:
            files = [self._old(part.path, part.version) or self._file(part.path, part.version) for part in parts]
            return self._put(path, options, b"".join([file.data for file in files]))

    def list_versions(self, path: str, options: VersionOptions) -> Iterable[Stat]:
        files, old, names = self._memory.files, self._memory.old, [path]
        with self.context.lock:
            if not path or path.endswith("/"):
                names = sorted({name for name in (*files, *old) if name.startswith(path)})
            found = ((files.get(name), *reversed(old.get(name, {}).values())) for name in names)
            return [file.stat for versions in found for file in versions if file is not None]

    def delete_version(self, path: str, version: str, options: DeleteOptions) -> None:
        with self.context.lock:
            if (live := self._memory.files.get(path)) is not None and live.stat.version == version:
                self.delete(path, DeleteOptions())
            elif self._old(path, version) is None:
                raise NotFoundError("no such version")
            kept = self._memory.old.get(path, {})
            kept.pop(version, None)
            if not kept:
                self._memory.old.pop(path, None)

    def update_attributes(self, file: Stat, options: UpdateOptions) -> Stat:
        with self.context.lock:
            stat, data = self._file(file.path)
            if stat != file:
                raise FileChangedError("another writer has changed it, so nothing was done; read it again")
            changes = dict(options.attributes)
            stat = replace(
                stat,
                mtime_ns=time.time_ns(),
                content_type=changes.pop("content_type", stat.content_type),
                content_encoding=changes.pop("content_encoding", stat.content_encoding),
                metadata=_merged(stat.metadata, options.metadata),
                attributes=_merged(stat.attributes, changes),
            )
            self._memory.files[file.path] = _File(stat, data)
            return stat

    def _old(self, path: str, version: str | None) -> _File | None:
        return self._memory.old.get(path, {}).get(version)

    def _retire(self, file: _File | None) -> None:
        if self._versioning and file is not None:
            old = _File(replace(file.stat, deleted_ns=time.time_ns()), file.data)
            self._memory.old.setdefault(file.stat.path, {})[file.stat.version] = old

    def _file(self, path: str, version: str | None = None) -> _File:
        file = self._memory.files.get(path)
        if file is None:
            raise NotFoundError("no such file")
        if version is not None and file.stat.version != version:
            raise FileChangedError(f"it is no longer at version {version}")
        return file

    def _put(self, path: str, options: CreateOptions, data: bytes) -> Stat:
        with self.context.lock:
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
                attributes={**(options.like.attributes if options.like else {}), **options.attributes},
            )
            self._retire(old)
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


def _merged(old: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in {**old, **changes}.items() if value is not None}


def _ancestry(path: str) -> Iterable[tuple[str, str]]:
    """Each directory above a file, from the nearest to the top, with the name in it that leads to the file."""
    cut, end = path.rfind("/") + 1, len(path)
    while True:
        yield path[:cut], path[cut:end]
        if not cut:
            return
        cut, end = path.rfind("/", 0, cut - 1) + 1, cut
