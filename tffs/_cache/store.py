"""The one way into the caches: a remote store whose reads fill them, and whose changes invalidate them."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from tffs._base import uri
from tffs._base.process import Process
from tffs._base.setup import setup_lock
from tffs._cache.blocks import BlockCache, CachedFile, Range
from tffs._cache.invalidation import InvalidationLog, Stamp
from tffs._cache.readahead import ReadAhead
from tffs._cache.stat import Entry, Owner, StatCache, VersionOwner
from tffs._store.calls import Call, Calls
from tffs._store.download import Piece
from tffs._store.pipeline import ReadPipeline, SentRead
from tffs._store.source import Segment, Source
from tffs._store.store import Store
from tffs.errors import CancelledError, FileChangedError, NotFoundError, OpError, PluginError
from tffs.plugin import CreateOptions, Driver, ListOptions, Stat

if TYPE_CHECKING:
    from tffs._cache.disk.cache import DiskCache
    from tffs._cache.disk.tier import DiskTier

_T = TypeVar("_T")

_EVERYTHING = ListOptions()


class _Caches:
    """What all remote stores of a process share."""

    def __init__(self, process: Process) -> None:
        self.log = InvalidationLog()
        self._disks: dict[str, DiskCache] = {}  # kept for good, since to close one would drop a later one's locks
        self.renew(process)

    def renew(self, process: Process) -> None:
        self.stats = StatCache(process.settings.stat_cache_entries, self.log)
        self.renewed = self.log.stamp().sequence
        self.disk = self._open_disk(process.settings.disk_cache, process.settings.disk_cache_size)
        self.blocks = BlockCache(process, self.log)

    def _open_disk(self, path: str | None, limit: int) -> DiskCache | None:
        if path is None or not limit:
            return None
        with setup_lock:
            if os.name != "posix":
                from tffs._base.log import log

                log.warning("disk_cache is ignored, since it needs the file locks of Linux or macOS")
                return None
            from tffs._cache.disk.tier import DiskCache

            if (path := os.path.realpath(path)) not in self._disks:
                self._disks[path] = DiskCache(path, limit)
            self._disks[path].resize(limit)
            return self._disks[path]


class _WholeFile(Source):
    """A small file, which its first request has brought whole and with its checksum."""

    def __init__(self, store: Store, entry: Entry, head: Range) -> None:
        self.stat, self.partial, self._held = entry.stat, entry.partial, head.segment
        self._store, self._read, self._head = store, store.read, head

    def segment(self, position: int, stop: int) -> Segment:
        head = self._head
        if head.unread:
            head.note_given(position, stop)
        return self._held or super().segment(position, stop)

    def checksum(self) -> int | None:
        return self.stat.crc32c

    def discard(self) -> None:
        self._store.invalidate(self.stat.path)


class CachedStore(Store):
    """Overrides each method of `Store` that the caches have a part in, and calls it for the rest of the work."""

    def __init__(self, driver: Driver, calls: Calls, driver_settings: Mapping[str, Any]) -> None:
        super().__init__(driver, calls)
        self._caches = calls.process.attached(_Caches)
        self._log, self._counts = self._caches.log, calls.counts
        self._owner = Owner(self.scheme, self.settings.stat_ttl, _immutable_paths(self, driver))
        self._driver_settings = driver_settings
        self._tier: tuple[DiskCache | None, DiskTier | None] = None, None

    @property
    def uses_disk(self) -> bool:
        return self._disk() is not None

    @staticmethod
    def disk_cache(process: Process) -> DiskCache | None:
        return process.attached(_Caches).disk

    @staticmethod
    def cached_bytes(process: Process) -> int:
        return process.attached(_Caches).blocks.size

    @staticmethod
    def invalidate_all(process: Process) -> None:
        """Empty the caches in memory, and size all by the process's present settings."""
        caches = process.attached(_Caches)
        caches.log.record_all()
        caches.blocks.clear()
        caches.renew(process)

    def invalidate(self, path: str) -> None:
        self._log.record(self.scheme, path)
        self._drop_cached(path)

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

    def named_version(self, path: str, version: str) -> Stat:
        stats, owner = self._caches.stats, VersionOwner.of(self._owner, version)
        if (entry := stats.get(owner, path)) is not None:
            self._counts["stat_hits"] += 1
            return entry.stat
        self._counts["stat_misses"] += 1
        entry = stats.share(owner, path, "stat", lambda stamp: Entry(self.stat_version(path, version), stamp))
        stats.put(owner, entry)
        return entry.stat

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
            self._counts["stat_hits"] += 1
            return self._source(entry)
        if owner.immutable and (disk := self._disk()) and (found := disk.open(path, start, stop)):
            return disk.source(found[0], partial(self._read_ahead, found[0], None), True, found[1])
        if stop == start or blocks.holds(owner, path):
            return self._source(self._full_entry(path))
        start -= start % blocks.block_size
        stop = start + blocks.unit if stop is None else min(start + blocks.unit, stop + -stop % blocks.block_size)
        return self._opened(*stats.share(owner, path, (start, stop), partial(self._load_head, path, start, stop)))

    def needs_first_request(self, path: str) -> bool:
        """Whether reading the file would begin with a request that `send_first_request` can make."""
        caches, owner = self._caches, self._owner
        if caches.disk is not None or path.endswith("/") or caches.blocks.holds(owner, path):
            return False
        entry = caches.stats.get(owner, path)
        return entry is None or 0 < entry.stat.size <= caches.blocks.unit

    def send_first_request(self, pipeline: ReadPipeline, path: str) -> SentRead | None:
        return pipeline.send(path, self._caches.blocks.unit, self._log.stamp())

    def open_sent(self, sent: SentRead) -> Source:
        """As `open_current`, from a first request that has ended."""
        known = self._caches.stats.get(self._owner, sent.path)
        self._counts["stat_hits" if known else "stat_misses"] += 1
        stat, is_partial, data = self._downloader.head(sent.path, 0, sent.stop, sent)
        is_known = known is not None and known.stat.version == stat.version and known.stat.crc32c is not None
        return self._opened(
            *self._keep_head(known if known and is_known else Entry(stat, sent.stamp, is_partial), 0, data)
        )

    def open_version(self, stat: Stat, *, partial: bool = False) -> Source:
        # This version may be outdated. Mark it expired, so that the stat cache rejects it.
        return self._source(Entry(stat, self._log.stamp()._replace(time=-math.inf), partial))

    def read(self, stat: Stat, start: int, stop: int, into: memoryview | None = None) -> Piece:
        try:
            if disk := self._disk_for(stat):
                return disk.read(stat, start, stop, into)
            return self.read_range(stat, start, stop, into)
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

    def rename_tree(self, source: str, target: str) -> None:
        try:
            super().rename_tree(source, target)
        finally:
            self.invalidate_tree(source)
            self.invalidate_tree(target)

    def delete_many(self, files: Sequence[Stat]) -> dict[str, OpError]:
        try:
            return super().delete_many(files)
        finally:
            for file in files:
                self.invalidate(file.path)

    def _change(self, call: Call[_T], find_result: Callable[[], _T | None]) -> _T:
        try:
            return super()._change(call, find_result)
        finally:
            self.invalidate(call.path)

    def _publish(self, call: Call[Stat], *args: Any, **options: Any) -> Stat:
        path, sent = call.path, self._log.stamp()
        try:
            stat = super()._publish(call, *args, **options)
            stamp = self._log.record_commit(self.scheme, path, sent)
        except BaseException:
            self.invalidate(path)
            raise
        self._drop_cached(path)
        if stamp is not None:
            self._caches.stats.put(self._owner, Entry(stat, stamp))
        return stat

    def _drop_cached(self, path: str) -> None:
        self.evict(path)
        if disk := self._disk():
            disk.files.invalidate(path)

    def _disk(self) -> DiskTier | None:
        """This store's part of the disk cache, if that is on and the store can be told from others."""
        if (cache := self._caches.disk) is None:
            return None
        if self._tier[0] is not cache:
            from tffs._cache.disk.tier import tier_for  # loaded with the cache, under the setup lock

            stated = partial(self._calls.direct, None, self._driver.cache_identity)
            guess = self._errors.plugin, self._driver_settings
            self._tier = cache, tier_for(cache, self, self._owner, self._caches, stated, guess)
        return self._tier[1]

    def _owner_of(self, stat: Stat) -> Owner:
        return self._owner if stat.deleted_ns is None else VersionOwner.of(self._owner, stat.version)

    def _disk_for(self, stat: Stat) -> DiskTier | None:
        disk = self._disk()
        return disk if disk is None or stat.deleted_ns is None else disk.of_version(self._owner_of(stat), stat)

    def _source(self, entry: Entry, head: Range | None = None) -> Source:
        if disk := self._disk_for(entry.stat):
            direct = head is None and not self._caches.blocks.holds(self._owner_of(entry.stat), entry.stat.path)
            return disk.source(entry, partial(self._read_ahead, entry, head), direct, None)
        return self._read_ahead(entry, head)

    def _read_ahead(self, entry: Entry, head: Range | None) -> ReadAhead:
        file = self._caches.blocks.file(self._owner_of(entry.stat), entry) if head is None else head.file
        if disk := self._disk_for(entry.stat):
            disk.note_opened(file)
        return ReadAhead(self, self.full_stat, entry, file, head)

    def _remembering(self, stats: Generator[Stat, None, None]) -> Generator[Stat, None, None]:
        with closing(stats):
            yield from self._caches.stats.put_each(self._owner, stats, self._log.stamp())

    def _full_entry(self, path: str) -> Entry:
        """The cached one, or that of one request for all who ask meanwhile."""
        entry = self._caches.stats.get(self._owner, path)
        if entry is not None and not entry.partial:
            self._counts["stat_hits"] += 1
            return entry
        self._counts["stat_misses"] += 1
        return self._caches.stats.share(self._owner, path, "stat", partial(self._load_stat, path))

    def _load_stat(self, path: str, stamp: Stamp) -> Entry:
        stats = self._caches.stats
        entry = stats.get(self._owner, path)  # a request may have ended between the caller's miss and now
        if entry is None or entry.partial:
            try:
                disk, ask = self._disk(), partial(self.fresh_stat, path)
                entry = Entry(disk.stat(path, None, ask) if disk else ask(), stamp)
            except NotFoundError:
                stats.drop(self._owner, path)
                self._drop_cached(path)
                raise
            stats.put(self._owner, entry)
        return entry

    def _load_head(self, path: str, start: int, stop: int, stamp: Stamp) -> tuple[Entry, Range | None]:
        if (entry := self._caches.stats.get(self._owner, path)) is not None:  # as in `_load_stat`
            return entry, None
        self._counts["stat_misses"] += 1
        disk = self._disk()
        if (found := (disk or self._downloader).head(path, start, stop)) is None:
            return self._load_stat(path, stamp), None  # some version is on disk: ask only whether it is the current one
        stat, is_partial, data = found
        return self._keep_head(Entry(stat, stamp, is_partial), start, data)

    def _keep_head(self, entry: Entry, start: int, data: Piece) -> tuple[Entry, Range]:
        blocks = self._caches.blocks
        head = blocks.add(blocks.file(self._owner, entry), Segment(start, start + len(data), data))
        self._caches.stats.put(self._owner, entry)
        return entry, head

    def _opened(self, entry: Entry, head: Range | None) -> Source:
        whole = head is not None and head.stop - head.start == entry.stat.size and entry.stat.crc32c is not None
        return _WholeFile(self, entry, head) if head and whole else self._source(entry, head)

    def _load_version(self, file: CachedFile, _: Stamp) -> Stat:
        entry = file.entry
        if entry.partial:
            path, version = entry.stat.path, str(entry.stat.version)
            try:
                disk, ask = self._disk(), partial(self.stat_version, path, version)
                stat = disk.stat(path, version, ask) if disk else ask()
            except OpError as error:
                if not isinstance(error, CancelledError):
                    self.invalidate(path)
                raise
            entry = file.entry = Entry(stat, entry.stamp)
            self._caches.stats.put(self._owner, entry)
        return entry.stat


def _immutable_paths(store: Store, driver: Driver) -> tuple[str, ...]:
    """A prefix names a file or a directory, so `data` is not `data2`. With a final `*` it is any start of a name."""
    schemes = store.scheme, *driver.aliases
    paths = [path for scheme, path in map(uri.split, store.settings.immutable) if uri.meant(scheme) in schemes]
    return tuple(path.rstrip("*") if path.endswith("*") else uri.as_directory(path) for path in paths)
