"""Three ways to get a stream of bytes into a store: as one upload, as parallel parts, and onto the end of a file."""

from __future__ import annotations

import io
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from tffs._base import memory, process
from tffs._base.cancellation import check_cancelled, shielded
from tffs._base.log import log
from tffs._base.pool import Task
from tffs._base.process import Process
from tffs._base.settings import CHUNK_STEP, StoreSettings
from tffs._files.reader import Reader
from tffs._mounts import Location
from tffs._store import commit
from tffs._store.store import DELETE_BATCH, OpenUpload, Store
from tffs.errors import (
    AlreadyExistsError,
    FileChangedError,
    InvalidArgumentError,
    IsDirectoryError,
    NotFoundError,
    OpError,
    OutcomeUnknownError,
    UnavailableError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, Stat

_COMPOSE_LIMIT = 32
_PARTS_IN_FLIGHT = 8
_LARGEST_GROWTH = 4
_CHUNK_SECONDS = 10
_APPEND_TRIES = 16
_PART = ".tffs-part-"


def _long_uploads(_: Process) -> weakref.WeakSet[BufferedUpload]:
    """Those that have sent a chunk, and have not ended."""
    return weakref.WeakSet()


class BufferedUpload:
    """One upload, in whole chunks: one is in flight while the next fills.

    A store that is not remote gets each write as it comes, unless its driver states a least chunk size.
    """

    _seconds_to_finish = 0.0  # for the requests in flight, when the upload is aborted

    def __init__(self, store: Store, path: str, options: CreateOptions) -> None:
        self.store = store
        self.path = path
        self.options = options
        self.size = 0
        self.sent = False  # some bytes have left, so the upload cannot be made again from memory
        self._crc = 0
        self._chunk = self._fitted(store.settings.chunk_size)
        self._last_chunk = 0
        self._buffer = io.BytesIO()
        self._upload: OpenUpload | None = None
        self._in_flight: deque[Task[None]] = deque()
        self._chunked = store.remote or store.link.upload_limit.least is not None
        if not self._chunked:
            self._send(b"")

    def write(self, data: memoryview) -> None:
        self.size += len(data)
        if not self._chunked:
            self._send(memory.as_bytes(data))
            return
        while data:
            if self._buffer.tell() == self._chunk:
                self._dispatch()
                self._chunk = self._next_chunk()
            room = self._chunk - self._buffer.tell()
            self._buffer.write(data[:room])
            data = data[room:]

    def unsent(self) -> bytes:
        return self._buffer.getvalue()

    def commit(self) -> Stat:
        if not self.sent:
            return self.store.put(self.path, self.options, self.unsent())
        if self._buffer.tell():
            self._dispatch()
        self._drain(0)
        process.current().attached(_long_uploads).discard(self)
        return self._publish(self._crc if self.store.remote else None)

    def abort(self) -> None:
        process.current().attached(_long_uploads).discard(self)
        self._buffer = io.BytesIO()
        for task in self._in_flight:
            task.cancel()
        deadline = time.monotonic() + self._seconds_to_finish
        for task in self._in_flight:
            if not task.wait(max(0, deadline - time.monotonic())):
                task.stop()
        for task in self._in_flight:
            task.join()
        self._discard()

    def _next_chunk(self) -> int:
        """Each chunk waits a round trip, so those of a long upload grow, unless other uploads need the memory."""
        chunk, uploads = self.store.settings.chunk_size, process.current().attached(_long_uploads)
        uploads.add(self)
        if len(uploads) > 1 or chunk != StoreSettings.chunk_size:
            return self._fitted(chunk)
        return self._fitted(chunk * max(1, min(self.size // chunk // 2, _LARGEST_GROWTH)))

    def _fitted(self, chunk: int) -> int:
        """A chunk that breaks off is sent again, so it should be one that the link carries, and carries soon."""
        link = self.store.link
        if link.upload_limit.least is None:  # such a driver may need its chunks to be of one size
            return self.store.settings.chunk_size
        if self.sent and link.up.total:
            chunk = min(chunk, max(link.upload_limit.least, int(link.up.total * _CHUNK_SECONDS)))
        return min(chunk, link.upload_limit.size or chunk) // CHUNK_STEP * CHUNK_STEP

    def _dispatch(self) -> None:
        check_cancelled()
        data, self._buffer, self.sent = self.unsent(), io.BytesIO(), True
        if self.store.extend_crc is not None:
            self._crc = self.store.extend_crc(self._crc, data)
        self._last_chunk = len(data)
        self._start(data)

    def _drain(self, remaining: int) -> None:
        while len(self._in_flight) > remaining:
            self._in_flight[0].result()
            self._in_flight.popleft()

    def _start(self, data: bytes) -> None:
        self._drain(0)
        self._in_flight.append(self.store.pool.submit(partial(self._send, data)))

    def _send(self, data: bytes) -> None:
        store, self.sent = self.store, True
        if self._upload is None:
            self._upload = store.begin_upload(self.path, self.options)
        if data:
            store.write_upload(self._upload, data)

    def _publish(self, crc: int | None) -> Stat:
        assert self._upload is not None
        return self.store.commit_upload(self._upload, self.size, crc, self._last_chunk)

    def _discard(self) -> None:
        if self._upload is not None:
            self.store.abort_upload(self._upload)


class CompositeUpload(BufferedUpload):
    """Each chunk goes up as a file of its own, several at once, and the store joins them."""

    _seconds_to_finish = 2.0  # a part whose request is stopped may still appear, after it has been deleted

    def __init__(self, store: Store, path: str, options: CreateOptions) -> None:
        super().__init__(store, path, options)
        self._parts: dict[str, Stat | None] = {}  # in order; None until it has arrived

    def _start(self, data: bytes) -> None:
        self._add_part(partial(self.store.put, options=_for_part(self.options), data=data))

    def _next_chunk(self) -> int:
        return self._chunk

    def _add_part(self, make: Callable[[str], Stat]) -> None:
        """Every part is made by a task in flight, so that `abort` has waited for it before it deletes them."""
        self._drain(_PARTS_IN_FLIGHT - 1)
        path = part_beside(self.store, self.path)
        self._parts[path] = None

        def run() -> None:
            self._parts[path] = _temporary(partial(make, path))

        self._in_flight.append(self.store.pool.submit(run))

    def _arrived(self, first: int) -> list[Stat]:
        self._drain(0)
        return cast("list[Stat]", list(self._parts.values())[first:])

    def _publish(self, crc: int | None) -> Stat:
        parts = self._arrived(0)
        while len(parts) > _COMPOSE_LIMIT:
            first = len(self._parts)
            for start in range(0, len(parts), _COMPOSE_LIMIT):
                group = parts[start : start + _COMPOSE_LIMIT]
                self._add_part(partial(self.store.compose, group, options=_for_part(self.options), crc=None))
            parts = self._arrived(first)
        stat = self.store.compose(parts, self.path, self.options, crc)
        self._discard()
        return stat

    def _discard(self) -> None:
        parts, self._parts = self._parts, {}
        _delete_parts(self.store, [stat or Stat(path=path) for path, stat in parts.items()])


class Append:
    """New bytes for the end of a file. They go up as a part, and the store joins it to the file as it then is.

    Args:
        base: the file when it was last seen, or None if it was missing.
        seen: the store's `change_mark` from when `base` was current.
        pinned: raise if another writer has changed the file since, rather than append to that writer's version.
    """

    def __init__(self, at: Location, options: CreateOptions, base: Stat | None, *, seen: int, pinned: bool) -> None:
        self._store, self._path = at.store, at.path
        self._options = options
        self._base = base
        self._seen = seen
        self._pinned = pinned
        self._part = BufferedUpload(self._store, part_beside(self._store, at.path), _for_part(options, base))
        self._uploaded: Stat | None = None
        self._leftover = False

    def write(self, data: memoryview) -> None:
        self._part.write(data)

    def commit(self) -> Stat:
        if self._base is not None and not self._part.size:
            self._part.abort()
            return self._base
        stat = self._join()
        self._clean_up()
        return stat

    def abort(self) -> None:
        self._part.abort()
        self._clean_up()

    def _join(self) -> Stat:
        if not self._pinned and self._store.changed_since(self._path, self._seen):
            self._base = self._store.find(self._path)  # GCS would refuse the old one, but an emulator would not
        for _ in range(1 if self._pinned else _APPEND_TRIES):
            base = self._base
            options = append_options(self._store, self._path, self._options, base)
            try:
                return self._attempt(base, options)
            except (AlreadyExistsError, FileChangedError, NotFoundError) as error:
                latest = self._base = self._store.find(self._path)
                if latest is not None and commit.has_token(latest, options):
                    return latest  # a gateway sent the request twice, and the second met the first
                if isinstance(error, NotFoundError) and (latest and latest.version) == (base and base.version):
                    raise  # what is missing is the bucket, or the part
        raise FileChangedError("another writer changed it first, so nothing was appended. Open it again")

    def _attempt(self, base: Stat | None, options: CreateOptions) -> Stat:
        store = self._store
        if base is None and not self._part.sent:
            return store.put(self._path, options, self._part.unsent())
        if self._uploaded is None:
            self._leftover = True
            self._uploaded = _temporary(self._part.commit)
        part, crc = self._uploaded, self._uploaded.crc32c
        if base is None:
            return store.compose([part], self._path, options, crc)
        if store.remote and base.crc32c is not None and crc is not None:
            from tffs._base.checksum import combine

            return store.compose([base, part], self._path, options, combine(base.crc32c, crc, part.size))
        return store.compose([base, part], self._path, options, None)

    def _clean_up(self) -> None:
        if self._leftover:
            self._leftover = False
            _delete_parts(self._store, [self._uploaded or Stat(path=self._part.path)])


def begin(store: Store, path: str, options: CreateOptions) -> BufferedUpload:
    composite = store.settings.composite_uploads and store.remote and "compose" in store.capabilities
    return (CompositeUpload if composite else BufferedUpload)(store, path, store.prepare(path, options))


def append(
    at: Location, options: CreateOptions, base: Stat | None, *, seen: int, pinned: bool
) -> BufferedUpload | Append:
    store = at.store
    conditional = append_options(store, at.path, options, base)
    if "compose" in store.capabilities:
        return Append(at, options, base, seen=seen, pinned=pinned)
    rewrite = BufferedUpload(store, at.path, conditional)
    if base is not None:
        reader = Reader(at, base)
        try:
            for view in reader.views(0, base.size):
                rewrite.write(view)
        except BaseException:
            rewrite.abort()
            raise
        finally:
            reader.close()
    return rewrite


def append_options(store: Store, path: str, options: CreateOptions, base: Stat | None) -> CreateOptions:
    """The file keeps its attributes, and the write holds only if the file is still `base`."""
    require_versions(store, path)
    if base is None:
        return store.prepare(path, replace(options, if_absent=True, if_version=None))
    if base.is_dir:
        raise IsDirectoryError("it is a directory, not a file", store.url(path))
    if (encoding := base.content_encoding or "").strip().lower() not in ("", "identity"):
        raise UnimplementedError(
            f"it has Content-Encoding {encoding!r}, which plain bytes at its end would break. Write it anew",
            store.url(path),
        )
    kept = CreateOptions(
        if_version=base.version,
        content_type=options.content_type or base.content_type,
        content_encoding=base.content_encoding,
        metadata={**commit.without_token(base.metadata), **options.metadata},
        like=base,
        attributes=options.attributes,
    )
    return store.prepare(path, kept)


def require_versions(store: Store, path: str) -> None:
    if not store.supports_if_version:
        raise UnimplementedError(
            f"{store.scheme}:// cannot add to a file all-or-nothing, since it cannot guarantee the file's version. "
            "Write the whole file, or on local disk leave out atomic=True",
            store.url(path),
        )


def part_beside(store: Store, path: str) -> str:
    """In the file's directory, or if the name would be too long there, in the nearest above it where it is not."""
    name, end = f"{_PART}{os.urandom(12).hex()}", path.rfind("/")
    while (above := path.rfind("/", 0, max(0, end))) >= 0:
        try:
            store.check_name(path[: end + 1] + name)
        except InvalidArgumentError:
            end = above
        else:
            break
    return path[: end + 1] + name


def is_part(path: str) -> bool:
    return path.rpartition("/")[2].startswith(_PART)


def _for_part(options: CreateOptions, like: Stat | None = None) -> CreateOptions:
    """A part holds the file's bytes, so it gets the file's key. A colder class would only bill it for months."""
    key = options.attributes.get("kms_key")
    return CreateOptions(like=like, attributes={} if key is None else {"kms_key": key})


def _temporary(make: Callable[[], Stat]) -> Stat:
    """Make a part. If its outcome is unknown, the target file is still unchanged."""
    try:
        return make()
    except OutcomeUnknownError as error:
        cause = error.__cause__ if isinstance(error.__cause__, OpError) else error
        raise UnavailableError(f"a temporary part failed, so the file is as it was: {cause.message}") from None


def _delete_parts(store: Store, parts: Sequence[Stat]) -> None:
    for start in range(0, len(parts), DELETE_BATCH):
        with shielded():
            failures = store.delete_many(parts[start : start + DELETE_BATCH])
        for path, error in failures.items():
            log.warning("could not delete the temporary part %r: %s", store.url(path), error.message)
