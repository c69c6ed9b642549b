"""The block cache: one byte budget for the process, shared by what is held and what is on its way.

It takes no lock. Every segment belongs to one version of one file, so a race between two threads can fetch a block
twice or drop it early, but cannot give a wrong byte.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol

from tffs._base.pool import Task, after_grace
from tffs._base.process import Process
from tffs._base.setup import setup_lock
from tffs._cache.invalidation import InvalidationLog
from tffs._cache.stat import Entry, Owner
from tffs._store.download import Piece
from tffs._store.source import Segment
from tffs.plugin import Stat

if TYPE_CHECKING:
    from tffs._cache.buffers import Buffers

Load = Callable[[Stat, int, int], Piece]

_BLOCKS_PER_UNIT = 16
_UNITS_PER_RANGE = 8
_UNITS_WITHOUT_BUDGET = 64  # room for read-ahead when nothing is to be retained
_SMALLEST_CHARGE = 2048  # about what a tiny file's bookkeeping weighs


class Scan(Protocol):
    """A sequential reader."""

    position: int

    def yield_share(self, idle_since: float) -> None:
        """Stop counting as a scan, unless it has read since this time."""


class Disk(Protocol):
    """The disk cache."""

    limit: int
    failed: bool


class CachedFile:
    """One version of one file. It lives as long as a reader or one of its ranges refers to it."""

    __slots__ = ("__weakref__", "blocks", "cache", "disk", "entry", "misses", "scans", "sequence")

    def __init__(self, cache: BlockCache, entry: Entry) -> None:
        self.cache = cache  # whose block size the indexes count in; `configure` gives the process another
        self.entry = entry
        self.sequence = entry.stamp.sequence  # at which it was last known to be the current version
        self.blocks: dict[int, Range] = {}
        self.disk: Disk | None = None  # which keeps it too
        self.misses = 0
        self.scans: set[Scan] = set()


class Range:
    """Neighbouring blocks that one request brings, and that are therefore counted and evicted together.

    Attributes:
        segment: the bytes, once they have arrived.
        fetch: the request, until then.
        waiters: how many readers are waiting for it.
        unread: how many of its bytes no reader has been given, once they have arrived.
    """

    __slots__ = (
        "__weakref__",
        "_first",
        "_given",
        "_last",
        "fetch",
        "file",
        "segment",
        "start",
        "stop",
        "unread",
        "waiters",
    )

    def __init__(self, file: CachedFile, start: int, stop: int) -> None:
        self.file, self.start, self.stop = file, start, stop
        self.segment: Segment | None = None
        self.fetch: Task[Segment] | None = None
        self.waiters = self.unread = self._given = 0
        self._first, self._last = stop, start

    def note_given(self, start: int, stop: int) -> None:
        """What counts as read is the sum of the reads, but no more than the stretch that they lie in."""
        stop = stop if stop < self.stop else self.stop
        self._first = start if start < self._first else self._first
        self._last = stop if stop > self._last else self._last
        self._given += stop - start
        unread = self.stop - self.start - min(self._given, self._last - self._first)
        self.file.cache.counts["bytes_unread"] += unread - self.unread
        self.unread = unread

    def is_safe_to_join(self) -> bool:
        return (fetch := self.fetch) is None or fetch.is_safe_to_join()


class BlockCache:
    """Sizes are counted in units of 16 blocks, which is 1 MiB by default. A file's first request is one unit."""

    def __init__(self, process: Process, log: InvalidationLog) -> None:
        self.budget, self.block_size = process.settings.cache_size, process.settings.block_size
        self.unit = self.block_size * _BLOCKS_PER_UNIT
        self.largest_range = self.unit * _UNITS_PER_RANGE
        self.capacity = self.budget or _UNITS_WITHOUT_BUDGET * self.unit
        self.size = 0
        self.scans: set[Scan] = set()
        self._buffers: Callable[[], Buffers | None] = lambda: None
        self._log, self._counters, self._pool = log, process.counters, process.pool
        self.counts = process.counters.counts
        self._files: weakref.WeakValueDictionary[tuple[Owner, str], CachedFile] = weakref.WeakValueDictionary()
        self._held: OrderedDict[Range, int] = OrderedDict()  # with each one's charge; the least recently read first
        self._incoming: dict[Range, int] = {}

    def retains(self, file: CachedFile) -> bool:
        """Whether the file is small enough to be worth keeping whole, beside the others that are being scanned."""
        size, disk = file.entry.stat.size, file.disk
        if disk is not None and size > self.largest_range and disk.limit >= self.budget and not disk.failed:
            return False  # the kernel holds one copy of it for all processes
        return size <= self.budget // max(4, len(self.scans) // max(1, len(file.scans)))

    def buffers(self) -> Buffers | None:
        """They are shared, and freed when the last scan lets go of them. None for a Python without ctypes."""
        if (buffers := self._buffers()) is None:
            with setup_lock, suppress(ImportError):
                from tffs._cache.buffers import Buffers

                self._buffers = weakref.ref(buffers := Buffers(self.largest_range))
        return buffers

    def holds(self, owner: Owner, path: str) -> bool:
        file = self._files.get((owner, path))
        return file is not None and bool(file.blocks)

    def lacks(self, file: CachedFile, start: int, stop: int) -> bool:
        """Whether no block of this range is held or on its way."""
        return file.blocks.keys().isdisjoint(self._indexes(start, stop))

    def file(self, owner: Owner, entry: Entry) -> CachedFile:
        """The blocks of that version. Those of any other version are dropped."""
        stat, log, now = entry.stat, self._log, self._log.stamp().sequence
        if log.changed(owner.scheme, stat.path, entry.stamp.sequence):
            return CachedFile(self, entry)  # for this reader alone: no later one finds it
        if (file := self._files.get((owner, stat.path))) is not None:
            known = file.entry.stat
            same = (known.version, known.size) == (stat.version, stat.size)
            if same and not log.changed(owner.scheme, stat.path, file.sequence):
                file.sequence = now
                if not entry.partial:
                    file.entry = entry
                return file
            self.empty(file)
        file = self._files[owner, stat.path] = CachedFile(self, entry)
        return file

    def drop(self, owner: Owner, path: str) -> None:
        if (file := self._files.pop((owner, path), None)) is not None:
            self.empty(file)

    def empty(self, file: CachedFile) -> None:
        for each in set(file.blocks.values()):
            self.discard(each)

    def clear(self) -> None:
        self._files = weakref.WeakValueDictionary()
        for each in [*self._held, *self._incoming]:
            self.discard(each)

    def discard(self, dropped: Range) -> None:
        """Take a range out of the cache. A reader that has it, or is waiting for it, still gets its bytes."""
        # No call separates the delete from the subtraction, so neither Ctrl-C nor another thread can.
        try:
            charge = self._held[dropped]
            del self._held[dropped]
            self.size -= charge
        except KeyError:
            self._incoming.pop(dropped, None)
        blocks = dropped.file.blocks
        for index in self._indexes(dropped.start, dropped.stop):
            if blocks.get(index) is dropped:
                blocks.pop(index, None)

    def add(self, file: CachedFile, segment: Segment) -> Range:
        """Keep the bytes that came with a file's first request."""
        added = Range(file, segment.start, segment.stop)
        added.segment, added.unread = segment, segment.stop - segment.start
        self.counts["misses"] += 1
        self.counts["bytes_unread"] += added.unread
        if segment.data and self._link(added) is added:
            self._keep(added)
        return added

    def demand(self, file: CachedFile, position: int, stop: int, load: Load) -> tuple[Range, bool]:
        """The range that has `position`, and whether it is new. A new one reaches up to `stop`, and is not started."""
        index = position // self.block_size
        found, new = file.blocks.get(index), False
        if found is not None and found.segment is not None:
            try:  # noqa: SIM105 - `suppress` would slow every hit down
                self._held.move_to_end(found)
            except KeyError:  # it is being evicted, and its bytes are still good
                pass
            self._counters.add("hits")
            return found, False
        if found is None or not found.is_safe_to_join():
            start = index * self.block_size
            end = next(self._gaps(file, start + self.block_size, stop), (0, 0))
            end_of_block = min(start + self.block_size, file.entry.stat.size)
            mine = self._prepare(file, start, end[1] if end[0] == end_of_block else end_of_block, load)
            found = self._claim(mine) if found is None else mine
            if found is not mine and not found.is_safe_to_join():  # another thread has just claimed the block
                found = mine = self._prepare(file, mine.start, mine.stop, load)
            new = found is mine
        self._counters.add("misses")
        return found, new

    def prefetch(self, file: CachedFile, start: int, stop: int, load: Load) -> list[Range] | None:
        """Fetch the missing blocks of a range in the background. None means that the budget has no room for it."""
        if sum(self._incoming.values()) + stop - start > self.capacity:
            return None
        started = []
        for gap in list(self._gaps(file, start, stop)):
            mine = self._prepare(file, *gap, load)
            if self._claim(mine) is mine:
                self.start(mine)
                started.append(mine)
        return started

    def start(self, wanted: Range) -> None:
        if (fetch := wanted.fetch) is not None:
            self._pool.start(fetch)

    def wait(self, wanted: Range) -> Segment:
        """Raises CancelledError if another reader has stopped the fetch, and the range must be asked for again."""
        fetch = wanted.fetch
        if wanted.segment is not None:
            return wanted.segment
        assert fetch is not None
        wanted.waiters += 1
        try:
            return fetch.result()
        finally:
            wanted.waiters -= 1
            self.abandon(wanted)

    def abandon(self, unwanted: Range) -> None:
        """Stop a fetch that has not succeeded, unless a reader is waiting for it."""
        fetch = unwanted.fetch
        if fetch is not None and unwanted.segment is None and (fetch.done or not unwanted.waiters):
            self.discard(unwanted)
            fetch.stop()

    def dismiss(self, unwanted: Range) -> None:
        """As `abandon`, but a healthy fetch may end first, since another reader may well want its bytes."""
        if unwanted.fetch is not None:
            after_grace(unwanted, self.abandon)

    def _indexes(self, start: int, stop: int) -> range:
        return range(start // self.block_size, -(-stop // self.block_size))

    def _gaps(self, file: CachedFile, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The runs of blocks in a range that are neither held nor on their way."""
        size = file.entry.stat.size
        indexes, run = self._indexes(start, min(stop, size)), None
        for index in indexes:
            if index not in file.blocks:
                run = index if run is None else run
            elif run is not None:
                yield run * self.block_size, index * self.block_size
                run = None
        if run is not None:
            yield run * self.block_size, min(indexes.stop * self.block_size, size)

    def _prepare(self, file: CachedFile, start: int, stop: int, load: Load) -> Range:
        wanted = Range(file, start, stop)
        wanted.fetch = Task(partial(self._fetch, wanted, load), shared=True)
        return wanted

    def _claim(self, wanted: Range) -> Range:
        """Make it the range on its way for its blocks. If another thread was first, return that thread's."""
        found = self._link(wanted)
        if found is wanted:
            self._incoming[wanted] = wanted.stop - wanted.start
            self._make_room()
        elif wanted.fetch is not None:
            wanted.fetch.cancel()
        return found

    def _link(self, added: Range) -> Range:
        blocks, indexes = added.file.blocks, self._indexes(added.start, added.stop)
        found = blocks.setdefault(indexes[0], added)
        for index in indexes[1:] if found is added else ():
            blocks.setdefault(index, added)
        return found

    def _fetch(self, wanted: Range, load: Load) -> Segment:
        try:
            data = load(wanted.file.entry.stat, wanted.start, wanted.stop)
        except BaseException:
            self.discard(wanted)
            raise
        wanted.unread = wanted.stop - wanted.start
        self.counts["bytes_unread"] += wanted.unread
        segment = wanted.segment = Segment(wanted.start, wanted.stop, data)
        wanted.fetch = None
        self._incoming.pop(wanted, None)
        if wanted.file.blocks.get(wanted.start // self.block_size) is wanted:  # or the file was emptied meanwhile
            self._keep(wanted)
        return segment

    def _keep(self, arrived: Range) -> None:
        charge = max(arrived.stop - arrived.start, min(_SMALLEST_CHARGE, self.block_size))
        if charge > self.capacity:
            self.discard(arrived)
            return
        self._make_room(charge)
        self._held[arrived] = charge
        self.size += charge

    def _make_room(self, wanted: int = 0) -> None:
        room = self.capacity - sum(self._incoming.values()) - wanted
        while self.size > room:
            try:
                oldest = next(iter(self._held))
            except StopIteration:
                return
            except RuntimeError:  # another thread changed the order just then
                continue
            self.discard(oldest)
