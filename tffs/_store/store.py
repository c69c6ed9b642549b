"""The only caller of a driver. Its methods retry, raise the errors of tffs, and return checked results."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, TypeVar, cast

from tffs._base import uri
from tffs._base.cancellation import check_cancelled
from tffs._base.registry import implements
from tffs._store import commit, listing
from tffs._store.calls import Call, Calls
from tffs._store.download import Downloader, Head, Piece
from tffs._store.pipeline import ReadPipeline
from tffs._store.source import Source
from tffs._store.versions import VersionCalls
from tffs.errors import DataLossError, NotFoundError, OpError, PermissionDeniedError, UnimplementedError
from tffs.plugin import (
    BucketOptions,
    CreateOptions,
    DeleteOptions,
    Driver,
    ListOptions,
    RangeOptions,
    ResumedUpload,
    SignOptions,
    Stat,
    Upload,
)

_T = TypeVar("_T")
_R = TypeVar("_R")

DELETE_BATCH = 100  # the most files that one `delete_many` gets

_OPTIONAL = (
    *("create", "open", "mmap", "lstat", "list_tree", "list_range", "list_siblings"),
    *("pipeline", "delete_many", "copy", "rename", "rename_tree", "compose", "make_bucket", "check_removed"),
    "update_attributes",
    "list_buckets",
)
_EVERYTHING = ListOptions()


@dataclass(frozen=True, slots=True)
class OpenUpload:
    """An upload between `begin_upload` and its commit or abort."""

    path: str
    options: CreateOptions
    _upload: Upload
    # A call that Ctrl-C has abandoned may still be running, and a driver's upload takes one call at a time.
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def _in_turn(self, call: Callable[..., _T], *args: object) -> _T:
        with self._turn:
            return call(*args)


class Store(VersionCalls):
    """One driver in one process.

    Attributes:
        is_object_store: it has no real directories, and the core infers them from names.
        capabilities: the optional methods that the driver has.
    """

    def __init__(self, driver: Driver, calls: Calls) -> None:
        self._driver, self._calls, self._errors = driver, calls, calls.errors
        self._downloader = Downloader(driver, calls)
        self.scheme, self.settings = calls.errors.scheme, calls.settings
        self.process, self.link = calls.process, calls.link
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
        self.process.stores.add(self)

    def map(self, call: Callable[[_T], _R], items: Iterable[_T], ahead: int) -> Iterator[_R]:
        """In parallel if the store is remote. Threads would only slow a local one down."""
        return self.process.pool.map(call, items, ahead) if self.remote else map(call, items)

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
        """Exactly bytes [start, stop) of that version, straight from the store."""
        return self._downloader.range(stat, start, stop, into)

    def require_version(self, stat: Stat) -> None:
        """Raise FileChangedError unless that version can still be read."""
        self._downloader.require_version(stat)

    # Changes

    def prepare(self, path: str, options: CreateOptions) -> CreateOptions:
        """Refuse a precondition that the driver cannot enforce, and give a write that has one its token."""
        if options.if_absent and not self.supports_if_absent:
            unsupported = "that a file is new (mode 'x', overwrite=False)"
        elif options.if_version is not None and not self.supports_if_version:
            unsupported = "a file's version (if_version=, append, sync)"
        elif commit.is_conditional(options) and self.remote and self.supports_metadata:
            return commit.with_token(options)
        else:
            return options
        raise UnimplementedError(f"{self.scheme}:// cannot guarantee {unsupported}; write without it", self.url(path))

    def put(self, path: str, options: CreateOptions, data: bytes) -> Stat:
        """Write a file that is in memory whole, and so can be sent again."""
        crc = self.extend_crc(0, data) if self.extend_crc else None
        key = self._new_key()

        def attempt() -> Stat:
            step = min(self.link.upload_limit.size or len(data), len(data))
            size = len(data) if step == len(data) else None
            upload = self._create(path, replace(options, size=size, idempotency_key=key))
            try:
                for start in range(0, len(data), step or 1):
                    self._pace(min(step, len(data) - start))
                    upload.write(data[start : start + step])
                check_cancelled()
                return upload.commit()
            except Exception:
                with suppress(Exception):
                    upload.abort()
                raise

        call = Call(path, attempt, "write", size=len(data))
        return self._sending(len(data), partial(self._publish, call, options, len(data), crc))

    def begin_upload(self, path: str, options: CreateOptions) -> OpenUpload:
        return OpenUpload(path, options, self._calls.retry(Call(path, partial(self._create, path, options), "write")))

    def resume_upload(self, path: str, key: str, options: CreateOptions) -> OpenUpload | None:
        """An upload with the bytes of an unfinished one that had this key. None if the driver cannot keep any."""
        with suppress(UnimplementedError):
            return OpenUpload(path, options, self._calls.direct(path, self._driver.resume, path, key, options))
        return None

    def kept_bytes(self, upload: OpenUpload) -> Iterator[bytes]:
        pieces = self._calls.direct(upload.path, lambda: iter(cast("ResumedUpload", upload._upload).kept()))
        while (piece := self._calls.direct(upload.path, lambda: next(pieces, None))) is not None:
            yield piece

    def suspend_upload(self, upload: OpenUpload) -> None:
        with suppress(OpError):
            self._calls.direct(upload.path, cast("ResumedUpload", upload._upload).suspend)

    def write_upload(self, upload: OpenUpload, data: Piece) -> None:
        """Only an upload from `resume_upload` takes a view."""
        self._pace(len(data))
        call = Call(upload.path, partial(upload._in_turn, upload._upload.write, data), "write", size=len(data))
        self._sending(len(data), partial(self._calls.once, call))

    def commit_upload(self, upload: OpenUpload, size: int, crc: int | None, last_chunk: int) -> Stat:
        """`size` and `crc` cover all its bytes. A driver may have kept the last chunk to send with the commit."""
        call = Call(upload.path, partial(upload._in_turn, upload._upload.commit), "write", size=last_chunk)
        return self._publish(call, upload.options, size, crc, repeatable=False)

    def abort_upload(self, upload: OpenUpload) -> None:
        with suppress(OpError):  # an upload that was never committed does no harm
            self._calls.once(Call(upload.path, partial(upload._in_turn, upload._upload.abort), "write"))

    def copy(self, source: Stat, path: str, options: CreateOptions) -> Stat:
        attempt = partial(self._driver.copy, source, path, replace(options, idempotency_key=self._new_key()))
        return self._publish(Call(path, attempt, "copy"), options, source.size, source.crc32c)

    def compose(self, parts: Sequence[Stat], path: str, options: CreateOptions, crc: int | None) -> Stat:
        if not commit.is_conditional(options) and self.supports_metadata:
            options = commit.with_token(options)  # the first success may delete the parts, so it cannot be repeated
        attempt = partial(self._driver.compose, parts, path, replace(options, idempotency_key=self._new_key()))
        return self._publish(Call(path, attempt, "compose"), options, sum(part.size for part in parts), crc)

    def rename(self, source: Stat, path: str, options: CreateOptions) -> None:
        options = replace(options, idempotency_key=self._new_key())

        def attempt() -> bool:
            self._driver.rename(source, path, options)
            return True

        def was_applied() -> bool | None:
            left, arrived = self._peek(source.path), self._peek(path)
            gone = left is None or left.version != source.version
            return (gone and arrived is not None and commit.has_content(arrived, source.size, source.crc32c)) or None

        try:
            commit.retry_change(self._calls, Call(source.path, attempt, "move"), was_applied)
        except PermissionDeniedError:
            if self.remote and self.find(source.path) is None:  # GCS refuses the move of a source that is missing
                raise NotFoundError("it was deleted before it could be moved", self.url(source.path)) from None
            raise

    def rename_tree(self, source: str, target: str) -> None:
        """Made once: only the driver can tell whether a try whose reply was lost is still running."""
        self._calls.once(Call(source, partial(self._driver.rename_tree, source, target), "move"))

    def delete(self, path: str, version: str | None) -> None:
        """Delete a file. With a version, a retry cannot delete a newer one."""
        options = DeleteOptions(
            if_version=version if self.supports_if_version else None, idempotency_key=self._new_key()
        )

        def attempt() -> bool:
            self._driver.delete(path, options)
            return True

        def was_applied() -> bool | None:
            stat = self._peek(path)
            return stat is None or (version is not None and stat.version != version) or None

        self._change(Call(path, attempt, "delete"), was_applied)

    def delete_many(self, files: Sequence[Stat]) -> dict[str, OpError]:
        """Delete a batch, each file at its version. Return the errors by path; a missing file is none."""
        if "delete_many" in self.capabilities and len(files) > 1:
            with suppress(UnimplementedError):
                return commit.retry_deletes(self._calls, files, self._delete_batch)
        failures = {}
        for file in files:
            try:
                self.delete(file.path, file.version)
            except NotFoundError:
                pass
            except OpError as error:
                failures[file.path] = error
        return failures

    def check_removed(self, prefix: str) -> None:
        if "check_removed" in self.capabilities:
            self._calls.retry(Call(prefix, partial(self._driver.check_removed, prefix), "list"))

    def mkdir(self, path: str) -> None:
        self._calls.retry(Call(path, partial(self._driver.mkdir, path)))

    def rmdir(self, path: str) -> None:
        self._calls.retry(Call(path, partial(self._driver.rmdir, path), "delete"))

    def make_bucket(self, path: str, options: BucketOptions) -> None:
        self._calls.retry(Call(path, partial(self._driver.make_bucket, path, options)))

    def list_buckets(self, options: BucketOptions) -> Sequence[Stat]:
        found = self._calls.retry(Call("", lambda: tuple(self._driver.list_buckets(options)), "list"))
        return [self._errors.checked(stat, "", listed=True) for stat in found]

    def _pace(self, size: int) -> None:
        if self.link.pacer is not None:
            self.link.pacer.wait_for(size)

    def _new_key(self) -> str | None:
        return os.urandom(16).hex() if self.remote else None

    def _create(self, path: str, options: CreateOptions) -> Upload:
        upload = self._driver.create(path, options)
        if not all(callable(getattr(upload, name, None)) for name in ("write", "commit", "abort")):
            fault = f"gave a {type(upload).__name__} where an upload with write, commit and abort is due"
            raise self._errors.plugin_error(fault, path)
        return upload

    def _sending(self, size: int, send: Callable[[], _T]) -> _T:
        """Count and time a call that uploads `size` bytes."""
        link, began = self.link, time.monotonic()
        before, result = link.up.moved, send()
        if self.remote:
            self.process.counters.add("bytes_written", size)
            link.upload_limit.note_success(size)
            link.up.record(size, before, link.moving_time(time.monotonic() - began))
        return result

    def _change(self, call: Call[_T], find_result: Callable[[], _T | None]) -> _T:
        """Make a call that deletes or alters the file at its path. See `commit.retry_change`."""
        return commit.retry_change(self._calls, call, find_result)

    def _publish(
        self, call: Call[Stat], options: CreateOptions, size: int, crc: int | None, *, repeatable: bool = True
    ) -> Stat:
        """Make a call that gives its path new content of this size and checksum, and check what it stored."""
        path = call.path

        def find_result() -> Stat | None:
            stat = self._peek(path)
            return stat if stat is not None and commit.is_result(stat, options, size, crc) else None

        check_cancelled()
        has_token = commit.TOKEN in options.metadata
        stat = commit.retry_change(self._calls, call, find_result, look_first=has_token, repeatable=repeatable)
        self._errors.checked(stat, path)
        self._calls.policy.reached = True
        if stat.size != size or (None not in (crc, stat.crc32c) and stat.crc32c != crc):
            message = f"the store now holds {stat.size} bytes that are not the {size} that were sent; write it again"
            raise DataLossError(message, self.url(path))
        return stat

    def _peek(self, path: str) -> Stat | None:
        """One try at a stat, inside another call's retry loop."""
        try:
            return self._errors.checked(self._calls.once(Call(path, partial(self._driver.stat, path), "stat")), path)
        except NotFoundError:
            return None

    def _delete_batch(self, files: Sequence[Stat], retries: int) -> Sequence[OpError | None]:
        try:
            results = self._calls.once(Call(files[0].path, partial(self._driver.delete_many, files), "delete"), retries)
        except UnimplementedError:
            raise
        except OpError as error:
            return [error] * len(files)
        if len(results) != len(files):
            raise self._errors.plugin_error(f"answered {len(results)} of {len(files)} deletes", files[0].path)
        pairs = zip(files, results, strict=True)
        return [None if result is None else self.translate(result, file.path) for file, result in pairs]
