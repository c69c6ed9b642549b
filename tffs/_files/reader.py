"""Reading one version of one file, checked against its checksum, from any driver."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tffs._base import memory
from tffs._base.settings import KIB, MIB
from tffs._cache.blocks import Segment
from tffs._cache.readahead import ReadAhead
from tffs._cache.stat import Entry
from tffs._files import directories
from tffs._mounts import Location
from tffs.errors import DataLossError, FileChangedError, NotFoundError
from tffs.plugin import Stat

_T = TypeVar("_T")

_STARTS = 8  # how often a read begins on a new version before it reports that the file keeps changing


class Reader:
    """Serves one thread at a time. It goes on working in a forked child.

    Args:
        known: the version to read; by default, the current one.
        start, stop: the range that will be read first, if it is not the beginning.
    """

    def __init__(self, at: Location, known: Stat | None = None, start: int = 0, stop: int | None = None) -> None:
        self.at = at
        self._store = store = at.store
        self._ahead: ReadAhead | None = None
        self._held: Segment | None = None
        self._checked = self._crc = 0  # the bytes handed over in one run from the start, and their checksum
        self._corrupt: DataLossError | None = None
        if known is not None:
            self.stat = known
            self._bind(abridged=False)
        elif store.remote:
            directories.require_file_spelling(at)
            try:
                self._ahead = ReadAhead.open(store, at.path, start, stop)
            except NotFoundError as error:
                raise directories.explain_missing_file(at, error) from None
            self.stat = self._ahead.entry.stat
        else:
            self.stat = directories.file_stat(at)
        if self.stat.is_dir:
            raise directories.is_a_directory(at)

    @property
    def gzipped(self) -> bool:
        return is_gzipped(self.stat)

    def views(self, start: int, stop: int, *, stream: bool = True) -> Iterator[memoryview]:
        """The stored bytes [start, stop) in pieces. `stream` says that more reads may follow where this one ends."""
        if self._corrupt is not None:
            raise self._corrupt
        if self._ahead is not None and self._store is not self.at.store:
            self._bind(self._ahead.entry.abridged)
        stop, ahead, extend = min(stop, self.stat.size), self._ahead, self._store.extend_crc
        if start >= stop:
            return
        checked, crc = (self._checked, self._crc) if start else (0, 0)
        if ahead is not None:
            if stream:
                ahead.begin(start, stop)
            if not start:
                ahead.expect_checksum()
        while start < stop:
            segment = self._direct(start, stop) if ahead is None else ahead.segment(start, stop)
            end = min(stop, segment.stop)
            view = memoryview(segment.data)[start - segment.start : end - segment.start]
            if extend is not None and start <= checked < end:
                checked, crc = end, extend(crc, view[checked - start :])
                if end == self.stat.size:
                    self._verify(crc)
            if end == stop:  # a read that fails halfway will be made again, and must be hashed again
                self._checked, self._crc = checked, crc
            start = end
            yield view

    def read(self, start: int, stop: int, *, stream: bool = True) -> bytes:
        size, result = min(stop, self.stat.size) - start, None
        for view in self.views(start, stop, stream=stream):
            if result is None:
                if len(view) == size:
                    return memory.as_bytes(view)
                result = memory.result_buffer(size)
            result.write(view)
        return b"" if result is None else result.getvalue()

    def prefetch(self, start: int, stop: int) -> None:
        if self._ahead is not None:
            self._ahead.prefetch(start, min(stop, self.stat.size))

    def prefetch_limit(self) -> int:
        return 0 if self._ahead is None else self._ahead.limit()

    def close(self) -> None:
        self._held = None
        if self._ahead is not None:
            self._ahead.close()
            self._ahead = None  # with the segment that it holds

    def _bind(self, abridged: bool) -> None:
        self._store = store = self.at.store
        if store.remote:
            # The version is not known to be the current one, so its ticket is too old for the stat cache.
            ticket = store.process.changes.ticket()._replace(time=float("-inf"))
            self._ahead = ReadAhead(store, Entry(self.stat, ticket, abridged))

    def _direct(self, start: int, stop: int) -> Segment:
        held = self._held
        if held is None or not held.start <= start < held.stop:
            end = min(self.stat.size, start + min(max(stop - start, 128 * KIB), 4 * MIB))
            held = self._held = Segment(None, start, b"".join(self.at.store.body(self.stat, start, end)))
        return held

    def _verify(self, crc: int) -> None:
        if self._ahead is not None and (stored := self._ahead.checksum()) not in (None, crc):
            self._corrupt = DataLossError(
                f"the bytes read have CRC32C {crc:08x}, but the store has {stored:08x}. "
                "Discard what was read, and open it again",
                self.at.url,
            )
            self._ahead.distrust()
            raise self._corrupt


def is_gzipped(stat: Stat) -> bool:
    return (stat.content_encoding or "").lower() == "gzip"


def restarting(read: Callable[[], _T]) -> _T:
    """Repeat a read that has handed nothing over for as long as its version goes away under it."""
    for _ in range(_STARTS - 1):
        try:
            return read()
        except FileChangedError:
            pass
    return read()


def read_stored(at: Location, opened: Reader | None = None) -> tuple[bytes, bool]:
    """All stored bytes of a file, and whether they are gzip-encoded. `opened` is used if its version lasts."""
    readers = [] if opened is None else [opened]

    def read() -> tuple[bytes, bool]:
        reader = readers.pop() if readers else Reader(at)
        try:
            return reader.read(0, reader.stat.size), reader.gzipped
        finally:
            reader.close()

    return restarting(read)


def gunzip(at: Location, stored: bytes) -> bytes:
    with decoding(at), gzip.GzipFile(fileobj=io.BytesIO(stored)) as decoded:
        return decoded.read()


@contextmanager
def decoding(at: Location) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DataLossError(
            f"it has Content-Encoding: gzip, but does not decode ({error}). Pass raw=True for the stored bytes", at.url
        ) from None
