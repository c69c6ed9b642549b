"""The fsspec filesystem. It overrides each call in which fsspec's own would take a failure for a missing file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, ClassVar, cast

from fsspec.asyn import AsyncFileSystem, get_loop
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import isfilelike

from tffs import _api
from tffs._base import process, registry, uri
from tffs._base.uri import PathArg
from tffs._files import buckets, directories
from tffs._files.paths import make_real_directory
from tffs._filesystem import FileSystem
from tffs._mounts import Location
from tffs._trees import walking
from tffs.errors import AlreadyExistsError, NotDirectoryError, NotFoundError, OpError, UnimplementedError
from tffs.fsspec import (
    _callers,
    _coroutines,
    _duckdb,
    _files,
    _listing,
    _options,
    _reading,
    _removing,
    _transfers,
    _versions,
)
from tffs.fsspec._arguments import (
    FILES_AHEAD,
    Offsets,
    Paths,
    as_list,
    check_choice,
    check_depth,
    is_single,
    ranges_for,
    subject,
    write_mode,
)
from tffs.fsspec._info import Info, is_directory, modified
from tffs.fsspec._instances import WeaklyCached
from tffs.fsspec._mapper import Mapper

_FSSPEC_OPTIONS = ("asynchronous", "batch_size", "listings_expiry_time", "loop", "max_paths", "use_listings_cache")


class _Configuration:
    """Part of the key of fsspec's instance cache, so that `tffs.configure` and `tffs.register` take effect."""

    def __get__(self, _: object, owner: type[Adapter]) -> object:
        return process.configured, id(registry.find(owner._scheme))


