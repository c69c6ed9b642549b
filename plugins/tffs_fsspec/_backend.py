"""Any fsspec filesystem, through the calls that take one literal path and expand no glob."""

from __future__ import annotations

import posixpath
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlencode

from tffs.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    FileChangedError,
    InvalidArgumentError,
    IsDirectoryError,
    NotDirectoryError,
    NotEmptyError,
    NotFoundError,
    UnavailableError,
)
from tffs.plugin import Context, CreateOptions, ListOptions, ReadOptions, Stat
from tffs_fsspec._details import as_version, file_stat, marker
from tffs_fsspec._failures import Translator

_REPLACED = "it was replaced while it was being read; open it again"


class Backend:
    """A store with directories, where a write makes its parents: there is no telling which filesystems need them.

    Attributes:
        directories: as in `Driver`.
        exclusive: the store itself enforces fsspec's `mode="create"`.
        keeps_metadata: `put` stores the attributes that it is given, and `stat` returns them.
        streams: a large file is better sent from disk than from memory.
    """

    directories: ClassVar[bool] = True
    exclusive: ClassVar[bool] = False
    keeps_metadata: ClassVar[bool] = False
    streams: ClassVar[bool] = True

    def __init__(self, kind: Any, context: Context, settings: Mapping[str, Any]) -> None:
        self.context = context
        self.translated = Translator(context.scheme, f"fsspec's {kind.__name__}", settings)
        self._kind = kind
        self._settings = settings
        self._instances: dict[str, tuple[Any, AbstractContextManager[Any]]] = {}
        self._lock = threading.RLock()

    def stat(self, path: str) -> Stat:
        with self.using(path) as (fs, name):
            info = fs.info(name)
            if info["type"] == "directory":
                return Stat(path=path, is_dir=True)
            if path.endswith("/"):
                raise NotDirectoryError("it is a file, and this call needs a directory")
            return self.describe(path, info)

    def read(self, path: str, options: ReadOptions) -> tuple[Stat, bytes]:
        """fsspec does not say which version it read, so the file must be the same before and after."""
        with self.using(path) as (fs, name):
            stat = as_version(self.stat(path), options.version)
            stop = min(options.stop, stat.size)
            if options.version not in (None, stat.version):
                raise FileChangedError(_REPLACED)
            if options.start >= stop:
                return stat, b""
            try:
                data = self.fetch(fs, name, stat, options.start, stop)
            except Exception:
                self._require_unchanged(stat, options)  # a file that has shrunk fails in many ways
                raise
            self._require_unchanged(stat, options)
            return stat, data

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        with self.using(path) as (fs, name):
            if path:
                Backend.stat(self, path)  # of a file, `ls` would give the file
            infos = fs.ls(name, detail=True)
        for info in infos:
            child = info["name"].rstrip("/")
            base = child.rpartition("/")[2]
            if child.strip("/") == name.strip("/") or base in ("", ".", ".."):
                continue
            if not base.startswith(options.starts_with):
                continue
            if _is_link(info):
                yield self._follow(path + base)
            elif info["type"] == "directory":
                yield Stat(path=path + base, is_dir=True)
            elif info.get("size") is None:
                yield self.stat(path + base)
            else:
                yield self.describe(path + base, info)

    def lstat(self, path: str) -> Stat:
        return self._follow(path) if self._is_link(path) else self.stat(path)

    def put(self, path: str, content: bytes | str, size: int, options: CreateOptions) -> Stat:
        """Publish these bytes, or the local file of this name."""
        with self.using(path) as (fs, name):
            with suppress(NotFoundError), self.translated(path):
                kind = fs.info(name)["type"]
                if kind == "directory":
                    raise IsDirectoryError("it is a directory, and in this store a file cannot share its name")
                if kind == "other":
                    raise FailedPreconditionError("it is a device or a pipe, which would not keep the bytes")
            self.make_parent(fs, name)
            if isinstance(content, str):
                fs.put_file(content, name)
            else:
                fs.pipe_file(name, content)
            return self.stat(path)

    def delete(self, path: str) -> None:
        with self.using(path) as (fs, name):
            self.lstat(path)
            fs.rm_file(name)

    def mkdir(self, path: str) -> None:
        with self.using(path) as (fs, name):
            with suppress(NotFoundError):
                self.stat(path.rstrip("/") or path)
                raise AlreadyExistsError("it exists already")
            fs.makedirs(name, exist_ok=True)

    def rmdir(self, path: str) -> None:
        with self.using(path) as (fs, name):
            if any(self.list(f"{path.rstrip('/')}/", ListOptions())):  # some filesystems would take it all
                raise NotEmptyError("the directory is not empty; rmtree removes it with what it holds")
            fs.rmdir(name)

    def check_name(self, path: str) -> None:
        if {"", ".", ".."} & set(path.strip("/").split("/")) or path.endswith("//"):
            raise InvalidArgumentError("fsspec cannot keep '//', '.' or '..' in a path; write it without them")

    def resolve(self, path: str) -> str:
        """The URL's options are part of the real path, since another port, login or repository has other files."""
        options = self.options_in(f"{self.context.scheme}://{path}")
        chosen = sorted((name, str(value)) for name, value in options.items() if name != "password")
        store = urlencode(chosen)
        name = posixpath.normpath("/" + self.name_in(path).lstrip("/")).rstrip("/")
        return f"{store}{name}{'/' if path.endswith('/') else ''}"

    def describe(self, path: str, info: Mapping[str, Any]) -> Stat:
        return file_stat(path, info)

    def fetch(self, fs: Any, name: str, stat: Stat, start: int, stop: int) -> bytes:
        return bytes(fs.cat_file(name, start=start, end=stop))

    def make_parent(self, fs: Any, name: str) -> None:
        if parent := fs._parent(name).rstrip("/"):
            with suppress(NotImplementedError):
                fs.makedirs(parent, exist_ok=True)

    def name_in(self, path: str) -> str:
        name = str(self._kind._strip_protocol(f"{self.context.scheme}://{path}"))
        for mark in "?#":
            if mark in path.partition("/")[2] and mark not in name:
                raise InvalidArgumentError(
                    f"{self._kind.__name__} cuts a name at {mark!r}, and would reach another file; use another name"
                )
        return name

    def options_in(self, url: str) -> dict[str, Any]:
        """The host, port and login, for a filesystem that takes them from the URL."""
        return dict(self._kind._get_kwargs_from_urls(url))

    @contextmanager
    def using(self, path: str) -> Iterator[tuple[Any, str]]:
        """The filesystem for a path, with nothing cached, and its own name for the path."""
        with self.translated(path):
            fs, turn = self._instance(self.options_in(f"{self.context.scheme}://{path}"))
            with turn:
                if not fs.async_impl:  # these do not all work with the listings cache turned off
                    fs.invalidate_cache()
                    fs.dircache.clear()
                yield fs, self.name_in(path)

    def _instance(self, from_url: dict[str, Any]) -> tuple[Any, AbstractContextManager[Any]]:
        key = repr(from_url)
        with self._lock:
            if key not in self._instances:
                # An instance from fsspec's cache would be shared with other code, listings and all.
                options = {**from_url, **self._settings, "skip_instance_cache": True}
                if self._kind.async_impl:
                    options["use_listings_cache"] = False
                try:
                    fs = self._kind(**options)
                except (FileNotFoundError, TypeError, ValueError) as error:  # a missing key file is no missing path
                    raise InvalidArgumentError(
                        f"{self._kind.__name__} cannot be set up: {type(error).__name__}: {error}. "
                        f"Give its options with tffs.configure({self.context.scheme!r}, ...)"
                    ) from error
                # A blocking filesystem has one connection or file position, so threads take turns.
                self._instances[key] = fs, nullcontext() if fs.async_impl else threading.RLock()
            return self._instances[key]

    def _is_link(self, path: str) -> bool:
        with suppress(NotFoundError, NotDirectoryError), self.using(path) as (fs, name):
            return not path.endswith("/") and _is_link(fs.info(name))
        return False

    def _follow(self, path: str) -> Stat:
        with suppress(NotFoundError):
            return replace(self.stat(path), is_link=True)
        return Stat(path=path, version="nowhere", is_link=True)

    def _require_unchanged(self, stat: Stat, options: ReadOptions) -> None:
        if as_version(self.stat(stat.path), stat.version).version != stat.version:
            kind = UnavailableError if options.version is None else FileChangedError
            raise kind(_REPLACED)


class ObjectStore(Backend):
    """A store where a directory is a prefix or a marker, and nothing is a link."""

    directories = False

    def stat(self, path: str) -> Stat:
        if path.endswith("/"):
            if any(entry == marker(path) for entry in self.list(path, ListOptions(limit=2))):
                return marker(path)
        elif not (stat := super().stat(path)).is_dir:
            return stat
        raise NotFoundError("no such file")

    def lstat(self, path: str) -> Stat:
        return self.stat(path)


def _is_link(info: Mapping[str, Any]) -> bool:
    return bool(info.get("islink")) or info["type"] == "link"
