"""Settings, paths, and the calls on one name. fsspec's own versions of these take any failure for "missing"."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, ClassVar

from fsspec.asyn import AsyncFileSystem

from tffs import _api
from tffs._base import process, registry, uri
from tffs._base.uri import PathArg
from tffs._files import directories
from tffs._files.reader import is_gzipped
from tffs._filesystem import FileSystem
from tffs._mounts import Location
from tffs._store import commit
from tffs.errors import AlreadyExistsError, NotFoundError, UnimplementedError
from tffs.plugin import BucketOptions, Stat

Info = dict[str, Any]

_FSSPEC_OPTIONS = ("asynchronous", "batch_size", "listings_expiry_time", "loop", "max_paths", "use_listings_cache")


class Key(Location):
    """A path whose absence needs no explanation, which would cost a second request. zarr asks for many such."""

    __slots__ = ()
    explains_missing = False


class _Configuration:
    """Part of the key of fsspec's instance cache, so that `tffs.configure` and `tffs.register` take effect."""

    def __get__(self, _: object, owner: type[Base]) -> object:
        return process.configured, id(registry.find(owner._scheme))


class Base(AsyncFileSystem):  # type: ignore[misc]
    mirror_sync_methods = False  # the blocking methods are the real ones
    protocol: tuple[str, ...]
    _scheme: ClassVar[str]
    _rooted = True  # whether a leading slash means something
    _configuration = _Configuration()
    _extra_tokenize_attributes = ("_configuration",)

    def __init__(self, *, _core: FileSystem | None = None, **options: Any) -> None:
        super().__init__(asynchronous=True)  # which starts no event loop
        self.asynchronous = bool(options.get("asynchronous"))
        self._loop = options.get("loop")
        own = {name: value for name, value in options.items() if name not in _FSSPEC_OPTIONS}
        self._core = _core or _api.filesystem(self._scheme, **self._settings(own))

    @staticmethod
    def _settings(options: Mapping[str, Any]) -> dict[str, Any]:
        return dict(options)

    def _bucket_options(self, location: str | None) -> BucketOptions:
        return BucketOptions(location=location)

    @classmethod
    def _spelled(cls, path: PathArg) -> str:
        """The path without its protocol, but with a final slash, which chooses a directory over a file."""
        text = uri.text(path)
        protocol, separator, rest = text.partition("://")
        text = rest if separator and protocol.lower() in cls.protocol else text
        return text if cls._rooted else text.lstrip("/")

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        return cls._spelled(path).rstrip("/") or cls.root_marker

    def _at(self, path: PathArg, kind: type[Location] = Location) -> Location:
        assert self._core._mount is not None
        return kind(self._core._mount, "" if self._scheme == uri.LOCAL else self._scheme, self._spelled(path))

    def _url(self, path: PathArg) -> str:
        return self._at(path).url

    def info(self, path: PathArg, **kwargs: Any) -> Info:
        return describe(directories.stat(self._at(path), fresh=bool(kwargs.get("refresh"))))

    def exists(self, path: PathArg, **kwargs: Any) -> bool:
        return directories.exists(self._at(path))

    def isfile(self, path: PathArg) -> bool:
        return directories.isfile(self._at(path))

    def isdir(self, path: PathArg) -> bool:
        return directories.isdir(self._at(path))

    def modified(self, path: PathArg) -> datetime:
        return _time(directories.stat(self._at(path)))

    def sign(self, path: PathArg, expiration: float = 100, *, method: str = "GET", **kwargs: Any) -> str:
        return self._core.signed_url(self._url(path), expires=expiration, method=method)

    def invalidate_cache(self, path: PathArg | None = None) -> None:
        _api.flush_caches(None if path is None else self._url(path))

    def mkdir(self, path: PathArg, create_parents: bool = True, *, location: str | None = None, **kwargs: Any) -> None:
        """In a bucket there is nothing to make. A bare name makes the bucket, as in gcsfs."""
        at = self._at(self._strip_protocol(path))
        store = at.store
        if not store.is_object_store:
            (self._core.makedirs if create_parents else self._core.mkdir)(at.url)
        elif "/" not in at.path and "make_bucket" in store.capabilities:
            if self.isdir(path):
                raise AlreadyExistsError("the bucket exists already", at.url)
            if unknown := sorted(name for name, value in kwargs.items() if value):
                raise UnimplementedError(f"tffs cannot make a bucket with {unknown[0]}; use gcsfs or gcloud", at.url)
            store.make_bucket(at.path, self._bucket_options(location))

    def makedirs(self, path: PathArg, exist_ok: bool = False) -> None:
        at = self._at(path)
        if not at.store.is_object_store:
            directories.makedirs(at, exist_ok=exist_ok)

    def rmdir(self, path: PathArg) -> None:
        at = self._at(path)
        with suppress(*[NotFoundError] if at.store.is_object_store else []):  # `mkdir` wrote nothing there
            directories.rmdir(at)

    def rm_file(self, path: PathArg, **kwargs: Any) -> None:
        directories.remove(self._at(path))


def describe(stat: Stat) -> Info:
    """A driver's stat as fsspec's `info`, with gcsfs's names for the rest."""
    if stat.is_dir or stat.path.endswith("/"):
        return directory(stat.path)
    time = _time(stat)
    optional = {
        "generation": stat.version,
        "crc32c": None if stat.crc32c is None else base64.b64encode(stat.crc32c.to_bytes(4)).decode(),
        "contentType": stat.content_type,
        "contentEncoding": stat.content_encoding,
        "metadata": commit.without_token(stat.metadata),
    }
    return {
        "name": stat.path,
        # Dask reads `size` bytes and stops, so the stored size of what is decoded on reading would cut it short.
        "size": None if is_gzipped(stat) else stat.size,
        "stored_size": stat.size,
        "type": "file",
        "mtime": time,
        "updated": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        **{name: value for name, value in optional.items() if value},
    }


def directory(path: str) -> Info:
    return {"name": path.rstrip("/") or path, "size": 0, "type": "directory"}


def is_directory(info: Info | None) -> bool:
    return info is not None and info["type"] == "directory"


def _time(stat: Stat) -> datetime:
    return datetime.fromtimestamp(stat.mtime_ns / 1e9, UTC)
