"""What recent requests show of the network between this process and one store."""

from __future__ import annotations

from collections import deque

from tffs._base.settings import CHUNK_STEP, KIB, MIB
from tffs._store.pacing import Pacer

LARGE_BODY = 256 * KIB  # the time of a smaller one says nothing about throughput

_ROUND_TRIPS_AHEAD = 8
_SECONDS_AHEAD = 0.4
_FIRST_WINDOW_DOWN = 8 * MIB
_FIRST_WINDOW_UP = 256 * KIB  # bytes that wait in a buffer on the way up cannot be seen to move, and look like a stall
_CERTAIN_WINDOWS = 4
_SUCCESSES_PER_DOUBLING = 16
_NO_LIMIT_FROM = 64 * MIB
_WAITING_SHARE = 0.8  # the most of a request's time that is put down to latency


class Samples:
    """The latest measurements of one quantity."""

    def __init__(self, count: int) -> None:
        self._values: deque[float] = deque(maxlen=count)
        self.add = self._values.append

    def __len__(self) -> int:
        return len(self._values)

    def quantile(self, share: float) -> float:
        """0 if there are none."""
        values = sorted(self._values.copy())
        return values[min(len(values) - 1, int(share * len(values)))] if values else 0.0


class Direction:
    """Throughput one way, in bytes a second.

    Attributes:
        moved: the bytes of all requests that have ended.
        each: the rates of single large bodies.
        total: the rate of all requests together, at its recent best; 0 until it has been measured.
        first_window: what `Link.window` is until then.
    """

    def __init__(self, first_window: int) -> None:
        self.first_window = first_window
        self.moved = 0
        self.each = Samples(32)
        self.total = 0.0
        self._totals = Samples(8)

    def record(self, size: int, moved_before: int, seconds: float) -> None:
        """A request has moved `size` bytes in this time. `moved_before` is what `moved` was when it began."""
        self.moved += size
        if self.moved - moved_before >= LARGE_BODY and seconds > 0:
            self._totals.add((self.moved - moved_before) / seconds)
            self.total = self._totals.quantile(1)
            if size >= LARGE_BODY:
                self.each.add(size / seconds)


class UploadLimit:
    """The most bytes to send in one request, on a link that cuts long ones. `size` is None while none is cut."""

    def __init__(self) -> None:
        self.size: int | None = None
        self.least: int | None = None  # that the driver takes; None if it takes only what `chunk_size` says
        self._most: int | None = None
        self._failures = self._successes = 0  # in a row

    def cap(self, most: int) -> None:
        """Never go above this, if the driver takes chunks of another size than `chunk_size`."""
        if self.least is not None and most < _NO_LIMIT_FROM:
            self.size = self._most = max(self.least, most)

    def note_failure(self, sent: int) -> None:
        """One broken request may be chance. From the second in a row, each halves the limit."""
        if self.least is not None and sent > self.least:
            self._failures, self._successes = self._failures + 1, 0
            if self._failures > 1:
                self.size = max(self.least, min(self.size or sent, sent // 2) // CHUNK_STEP * CHUNK_STEP)

    def note_success(self, sent: int) -> None:
        if (size := self.size) is None or sent >= size:
            self._failures, self._successes = 0, self._successes + 1
        if size is not None and self._successes >= _SUCCESSES_PER_DOUBLING:
            self.size, self._successes = 2 * size if 2 * size < (self._most or _NO_LIMIT_FROM) else self._most, 0


class Link:
    """Throughput and delay.

    Attributes:
        waits: by kind of request, the seconds until its reply began.
        latency: about the least of those.
    """

    def __init__(self) -> None:
        self.down = Direction(_FIRST_WINDOW_DOWN)
        self.up = Direction(_FIRST_WINDOW_UP)
        self.upload_limit = UploadLimit()
        self.pacer: Pacer | None = None
        self.waits = {kind: Samples(64) for kind in ("read", "stat", "list")}
        self.latency = 0.0

    def limit(self, rate: int) -> None:
        """Move at most this many bytes a second."""
        self.pacer = Pacer(rate)
        self.upload_limit.cap(self.pacer.write_step)

    def record_wait(self, kind: str, seconds: float) -> None:
        self.waits[kind].add(seconds)
        # It follows a shorter wait at once and a longer one slowly, since queues only ever add time.
        self.latency = min(seconds, self.latency * 1.01) if self.latency else seconds

    def moving_time(self, seconds: float) -> float:
        """How much of a request that took this long was spent on its body."""
        return seconds - min(self.latency, _WAITING_SHARE * seconds)

    def window(self, direction: Direction) -> int:
        """The bytes to fetch ahead on a guess. More would only take bandwidth from those that are needed next.

        It is several times what fills the link as measured, so it grows for as long as more requests bring more.
        """
        if self.pacer is not None:
            return self.pacer.rate
        return int(direction.total * max(_SECONDS_AHEAD, _ROUND_TRIPS_AHEAD * self.latency)) or direction.first_window

    def most_in_flight(self, direction: Direction) -> int:
        """The same for bytes that are certainly wanted. More would make every request slow, and none end sooner."""
        return _CERTAIN_WINDOWS * self.window(direction)
