"""What one reader of a remote file asks the block cache for: its first request, its misses, and the bytes ahead."""

from __future__ import annotations

from collections import deque
from functools import partial

from tffs._base.pool import Task
from tffs._base.settings import KIB
from tffs._cache.blocks import CachedFile, Fetch, Segment
from tffs._cache.changes import Ticket
from tffs._cache.stat import Entry
from tffs._cache.strides import Strides
from tffs._store.store import Store
from tffs.errors import OpError
from tffs.plugin import Stat

BUFFER = 32 * KIB  # of the BufferedReader above; small, since it hides the size that the caller asked for

_GROWTH = 8  # the window, as a multiple of the bytes read in sequence
_WINDOW_SEGMENTS = 96
_RANGES_PER_WINDOW = 12
_FEWEST_RANGES = 2
_RANGE_SEGMENTS = 8
_MISSES_PER_DOUBLING = 4
_READS_ON_TRUST = 4  # for which a refill is expected though none has been seen


class ReadAhead:
    """Serves one thread at a time."""

    def __init__(self, store: Store, entry: Entry, head: Segment | None = None, file: CachedFile | None = None) -> None:
        self._file = file or store.process.blocks.file(store, entry)
        self._cache = self._file.cache
        self._held = head
        self._fetches: deque[Fetch] = deque()  # those that a seek cancels
        self._frontier = 0  # everything from the reader up to here has been asked for
        self._window = 0  # how far beyond a read to fetch; 0 unless this is a scan
        self._run = 0  # bytes read in sequence
        self._from_start = True  # the run began at byte 0
        self._slack = 0  # the refill that BufferedReader will ask for after this read
        self._reads = 0
        self._refilled = False  # a caller whose reads are all whole buffers never causes one
        self._strides: Strides | None = None
        self._foreseen: list[tuple[int, int]] = []
        self._last_size = 0
        self._next = 0  # where a read in sequence would start; 0 until `begin` has seen one
        self.position = 0
        self.entry = entry

    @classmethod
    def open(cls, store: Store, path: str, start: int, stop: int | None) -> ReadAhead:
        """Learn a file's size and version: from the cache, or from the reply to a read of about [start, stop)."""
        stats, blocks = store.process.stats, store.process.blocks
        entry = stats.get(store, path)
        if entry is not None:
            store.process.counters.add("stat_hits")
            return cls(store, entry)
        if stop == start or blocks.holds(store, path):
            return cls(store, stats.entry(store, path))
        start -= start % blocks.block_size
        largest = start + blocks.segment_size
        stop = largest if stop is None else min(largest, stop + -stop % blocks.block_size)
        return cls(store, *stats.share(store, path, (start, stop), partial(_first_request, store, path, start, stop)))

    def begin(self, start: int, stop: int) -> None:
        """Take note of a stream's next read, to tell a scan from random access."""
        cache, size, skipped = self._cache, stop - start, start - self._next
        self._reads += 1
        if size == BUFFER and not skipped:
            self._refilled, self._slack = True, 0
        else:
            self._slack = BUFFER if size >= BUFFER and (self._refilled or self._reads <= _READS_ON_TRUST) else 0
        if skipped > cache.block_size:  # a scan survives its skips while it reads more than it leaves out
            self._run = (min(self._run, self.limit()) if self._window else 0) - skipped
        if start == 0 or not self._next or self._run < 0 or skipped < -cache.segment_size:
            self._begin_run(start, stop)
            skipped = 0
        # BufferedReader splits one large read into a direct part and a refill, which is no sign of a scan.
        is_refill = size <= BUFFER < self._last_size
        if not is_refill:
            # A reader that came straight from byte 0 is trusted with the read that it has yet to make.
            window = _GROWTH * (self._run + size if self._from_start and not skipped else self._run)
            self._window = window if window >= cache.segment_size else 0
        self._run += max(0, stop - max(start, self._next))
        self._next, self._last_size = max(stop, self._next), size
        if self._window:
            self._join()

    def segment(self, position: int, stop: int) -> Segment:
        """The segment at `position`, for a read that goes on to `stop`."""
        cache, file, held = self._cache, self._file, self._held
        self.position = position
        if held is not None and held.start <= position < held.stop:
            self._plan(max(position, held.stop), stop)
            self._let_go(held)
            return held
        while True:
            end = min(self._first_stop(position, stop), file.stat.size)
            found = cache.demand(file, position, end, last=end >= min(stop + self._window, file.stat.size))
            if not isinstance(found, Segment) and found.first:
                self._frontier = found.fetch.stop
                self._widen(position)
            self._plan(position + 1, stop)
            self._fetch_foreseen()
            segment = found if isinstance(found, Segment) else found.wait()
            if segment is not None:
                self._held = segment
                self._let_go(segment)
                return segment

    def prefetch(self, start: int, stop: int) -> None:
        """Begin fetching a range that will be read soon."""
        step = self._step(stop - start)
        for offset in range(start - start % self._cache.block_size, stop, step):
            self._fetches.extend(self._cache.prefetch(self._file, offset, min(offset + step, stop)) or ())

    def limit(self) -> int:
        """How far ahead this reader may fetch: sequential readers share half of the budget."""
        cache = self._cache
        return min(_WINDOW_SEGMENTS * cache.segment_size, cache.capacity // 2 // max(1, len(cache.scanners)))

    def expect_checksum(self) -> Task[Stat] | None:
        """Ask for the checksum beside the body, if the reply to the read did not have it."""
        file = self._file
        task, entry = file.full_stat, file.entry  # read once: other readers of the file change both
        if task is None and entry.abridged and entry.stat.crc32c is None:
            task = file.full_stat = file.store.process.pool.submit(partial(_full_stat, file.store, entry))
        return task

    def checksum(self) -> int | None:
        file, task = self._file, self.expect_checksum()
        known = file.entry.stat.crc32c
        if known is not None or task is None:
            return known
        try:
            return task.result().crc32c
        except BaseException:
            file.full_stat = None
            raise

    def distrust(self) -> None:
        """Drop the file's blocks: some of them are corrupt."""
        self._held = None
        self._cache.empty(self._file)
        self._file.store.forget(self._file.stat.path)

    def close(self) -> None:
        """Stop reading ahead. Takes no lock, since a finalizer may call it at any moment."""
        self._cache.scanners.discard(self)
        self._file.scanners.discard(self)
        while self._fetches:
            self._fetches.pop().cancelled = True
        self._frontier = self._window = self._run = self._last_size = 0

    def _begin_run(self, start: int, stop: int) -> None:
        """Start afresh, with the first read after an open or a seek."""
        self.close()
        self._from_start, self._next = start == 0, start
        if start:
            self._strides = self._strides or Strides()
            self._foreseen = self._strides.foresee(start, stop + self._slack)

    def _join(self) -> None:
        """Count among the scans that share the budget, for as long as there is more to fetch."""
        if self._next < self._file.stat.size or self._last_size > self._cache.segment_size:
            self._cache.scanners.add(self)
            self._file.scanners.add(self)
        else:
            self._cache.scanners.discard(self)

    def _step(self, span: int) -> int:
        """The size of each request, when `span` bytes are fetched as parallel ranges."""
        # Many scans at once fill the link between them, and fewer requests then cost less.
        ranges = max(_FEWEST_RANGES, _RANGES_PER_WINDOW // max(1, len(self._cache.scanners)))
        segments = min(span, self.limit()) // ranges // self._cache.segment_size
        return self._cache.segment_size * max(1, min(segments, _RANGE_SEGMENTS))

    def _first_stop(self, position: int, stop: int) -> int:
        """Where the request for a missing block ends."""
        start = position - position % self._cache.block_size
        end = start + self._step(stop + self._window - position)
        return end if self._window or (position == 0 and self._next) else min(end, stop + self._slack)

    def _plan(self, start: int, stop: int) -> None:
        """Ask for the rest of this read and for the window beyond it, in parallel ranges, up to the limit."""
        cache, size = self._cache, self._file.stat.size
        goal = min(size, stop + max(self._window, self._slack))
        start = max(self._frontier, start + -start % cache.block_size)
        if start >= goal:
            return
        step, edge = self._step(goal - self.position), self.position + self.limit()
        while self._fetches and self._fetches[0].task.done:
            self._fetches.popleft()
        while start < goal:
            if self._window:  # whole ranges that end on a segment, even beyond the goal: the scan will get there
                end = min(size, start - start % cache.segment_size + step)
            else:
                end = min(size, start + step, goal + -goal % cache.block_size)
            if end > edge or (fetches := cache.prefetch(self._file, start, end)) is None:
                break
            self._fetches.extend(fetches)
            start = self._frontier = end

    def _fetch_foreseen(self) -> None:
        """These are not cancelled by the next seek, which is how the reader gets to them."""
        room, foreseen, self._foreseen = self.limit(), self._foreseen, []
        for start, stop in foreseen:
            room -= stop - start
            if room < 0:
                return
            self._cache.prefetch(self._file, max(0, start), stop)

    def _widen(self, position: int) -> None:
        """A small file that keeps missing will be read nearly whole: fetch more and more around each miss."""
        cache, file = self._cache, self._file
        if self._window or not self._next or not cache.retains(file):
            return
        file.misses += 1
        widest = _RANGE_SEGMENTS * cache.segment_size
        width = min(cache.block_size << min(file.misses // _MISSES_PER_DOUBLING, 16), widest)
        if width > cache.block_size:
            start = position - position % width
            cache.prefetch(file, start, start + width)

    def _let_go(self, segment: Segment) -> None:
        """A scan of a large file keeps nothing behind it, unless another scan is following close by."""
        cache, file = self._cache, self._file
        if (cache.budget and (not self._window or cache.retains(file))) or not file.blocks:
            return
        behind = segment.start - self.limit()
        if not any(other is not self and behind < other.position < segment.start for other in tuple(file.scanners)):
            cache.discard(segment)


def _first_request(
    store: Store, path: str, start: int, stop: int, ticket: Ticket
) -> tuple[Entry, Segment | None, CachedFile | None]:
    stats, blocks = store.process.stats, store.process.blocks
    if (entry := stats.get(store, path)) is not None:  # a request may have ended between the caller's miss and now
        return entry, None, None
    store.process.counters.add("stat_misses")
    download = store.download(path, start, stop)
    entry = Entry(download.stat, ticket, download.abridged)
    file = blocks.file(store, entry)
    head = blocks.adopt(file, start, max(start, min(stop, entry.stat.size)), download)
    stats.put(store, entry.stat, ticket, abridged=entry.abridged)
    return entry, head, file


def _full_stat(store: Store, entry: Entry) -> Stat:
    path = entry.stat.path
    try:
        stat = store.checked(store.retry(path, store.driver.stat_version, path, entry.stat.version), path)
    except OpError:
        store.forget(path)
        raise
    store.process.stats.put(store, stat, entry.ticket)
    return stat
