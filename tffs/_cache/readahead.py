"""What one reader of a remote file asks the block cache for: its misses, and the bytes ahead of it."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from tffs._base.cancellation import check_cancelled
from tffs._base.pool import Task, after_grace
from tffs._base.settings import BUFFER, MIB
from tffs._cache.blocks import CachedFile, Load, Range
from tffs._cache.stat import OWN_TRIES, Entry
from tffs._cache.strides import Strides
from tffs._cache.target import Target
from tffs._store.download import Piece
from tffs._store.source import Segment, Source
from tffs._store.store import Store
from tffs.errors import CancelledError, UnavailableError
from tffs.plugin import Stat

if TYPE_CHECKING:
    from tffs._cache.buffers import Buffers

_GROWTH = 8  # the window, as a multiple of the bytes read in sequence
_WINDOW_UNITS = 96
_FEWEST_WINDOW_UNITS = 2
_TARGET_SHARES = 2  # bytes that go straight into a result take no memory of ours, so more may be on their way
_RANGES_PER_WINDOW = 12
_FEWEST_RANGES = 2
_MISSES_PER_DOUBLING = 4
_READS_BEFORE_A_REFILL = 4  # for this many reads, assume that BufferedReader will refill, and fetch that too
_IDLE_SECONDS = 0.1


class ReadAhead(Source):
    """Fetches what is read, and a window beyond it once the reads form a scan."""

    def __init__(
        self, store: Store, full_stat: Callable[[CachedFile], Stat], entry: Entry, file: CachedFile, head: Range | None
    ) -> None:
        self.stat, self.partial = entry.stat, entry.partial
        self.position = 0
        self._store, self._full_stat = store, full_stat
        self._file, self._cache = file, file.cache
        self._load: Load = store.read
        self._range = head  # the one that is being read
        self._fetches: deque[Range] = deque()  # those that a seek stops
        self._guesses: deque[Range] = deque()  # those that outlast a seek
        self._target: Target | None = None  # of a large read that is under way
        self._checksum: Task[Stat] | None = None
        self._frontier = 0  # everything from the reader up to here has been asked for
        self._window = 0  # how far beyond a read to fetch; 0 unless this is a scan
        self._run = 0  # bytes read in sequence
        self._from_start = True  # the run began at byte 0
        self._slack = 0  # the refill that BufferedReader will ask for after this read
        self._reads = 0
        self._refilled = False  # a caller whose reads are all whole buffers never causes a refill
        self._strides: Strides | None = None
        self._foreseen: list[tuple[int, int]] = []
        self._last_size = 0
        self._next = 0  # where a read in sequence would start; 0 until there has been one
        self._active_at = math.inf  # when it last got a range, or infinity while it waits for one
        self._round = 0.0, 0  # the time at which it last looked for idle scans, and its run at that time

    def note_read(self, start: int, stop: int) -> None:
        """Tell a scan from random access."""
        cache, size, skipped = self._cache, stop - start, start - self._next
        self._reads += 1
        if size == BUFFER and not skipped:
            self._refilled, self._slack = True, 0
        else:
            expects_refill = self._refilled or self._reads <= _READS_BEFORE_A_REFILL
            self._slack = BUFFER if size >= BUFFER and expects_refill else 0
        if skipped > cache.block_size:  # a scan survives its skips while it reads more than it leaves out
            self._run = (min(self._run, self._share()) if self._window else 0) - skipped
        if start == 0 or not self._next or self._run < 0 or skipped < -cache.unit:
            self._begin_run(start, stop)
            skipped = 0
        # BufferedReader splits one large read into a direct part and a refill, which is no sign of a scan.
        if not size <= BUFFER < self._last_size:
            # For a reader that came straight from byte 0, the read that it is about to make counts too.
            window = _GROWTH * (self._run + size if self._from_start and not skipped else self._run)
            self._window = min(window, self._link_window()) if window >= cache.unit else 0
        self._next, self._last_size, added = max(stop, self._next), size, max(0, stop - max(start, self._next))
        if self._window:
            self._count_as_scan()
        self._run += added

    def set_target(self, start: int, target: memoryview | None) -> None:
        if self._target is not None:
            self._target.close()
            self._frontier = 0  # after an error, what was asked for is gone
        self._target = None if target is None else Target(self._store, self.stat, start, target)

    def segment(self, position: int, stop: int) -> Segment:
        self.position = position
        if (target := self._target) is None:
            return self._cached_segment(position, stop)
        if position < target.next_start:
            start, end, data = self._cached_segment(position, stop)
            end = min(end, target.next_start)
            return Segment(start, end, memoryview(data)[: end - start])
        self._leave_range()
        self._range = None
        self._plan(position, stop)
        try:
            self._active_at = math.inf
            return target.take()
        finally:
            self._active_at = time.monotonic()

    def _cached_segment(self, position: int, stop: int) -> Segment:
        cache, held, size = self._cache, self._range, self.stat.size
        if held is not None and held.segment is not None and held.start <= position < held.stop:
            if held.stop < size:
                self._plan(held.stop, stop)
            if held.unread:
                held.note_given(position, stop)
            return held.segment
        self._leave_range()
        self._range = held = None  # so that the next request can have its buffer
        own_tries = 0
        while True:
            end = min(self._first_stop(position, stop), size if self._target is None else self._target.next_start)
            found, new = cache.demand(self._file, position, end, self._load)
            try:
                if new:
                    # If this is all there is to fetch, waiting for it runs it, which spares a hand-off.
                    if found.stop < min(stop + self._window, size):
                        cache.start(found)
                    self._frontier = found.stop
                    self._widen(position)
                self._plan(position + 1, stop)
                self._fetch_foreseen()
                self._active_at = math.inf
                segment = cache.wait(found)
            except CancelledError:  # if it was another reader that stopped the fetch, ask again
                check_cancelled()
                own_tries += new  # a reader that joined and left can stop this one's fetch before it waits for it
                if own_tries == OWN_TRIES:
                    raise
                continue
            finally:
                self._active_at = time.monotonic()
                cache.abandon(found)
            self._range = found
            if found.unread:
                found.note_given(position, stop)
            return segment

    def prefetch(self, start: int, stop: int) -> None:
        step = self._step(stop - start)
        for offset in range(start - start % self._cache.block_size, stop, step):
            self._fetches.extend(self._fetch(offset, min(offset + step, stop)) or ())

    def prefetch_limit(self) -> int:
        return self._limit(self._share())

    def prefetch_checksum(self) -> None:
        entry = self._file.entry
        if self._checksum is None and entry.partial and entry.stat.crc32c is None:
            self._checksum = self._store.pool.submit(partial(self._full_stat, self._file))

    def checksum(self) -> int | None:
        if self._checksum is not None and isinstance(self._checksum.error, UnavailableError):
            self._checksum = None  # that may have been long ago, in an outage that has ended
        self.prefetch_checksum()
        task, known = self._checksum, self._file.entry.stat.crc32c
        return known if known is not None or task is None else task.result().crc32c

    def discard(self) -> None:
        self._range = None
        self._cache.empty(self._file)
        self._store.invalidate(self.stat.path)

    def close(self) -> None:
        self.set_target(0, None)
        self._end_run()
        while self._guesses:
            self._cache.dismiss(self._guesses.pop())
        if self._checksum is not None and not self._checksum.done:  # to stop it at once would cost its connection
            after_grace(self._checksum, Task.stop)
        self._range, self._load = None, self._store.read

    def yield_share(self, idle_since: float) -> None:
        if self._active_at < idle_since:
            self._cache.scans.discard(self)
            self._load = self._store.read
            if (held := self._range) is not None and held.stop - held.start > self._cache.unit:
                self._range = None  # it is still in the cache, which may now evict it

    def _share(self) -> int:
        """This reader's part of the budget: the scans of a process share one window, and half the budget at most."""
        cache = self._cache
        return min(_WINDOW_UNITS * cache.unit, cache.capacity // 2) // max(1, len(cache.scans))

    def _limit(self, share: int) -> int:
        link = self._store.link
        return min(share, max(self._cache.largest_range, link.most_in_flight(link.down)))

    def _link_window(self) -> int:
        link, unit = self._store.link, self._cache.unit
        return max(_FEWEST_WINDOW_UNITS * unit, link.window(link.down))

    def _begin_run(self, start: int, stop: int) -> None:
        """Start afresh, with the first read after an open or a seek."""
        if self._next:
            self._end_run()
        self._from_start, self._next = start == 0, start
        if start:
            self._strides = self._strides or Strides()
            self._foreseen = self._strides.foresee(start, stop + self._slack)

    def _end_run(self) -> None:
        self._leave_range()
        self._cache.scans.discard(self)
        self._file.scans.discard(self)
        while self._fetches:
            self._cache.abandon(self._fetches.pop())
        self._frontier = self._window = self._run = self._last_size = 0
        self._round = 0.0, 0

    def _count_as_scan(self) -> None:
        """Take a share of the budget for as long as there is more to fetch, and take it from scans that are idle."""
        cache, now = self._cache, time.monotonic()
        self._active_at = now
        if self._next < self.stat.size or self._last_size > cache.unit:
            cache.scans.add(self)
            self._file.scans.add(self)
            if not isinstance(self._load, partial) and not cache.retains(self._file):
                self._load = partial(_read_into_buffer, self._store, cache.buffers())
        else:
            cache.scans.discard(self)
        began, run = self._round
        if not began:
            self._round = now, self._run
        elif self._run - run >= max(self._share(), _FEWEST_WINDOW_UNITS * cache.unit):
            self._round = now, self._run
            for other in [*cache.scans]:  # idle: it has read nothing while this one read a whole share
                other.yield_share(min(began, now - _IDLE_SECONDS))

    def _step(self, span: int) -> int:
        """The size of each request, when `span` bytes are fetched as parallel ranges."""
        # Many scans at once fill the link between them, and fewer requests then cost less.
        unit, ranges = self._cache.unit, max(_FEWEST_RANGES, _RANGES_PER_WINDOW // max(1, len(self._cache.scans)))
        return min(unit * max(1, min(span, self.prefetch_limit()) // ranges // unit), self._cache.largest_range)

    def _first_stop(self, position: int, stop: int) -> int:
        """Where the request for a missing block ends."""
        start = position - position % self._cache.block_size
        end = start + self._step(stop + self._window - position)
        return end if self._window or (position == 0 and self._next) else min(end, stop + self._slack)

    def _fetch(self, start: int, stop: int) -> list[Range] | None:
        return self._cache.prefetch(self._file, start, stop, self._load)

    def _usable_target(self) -> Target | None:
        """None if the cache would keep these bytes, or has another scan to share them with."""
        file = self._file
        if self._target is None or not self._window or self._cache.retains(file):
            return None
        return self._target if len(file.scans) <= (self in file.scans) else None

    def _guess(self, start: int, stop: int) -> None:
        guesses = (*self._guesses, *(self._fetch(start, stop) or ()))
        self._guesses = deque(each for each in guesses if each.fetch is not None and not each.fetch.done)

    def _plan(self, start: int, stop: int) -> None:
        """Ask for the rest of this read and for the window beyond it, in parallel ranges, up to the limit."""
        cache, size = self._cache, self.stat.size
        goal = min(size, stop + max(self._window, self._slack))
        start = max(self._frontier, start + -start % cache.block_size, self._target.frontier if self._target else 0)
        if start >= goal:
            return
        step, target = self._step(goal - self.position), self._usable_target()
        edge = self.position + self._limit(self._share() * (_TARGET_SHARES if target else 1))
        while self._fetches and self._fetches[0].fetch is None:
            self._fetches.popleft()
        while start < goal:
            if self._window:  # whole ranges that end on a unit, even beyond the goal: the scan will get there
                end = min(size, start - start % cache.unit + step)
            else:
                end = min(size, start + step, goal + -goal % cache.block_size)
            if end > edge:
                break
            if target is not None and end <= target.stop and cache.lacks(self._file, start, end):
                target.fetch(start, end)
            elif (fetches := self._fetch(start, end)) is not None:
                self._fetches.extend(fetches)
            else:
                break
            start = self._frontier = end

    def _fetch_foreseen(self) -> None:
        """The next seek does not stop these, since that is how the reader gets to them."""
        foreseen, self._foreseen = self._foreseen, []
        room = self.prefetch_limit() if foreseen else 0
        for start, stop in foreseen:
            room -= stop - start
            if room < 0:
                return
            self._guess(max(0, start), stop)

    def _widen(self, position: int) -> None:
        """A small file that keeps missing will be read nearly whole: fetch more and more around each miss."""
        cache, file = self._cache, self._file
        if self._window or not self._next or not cache.retains(file):
            return
        file.misses += 1
        width = min(cache.block_size << min(file.misses // _MISSES_PER_DOUBLING, 16), cache.largest_range)
        while width > self._link_window():
            width //= 2
        if width > cache.block_size:
            start = position - position % width
            self._guess(start, start + width)

    def _leave_range(self) -> None:
        """A scan of a large file keeps nothing behind it, unless another scan is following close by."""
        cache, file, held = self._cache, self._file, self._range
        if held is None or (cache.budget and (not self._window or cache.retains(file))):
            return
        behind = held.start - self._share()
        if not any(other is not self and behind < other.position < held.stop for other in [*file.scans]):
            cache.discard(held)


def _read_into_buffer(store: Store, buffers: Buffers | None, stat: Stat, start: int, stop: int) -> Piece:
    return store.read(
        stat, start, stop, buffers.take(stop - start) if buffers and MIB <= stop - start <= buffers.size else None
    )
