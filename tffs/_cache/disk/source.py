"""A reader's source that takes chunks straight from disk, with no thread and no copy in the block cache."""

from __future__ import annotations

from collections.abc import Callable

from tffs._cache.disk.files import DiskFiles
from tffs._cache.disk.layout import BLOCK, CHUNK
from tffs._cache.stat import Entry
from tffs._store.source import Segment, Source

_CHUNKS_AHEAD = 8  # that the kernel is asked to load during a scan


class DiskSource(Source):
    """From its first miss on it hands over to `make_usual()`, which fetches ahead and looks on disk for each range.

    Args:
        direct: whether to begin by reading the disk itself.
        held: the file's first bytes, if they have been read with its stat.
    """

    def __init__(
        self, files: DiskFiles, entry: Entry, make_usual: Callable[[], Source], direct: bool, held: Segment | None
    ) -> None:
        self.stat, self.partial = entry.stat, entry.partial
        self._files, self._make_usual = files, make_usual
        self._direct, self._held = direct, held
        self._usual = None if direct else make_usual()
        self._read_stop: int | None = None  # of the last read, if it was a stream's
        self._advised = 0  # the kernel has been told of everything up to here

    def segment(self, position: int, stop: int) -> Segment:
        if self._direct:
            held = self._held
            if held is not None and held.start <= position < held.stop:
                return held
            start, end = position - position % BLOCK, stop + -stop % BLOCK
            if held is not None and position == held.stop:
                end = max(end, position + 2 * (held.stop - held.start))
                if position % CHUNK == 0 and held.stop - held.start == CHUNK:
                    self._advise(position)
            if (data := self._files.cached(self.stat, start, min(end, self.stat.size))) is not None:
                held = self._held = Segment(start, start + len(data), data)
                return held
            self._direct, self._held = False, None
            if self._read_stop == stop:
                self._source().note_read(position, stop)
        return self._source().segment(position, stop)

    def note_read(self, start: int, stop: int) -> None:
        if self._direct:
            self._read_stop = stop
        else:
            self._source().note_read(start, stop)

    def prefetch(self, start: int, stop: int) -> None:
        self._direct = False
        self._source().prefetch(start, stop)

    def prefetch_limit(self) -> int:
        return self._source().prefetch_limit()

    def prefetch_checksum(self) -> None:
        if self.partial and self.stat.crc32c is None:
            self._source().prefetch_checksum()

    def checksum(self) -> int | None:
        return self._source().checksum() if self.partial and self.stat.crc32c is None else self.stat.crc32c

    def discard(self) -> None:
        """The network may have damaged any chunk before it was stored, and none of their own checksums would show."""
        self._held = None
        self._source().discard()
        self._files.forget(self.stat.path, self.stat.size)

    def close(self) -> None:
        self._held = None
        if self._usual is not None:
            self._usual.close()

    def _source(self) -> Source:
        if self._usual is None:
            self._usual = self._make_usual()
        return self._usual

    def _advise(self, position: int) -> None:
        goal = position + (_CHUNKS_AHEAD + 1) * CHUNK
        begin = self._advised if position < self._advised <= goal else position + CHUNK
        for ahead in range(begin, goal, CHUNK):
            self._files.read_ahead(self.stat, ahead)
        self._advised = goal
