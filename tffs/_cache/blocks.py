"""The block cache: one byte budget for the process, shared by what is held and what is on its way."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Protocol

from tffs._base.counters import Counters
from tffs._base.pool import Pool, Task
from tffs._cache.changes import Changes
from tffs._cache.lru import Lru
from tffs.plugin import Download, Stat

if TYPE_CHECKING:
    from tffs._cache.stat import Entry
    from tffs._store.store import Store

_BLOCKS_PER_SEGMENT = 16
_SEGMENTS_WITHOUT_BUDGET = 64  # room for read-ahead when nothing is to be retained
_SMALLEST_CHARGE = 2048  # about what a tiny file's bookkeeping weighs


class Scanner(Protocol):
    position: int


class CachedFile:
    """One version of one file. It lives as long as a reader, a fetch or a segment refers to it."""

    __slots__ = ("__weakref__", "blocks", "cache", "entry", "full_stat", "misses", "scanners", "stat", "store", "tick")

    def __init__(self, cache: BlockCache, store: Store, entry: Entry) -> None:
        self.cache = cache  # whose block size the indexes count in; `configure` gives the process another
        self.store = store
        self.entry = entry
        self.stat = entry.stat
        self.tick = entry.ticket.tick
        self.blocks: dict[int, Segment | Fetch] = {}
        self.misses = 0
        self.scanners: set[Scanner] = set()
        self.full_stat: Task[Stat] | None = None


class Segment:
    """Neighbouring blocks that arrived as one bytes object, and so are counted and evicted together."""

    __slots__ = ("data", "file", "start", "stop")

    def __init__(self, file: CachedFile | None, start: int, data: bytes) -> None:
        self.file = file
        self.start = start
        self.stop = start + len(data)
        self.data = data


class Fetch:
    """One request for the blocks in [start, stop). `start` advances as they land."""

    __slots__ = ("cancelled", "file", "start", "stop", "task", "waiters")
    task: Task[None]

    def __init__(self, file: CachedFile, start: int, stop: int) -> None:
        self.file = file
        self.start = start
        self.stop = stop
        self.waiters: list[Waiter] = []
        self.cancelled = False  # it stops at its next segment, unless someone is waiting for it


class Waiter:
    """A reader's claim on one block of a fetch. The segment is handed over directly, whether or not it is kept."""

    __slots__ = ("answered", "arrived", "error", "fetch", "first", "position", "segment")

    def __init__(self, fetch: Fetch, position: int, first: bool) -> None:
        self.fetch = fetch
        self.position = position
        self.first = first  # nobody had asked for this block
        self.segment: Segment | None = None
        self.error: Exception | None = None
        self.answered = False
        self.arrived = threading.Lock()
        self.arrived.acquire()

    def answer(self, segment: Segment | None, error: Exception | None) -> None:
        if not self.answered:
            self.answered, self.segment, self.error = True, segment, error
            self.arrived.release()

    def wait(self) -> Segment | None:
        """None means that the fetch was interrupted, and the reader should ask again."""
        fetch = self.fetch
        try:
            fetch.task.help()
        except BaseException:
            if fetch.task.failed:  # it ran on this thread, and the interrupt may have kept it from tidying up
                fetch.file.cache.end(fetch, None)
            raise
        self.arrived.acquire()
        if self.error is not None:
            raise self.error
        return self.segment


