"""Which entries make room, and for which.

A chunk that the cache has not seen before displaces the least recently used, so a new data set gets in at once. A miss
of an evicted chunk shows that its data set does not fit, and letting it back would push out another that is about to be
read. So it may only displace an entry that was not read during its last three misses, or for a day. The history file
remembers evicted chunks and their misses.
"""

from __future__ import annotations

import bisect
import itertools
import os
import struct
import time
from contextlib import suppress

from tffs._base.settings import KIB, MIB
from tffs._cache.disk.directory import OVERHEAD, Directory, Found
from tffs._cache.disk.ledger import PAGE, SHARDS

ANY_AGE = 1 << 62  # a cutoff that every entry is older than

_HISTORY = "history"
_SLOT = struct.Struct("<4sqq")  # the end of a key, and the times of its two latest misses, the earlier first
_BUCKET = 8 * _SLOT.size
_BYTES_PER_BUCKET = 16 * KIB  # of the cache's limit, so that the history takes 1% of it
_LARGEST_HISTORY = 64 * MIB
_JUST_EVICTED = -1  # in place of the earlier time; the later one is then the eviction's
_ABANDONED_NS = 24 * 3600 * 10**9

_FIRST_SAMPLE = 256  # entries that are looked at before the first choice
_SAMPLE_PER_CHOICE = 16  # and before each further one
_MOST_STUCK = 64  # victims to pass over because a stopped process holds their pack
_CANDIDATES = 1024  # the most that are remembered


def clear_history(directory: Directory) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_HISTORY, dir_fd=directory.descriptor)


class Evictor:
    """Samples the shards in turn, so that a choice costs the same however many entries there are.

    It takes no lock of its own: a race between threads can only lose a candidate or make one stale.

    Attributes:
        bound: the space that the entries may take.
    """

    def __init__(self, directory: Directory, limit: int) -> None:
        self._directory = directory
        self._buckets = max(1, min(limit // _BYTES_PER_BUCKET, _LARGEST_HISTORY // _BUCKET))
        history = self._buckets * _BUCKET
        self.bound = limit - OVERHEAD - (history + -history % PAGE)
        self._shards = itertools.count(os.urandom(1)[0])
        self._candidates: list[Found] = []  # the least recently used first
        self._unsampled = _FIRST_SAMPLE
        with suppress(OSError):  # left by a run with a higher limit
            if os.stat(_HISTORY, dir_fd=directory.descriptor).st_size > history:
                clear_history(directory)

    def note_miss(self, key: bytes, share: float) -> int:
        """The time since which an entry must have been unread, for this one to take its place.

        Args:
            share: how much of the chunk was asked for. Small reads count as a miss only that often.
        """
        try:
            file = self._directory.open(_HISTORY, os.O_RDWR)
        except FileNotFoundError:
            return ANY_AGE
        try:
            offset, (mark, earlier, last) = self._slot(file, key)
            if mark != key[-4:]:
                return ANY_AGE
            now = time.time_ns()
            if os.urandom(1)[0] >= 256 * share:
                return now - _ABANDONED_NS
            os.pwrite(file, _SLOT.pack(mark, 0 if earlier == _JUST_EVICTED else last, now), offset)
            return max(earlier, now - _ABANDONED_NS)
        finally:
            os.close(file)

    def note_eviction(self, key: bytes) -> None:
        file = self._directory.open(_HISTORY, os.O_RDWR | os.O_CREAT)
        try:
            os.pwrite(file, _SLOT.pack(key[-4:], _JUST_EVICTED, time.time_ns()), self._slot(file, key)[0])
        finally:
            os.close(file)

    def could_fit(self, space: int, cutoff: int) -> bool:
        """Whether `make_room` is likely to succeed. Looking for a victim may find lost space, hence the last check."""
        if space + PAGE > self.bound:
            return False
        return cutoff == ANY_AGE or self.has_room(space) or self._victim(cutoff) is not None or self.has_room(space)

    def make_room(self, space: int, cutoff: int) -> bool:
        """Evict until there is this much room. Entries used since `cutoff` go only if the bound has been lowered."""
        directory, stuck = self._directory, 0
        while (used := directory.used()) + space + PAGE > self.bound:
            if used <= self.bound and space + PAGE > self.bound:
                return False
            victim = self._victim(ANY_AGE if used > self.bound + space + PAGE else cutoff)
            if self.has_room(space):  # sampling has found space that was lost, or another writer has made some
                break
            if victim is None:
                return False
            try:
                self._candidates.remove(victim)
            except ValueError:  # another thread is evicting it
                continue
            self.note_eviction(victim.key)
            if not directory.remove(victim.key, force=False) and (stuck := stuck + 1) > _MOST_STUCK:
                return False
        return True

    def has_room(self, space: int) -> bool:
        return self._directory.used() + space + PAGE <= self.bound

    def _victim(self, cutoff: int) -> Found | None:
        self._unsampled += _SAMPLE_PER_CHOICE
        for _ in range(2):
            self._sample()
            while oldest := self._candidates[:1]:
                if oldest[0].used_ns >= cutoff:
                    return None
                if self._directory.find(oldest[0].key) == oldest[0]:
                    return oldest[0]
                with suppress(ValueError):  # it has been read or deleted since it was sampled
                    self._candidates.remove(oldest[0])
            self._unsampled = _FIRST_SAMPLE
        return None

    def _sample(self) -> None:
        found: list[Found] = []
        for _ in range(SHARDS):
            if self._unsampled <= 0:
                break
            entries = self._directory.sweep(next(self._shards) % SHARDS)
            self._unsampled -= len(entries) or (1 if self._candidates else 0)
            found += entries
        self._unsampled = min(self._unsampled, 0)
        candidates = self._candidates
        for entry in sorted(found)[:_CANDIDATES]:
            with suppress(IndexError):  # another thread has shortened the list during the search
                at = bisect.bisect_left(candidates, entry)
                if candidates[at : at + 1] != [entry]:
                    candidates.insert(at, entry)
        del candidates[_CANDIDATES:]

    def _slot(self, file: int, key: bytes) -> tuple[int, tuple[bytes, int, int]]:
        """The offset and the content of the key's slot, or else of the oldest in its bucket."""
        start = int.from_bytes(key[:8], "little") % self._buckets * _BUCKET
        slots = list(_SLOT.iter_unpack(os.pread(file, _BUCKET, start).ljust(_BUCKET, b"\0")))
        index = min(range(len(slots)), key=lambda index: (slots[index][0] != key[-4:], slots[index][2]))
        return start + index * _SLOT.size, slots[index]
