"""The only caller of a driver. It translates errors, retries, checks what comes back, and keeps the caches honest."""

from __future__ import annotations

import errno
import importlib
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import tffs.errors as errors
from tffs._base import uri
from tffs._base.cancellation import Watch
from tffs._base.pool import Task
from tffs._base.registry import implements, name_of
from tffs._base.settings import STORE_NAMES, StoreSettings, resolve
from tffs._base.setup import setup_lock
from tffs._store.retry import Backoff
from tffs.errors import FileChangedError, NotFoundError, OpError, PluginError, UnimplementedError
from tffs.plugin import Download, Driver, ListOptions, ReadOptions, Stat, Transfer

if TYPE_CHECKING:
    from tffs._base.process import Process

_T = TypeVar("_T")
_R = TypeVar("_R")

_OPTIONAL = (
    "create",
    "open",
    "mmap",
    "lstat",
    "list_tree",
    "list_siblings",
    "delete_many",
    "copy",
    "rename",
    "compose",
)
_EVERYTHING = ListOptions()
_BY_CLASS: dict[type[OSError], type[OpError]] = {
    FileNotFoundError: errors.NotFoundError,
    FileExistsError: errors.AlreadyExistsError,
    PermissionError: errors.PermissionDeniedError,
    IsADirectoryError: errors.IsDirectoryError,
    NotADirectoryError: errors.NotDirectoryError,
    ConnectionRefusedError: errors.UnreachableError,
    ConnectionError: errors.UnavailableError,
}
_BY_NUMBER: dict[int | None, type[OpError]] = {
    errno.ENOTEMPTY: errors.NotEmptyError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOTSUP: errors.UnimplementedError,
    **dict.fromkeys((errno.EINVAL, errno.ENAMETOOLONG), errors.InvalidArgumentError),
    **dict.fromkeys((errno.ELOOP, errno.EBUSY, errno.ETXTBSY), errors.FailedPreconditionError),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.EFBIG), errors.ResourceExhaustedError),
}


class _Context:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.scheme = store.scheme
        self.timeout = store.settings.timeout

    def retry(self, call: Callable[[], _T]) -> _T:
        result = self._store.retry(None, call)
        self._store.reached = True
        return result

    def submit(self, call: Callable[[], _T]) -> Task[_T]:
        return self._store.process.pool.submit(call)

    def watch(self, transfer: Transfer) -> Watch:
        return Watch(transfer)

    def import_module(self, name: str) -> ModuleType:
        with setup_lock:
            return importlib.import_module(name)

    def count_request(self) -> None:
        self._store.process.counters.add("requests")