class BlockCache:
    def __init__(self, budget: int, block_size: int, changes: Changes, counters: Counters, pool: Pool) -> None:
        self.budget = budget
        self.block_size = block_size
        self.segment_size = block_size * _BLOCKS_PER_SEGMENT
        self.capacity = budget or _SEGMENTS_WITHOUT_BUDGET * self.segment_size
        self.scanners: set[Scanner] = set()  # sequential readers; changed without the mutex, since finalizers do it
        self._changes = changes
        self._counters = counters
        self._pool = pool
        self._lock = threading.Lock()
        smallest = min(_SMALLEST_CHARGE, block_size)
        self._segments: Lru[Segment, int] = Lru(self.capacity, getsizeof=partial(max, smallest))
        self._files: weakref.WeakValueDictionary[tuple[Store, str], CachedFile] = weakref.WeakValueDictionary()
        self._incoming = 0

    @property
    def size(self) -> int:
        return int(self._segments.currsize)

    def retains(self, file: CachedFile) -> bool:
        """Whether the file is small enough to be worth keeping whole, beside the others that are being scanned."""
        return file.stat.size <= self.budget // max(4, len(self.scanners) // max(1, len(file.scanners)))

    def holds(self, store: Store, path: str) -> bool:
        file = self._files.get((store, path))
        return file is not None and bool(file.blocks)

    def file(self, store: Store, entry: Entry) -> CachedFile:
        """The blocks of that version. Those of any other version go."""
        stat, key = entry.stat, (store, entry.stat.path)
        with self._lock:
            now = self._changes.ticket().tick
            if self._changes.since(store.scheme, stat.path, entry.ticket.tick):
                return CachedFile(self, store, entry)  # for this reader alone: no later one finds it
            file = self._files.get(key)
            if file is not None:
                same = (file.stat.version, file.stat.size) == (stat.version, stat.size)
                if same and not self._changes.since(store.scheme, stat.path, file.tick):
                    file.tick = now
                    if not entry.abridged:
                        file.entry, file.stat = entry, stat
                    return file
                self._empty(file)
            file = self._files[key] = CachedFile(self, store, entry)
            return file

    def forget(self, store: Store, path: str) -> None:
        with self._lock:
            file = self._files.pop((store, path), None)
            if file is not None:
                self._empty(file)

    def empty(self, file: CachedFile) -> None:
        with self._lock:
            self._empty(file)

    def discard(self, segment: Segment) -> None:
        with self._lock:
            if self._segments.pop(segment, None) is not None:
                self._unlink(segment)

    def clear(self) -> None:
        with self._lock:
            for file in [*self._files.values(), *(segment.file for segment in self._segments)]:
                if file is not None:
                    file.blocks.clear()
            self._files.clear()
            self._segments.clear()

    def demand(self, file: CachedFile, position: int, stop: int, *, last: bool) -> Segment | Waiter:
        """The segment at `position`, or a claim on it. A miss fetches its missing neighbours up to `stop` too.

        With `last`, the reader has nothing further to ask for, and makes a short request itself when it waits.
        """
        with self._lock:
            found = file.blocks.get(position // self.block_size)
            if isinstance(found, Segment):
                try:  # noqa: SIM105 - `suppress` would slow every hit down
                    self._segments[found]  # a hit counts as a read
                except KeyError:  # an interrupt came in the middle of its eviction; the bytes are still good
                    pass
                result: Segment | Waiter = found
            else:
                fetch = found or self._claim(file, *next(self._gaps(file, position, stop)))
                result = Waiter(fetch, position, first=found is None)
                fetch.waiters.append(result)
        self._counters.add("hits" if result is found else "misses")
        if isinstance(result, Waiter) and result.first:
            fetch = result.fetch
            if not (last and fetch.stop >= stop and fetch.stop - fetch.start <= self.segment_size):
                self._pool.start(fetch.task)
        return result

    def prefetch(self, file: CachedFile, start: int, stop: int) -> list[Fetch] | None:
        """Fetch the missing blocks of a range in the background. None means that the budget has no room for it."""
        with self._lock:
            if self._incoming + stop - start > self.capacity:
                return None
            fetches = [self._claim(file, *gap) for gap in list(self._gaps(file, start, stop))]
        for fetch in fetches:
            self._pool.start(fetch.task)
        return fetches

    def adopt(self, file: CachedFile, start: int, stop: int, download: Download) -> Segment | None:
        """Take the body of a file's first request: at once if it is the whole file, else in the background."""
        if start == 0 and stop == file.stat.size <= self.segment_size:
            segment = Segment(file, 0, b"".join(file.store.body(file.stat, 0, stop, download)))
            with self._lock:
                if segment.data and not file.blocks:
                    self._keep(segment)
            self._counters.add("misses")
            return segment
        with self._lock:
            wanted = start < stop and next(self._gaps(file, start, stop), None) == (start, stop)
            fetch = self._claim(file, start, stop, download) if wanted else None
        if fetch is None:
            file.store.close(download)
        else:
            self._pool.start(fetch.task)
        return None

    def end(self, fetch: Fetch, failure: Exception | None) -> None:
        """Give up what a fetch has not delivered, and wake whoever waits for it. May be repeated."""
        with self._lock:
            self._release(fetch, fetch.stop)
            for waiter in fetch.waiters:
                waiter.answer(None, failure)
            fetch.waiters.clear()

    def _indexes(self, start: int, stop: int) -> range:
        return range(start // self.block_size, -(-stop // self.block_size))

    def _gaps(self, file: CachedFile, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The runs of blocks in a range that are neither held nor on their way."""
        indexes, run = self._indexes(start, min(stop, file.stat.size)), None
        for index in indexes:
            if index not in file.blocks:
                run = index if run is None else run
            elif run is not None:
                yield run * self.block_size, index * self.block_size
                run = None
        if run is not None:
            yield run * self.block_size, min(indexes.stop * self.block_size, file.stat.size)

    def _claim(self, file: CachedFile, start: int, stop: int, download: Download | None = None) -> Fetch:
        fetch = Fetch(file, start, stop)
        fetch.task = Task(partial(self._run, fetch, download))
        self._incoming += stop - start
        file.blocks.update(dict.fromkeys(self._indexes(start, stop), fetch))
        self._make_room(0)
        return fetch

    def _run(self, fetch: Fetch, download: Download | None) -> None:
        file, failure = fetch.file, None
        try:
            if download is not None or not self._unwanted(fetch):
                with closing(file.store.body(file.stat, fetch.start, fetch.stop, download)) as body:
                    for data in _aligned(body, self.block_size, self.segment_size):
                        self._land(fetch, Segment(file, fetch.start, data))
                        if fetch.start < fetch.stop and self._unwanted(fetch):
                            break
        except Exception as error:
            failure = error
        finally:
            self.end(fetch, failure)

    def _unwanted(self, fetch: Fetch) -> bool:
        return fetch.cancelled and not fetch.waiters

    def _land(self, fetch: Fetch, segment: Segment) -> None:
        with self._lock:
            if self._release(fetch, segment.stop):
                self._keep(segment)
            for waiter in [waiter for waiter in fetch.waiters if waiter.position < segment.stop]:
                waiter.answer(segment, None)
                fetch.waiters.remove(waiter)

    def _release(self, fetch: Fetch, stop: int) -> bool:
        """Give up a fetch's claim as far as `stop`. False if the file was emptied since the claim was made."""
        blocks, claimed = fetch.file.blocks, False
        for index in self._indexes(fetch.start, stop):
            if blocks.get(index) is fetch:
                del blocks[index]
                claimed = True
        self._incoming -= stop - fetch.start
        fetch.start = stop
        return claimed

    def _keep(self, segment: Segment) -> None:
        charge = int(self._segments.getsizeof(len(segment.data)))
        if segment.file is not None and charge <= self.capacity:
            self._make_room(charge)
            self._segments[segment] = charge
            segment.file.blocks.update(dict.fromkeys(self._indexes(segment.start, segment.stop), segment))

    def _make_room(self, wanted: int) -> None:
        while self._segments and self._segments.currsize + self._incoming + wanted > self.capacity:
            self._unlink(self._segments.popitem()[0])

    def _unlink(self, segment: Segment) -> None:
        if segment.file is not None:
            for index in self._indexes(segment.start, segment.stop):
                segment.file.blocks.pop(index, None)

    def _empty(self, file: CachedFile) -> None:
        for held in set(file.blocks.values()):
            if isinstance(held, Segment):
                self._segments.pop(held, None)
        file.blocks.clear()


def _aligned(pieces: Iterable[bytes], block: int, largest: int) -> Iterator[bytes]:
    """The same bytes as segments: whole blocks, but for the last. A piece that already is one is not copied."""
    pending = bytearray()
    for piece in pieces:
        if not pending and 0 < len(piece) <= largest and len(piece) % block == 0:
            yield piece
            continue
        pending += piece
        while len(pending) >= largest:
            yield bytes(memoryview(pending)[:largest])
            del pending[:largest]
    if pending:
        yield bytes(pending)
