"""The ledger: a small file that records how much space each shard takes, and how many levels of packs there are.

A shard's figure is raised before a file is written and lowered after one is deleted. So a process that dies leaves it
too high and never too low, and counting the shard corrects it.
"""

from __future__ import annotations

import os
import struct

SHARDS = 256
PAGE = 4096
NAME = "ledger"
UNIT = 256  # bytes; every figure is a multiple of this

_PAIR_SUM = 0xF7F5C0DE  # a figure is stored in a pair that adds up to this, so that damage shows
_PAIR, _PAIRS = struct.Struct("<II"), struct.Struct(f"<{2 * SHARDS}I")


class Ledger:
    """A figure is None if it is missing or damaged. Only the holder of a shard's lock may set its figure."""

    def __init__(self, file: int) -> None:
        self.file = file

    def total(self) -> int | None:
        pairs = self._pairs()
        return sum(pairs[::2]) * UNIT if sum(pairs) == SHARDS * _PAIR_SUM else None

    def unknown_shards(self) -> list[int]:
        pairs = self._pairs()
        return [shard for shard in range(SHARDS) if pairs[2 * shard] + pairs[2 * shard + 1] != _PAIR_SUM]

    def figure(self, shard: int) -> int | None:
        units, rest = _PAIR.unpack(os.pread(self.file, _PAIR.size, shard * _PAIR.size).ljust(_PAIR.size, b"\0"))
        return units * UNIT if units + rest == _PAIR_SUM else None

    def set_figure(self, shard: int, space: int) -> None:
        units = space // UNIT
        os.pwrite(self.file, _PAIR.pack(units, _PAIR_SUM - units), shard * _PAIR.size)

    def reserve(self, shard: int, space: int, bound: int) -> bool:
        """The total is checked after the figure is raised, so of two writers that race, at least one sees both."""
        if (before := self.figure(shard)) is None:
            return False
        self.set_figure(shard, (before or PAGE) + space)  # the page is for the shard's directory
        if (total := self.total()) is None or total > bound:
            self.set_figure(shard, before)
            return False
        return True

    def note_level(self, level: int) -> None:
        """The file has one more byte for each level. A write can only lengthen it, so this needs no lock."""
        os.pwrite(self.file, b"\0", _PAIRS.size + level)

    def _pairs(self) -> tuple[int, ...]:
        return _PAIRS.unpack(os.pread(self.file, _PAIRS.size, 0).ljust(_PAIRS.size, b"\0"))


def levels(directory: int) -> int:
    """How many levels of packs may exist. It does not open the ledger, since closing that would drop all our locks."""
    try:
        return max(0, os.stat(NAME, dir_fd=directory).st_size - _PAIRS.size)
    except FileNotFoundError:
        return 0
