"""The half of `Store` that asks: names, stats, listings and reads."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any, TypeVar

from tffs._base import uri
from tffs._base.registry import implements
from tffs._store import listing
from tffs._store.calls import Call, Calls
from tffs._store.download import Downloader, Head, Piece
from tffs._store.pipeline import ReadPipeline
from tffs._store.source import Source
from tffs.errors import NotFoundError, UnimplementedError
from tffs.plugin import (
    BucketOptions,
    Driver,
    ListOptions,
    RangeOptions,
    SignOptions,
    Stat,
    VersionOptions,
)

_T = TypeVar("_T")
_R = TypeVar("_R")

_OPTIONAL = (
    *("create", "open", "mmap", "lstat", "list_tree", "list_range", "list_siblings"),
    *("pipeline", "delete_many", "copy", "rename", "rename_tree", "compose", "make_bucket", "check_removed"),
    "update_attributes",
    "list_buckets",
)
_EVERYTHING = ListOptions()


class ReadOnlyStore:
    """What a driver can do, and the calls that change nothing.

    Attributes:
        is_object_store: it has no real directories, and the core infers them from names.
        capabilities: the optional methods that the driver has.
    """

    def __init__(self, driver: Driver, calls: Calls) -> None:
        self._driver, self._calls, self._errors = driver, calls, calls.errors
        self._downloader = Downloader(driver, calls)
        self.scheme, self.settings = calls.errors.scheme, calls.settings
        self.pool, self.counters, self.link = calls.process.pool, calls.process.counters, calls.link
        self.url, self.translate = calls.errors.url, calls.errors.translate
        self.remote = driver.remote
        self.is_object_store = not driver.directories
        self.supports_if_absent = driver.supports_if_absent
        self.supports_if_version = driver.supports_if_version
        self.supports_metadata = driver.supports_metadata
        self.decodes_gzip = driver.decodes_gzip
        self.keeps_gzip = driver.supports_metadata and driver.decodes_gzip  # or a copy to here has to be decoded
        self.persistent = driver.persistent
        self.supports_versions, self.supported_attributes = driver.supports_versions, driver.supported_attributes
        self.capabilities = frozenset(name for name in _OPTIONAL if implements(type(driver), name))
        if not listing.has_ranges(driver):
            self.capabilities -= {"list_range"}
        elif "list_range" in self.capabilities:
            self.capabilities |= {"list_tree"}
        self.extend_crc: Callable[[int, Piece], int] | None = None
        if self.remote:
            from tffs._base.checksum import extend

            self.extend_crc = extend
        calls.process.stores.add(self)

    def map(self, call: Callable[[_T], _R], items: Iterable[_T], ahead: int) -> Iterator[_R]:
        """In parallel if the store is remote. Threads would only slow a local one down."""
        return self.pool.map(call, items, ahead) if self.remote else map(call, items)

    def describe(self) -> Mapping[str, str]:
        return self._calls.direct(None, self._driver.describe)

    # Without a cache these have nothing to do. `CachedStore` overrides them.

    def invalidate(self, path: str) -> None:
        """The file has changed by other means than this store's."""

    def invalidate_tree(self, prefix: str) -> None:
        """Anything under the directory may have changed."""

    def evict(self, path: str) -> None:
        """The file's bytes will not be read again."""

    def change_mark(self) -> int:
        """The present moment, for `changed_since`."""
        return 0

    def changed_since(self, path: str, mark: int) -> bool:
        """Whether this process is known to have changed the file since then."""
        return False

    # Names

    def require_writable(self, path: str) -> None:
        if "create" not in self.capabilities:
            reason = f"its plugin {self._errors.plugin} has no create and delete"
            raise UnimplementedError(f"{self.scheme}:// is read-only: {reason}", self.url(path))

    def check_name(self, path: str) -> None:
        self._calls.direct(path, self._driver.check_name, path)

    def check_access(self, path: str) -> None:
        """Raise what making, replacing or deleting this path would, as far as the driver can foresee it."""
        self._calls.direct(path, self._driver.check_access, path)

    def real_path(self, path: str) -> str:
        """The one spelling of a path, with a final slash."""
        return uri.as_directory(self._calls.direct(path, self._driver.resolve, path))

    def signed_url(self, path: str, options: SignOptions) -> str:
        return self._calls.retry(Call(path, partial(self._driver.signed_url, path, options)))

    # Stats and listings

    def stat(self, path: str) -> Stat:
        """A stat that may come from the cache."""
        return self.fresh_stat(path)

    def fresh_stat(self, path: str, *, of_link: bool = False) -> Stat:
        call = Call(path, partial(self._driver.lstat if of_link else self._driver.stat, path), "stat", hedged=True)
        return self._errors.checked(self._calls.retry(call), path)

    def find(self, path: str) -> Stat | None:
        """A fresh stat, or None for a missing path."""
        try:
            return self.fresh_stat(path)
        except NotFoundError:
            return None

    def stat_version(self, path: str, version: str) -> Stat:
        call = Call(path, partial(self._driver.stat_version, path, version), "stat", hedged=True)
        return self._errors.checked(self._calls.retry(call), path)

    def complete(self, stat: Stat) -> Stat:
        """`stat` with the checksum and the true size, if a listing has left them out."""
        return replace(self.stat_version(stat.path, str(stat.version)), abridged=False) if stat.abridged else stat

    def list(self, prefix: str, options: ListOptions = _EVERYTHING) -> Generator[Stat, None, None]:
        """One directory as the driver gives it, marker included."""
        ranges = RangeOptions(starts_with=options.starts_with, limit=options.limit)
        return self._entries(prefix, ranges, partial(self._driver.list, prefix, options))

    def list_tree(self, prefix: str) -> Generator[Stat, None, None]:
        return self._entries(prefix, RangeOptions(recursive=True), partial(self._driver.list_tree, prefix))

    def _entries(
        self, prefix: str, options: RangeOptions, whole: Callable[[], Iterable[Stat]]
    ) -> Generator[Stat, None, None]:
        list_range = self._driver.list_range if "list_range" in self.capabilities else None
        return listing.entries(self._calls, prefix, options, whole, list_range)

    def list_siblings(self, prefixes: Sequence[str]) -> Mapping[str, Sequence[Stat]]:
        call = Call(prefixes[0], lambda: dict(self._driver.list_siblings(prefixes)), "list", hedged=True)
        found = self._calls.retry(call)
        for prefix, stats in found.items():
            for stat in stats:
                self._errors.checked(stat, prefix, listed=True)
        return found

    def list_versions(self, path: str, *, soft_deleted: bool) -> Iterator[Stat]:
        begin = partial(self._driver.list_versions, path, VersionOptions(soft_deleted=soft_deleted))
        return listing.entries(self._calls, path, RangeOptions(recursive=True), begin, None)

    def named_version(self, path: str, version: str) -> Stat:
        """As `stat_version`, but it may come from the cache."""
        return self.stat_version(path, version)

    def list_buckets(self, options: BucketOptions) -> Sequence[Stat]:
        found = self._calls.retry(Call("", lambda: tuple(self._driver.list_buckets(options)), "list"))
        return [self._errors.checked(stat, "", listed=True) for stat in found]

    # Reads

    def open_native(
        self, path: str, mode: str, encoding: str | None = None, errors: str | None = None, newline: str | None = None
    ) -> IO[Any] | None:
        """The driver's own file object, or None if it has none for this path and mode."""
        try:
            if "open" in self.capabilities:
                return self._driver.open(path, mode, encoding, errors, newline)
        except UnimplementedError:
            pass
        except Exception as error:
            raise self.translate(error, path)  # noqa: B904 - translate sets the cause
        return None

    def mmap(self, path: str) -> memoryview | None:
        """None if the driver cannot map this file."""
        with suppress(UnimplementedError):
            if "mmap" in self.capabilities:
                return self._calls.retry(Call(path, partial(self._driver.mmap, path)))
        return None

    def open_current(self, path: str, start: int, stop: int | None) -> Source:
        """The current version of a file, of which [start, stop) will be read first."""
        return Source(self.fresh_stat(path), self.read)

    def open_pipeline(self) -> ReadPipeline | None:
        """None if the driver has none."""
        with suppress(UnimplementedError):
            pipeline = self._calls.direct(None, self._driver.pipeline)
            return ReadPipeline(self._calls, pipeline, self._downloader.request_for)
        return None

    def open_version(self, stat: Stat, *, partial: bool = False) -> Source:
        return Source(stat, self.read)

    def read_head(self, path: str, start: int, stop: int) -> Head:
        return self._downloader.head(path, start, stop)

    def read(self, stat: Stat, start: int, stop: int, into: memoryview | None = None) -> Piece:
        """As `read_range`, but they may come from the disk cache."""
        return self.read_range(stat, start, stop, into)

    def read_range(self, stat: Stat, start: int, stop: int, into: memoryview | None = None) -> Piece:
        """Exactly bytes [start, stop) of that version, straight from the store."""
        return self._downloader.range(stat, start, stop, into)

    def require_version(self, stat: Stat) -> None:
        """Raise FileChangedError unless that version can still be read."""
        self._downloader.require_version(stat)
