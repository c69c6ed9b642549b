"""The one way into the caches: a remote store whose reads fill them, and whose changes invalidate them."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from tffs._base.process import Process
from tffs._cache.blocks import BlockCache, CachedFile, Range
from tffs._cache.invalidation import InvalidationLog, Stamp
from tffs._cache.readahead import ReadAhead
from tffs._cache.stat import Entry, Owner, StatCache
from tffs._store.calls import Calls
from tffs._store.download import Piece
from tffs._store.source import Segment, Source
from tffs._store.store import Store
from tffs.errors import CancelledError, FileChangedError, NotFoundError, OpError, PluginError
from tffs.plugin import CreateOptions, Driver, ListOptions, Stat

_EVERYTHING = ListOptions()


class _Caches:
    """What all remote stores of a process share."""

    def __init__(self, process: Process) -> None:
        self.log = InvalidationLog()
        self.renew(process)

    def renew(self, process: Process) -> None:
        self.stats = StatCache(process.settings.stat_cache_entries, self.log)
        self.blocks = BlockCache(process, self.log)


class _WholeFile(Source):
    """A small file, which its first request has brought whole and with its checksum."""

    def __init__(self, store: Store, entry: Entry, head: Range) -> None:
        self.stat, self.partial, self._held = entry.stat, entry.partial, head.segment
        self._store, self._read = store, store.read

    def checksum(self) -> int | None:
        return self.stat.crc32c

    def discard(self) -> None:
        self._store.invalidate(self.stat.path)


class CachedStore(Store):
    """Overrides each method of `Store` that the caches have a part in, and calls it for the rest of the work."""

    def __init__(self, driver: Driver, calls: Calls) -> None:
        super().__init__(driver, calls)
        self._caches = self.process.attached(_Caches)
        self._log = self._caches.log
        self._owner = Owner(self.scheme, self.settings.stat_ttl)

    @staticmethod
    def cached_bytes(process: Process) -> int:
        return process.attached(_Caches).blocks.size

    @staticmethod
    def invalidate_all(process: Process) -> None:
        """Empty both caches, and size them by the process's present settings."""
        caches = process.attached(_Caches)
        caches.log.record_all()
        caches.blocks.clear()
        caches.renew(process)

    def invalidate(self, path: str) -> None:
        self._log.record(self.scheme, path)
        self.evict(path)

    def invalidate_tree(self, prefix: str) -> None:
        self._log.record_tree(self.scheme, prefix)

    def evict(self, path: str) -> None:
        self._caches.blocks.drop(self._owner, path)

    def change_mark(self) -> int:
        return self._log.stamp().sequence

    def changed_since(self, path: str, mark: int) -> bool:
        return self._log.changed(self.scheme, path, mark)

    # Stats and listings

    def stat(self, path: str) -> Stat:
        return self._full_entry(path).stat

    def list(self, prefix: str, options: ListOptions = _EVERYTHING) -> Generator[Stat, None, None]:
        return self._remembering(super().list(prefix, options))

    def list_tree(self, prefix: str) -> Generator[Stat, None, None]:
        return self._remembering(super().list_tree(prefix))

    def list_siblings(self, prefixes: Sequence[str]) -> Mapping[str, Sequence[Stat]]:
        stamp, found = self._log.stamp(), super().list_siblings(prefixes)
        for stats in found.values():
            for stat in stats:
                self._caches.stats.put(self._owner, Entry(stat, stamp))
        return found

    # Reads

    def open_current(self, path: str, start: int, stop: int | None) -> Source:
        """Learn the file's size and version: from the cache, or from the reply to a read of about [start, stop)."""
        stats, blocks, owner = self._caches.stats, self._caches.blocks, self._owner
        if (entry := stats.get(owner, path)) is not None:
            self.process.counters.add("stat_hits")
            return self._source(entry)
        if stop == start or blocks.holds(owner, path):
            return self._source(self._full_entry(path))
        start -= start % blocks.block_size
        stop = start + blocks.unit if stop is None else min(start + blocks.unit, stop + -stop % blocks.block_size)
        entry, head = stats.share(owner, path, (start, stop), partial(self._load_head, path, start, stop))
        whole = head is not None and head.stop - head.start == entry.stat.size and entry.stat.crc32c is not None
        return _WholeFile(self, entry, head) if head and whole else self._source(entry, head)

    def open_version(self, stat: Stat, *, partial: bool = False) -> Source:
        # This version may be outdated. Mark it expired, so that the stat cache rejects it.
        return self._source(Entry(stat, self._log.stamp()._replace(time=-math.inf), partial))

    def read(self, stat: Stat, start: int, stop: int, into: memoryview | None = None) -> Piece:
        try:
            return super().read(stat, start, stop, into)
        except (FileChangedError, PluginError):
            self.invalidate(stat.path)
            raise

    def full_stat(self, file: CachedFile) -> Stat:
        """The stat of a file that was opened by a reply without a checksum, in one request for all its readers."""
        stat = file.entry.stat
        return self._caches.stats.share(self._owner, stat.path, stat.version, partial(self._load_version, file))

    # Changes. Whatever its outcome, a change may have been applied.

    def rename(self, source: Stat, path: str, options: CreateOptions) -> None:
        try:
            super().rename(source, path, options)
        finally:
            for each in source.path, path:
                self.invalidate(each)
                if source.is_dir:
                    self.invalidate_tree(f"{each.removesuffix('/')}/")

    def delete(self, path: str, version: str | None) -> None:
        try:
            super().delete(path, version)
        finally:
            self.invalidate(path)

    def delete_many(self, files: Sequence[Stat]) -> dict[str, OpError]:
        try:
            return super().delete_many(files)
        finally:
            for file in files:
                self.invalidate(file.path)

    def _publish(self, path: str, options: CreateOptions, attempt: Callable[[], Stat], *args: Any, **more: Any) -> Stat:
        sent = self._log.stamp()
        try:
            stat = super()._publish(path, options, attempt, *args, **more)
            stamp = self._log.record_commit(self.scheme, path, sent)
        except BaseException:
            self.invalidate(path)
            raise
        self.evict(path)
        if stamp is not None:
            self._caches.stats.put(self._owner, Entry(stat, stamp))
        return stat

    def _source(self, entry: Entry, head: Range | None = None) -> ReadAhead:
        file = self._caches.blocks.file(self._owner, entry) if head is None else head.file
        return ReadAhead(self, self.full_stat, entry, file, head)

    def _remembering(self, stats: Generator[Stat, None, None]) -> Generator[Stat, None, None]:
        with closing(stats):
            yield from self._caches.stats.put_each(self._owner, stats, self._log.stamp())

    def _full_entry(self, path: str) -> Entry:
        """The cached one, or that of one request for all who ask meanwhile."""
        entry = self._caches.stats.get(self._owner, path)
        if entry is not None and not entry.partial:
            self.process.counters.add("stat_hits")
            return entry
        self.process.counters.add("stat_misses")
        return self._caches.stats.share(self._owner, path, "stat", partial(self._load_stat, path))

    def _load_stat(self, path: str, stamp: Stamp) -> Entry:
        stats = self._caches.stats
        entry = stats.get(self._owner, path)  # a request may have ended between the caller's miss and now
        if entry is None or entry.partial:
            try:
                entry = Entry(self.fresh_stat(path), stamp)
            except NotFoundError:
                stats.drop(self._owner, path)
                self.evict(path)
                raise
            stats.put(self._owner, entry)
        return entry

    def _load_head(self, path: str, start: int, stop: int, stamp: Stamp) -> tuple[Entry, Range | None]:
        stats, blocks = self._caches.stats, self._caches.blocks
        if (entry := stats.get(self._owner, path)) is not None:  # as in `_load_stat`
            return entry, None
        self.process.counters.add("stat_misses")
        stat, is_partial, data = self._downloader.head(path, start, stop)
        entry = Entry(stat, stamp, is_partial)
        head = blocks.add(blocks.file(self._owner, entry), Segment(start, start + len(data), data))
        stats.put(self._owner, entry)
        return entry, head

    def _load_version(self, file: CachedFile, _: Stamp) -> Stat:
        entry = file.entry
        if entry.partial:
            try:
                stat = self.stat_version(entry.stat.path, str(entry.stat.version))
            except OpError as error:
                if not isinstance(error, CancelledError):
                    self.invalidate(entry.stat.path)
                raise
            entry = file.entry = Entry(stat, entry.stamp)
            self._caches.stats.put(self._owner, entry)
        return entry.stat
