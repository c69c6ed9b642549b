"""What `CachedStore` calls: it decides when the store must be asked before the disk may answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from tffs._cache.blocks import BlockCache, CachedFile
from tffs._cache.disk.cache import DiskCache
from tffs._cache.disk.files import DiskFiles, is_cacheable
from tffs._cache.disk.identity import Identity, guessed_identity
from tffs._cache.disk.layout import CHUNK
from tffs._cache.disk.source import DiskSource
from tffs._cache.invalidation import InvalidationLog
from tffs._cache.stat import Entry, Owner, StatCache
from tffs._store.download import Head, Piece
from tffs._store.source import Segment, Source
from tffs._store.store import Store
from tffs.errors import UnimplementedError
from tffs.plugin import Stat

__all__ = ["DiskCache", "DiskTier", "tier_for"]


class _Memory(Protocol):
    """The process's caches in memory."""

    log: InvalidationLog
    stats: StatCache
    blocks: BlockCache
    renewed: int  # the log's sequence number when they were last emptied


def tier_for(
    cache: DiskCache,
    store: Store,
    owner: Owner,
    memory: _Memory,
    stated: Callable[[], str | None],
    guess: tuple[str, Mapping[str, Any]],
) -> DiskTier | None:
    """None for a store that stays out of the cache. `guess` has the name of its driver and that driver's settings."""
    try:
        text, guessed = stated(), False
    except UnimplementedError:
        text, guessed = guessed_identity(*guess), True
    if text is None:
        return None
    return DiskTier(DiskFiles(cache, store, Identity(store.scheme, text, guessed=guessed)), store, owner, memory)


class DiskTier:
    def __init__(self, files: DiskFiles, store: Store, owner: Owner, memory: _Memory) -> None:
        self.files = files
        self._store, self._owner, self._memory = store, owner, memory

    def of_version(self, owner: Owner, stat: Stat) -> DiskTier:
        """For an old version. Its entries have keys of their own, so they never replace or pass for the live ones."""
        return DiskTier(self.files.of_version(str(stat.version)), self._store, owner, self._memory)

    def open(self, path: str, start: int, stop: int | None) -> tuple[Entry, Segment | None] | None:
        """An immutable file's stat from the disk alone, with its first bytes if those are wanted."""
        if not self._is_trusted(path):
            return None
        stamp = self._memory.log.stamp()
        if not start and stop != 0 and (first := self.files.first_chunk(path, CHUNK)) is not None:
            (stat, partial, _), data, _ = first
            if partial and stat.crc32c is None and (fuller := self.files.find_stat(path)) is not None:
                stat, partial = fuller[:2] if fuller.stat.version == stat.version else (stat, partial)
            return Entry(stat, stamp, partial), Segment(0, len(data), data)
        found = self.files.find_stat(path)
        return None if found is None else (Entry(found.stat, stamp, found.partial), None)

    def source(self, entry: Entry, read_ahead: Callable[[], Source], direct: bool, held: Segment | None) -> Source:
        if not is_cacheable(entry.stat):
            return read_ahead()
        direct = direct and self._may_read(entry.stat.path)
        return DiskSource(self.files, self._memory.blocks, entry, read_ahead, direct, held)

    def note_opened(self, file: CachedFile) -> None:
        if is_cacheable(file.entry.stat):
            file.disk = self.files.cache

    def stat(self, path: str, version: str | None, ask: Callable[[], Stat]) -> Stat:
        """A full stat of that version, or of the current one. `ask` gets it from the store."""
        found = self.files.find_stat(path) if self._is_trusted(path) else None
        if found is not None and not found.partial and version in (None, found.stat.version):
            return found.stat
        mark, stat = self._mark(), ask()
        self.files.note_readable(path)
        # A large file's checksum is kept in any case, so that a later run can call the file immutable.
        if version is not None or self._owner.never_changes(path):
            self.files.keep_stat(stat)
            self._invalidate_if_changed(path, mark)
        return stat

    def head(self, path: str, start: int, stop: int) -> Head | None:
        """See `DiskFiles.head`."""
        mark, head = self._mark(), self.files.head(path, start, stop)
        if head is not None and start >= CHUNK and self._owner.never_changes(path):
            self.files.keep_stat(head.stat, head.partial)
        self._invalidate_if_changed(path, mark)
        return head

    def read(self, stat: Stat, start: int, stop: int, into: memoryview | None) -> Piece:
        store, path = self._store, stat.path
        if not is_cacheable(stat):
            return store.read_range(stat, start, stop, into)
        mark, known = self._mark(), self._memory.stats.get(self._owner, path)
        abridged = known is None or known.partial or known.stat is not stat
        data = self.files.read(stat, start, stop, into, abridged=abridged)
        self._invalidate_if_changed(path, mark)
        if not self._may_read(path):  # the version is from a listing, and the right to list is not the right to read
            store.stat_version(path, str(stat.version))
            self.files.note_readable(path)
        return data

    def _may_read(self, path: str) -> bool:
        return self._owner.never_changes(path) or self.files.is_readable(path)

    def _is_trusted(self, path: str) -> bool:
        """Whether the file is said never to change, and this process has not changed or flushed it."""
        owner, memory = self._owner, self._memory
        return owner.never_changes(path) and not memory.log.changed(owner.scheme, path, memory.renewed)

    def _mark(self) -> int:
        return self._memory.log.stamp().sequence

    def _invalidate_if_changed(self, path: str, mark: int) -> None:
        """If this process has changed the file since `mark`, the reply that was just cached may be outdated."""
        if self._memory.log.changed(self._owner.scheme, path, mark):
            self.files.invalidate(path)
