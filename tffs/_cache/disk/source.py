"""A reader's source that takes chunks straight from disk, with no thread and no copy in the block cache."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache, reduce
from operator import xor
from typing import TYPE_CHECKING

from tffs._base.checksum import extend
from tffs._cache.blocks import BlockCache
from tffs._cache.disk.files import DiskFiles
from tffs._cache.disk.layout import BLOCK, CHUNK
from tffs._cache.stat import Entry
from tffs._store.download import Piece
from tffs._store.source import Segment, Source

if TYPE_CHECKING:
    from tffs._cache.buffers import Buffers

_CHUNKS_AHEAD = 16  # that the kernel is asked to load when a scan has had to wait for the disk
_FROM_MEMORY_SECONDS = 0.0005  # a chunk that takes longer was not in the page cache


class DiskSource(Source):
    """After its first miss it uses the source from `read_ahead()`, which fetches ahead, and tries the disk first too.

    Args:
        direct: whether to begin by reading the disk itself.
        held: the file's first bytes, if they have been read with its stat.
    """

    def __init__(
        self,
        files: DiskFiles,
        blocks: BlockCache,
        entry: Entry,
        read_ahead: Callable[[], Source],
        direct: bool,
        held: Segment | None,
    ) -> None:
        self.stat, self.partial = entry.stat, entry.partial
        self._files, self._read_ahead = files, read_ahead
        self._direct, self._held = direct, held
        self._held_crc: int | None = None
        self._blocks = blocks
        self._buffers: Buffers | None = None
        self._fallback = None if direct else read_ahead()
        self._read_stop: int | None = None  # of the last read, if it was a stream's
        self._advised = 0  # the kernel has been told of everything up to here

    def segment(self, position: int, stop: int) -> Segment:
        if self._direct:
            held = self._held
            if (held is not None and held.start <= position < held.stop) or (held := self._load(position, stop)):
                return held
            self._direct, self._held, self._buffers = False, None, None
            if self._read_stop == stop:
                self._source().note_read(position, stop)
        return self._source().segment(position, stop)

    def crc_after(self, crc: int, data: Piece) -> int | None:
        """Derived from the checksum that the chunk was just checked with, which saves hashing it a second time."""
        if self._held_crc is None or self._held is None or data is not self._held.data:
            return None
        return reduce(xor, (image for bit, image in enumerate(_over_a_chunk()) if crc >> bit & 1), self._held_crc)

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
        """Drop every chunk: the network may have damaged one before it was stored, which its checksums cannot show."""
        self._held = None
        self._source().discard()
        self._files.invalidate(self.stat.path, self.stat.size)

    def close(self) -> None:
        self._held = self._buffers = None
        if self._fallback is not None:
            self._fallback.close()

    def _source(self) -> Source:
        if self._fallback is None:
            self._fallback = self._read_ahead()
        return self._fallback

    def _load(self, position: int, stop: int) -> Segment | None:
        """Load the blocks of a read. Reads in sequence load twice as many each time, up to a whole chunk."""
        held, start, end, into = self._held, position - position % BLOCK, stop + -stop % BLOCK, None
        if held is not None and position == held.stop:
            end = max(end, position + 2 * (held.stop - held.start))
        scanning = held is not None and position == held.stop and held.stop - held.start == CHUNK
        if scanning:
            self._buffers = self._buffers or self._blocks.buffers()
            into = self._buffers.take(CHUNK) if self._buffers and self._buffers.size >= CHUNK else None
        began = time.monotonic()
        if (found := self._files.cached(self.stat, start, min(end, self.stat.size), into)) is None:
            return None
        if scanning and time.monotonic() - began > _FROM_MEMORY_SECONDS:
            self._advise(position)
        self._held_crc = None  # first, so that Ctrl-C cannot leave the old checksum with the new bytes
        self._held = Segment(start, start + len(found.data), found.data)
        self._held_crc = found.crc32c
        return self._held

    def _advise(self, position: int) -> None:
        goal = position + (_CHUNKS_AHEAD + 1) * CHUNK
        begin = self._advised if position < self._advised <= goal else position + CHUNK
        for ahead in range(begin, goal, CHUNK):
            self._files.read_ahead(self.stat, ahead)
        self._advised = goal


@cache
def _over_a_chunk() -> list[int]:
    """A CRC is linear. This is what each bit of one has become after a full chunk more."""
    zeros = bytes(CHUNK)
    blank = extend(0, zeros)
    return [extend(1 << bit, zeros) ^ blank for bit in range(32)]
