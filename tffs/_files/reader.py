"""Reading one version of one file, checked against its checksum, from any driver."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from tffs._base import memory, process
from tffs._files import directories
from tffs._files.restart import restarting
from tffs._mounts import Location
from tffs._store.source import Source
from tffs.errors import DataLossError, FileChangedError, NotFoundError
from tffs.plugin import Stat


class Reader:
    """Serves one thread at a time. It goes on working in a forked child.

    Args:
        known: the version to read; by default, the current one.
        start, stop: the range that will be read first, if it is not the beginning.
        opener: opens the current version from a request that has been sent already.
    """

    def __init__(
        self,
        at: Location,
        known: Stat | None = None,
        start: int = 0,
        stop: int | None = None,
        *,
        opener: Callable[[], Source] | None = None,
    ) -> None:
        self.at = at
        self._store, self._process = at.store, process.active
        self._checked = self._crc = 0  # the bytes handed over in one run from the start, and their checksum
        self._corrupt: DataLossError | None = None
        try:
            if known is not None:
                self._source = self._store.open_version(self._store.complete(known))
            elif opener is not None:
                self._source = opener()
            else:
                directories.require_file_spelling(at)
                self._source = self._store.open_current(at.path, start, stop)
        except FileChangedError:  # the first reply broke off, and its version has gone since
            if known is not None:
                raise
            self._source = restarting(partial(self._store.open_current, at.path, start, stop))
        except NotFoundError as error:
            raise directories.explain_missing_file(at, error) from None
        self.stat = self._source.stat
        if self.stat.is_dir:
            raise directories.is_a_directory(at)

    @property
    def gzipped(self) -> bool:
        return is_gzipped(self.stat) and self._store.decodes_gzip

    def views(
        self, start: int, stop: int, *, stream: bool = True, target: memoryview | None = None
    ) -> Iterator[memoryview]:
        """The stored bytes [start, stop) in pieces.

        Args:
            stream: more reads may follow where this one ends.
            target: where the caller gathers them. A piece may be a view of its own place there.
        """
        if self._corrupt is not None:
            raise self._corrupt
        if self._process is not process.active:  # after a fork
            self._store, self._process = self.at.store, process.active
            self._source = self._store.open_version(self.stat, partial=self._source.partial)
        stop, source, extend = min(stop, self.stat.size), self._source, self._store.extend_crc
        if start >= stop:
            return
        checked, crc = (self._checked, self._crc) if start else (0, 0)
        source.set_target(start, target)
        if stream:
            source.note_read(start, stop)
        if not start:
            source.prefetch_checksum()
        while start < stop:
            first, last, data = source.segment(start, stop)
            end = min(stop, last)
            view = memoryview(data)[start - first : end - first]
            if extend is not None and start <= checked < end:
                new = data if (checked, end) == (first, last) else view[checked - start :]
                checked, crc = end, source.crc_after(crc, new) or extend(crc, new)
                if end == self.stat.size:
                    self._verify(crc)
            if end == stop:  # a read that fails halfway will be made again, and must be hashed again
                self._checked, self._crc = checked, crc
            start = end
            yield view

    def read(self, start: int, stop: int, *, stream: bool = True) -> bytes:
        size = min(stop, self.stat.size) - start
        if size < memory.LARGE_RESULT or (result := memory.large_result(size)) is None:
            return _joined(self.views(start, stop, stream=stream), size)
        try:
            _gather(self.views(start, stop, stream=stream, target=result.view), result.view)
        finally:
            self._source.set_target(start, None)
        return result.value()

    def resume_after(self, pieces: Iterable[bytes]) -> int:
        """Take `pieces` for the file's first bytes, so that they are checked with the rest. Return where to read on.

        If they are too many, or all the file's bytes and wrong, DataLossError comes from the next read.
        """
        extend = self._store.extend_crc
        assert extend is not None
        for piece in pieces:
            self._checked, self._crc = self._checked + len(piece), extend(self._crc, piece)
        if self._checked >= self.stat.size and (self._checked, self._crc) != (self.stat.size, self.stat.crc32c):
            self._corrupt = DataLossError("the bytes of an earlier download are not this file's", self.at.url)
        return self._checked

    def prefetch(self, start: int, stop: int) -> None:
        self._source.prefetch(start, min(stop, self.stat.size))

    def prefetch_limit(self) -> int:
        return self._source.prefetch_limit()

    def close(self) -> None:
        if self._process is process.active:  # in a forked child, the requests under way are the parent's
            self._source.close()

    def _verify(self, crc: int) -> None:
        if (stored := self._source.checksum()) not in (None, crc):
            self._corrupt = DataLossError(
                f"the bytes read have CRC32C {crc:08x}, but the store has {stored:08x}. "
                "Discard what was read, and open it again",
                self.at.url,
            )
            self._source.discard()
            raise self._corrupt


def _joined(views: Iterator[memoryview], size: int) -> bytes:
    result = None
    for view in views:
        if result is None:
            if len(view) == size:
                return memory.as_bytes(view)
            result = io.BytesIO(bytes(size))
        result.write(view)
    return b"" if result is None else result.getvalue()


def _gather(views: Iterator[memoryview], target: memoryview) -> None:
    count = 0
    for view in views:
        if view.obj is not target.obj:
            target[count : count + len(view)] = view
        count += len(view)


def is_gzipped(stat: Stat) -> bool:
    return (stat.content_encoding or "").lower() == "gzip"


def read_stored(reader: Reader, *, restart: bool) -> tuple[bytes, bool]:
    """All stored bytes of a file, and whether they are gzip-encoded. It closes the reader.

    With `restart`, a file that is replaced meanwhile is read again from its new version.
    """
    try:
        return reader.read(0, reader.stat.size), reader.gzipped
    except FileChangedError:
        if not restart:
            raise
    finally:
        reader.close()
    return restarting(lambda: read_stored(Reader(reader.at), restart=False), failed=1)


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
