"""Where a reader gets the bytes of one version of one file."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tffs._base.settings import KIB, MIB
from tffs._store.download import Piece
from tffs.plugin import Stat

_SMALLEST_READ, _LARGEST_READ = 128 * KIB, 4 * MIB


class Segment(NamedTuple):
    """The bytes [start, stop) of a file."""

    start: int
    stop: int
    data: Piece


class Source:
    """Reads straight from a store that is not remote. The cache's subclass fetches ahead, and uses the hints here.

    It serves one thread at a time.
    """

    partial = False  # whether `stat` has only what the headers of a reply say

    def __init__(self, stat: Stat, read: Callable[[Stat, int, int], Piece]) -> None:
        self.stat = stat
        self._read = read
        self._held: Segment | None = None

    def segment(self, position: int, stop: int) -> Segment:
        """The segment at `position`, for a read that goes on to `stop`."""
        held = self._held
        if held is None or not held.start <= position < held.stop:
            end = min(self.stat.size, position + min(max(stop - position, _SMALLEST_READ), _LARGEST_READ))
            held = self._held = Segment(position, end, self._read(self.stat, position, end))
        return held

    def note_read(self, start: int, stop: int) -> None:
        """A stream is about to read this range, and may go on from its end."""

    def set_target(self, start: int, target: memoryview | None) -> None:
        """Where the next read gathers the bytes from `start`, if segments may be views of their own place in it.

        Nothing writes to a place once its segment has been given. Any earlier target is given up.
        """

    def prefetch(self, start: int, stop: int) -> None:
        """This range will be read soon."""

    def prefetch_limit(self) -> int:
        """How many bytes ahead it is worth calling `prefetch` for."""
        return 0

    def prefetch_checksum(self) -> None:
        """The file may be read to its end, and `checksum` will then be needed."""

    def checksum(self) -> int | None:
        """The CRC32C that a complete read has to match, if there is one."""
        return None

    def crc_after(self, crc: int, data: Piece) -> int | None:
        """`crc` extended by a segment's data, if that is known without hashing it."""
        return None

    def discard(self) -> None:
        """The bytes did not match the checksum, so nobody else may get them."""

    def close(self) -> None:
        self._held = None
