"""A pack is one file that holds several small entries, each of which would otherwise be rounded up to whole pages.

There are 4 packs on level 0, and four times as many on each further level. A key maps to one pack on every level, and
its entry goes into the first of those that has room. So the number of packs follows the data, and no index is needed.

A pack is changed in place, and is read without a lock. A reader that meets a change, or what a killed writer left of
one, finds that the entry fails its checksums.
"""

from __future__ import annotations

import os
import re
import struct
import time
from operator import attrgetter
from typing import NamedTuple

from tffs._base.settings import KIB
from tffs._cache.disk.layout import write_at
from tffs._cache.disk.ledger import SHARDS

LARGEST_ENTRY = 64 * KIB
MOST_LEVELS = 15

_LARGEST_PACK = 256 * KIB  # removing an entry moves all that come after it
_SLOT = struct.Struct("<Q16sII")
_KEY_AT = 8
_SLOTS = 32
_TABLE = _SLOTS * _SLOT.size
_FREE = bytes(16)  # the key of a slot that is not in use
_NAME = re.compile(r"[0-9a-f]{2}/pack-([0-9a-f]{1,8})")


class Slot(NamedTuple):
    """A row of a pack's table. `place` is its number."""

    place: int
    used_ns: int
    key: bytes
    offset: int
    size: int


def number_for(key: bytes, level: int) -> int:
    """The packs of a level that has `count` of them are numbered from `count` on."""
    count = 4 << 2 * level
    return count + int.from_bytes(key[8:12], "little") % count


def level_of(number: int) -> int:
    return max(0, (number.bit_length() - 3) // 2)


def file_name(number: int) -> str:
    return f"{number % SHARDS:02x}/pack-{number:x}"


def number_in(name: str) -> int | None:
    """None if `name` is not a pack's."""
    found = _NAME.fullmatch(name)
    return int(found[1], 16) if found and file_name(int(found[1], 16)) == name else None


def mark_used(file: int, slot: Slot) -> None:
    os.pwrite(file, time.time_ns().to_bytes(8, "little"), slot.place * _SLOT.size)


class Pack:
    """A pack's table and size, as they were when `file` was read. Without a file, it is an empty pack.

    To call `append` or `remove`, read it under its shard's lock, and check that it is sound.
    """

    def __init__(self, number: int, file: int | None) -> None:
        self.number = number
        self._table = (b"" if file is None else os.pread(file, _TABLE, 0)).ljust(_TABLE, b"\0")
        self.file_size = 0 if file is None else os.fstat(file).st_size

    def find(self, key: bytes) -> Slot | None:
        at = self._table.find(key)
        return self._slot(at // _SLOT.size) if at >= 0 and at % _SLOT.size == _KEY_AT else None

    def slots(self) -> list[Slot]:
        """Those in use, in the order of their entries."""
        return sorted(map(self._slot, self._places(free=False)), key=attrgetter("offset"))

    def size(self) -> int | None:
        """The bytes that the table and the entries take: 0 without entries, and None if the table is not sound."""
        end, level = _TABLE, level_of(self.number)
        for slot in self.slots():
            if slot.offset != end or not slot.size or number_for(slot.key, level) != self.number:
                return None
            end += slot.size
        if end == _TABLE:
            return 0
        return end if end <= min(self.file_size, _LARGEST_PACK) else None

    def has_room(self, entry_size: int) -> bool:
        return self.file_size + entry_size <= _LARGEST_PACK and bool(self._places(free=True))

    def size_with(self, entry_size: int) -> int | None:
        """The size after an append, or None if the entry cannot go here."""
        if not self.has_room(entry_size) or (size := self.size()) is None:
            return None
        return (size or _TABLE) + entry_size

    def append(self, file: int, key: bytes, entry: bytes) -> None:
        offset = self.size() or _TABLE
        os.ftruncate(file, offset + len(entry))  # after a write past the end, XFS would allocate more than was written
        write_at(file, entry, offset)
        write_at(file, _SLOT.pack(time.time_ns(), key, offset, len(entry)), self._places(free=True)[0] * _SLOT.size)

    def remove(self, file: int, key: bytes) -> int:
        """Close the gap, and return the new size. The other entries keep their slots."""
        old, new, unchanged = os.pread(file, self.file_size, 0), bytearray(_TABLE), self.file_size
        for slot in self.slots():
            if slot.key == key:
                unchanged = min(unchanged, slot.offset)
            else:
                _SLOT.pack_into(new, slot.place * _SLOT.size, slot.used_ns, slot.key, len(new), slot.size)
                new += old[slot.offset : slot.offset + slot.size]
        write_at(file, bytes(new[unchanged:]), unchanged)
        write_at(file, bytes(new[:_TABLE]), 0)
        os.ftruncate(file, len(new))
        return 0 if len(new) == _TABLE else len(new)

    def _places(self, *, free: bool) -> list[int]:
        return [place for place, row in enumerate(_SLOT.iter_unpack(self._table)) if (row[1] == _FREE) == free]

    def _slot(self, place: int) -> Slot:
        used_ns, key, offset, size = _SLOT.unpack_from(self._table, place * _SLOT.size)
        # No checksum covers the time, and an entry that seemed to be from the future would never be evicted.
        return Slot(place, used_ns if used_ns <= time.time_ns() else 0, key, offset, size)
