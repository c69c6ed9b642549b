"""Getting a stream of bytes into a store: as one upload, or as parallel parts."""

from __future__ import annotations

import io
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from tffs._base import memory, process
from tffs._base.cancellation import check_cancelled
from tffs._base.pool import Task, stop_and_join
from tffs._base.process import Process
from tffs._base.settings import CHUNK_STEP, StoreSettings
from tffs._files.parts import Part, delete_parts, part_beside, part_options
from tffs._store.store import OpenUpload, Store
from tffs.plugin import CreateOptions, Stat

_COMPOSE_LIMIT = 32
_PARTS_IN_FLIGHT = 8
_LARGEST_GROWTH = 4
_CHUNK_SECONDS = 10


def _long_uploads(_: Process) -> weakref.WeakSet[BufferedUpload]:
    """Those that have sent a chunk, and have not ended."""
    return weakref.WeakSet()


class BufferedUpload:
    """One upload, in whole chunks: one is in flight while the next fills.

    A store that is not remote gets each write as it comes, unless its driver states a least chunk size.
    """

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
        self._in_flight: deque[Task[Any]] = deque()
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
        stop_and_join(self._in_flight)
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

    def __init__(self, store: Store, path: str, options: CreateOptions) -> None:
        super().__init__(store, path, options)
        self._parts: list[Part] = []

    def _start(self, data: bytes) -> None:
        self._add_part(partial(self.store.put, options=part_options(self.options), data=data))

    def _next_chunk(self) -> int:
        return self._chunk

    def _add_part(self, make: Callable[[str], Stat]) -> None:
        self._drain(_PARTS_IN_FLIGHT - 1)
        path = part_beside(self.store, self.path)
        self._parts.append(part := Part(path, partial(make, path)))
        self._in_flight.append(self.store.pool.start(part))

    def _arrived(self, first: int) -> list[Stat]:
        self._drain(0)
        return [part.result() for part in self._parts[first:]]

    def _publish(self, crc: int | None) -> Stat:
        parts = self._arrived(0)
        while len(parts) > _COMPOSE_LIMIT:
            first = len(self._parts)
            for start in range(0, len(parts), _COMPOSE_LIMIT):
                group = parts[start : start + _COMPOSE_LIMIT]
                self._add_part(partial(self.store.compose, group, options=part_options(self.options), crc=None))
            parts = self._arrived(first)
        stat = self.store.compose(parts, self.path, self.options, crc)
        self._discard()
        return stat

    def _discard(self) -> None:
        parts, self._parts = self._parts, []
        delete_parts(self.store, parts)


def begin(store: Store, path: str, options: CreateOptions) -> BufferedUpload:
    composite = store.settings.composite_uploads and store.remote and "compose" in store.capabilities
    return (CompositeUpload if composite else BufferedUpload)(store, path, store.prepare(path, options))