class Store:
    """One driver in one process."""

    def __init__(self, scheme: str, driver: type[Driver], settings: Mapping[str, Any], process: Process) -> None:
        self.scheme = scheme
        self.process = process
        self.settings = resolve(StoreSettings, settings)
        self.offers = frozenset(operation for operation in _OPTIONAL if implements(driver, operation))
        self._plugin = name_of(driver)
        self.remote = False
        self.reached = False  # the store has answered at least once
        try:
            self.driver = driver(_Context(self), **{k: v for k, v in settings.items() if k not in STORE_NAMES})
        except Exception as error:
            raise self.translate(error, None)  # noqa: B904 - translate sets the cause
        process.drivers.append(self.driver)
        self.remote = self.driver.remote
        self.flat = not self.driver.directories
        self._counted = self.remote and not self.driver.counts_requests
        self.extend_crc: Callable[[int, bytes | memoryview], int] | None = None
        if self.remote:
            from tffs._base.checksum import extend

            self.extend_crc = extend

    def url(self, path: str) -> str:
        return path if self.scheme == uri.LOCAL else uri.join(self.scheme, path)

    def translate(self, error: Exception, path: str | None) -> OpError:
        """Whatever a driver raised, as a tffs error with the full path."""
        if isinstance(error, OpError):
            result = error
        elif isinstance(error, OSError):
            kind = next((ours for theirs, ours in _BY_CLASS.items() if isinstance(error, theirs)), None)
            if isinstance(error, TimeoutError):
                kind = errors.UnavailableError if self.remote else errors.DeadlineExceededError
            kind = kind or _BY_NUMBER.get(error.errno)
            message = error.strerror or str(error) or type(error).__name__
            result = kind(message) if kind else errors.UnknownError(f"{message} (from {self._plugin})")
            result.errno = error.errno or result.errno
            result.__cause__ = None if error.errno else error
        else:
            result = self.blame(f"raised {error!r}", None)
            result.__cause__ = error
        if result.filename is None and path is not None:
            result.filename = self.url(path)
        return result

    def blame(self, fault: str, path: str | None) -> PluginError:
        message = f"the {self.scheme}:// plugin {self._plugin} {fault}. Report this to its authors"
        return PluginError(message, None if path is None else self.url(path))

    def once(self, path: str | None, call: Callable[..., _T], *args: Any) -> _T:
        """One call of the driver."""
        if self._counted and path is not None:
            self.process.counters.add("requests")
        try:
            return call(*args)
        except Exception as error:
            raise self.translate(error, path)  # noqa: B904 - translate sets the cause

    def retry(self, path: str | None, call: Callable[..., _T], *args: Any) -> _T:
        """A call of the driver that is safe to repeat."""
        started, backoff = time.monotonic(), None
        while True:
            try:
                return self.once(path, call, *args)
            except OpError as error:
                backoff = self.pause(error, backoff, started)

    def pause(self, error: OpError, backoff: Backoff | None, started: float) -> Backoff:
        """Sleep before the next try, or raise `error` if there is to be none."""
        if not self.remote:
            raise error
        backoff = backoff or Backoff(self.settings, self.process.counters, started)
        backoff.pause(error, ever_reached=self.reached)
        return backoff

    def map(self, call: Callable[[_T], _R], items: Iterable[_T], ahead: int) -> Iterator[_R]:
        """In parallel if the store is remote. Threads would only slow a local one down."""
        return self.process.pool.map(call, items, ahead) if self.remote else map(call, items)

    def require_writable(self, path: str) -> None:
        if "create" not in self.offers:
            raise UnimplementedError(
                f"{self.scheme}:// is read-only: its plugin {self._plugin} has no create and delete", self.url(path)
            )

    def forget(self, path: str) -> None:
        """Drop what every filesystem of this scheme has cached of a file."""
        if self.remote:
            self.process.changes.record(self.scheme, path)
            self.process.blocks.forget(self, path)

    def stat(self, path: str) -> Stat:
        """From the cache, within its TTL."""
        if self.remote:
            return self.process.stats.stat(self, path)
        return self.fresh_stat(path)

    def fresh_stat(self, path: str, *, of_link: bool = False) -> Stat:
        call = self.driver.lstat if of_link else self.driver.stat
        return self.checked(self.retry(path, call, path), path)

    def find(self, path: str) -> Stat | None:
        """A fresh stat, or None for a missing path."""
        try:
            return self.fresh_stat(path)
        except NotFoundError:
            return None

    def checked(self, stat: object, path: str, *, listed: bool = False) -> Stat:
        if not isinstance(stat, Stat):
            fault = f"gave a {type(stat).__name__} where a Stat is due"
        elif type(stat.path) is not str or not (stat.path.startswith(path) if listed else stat.path == path):
            fault = f"answered with the path {stat.path!r}"
        elif type(stat.size) is not int or stat.size < 0:
            fault = f"gave the size {stat.size!r}"
        elif stat.crc32c is not None and type(stat.crc32c) is not int:
            fault = f"gave the checksum {stat.crc32c!r}, which is not an int"
        elif type(stat.version) is not str and (
            stat.version is not None or (self.remote and not stat.is_dir and not stat.path.endswith("/"))
        ):
            fault = f"gave the version {stat.version!r}, which is not a str"
        else:
            self.reached = True
            return stat
        raise self.blame(fault, path)

    def list(self, prefix: str, options: ListOptions = _EVERYTHING) -> Generator[Stat, None, None]:
        """One directory as the driver gives it, marker included."""
        wanted = prefix + options.starts_with
        for stat in self._listing(prefix, partial(self.driver.list, prefix, options), direct=True):
            if stat.path.startswith(wanted):
                yield stat

    def list_tree(self, prefix: str) -> Generator[Stat, None, None]:
        return self._listing(prefix, partial(self.driver.list_tree, prefix), direct=False)

    def list_siblings(self, prefixes: Sequence[str]) -> Mapping[str, Sequence[Stat]]:
        ticket = self.process.changes.ticket()
        found = self.retry(prefixes[0], lambda: dict(self.driver.list_siblings(prefixes)))
        for prefix, stats in found.items():
            for stat in stats:
                self.process.stats.put(self, self.checked(stat, prefix, listed=True), ticket)
        return found

    def _listing(self, prefix: str, call: Callable[[], Iterable[Stat]], *, direct: bool) -> Generator[Stat, None, None]:
        # A listing that breaks off starts again and skips what it gave, if a digest shows that part to be the same.
        given = given_digest = 0
        started, backoff = time.monotonic(), None
        while True:
            ticket = self.process.changes.ticket()
            seen = digest = 0
            try:
                for stat in self.once(prefix, call):
                    self.checked(stat, prefix, listed=True)
                    if direct and "/" in stat.path[len(prefix) :]:
                        raise self.blame(
                            f"listed {stat.path!r}, which is not a direct entry without a final slash", prefix
                        )
                    seen, digest = seen + 1, hash((digest, stat.path))
                    if seen == given and digest != given_digest:
                        break
                    if seen > given:
                        if self.remote:
                            self.process.stats.put(self, stat, ticket)
                        yield stat
                        given, given_digest, backoff = seen, digest, None
            except Exception as error:
                backoff = self.pause(self.translate(error, prefix), backoff, time.monotonic() if given else started)
                continue
            if (seen, digest) != (given, given_digest):
                raise errors.AbortedError(
                    "it changed while its listing was broken off; list it again", self.url(prefix)
                )
            return

    def download(self, path: str, start: int, stop: int) -> Download:
        """Begin reading the current version. Pass the result on to `body`, which closes it."""
        options = ReadOptions(start=start, stop=stop)
        download = self._checked_download(self.retry(path, self.driver.read, path, options), path)
        if download.stat.is_dir:
            self.close(download)
            raise errors.IsDirectoryError("it is a directory, not a file", self.url(path))
        return download

    def body(self, stat: Stat, start: int, stop: int, begun: Download | None = None) -> Generator[bytes, None, None]:
        """Exactly bytes [start, stop) of that version, resuming wherever a body breaks off."""
        started, backoff = time.monotonic(), None
        while begun is not None or start < stop:
            download, begun, resumed_at = begun, None, start
            try:
                download = download or self._resume(stat, start, stop)
                pieces = iter(download.body)
                for piece in pieces:
                    if not isinstance(piece, bytes | bytearray | memoryview):
                        raise self.blame(f"gave a {type(piece).__name__} as a piece of a body", stat.path)
                    piece = bytes(piece)
                    # The last piece waits until the body has ended, in case the driver objects only then.
                    if start + len(piece) > stop or (start + len(piece) == stop and any(pieces)):
                        raise self.blame("gave more bytes than the range holds", stat.path)
                    start += len(piece)
                    if self.remote:
                        self.process.counters.add("bytes_read", len(piece))
                    yield piece
                if start < stop and (start == resumed_at or not self.remote):
                    raise self.blame(f"ended a body at byte {start} of a file of {stat.size}", stat.path)
            except Exception as error:
                failure = self.translate(error, stat.path)
                if isinstance(failure, FileChangedError | PluginError):
                    self.forget(stat.path)
                if start > resumed_at:
                    started, backoff = time.monotonic(), None
                backoff = self.pause(failure, backoff, started)
            finally:
                if download is not None:
                    self.close(download)

    def require_version(self, stat: Stat) -> None:
        """Raise FileChangedError unless that version can still be read."""
        self.close(self.retry(None, self._resume, stat, 0, 0))

    def close(self, download: Download) -> None:
        if download.close is not None:
            self.once(None, download.close)

    def _resume(self, stat: Stat, start: int, stop: int) -> Download:
        options = ReadOptions(start=start, stop=stop, version=stat.version)
        try:
            download = self._checked_download(self.once(stat.path, self.driver.read, stat.path, options), stat.path)
        except NotFoundError:
            pass
        else:
            if (download.stat.version, download.stat.size) == (stat.version, stat.size):
                return download
            self.close(download)
        raise FileChangedError("it was replaced or deleted while it was being read; open it again")

    def _checked_download(self, download: object, path: str) -> Download:
        if not isinstance(download, Download):
            raise self.blame(f"gave a {type(download).__name__} where a Download is due", path)
        try:
            self.checked(download.stat, path)
        except PluginError:
            self.close(download)
            raise
        return download
