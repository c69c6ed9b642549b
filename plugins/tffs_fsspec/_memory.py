"""`memory://`, which is an object store, and keeps the directories that `mkdir` made in a list."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from tffs.errors import NotDirectoryError, NotFoundError
from tffs.plugin import CreateOptions, ListOptions, Stat
from tffs_fsspec._backend import ObjectStore
from tffs_fsspec._details import file_stat, marker


class Memory(ObjectStore):
    streams = False  # only `pipe_file` publishes in one step

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        with suppress(NotFoundError, NotDirectoryError), self.using(path) as (fs, name):
            marked = [marker(path)] if path and name in fs.pseudo_dirs else []
            return [*marked, *super().list(path, options)]
        return []

    def put(self, path: str, content: bytes | str, size: int, options: CreateOptions) -> Stat:
        if not path.endswith("/"):
            return super().put(path, content, size, options)
        with self.using(path) as (fs, name):
            if name not in fs.pseudo_dirs:
                self.make_parent(fs, name)
                fs.mkdir(name, create_parents=False)
        return marker(path)

    def delete(self, path: str) -> None:
        with self.using(path) as (fs, name):
            self.stat(path)
            if path.endswith("/"):
                fs.pseudo_dirs.remove(name)
            else:
                fs.rm_file(name)

    def describe(self, path: str, info: Mapping[str, Any]) -> Stat:
        return file_stat(path, {**info, "mtime": info.get("created")})  # each write makes a new file

    def make_parent(self, fs: Any, name: str) -> None:
        """Only check that no file is in the way. A parent is not needed, and would stay after its files are deleted."""
        while name := name.rpartition("/")[0]:
            if fs.isfile(name):
                raise NotDirectoryError(f"{name!r} is a file, and in this store a directory cannot share its name")