@_coroutines.mirrored
class Adapter(AsyncFileSystem, metaclass=WeaklyCached):  # type: ignore[misc]
    mirror_sync_methods = False  # the blocking methods are the real ones
    protocol: tuple[str, ...]
    _scheme: ClassVar[str]
    _rooted = True  # whether a leading slash means something
    _takes_generations = False  # whether `version_aware` is an option of the adapter, and not a setting
    _configuration = _Configuration()
    _extra_tokenize_attributes = ("_configuration",)

    def __init__(self, *, _core: FileSystem | None = None, **options: Any) -> None:
        super().__init__(asynchronous=True)  # so that fsspec starts no event loop
        self.asynchronous = bool(options.get("asynchronous"))
        self._loop = options.get("loop")
        # DuckDB lists a directory that `mkdir` has not really made, and a tree that `isdir` has found.
        self._made, self._found = _duckdb.RecentCalls(), _duckdb.RecentCalls()
        own = {name: value for name, value in options.items() if name not in _FSSPEC_OPTIONS}
        self.version_aware = bool(own.pop("version_aware", False)) if self._takes_generations else False
        self._core = _core or _api.filesystem(self._scheme, **self._settings(own))

    @staticmethod
    def _settings(options: Mapping[str, Any]) -> dict[str, Any]:
        return dict(options)

    @property
    def loop(self) -> Any:
        """For wrappers that run the coroutines themselves. Unlike fsspec's, it works after a fork."""
        return self._loop or (None if self.asynchronous else get_loop())

    # Names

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

    def _at(self, path: PathArg, *, explains_missing: bool = True) -> Location:
        assert self._core._mount is not None
        scheme = "" if self._scheme == uri.LOCAL else self._scheme
        return Location(self._core._mount, scheme, self._spelled(path), explains_missing)

    def _url(self, path: PathArg) -> str:
        return self._at(path).url

    def info(self, path: PathArg, **kwargs: Any) -> Info:
        path, options = _versions.split(self, path, kwargs)
        return _listing.info_of(self._at(path), options)

    def exists(self, path: PathArg, **kwargs: Any) -> bool:
        path, options = _versions.split(self, path, kwargs)
        return _listing.exists(self._at(path), options)

    def isfile(self, path: PathArg) -> bool:
        return self.exists(path) if _versions.has_generation(self, path) else directories.isfile(self._at(path))

    def isdir(self, path: PathArg) -> bool:
        at = self._at(path)
        if found := directories.isdir(at):
            self._found.add(at.prefix)
        return found

    def modified(self, path: PathArg) -> datetime:
        if _versions.has_generation(self, path):
            return cast("datetime", self.info(path)["mtime"])
        return modified(directories.stat(self._at(path)))

    def getxattr(self, path: PathArg, attr: str) -> str:
        return str(self.info(path).get("metadata", {})[attr])

    def setxattrs(
        self,
        path: PathArg,
        content_type: str | None = None,
        content_encoding: str | None = None,
        fixed_key_metadata: object = None,
        **metadata: str | None,
    ) -> dict[str, str]:
        """Change attributes in place, and return all the metadata. None removes a key."""
        given = {"content_type": content_type, "content_encoding": content_encoding}
        return _versions.setxattrs(self, path, given, fixed_key_metadata, metadata)

    def sign(self, path: PathArg, expiration: float = 100, *, method: str = "GET", **kwargs: Any) -> str:
        _options.check("sign", _versions.split(self, path, kwargs)[1], self._url(path))
        return self._core.signed_url(self._url(path), expires=expiration, method=method)

    def invalidate_cache(self, path: PathArg | None = None) -> None:
        _api.flush_caches(None if path is None else self._url(path))

    # Directories

    def mkdir(self, path: PathArg, create_parents: bool = True, *, location: str | None = None, **kwargs: Any) -> None:
        """In a bucket there is nothing to make. A bare name makes the bucket, as in gcsfs."""
        at = self._at(self._strip_protocol(path))
        if not at.in_object_store:
            (self._core.makedirs if create_parents else self._core.mkdir)(at.url)
        elif buckets.can_make(at):
            if self.isdir(path):
                raise AlreadyExistsError("the bucket exists already", at.url)
            if unknown := sorted(name for name, value in kwargs.items() if value and name != "mode"):
                raise UnimplementedError(f"tffs cannot make a bucket with {unknown[0]}; use gcsfs or gcloud", at.url)
            given = self.storage_options
            buckets.make(at, project=given.get("project") or None, location=location or given.get("default_location"))
        else:
            self._made.add(at.prefix)

    def makedirs(self, path: PathArg, exist_ok: bool = False) -> None:
        """As in gcsfs, a bucket gets no marker."""
        make_real_directory(self._at(path), exist_ok=exist_ok)

    def rmdir(self, path: PathArg) -> None:
        at = self._at(path)
        try:
            directories.rmdir(at)
        except NotFoundError:
            if not at.in_object_store:  # there, `mkdir` has written nothing
                raise

    def ls(self, path: PathArg, detail: bool = False, *, prefix: str = "", **kwargs: Any) -> list[Any]:
        old = kwargs.pop("versions", False)
        _options.check("list", kwargs, self._url(path))
        at = self._at(path)
        if old:
            found = _versions.listed(self, at, prefix, 1, True)
            return list(found.values() if detail else found)
        try:
            if not detail and self._found.has_any_above(at.prefix):
                return [_duckdb.NameWithInfo.of(info) for info in _listing.ls(at, True, prefix)]
            return _listing.ls(at, detail, prefix)
        except NotFoundError:
            if not self._made.has(at.prefix):
                raise
        return []

    def walk(
        self,
        path: PathArg,
        maxdepth: int | None = None,
        topdown: bool = True,
        on_error: str | Callable[[OSError], object] = "omit",
        *,
        detail: bool = False,
        **kwargs: Any,
    ) -> Iterator[tuple[str, Any, Any]]:
        """As fsspec's, except that "omit" passes over nothing but a top that is missing."""
        _options.check("list", kwargs, self._url(path))
        check_depth(maxdepth)
        present = partial(_listing.walk_step, detail=detail)
        onerror = on_error if callable(on_error) else None
        omitted = (NotFoundError, NotDirectoryError) if on_error == "omit" else ()
        with suppress(*omitted):
            yield from walking.walk(
                self._at(path), present, topdown=topdown, follow_links=False, onerror=onerror, max_depth=maxdepth
            )

    def find(
        self,
        path: PathArg,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        *,
        prefix: str = "",
        follow_links: bool = False,
        **kwargs: Any,
    ) -> Any:
        old = kwargs.pop("versions", False)
        _options.check("list", kwargs, self._url(path))
        if old:
            found = _versions.find_all(self, self._at(path), prefix, maxdepth, withdirs)
        else:
            found = _listing.find(self._at(path), maxdepth, withdirs, prefix, follow_links=follow_links)
        return found if detail else list(found)

    def glob(self, path: PathArg, maxdepth: int | None = None, **kwargs: Any) -> Any:
        at = self._at(path)
        if kwargs or maxdepth is not None or "**" in at.path:
            return super().glob(at.path, maxdepth, **kwargs)
        # Without `**` the two dialects agree, and tffs lists only what can match.
        return sorted({self._strip_protocol(url) for url in self._core.glob(at.url)}) if at.path else []

    def du(
        self, path: PathArg, total: bool = True, maxdepth: int | None = None, withdirs: bool = False, **kwargs: Any
    ) -> Any:
        _options.check("list", kwargs, self._url(path))
        found = self.find(path, maxdepth, withdirs, detail=True)
        sizes = {name: info.get("stored_size", 0) for name, info in found.items()}
        return sum(sizes.values()) if total else sizes

    def size(self, path: PathArg, **kwargs: Any) -> int:
        """How many bytes `open` gives. For a gzip-encoded object, that takes reading it."""
        size: int | None = self.info(path, **kwargs)["size"]
        if size is None:
            with self.open(path, **kwargs) as file:
                return int(file.size)
        return size

    def sizes(self, paths: Iterable[PathArg], **kwargs: Any) -> list[int]:
        return list(self._at("").map(self.size, paths, walking.LISTINGS_AHEAD))

    # Reading and writing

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
        path, named = _versions.split(self, path, options)
        codec = get_compression(self._spelled(path), compression)
        return _files.open_file(
            self,
            path,
            mode,
            compr[codec] if codec else None,
            (encoding or "utf-8", errors, newline),
            autocommit,
            named,
        )

    def _open(self, path: PathArg, mode: str = "rb", **options: Any) -> Any:
        if "r" in mode and _callers.is_block_cache():
            raise UnimplementedError(
                "fsspec's blockcache:: cannot read through tffs, as it could mix two versions of a file. "
                "Leave it out, and turn on tffs's disk cache with TFFS_DISK_CACHE=DIRECTORY; or use filecache::",
                self._url(path),
            )
        return self.open(path, mode, **options)

    def get_mapper(
        self, root: str = "", check: bool = False, create: bool = False, missing_exceptions: Any = None
    ) -> Mapper:
        return Mapper(root, self, check, create, missing_exceptions)

    def cat_file(self, path: PathArg, start: int | None = None, end: int | None = None, **options: Any) -> bytes:
        return _reading.cat_file(self, path, start, end, options)

    def cat(self, path: Paths, recursive: bool = False, on_error: str = "raise", **options: Any) -> Any:
        """As fsspec's, except that "omit" leaves out only what is missing, and raises any other failure."""
        check_choice(on_error, "raise", "omit", "return")
        options.pop("batch_size", None)
        found = _listing.expand(self, path, recursive, options.pop("maxdepth", None), "named")
        names = [name for name, info in found.items() if not is_directory(info)]
        if is_single(path) and names == [self._spelled(as_list(path)[0])]:
            return self.cat_file(names[0], **options)
        return _reading.cat(self, names, "return missing" if _callers.is_mapper_omitting() else on_error, options)

    def cat_ranges(
        self,
        paths: list[PathArg],
        starts: Offsets,
        ends: Offsets,
        max_gap: int | None = None,
        on_error: str = "return",
        **options: Any,
    ) -> list[bytes | OpError]:
        """The ranges of one file come from one version of it, and near ones share a request."""
        return _reading.cat_ranges(self, paths, ranges_for(paths, starts, ends), on_error, options)

    def pipe_file(self, path: PathArg, value: Any = None, mode: str = "overwrite", **options: Any) -> None:
        data = memoryview(options.pop("data", value))  # gcsfs's name for it
        with self.open(path, write_mode(mode), **options) as file:
            file.write(data if data.c_contiguous else data.tobytes())

    def pipe(self, path: PathArg | Mapping[str, Any], value: Any = None, **options: Any) -> None:
        if isinstance(path, Mapping):
            list(self._at("").map(lambda item: self.pipe_file(*item, **options), path.items(), FILES_AHEAD))
        else:
            self.pipe_file(path, value, **options)

    def touch(self, path: PathArg, truncate: bool = True, **options: Any) -> None:
        if self._spelled(path).endswith("/"):  # how a gcsfs program asks for a marker
            self._core.makedirs(self._url(path), exist_ok=True)
        else:
            super().touch(path, truncate, **options)

    # Deleting, copying and moving

    def rm_file(self, path: PathArg, **kwargs: Any) -> None:
        _removing.rm_file(self, path, kwargs)

    def rm(self, path: Paths, recursive: bool = False, maxdepth: int | None = None, **options: Any) -> None:
        """Of several names, those that are missing are passed over. A bucket is emptied, and never removed."""
        _removing.rm(self, as_list(path), recursive, maxdepth, options)

    def get_file(
        self, rpath: PathArg, lpath: Any = None, callback: Any = DEFAULT_CALLBACK, outfile: Any = None, **options: Any
    ) -> None:
        """The local file appears whole or not at all."""
        if outfile is None and isfilelike(lpath):
            outfile = lpath
        target = _disk()._at(lpath) if outfile is None else outfile
        _transfers.get_file(self._at(rpath), partial(self.open, rpath, "rb", **options), target, callback)

    def put_file(
        self, lpath: PathArg, rpath: PathArg, callback: Any = DEFAULT_CALLBACK, mode: str = "overwrite", **options: Any
    ) -> None:
        open_target = partial(self.open, rpath, write_mode(mode), **options)
        _transfers.put_file(_disk()._at(lpath), self._at(rpath), open_target, callback)

    def cp_file(self, path1: PathArg, path2: PathArg, **options: Any) -> None:
        path1, named = _versions.split(self, path1, options)
        _options.check("write", _versions.split(self, path2, {})[1], self._url(path2))
        _transfers.cp_file(self._at(path1), self._at(path2), named)

    def mv_file(self, path1: PathArg, path2: PathArg, **options: Any) -> None:
        _options.check("move", _versions.split(self, path1, options)[1], self._url(path1))
        _transfers.mv_file(self._at(path1), self._at(path2))

    def get(
        self,
        rpath: Paths,
        lpath: Paths,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        **options: Any,
    ) -> None:
        _transfers.run(
            _transfers.plan(self, rpath, _disk(), lpath, recursive, maxdepth), self.get_file, callback, options
        )

    def put(
        self,
        lpath: Paths,
        rpath: Paths,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        **options: Any,
    ) -> None:
        planned = _transfers.plan(_disk(), lpath, self, rpath, recursive, maxdepth)
        _transfers.run(_transfers.with_sizes(planned), self.put_file, callback, options)

    def copy(
        self,
        path1: Paths,
        path2: Paths,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        **options: Any,
    ) -> None:
        """`on_error="ignore"` passes over a source that is missing, and nothing else."""

        def copy_file(source: str, target: str, **_: Any) -> None:
            try:
                self.cp_file(source, target, **options)
            except NotFoundError:
                if on_error != "ignore" or self.exists(source):
                    raise

        _options.check("copy", options, self._url(subject(path1)))
        _transfers.run(_transfers.plan(self, path1, self, path2, recursive, maxdepth), copy_file, DEFAULT_CALLBACK, {})

    def mv(
        self, path1: Paths, path2: Paths, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> None:
        _options.check("move", options, self._url(subject(path1)))
        _transfers.mv(self, path1, path2, recursive, maxdepth)


class DiskFileSystem(Adapter):
    protocol = ("tffs+file", "file")
    root_marker = "/"
    _scheme = uri.LOCAL

    @classmethod
    def _spelled(cls, path: uri.PathArg) -> str:
        text = uri.text(path).removeprefix("tffs+file://")
        absolute: str = LocalFileSystem._strip_protocol(text)
        return uri.as_directory(absolute) if text.endswith(("/", os.sep)) else absolute


def _disk() -> Adapter:
    """The local side of `get` and `put`."""
    return DiskFileSystem(skip_instance_cache=True)  # a shared one might be inside a transaction
