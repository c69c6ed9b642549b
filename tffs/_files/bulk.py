"""Reading a whole file, or many ranges of it in parallel."""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial

from tffs._base.frames import release_frames, releasing_frames
from tffs._base.settings import MIB
from tffs._files.reader import Reader, gunzip, read_stored
from tffs._files.restart import restarting
from tffs._mounts import Location
from tffs.errors import InvalidArgumentError, UnimplementedError
from tffs.plugin import Stat

Range = tuple[int | None, int | None]

_RANGES_AHEAD = 64
_MERGE_GAP = MIB // 2  # fetching this much for nothing takes less time than a request does


def read_bytes(at: Location, raw: bool, known: Stat | None = None) -> bytes:
    """`known` is the version to read; by default, the current one."""
    if known is not None or (file := at.store.open_native(at.path, "rb")) is None:
        earlier = sys.exception()
        try:
            stored, gzipped = read_stored(Reader(at, known), restart=known is None)
            return gunzip(at, stored) if gzipped and not raw else stored
        except BaseException as error:
            release_frames(error, earlier)
            raise
    try:
        with file:
            data: bytes = file.read()
            return data
    except Exception as error:
        raise at.store.translate(error, at.path)  # noqa: B904 - translate sets the cause


@releasing_frames
def read_ranges(at: Location, ranges: Iterable[Range], raw: bool, known: Stat | None = None) -> list[bytes]:
    slices = [_slice(at, pair) for pair in ranges]
    read = partial(_read_ranges, at, slices, raw, known)
    return restarting(read) if known is None else read()


def _slice(at: Location, pair: Range) -> slice:
    try:
        start, stop = (None if end is None else operator.index(end) for end in pair)
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"{pair!r} is not a range; give (start, end), as in a slice", at.url) from None
    if start is not None and stop is not None and 0 <= stop < start:
        raise InvalidArgumentError(f"the range {pair!r} ends before it starts; give (start, end), not a length", at.url)
    return slice(start or 0, stop)


def _read_ranges(at: Location, slices: Sequence[slice], raw: bool, version: Stat | None) -> list[bytes]:
    # The first request can carry bytes only if their offset does not depend on the size.
    known = [(each.start, each.stop) for each in slices if each.start >= 0 and (each.stop or 0) > each.start]
    first = _merged(sorted(known), _MERGE_GAP)[0] if known else (0, 0)
    reader = Reader(at, version, *first)
    try:
        if reader.gzipped and not raw:
            raise UnimplementedError(
                "it has Content-Encoding: gzip, so offsets into it do not count decoded bytes. "
                "Use open(), or pass raw=True for ranges of the stored bytes",
                at.url,
            )
        wanted = [each.indices(reader.stat.size)[:2] for each in slices]
        ordered = deque(sorted({(start, stop) for start, stop in wanted if start < stop}))
        prefetcher, found = _Prefetcher(reader, _merged(ordered, _MERGE_GAP)), {}
        for start, stop in _merged(ordered, -1):  # ranges that overlap are read once, and cut apart
            prefetcher.advance(start)
            data = reader.read(start, stop, stream=False)
            while ordered and ordered[0][0] < stop:
                begin, end = ordered.popleft()
                found[begin, end] = data[begin - start : end - start]
        return [found.get(pair, b"") for pair in wanted]
    finally:
        reader.close()


class _Prefetcher:
    """Keeps the next of some sorted spans on their way, as many bytes of them as the reader may fetch ahead."""

    def __init__(self, reader: Reader, spans: Iterable[tuple[int, int]]) -> None:
        self._reader = reader
        self._unasked = deque(spans)
        self._asked: deque[tuple[int, int]] = deque()

    def advance(self, position: int) -> None:
        """Everything before `position` has been read."""
        asked, unasked = self._asked, self._unasked
        while asked and asked[0][1] <= position:
            asked.popleft()
        room = self._reader.prefetch_limit() - sum(stop - max(start, position) for start, stop in asked)
        while unasked and room > 0 and len(asked) < _RANGES_AHEAD:
            start, stop = unasked.popleft()
            start = max(start, position)
            if stop - start > room:
                unasked.appendleft((start + room, stop))
                stop = start + room
            if start < stop:
                self._reader.prefetch(start, stop)
                asked.append((start, stop))
                room -= stop - start


def _merged(ordered: Iterable[tuple[int, int]], gap: int) -> list[tuple[int, int]]:
    """Join ranges that are at most `gap` bytes apart."""
    spans: list[tuple[int, int]] = []
    for start, stop in ordered:
        if spans and start - spans[-1][1] <= gap:
            spans[-1] = spans[-1][0], max(spans[-1][1], stop)
        else:
            spans.append((start, stop))
    return spans
