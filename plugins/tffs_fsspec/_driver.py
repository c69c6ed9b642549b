"""The driver, which picks a backend for the scheme's filesystem, and the upload that waits for its commit."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tffs.errors import ResourceExhaustedError
from tffs.plugin import Context, CreateOptions, DeleteOptions, Download, Driver, ListOptions, ReadOptions, Stat
from tffs_fsspec._backend import Backend
from tffs_fsspec._buckets import S3, Gcsfs
from tffs_fsspec._http import Http
from tffs_fsspec._lookup import comes_from, filesystem_class
from tffs_fsspec._memory import Memory

_BACKENDS: dict[str, type[Backend]] = {
    "s3fs": S3,
    "gcsfs": Gcsfs,
    "fsspec.implementations.http": Http,
    "fsspec.implementations.memory": Memory,
}


class FsspecDriver(Driver):
    """Its settings are the filesystem's storage options. The filesystem is made at the first call."""

    api_version = 1
    remote = True

    def __init__(self, context: Context, /, **settings: Any) -> None:
        super().__init__(context)
        kind = filesystem_class(context.scheme)
        backend = next((backend for module, backend in _BACKENDS.items() if comes_from(kind, module)), Backend)
        self._backend = backend(kind, context, settings)
        self.supports_if_absent = backend.exclusive
        self.directories = backend.directories
        self.supports_metadata = backend.keeps_metadata
        self.decodes_gzip = backend is Http
        self.persistent = backend is not Memory

    def stat(self, path: str) -> Stat:
        with self._backend.translated(path):
            return self._backend.stat(path)

    def read(self, path: str, options: ReadOptions) -> Download:
        stat, data = self._backend.read(path, options)
        return Download(stat=stat, body=[data])

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        return self._backend.list(path, options)

    def create(self, path: str, options: CreateOptions) -> _Upload:
        return _Upload(self._backend, path, options)

    def delete(self, path: str, options: DeleteOptions) -> None:
        self._backend.delete(path)

    def mkdir(self, path: str) -> None:
        self._backend.mkdir(path)

    def rmdir(self, path: str) -> None:
        self._backend.rmdir(path)

    def cache_identity(self) -> str | None:
        return None if isinstance(self._backend, Memory) else super().cache_identity()

    def check_name(self, path: str) -> None:
        with self._backend.translated(path):
            self._backend.check_name(path)

    def lstat(self, path: str) -> Stat:
        with self._backend.translated(path):
            return self._backend.lstat(path)

    def resolve(self, path: str) -> str:
        with self._backend.translated(path):
            return self._backend.resolve(path)


class _Upload:
    """fsspec sees nothing before the commit: many of its files truncate when opened, and publish when collected."""

    def __init__(self, backend: Backend, path: str, options: CreateOptions) -> None:
        self._backend, self._path, self._options = backend, path, options
        self._on_disk = backend.streams and options.size is None
        self._pieces: list[bytes] = []
        self._spool: str | None = None
        self._size = 0

    def write(self, data: bytes) -> None:
        self._size += len(data)
        if not self._on_disk:
            self._pieces.append(data)
            return
        try:
            if self._spool is None:
                # With the file's own suffix, from which some filesystems guess a content type.
                handle, self._spool = tempfile.mkstemp(os.path.splitext(self._path)[1][:16], "tffs-upload-")
                os.close(handle)
            with open(self._spool, "ab") as spool:
                spool.write(data)
        except OSError as error:
            raise ResourceExhaustedError(
                f"cannot keep the upload on local disk until it is closed: {error}. Point TMPDIR at a disk with room"
            ) from error

    def commit(self) -> Stat:
        try:
            content = self._spool or b"".join(self._pieces)
            return self._backend.put(self._path, content, self._size, self._options)
        finally:
            self.abort()

    def abort(self) -> None:
        self._pieces.clear()
        if self._spool is not None:
            with suppress(FileNotFoundError):
                os.remove(self._spool)
