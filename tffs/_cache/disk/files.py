"""One store's files in the disk cache: ranges as chunks, each fetched by one process for all."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

from tffs._base.cancellation import check_cancelled, shielded
from tffs._base.checksum import extend
from tffs._cache.disk.cache import DiskCache
from tffs._cache.disk.identity import Identity
from tffs._cache.disk.layout import CHUNK, STAT, Content, Description, entry_key
from tffs._cache.disk.locks import Hold
from tffs._store.download import Head, Piece
from tffs._store.store import Store
from tffs.plugin import Stat

_T = TypeVar("_T")

_Plan = tuple[int, int, dict[int, int]]  # the range to fetch, and the eviction cutoff of each chunk in it


def is_cacheable(stat: Stat) -> bool:
    return stat.cacheable and stat.version is not None and not (stat.is_dir or stat.abridged)


class DiskFiles:
    """It fetches through the store's `read_head` and `read_range`, which bypass all caches."""

    def __init__(self, cache: DiskCache, store: Store, identity: Identity) -> None:
        self.cache = cache
        self._store, self._identity = store, identity
        self._counters = store.counters
        self._readable: set[str] = set()  # the buckets in which this login has got an object

    def of_version(self, version: str) -> DiskFiles:
        files = DiskFiles(self.cache, self._store, self._identity.of_version(version))
        files._readable = self._readable
        return files

    # Stats, for files that never change

    def first_chunk(self, path: str, stop: int) -> Content | None:
        """Whichever version is cached, with up to `stop` of its first bytes."""
        found = self.cache.get(entry_key(self._identity.key, path, 0), path, 0, stop)
        if found is None or not self._identity.may_use(found.description):
            return None
        if stop:
            self._count_hit(found.data)
        return found

    def find_stat(self, path: str) -> Description | None:
        """The fullest stat of whichever version is cached."""
        first = self.first_chunk(path, 0)
        if first is not None and not first.description.partial:
            return first.description
        alone = self.cache.get(self._key(path, STAT), path)
        if first is None:
            return alone.description if alone is not None and self._identity.may_use(alone.description) else None
        return (
            alone.description
            if alone is not None and self._identity.matches(alone.description, first.description.stat)
            else first.description
        )

    def keep_stat(self, stat: Stat, partial: bool = False) -> None:
        """Also drops a first chunk of another version, since an immutable file's stat is taken from it."""
        first = self.first_chunk(stat.path, 0)
        if first is not None and not self._identity.matches(first.description, stat):
            self.cache.remove(self._key(stat.path, 0))
        if is_cacheable(stat):
            self.cache.put(self._key(stat.path, STAT), self._identity.describe(stat, partial), b"")

    def invalidate(self, path: str, size: int = 1) -> None:
        """Drop the entries from which a file's stat is taken, and those of its first `size` bytes."""
        for index in range(STAT, -(-size // CHUNK)):
            shielded(partial(self.cache.remove, self._key(path, index)))

    # Reads

    def note_readable(self, path: str) -> None:
        self._readable.add(path.partition("/")[0])

    def is_readable(self, path: str) -> bool:
        return path.partition("/")[0] in self._readable

    def cached(self, stat: Stat, start: int, stop: int, into: memoryview | None) -> Content | None:
        """Bytes of that version from `start`, up to `stop` or to the end of their chunk."""
        index, offset = divmod(start, CHUNK)
        length = min(stop - start, CHUNK - offset)
        found = self.cache.get(self._key(stat.path, index), stat.path, offset, offset + length, into)
        if found is None or len(found.data) != length or not self._identity.matches(found.description, stat):
            return None
        self._count_hit(found.data)
        return found

    def read_ahead(self, stat: Stat, position: int) -> None:
        if position < stat.size:
            self.cache.read_ahead(self._key(stat.path, position // CHUNK))

    def read(self, stat: Stat, start: int, stop: int, into: memoryview | None, *, abridged: bool) -> Piece:
        """As `Store.read_range`."""
        pieces: list[Piece] = []
        position = start
        while position < stop:
            check_cancelled()
            target = None if into is None else into[position - start :]
            found: Content | Piece = self._once(
                self._key(stat.path, position // CHUNK),
                partial(self.cached, stat, position, stop, target),
                partial(self._fetch, stat, position, stop, target, abridged),
            )
            piece = found.data if isinstance(found, Content) else found
            if target is None:
                pieces.append(piece)
            elif not (isinstance(piece, memoryview) and piece.obj is target.obj):
                target[: len(piece)] = piece
            position += len(piece)
        if into is not None:
            return into
        return pieces[0] if len(pieces) == 1 else b"".join(pieces)

    def head(self, path: str, start: int, stop: int) -> Head | None:
        """As `Store.read_head`. None if the chunk is cached at some version: a stat will show whether it is current."""
        key = self._key(path, start // CHUNK)

        # The result is in a list because None tells `_once` that nothing was found.
        def is_cached() -> list[Head] | None:
            found = self.cache.get(key, path)
            return [] if found is not None and self._identity.may_use(found.description) else None

        def fetch(claims: Hold | None) -> list[Head]:
            low, high, cutoffs = self._plan(claims, path, None, start, stop)
            stat, abridged, data = self._store.read_head(path, low, high)
            self._keep(stat, abridged, low, data, cutoffs)
            return [Head(stat, abridged, _cut(data, start - low, stop - low))]

        return next(iter(self._once(key, is_cached, fetch)), None)

    def _once(self, key: bytes, look: Callable[[], _T | None], fetch: Callable[[Hold | None], _T]) -> _T:
        """What `look` finds, now or when another's fetch of this chunk has ended. Failing that, fetch it."""
        cache, patient = self.cache, True
        deadline = time.monotonic() + self._store.settings.timeout / 2
        while (found := look()) is None:
            with cache.claims() or nullcontext() as claims:
                if claims is None or cache.claim(claims, key) or not patient:
                    found = look()  # it may have been published just before the claim
                    return fetch(claims) if found is None else found
            patient = cache.wait(key, deadline)
        return found

    def _fetch(
        self, stat: Stat, start: int, stop: int, into: memoryview | None, abridged: bool, claims: Hold | None
    ) -> Piece:
        """Bytes from `start` in one request, up to `stop` or to the first chunk that another has or is fetching."""
        low, high, cutoffs = self._plan(claims, stat.path, stat, start, stop)
        target = into[: high - low] if into is not None and start <= low and high <= stop else None
        data = self._store.read_range(stat, low, high, target)
        self._keep(stat, abridged, low, data, cutoffs)
        return _cut(data, start - low, stop - low)

    def _plan(self, claims: Hold | None, path: str, stat: Stat | None, start: int, stop: int) -> _Plan:
        """Claim the chunks of a request, and widen it to whole ones where they will be kept."""
        cache, low, high = self.cache, start, stop
        cutoffs: dict[int, int] = {}
        for index in range(start // CHUNK, -(-stop // CHUNK)):
            key, begin = self._key(path, index), index * CHUNK
            end = begin + CHUNK if stat is None else min(begin + CHUNK, stat.size)
            if begin > start:
                free = claims is None or cache.claim(claims, key)
                if stat is not None and (not free or self._has(key, stat)):
                    if claims is not None:
                        cache.release(claims, key)
                    return low, begin, cutoffs
            share = (min(end, stop) - max(begin, start)) / (end - begin)
            cutoffs[index], kept = cache.note_miss(key, end - begin, share)
            if kept:
                low, high = min(low, begin), max(high, end)
            elif claims is not None:
                cache.release(claims, key)
        return low, high, cutoffs

    def _keep(self, stat: Stat, abridged: bool, start: int, data: Piece, cutoffs: dict[int, int]) -> None:
        """Store the whole chunks among the bytes that were fetched from `start`."""
        self.note_readable(stat.path)
        if not is_cacheable(stat):
            return
        if len(data) == stat.size <= CHUNK and stat.crc32c not in (None, extend(0, data)):
            return  # damaged on its way; from the cache, a partial read would never find that out
        view, description = memoryview(data), self._identity.describe(stat, abridged)
        for index, cutoff in cutoffs.items():
            begin, end = index * CHUNK, min((index + 1) * CHUNK, stat.size)
            if begin < end or not index:
                self._counters.add("disk_misses")
                if start <= begin and end <= start + len(view):
                    self.cache.put(self._key(stat.path, index), description, view[begin - start : end - start], cutoff)

    def _has(self, key: bytes, stat: Stat) -> bool:
        found = self.cache.get(key, stat.path)
        return found is not None and self._identity.matches(found.description, stat)

    def _key(self, path: str, index: int) -> bytes:
        return entry_key(self._identity.key, path, index)

    def _count_hit(self, data: Piece) -> None:
        self._counters.add("disk_hits")
        self._counters.add("disk_bytes_read", len(data))


def _cut(data: Piece, start: int, stop: int) -> Piece:
    """A part is copied: a view would keep all of `data` alive, and the block cache would count only the part."""
    return data if not start and stop >= len(data) else bytes(memoryview(data)[start:stop])
