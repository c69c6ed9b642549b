"""Many files, or many ranges of one file, read in parallel."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from tffs._base import process
from tffs._base.pool import Task
from tffs._base.settings import MIB
from tffs._base.uri import PathArg
from tffs._files.reader import Reader, gunzip, read_stored
from tffs._files.restart import restarting
from tffs._mounts import Location
from tffs.errors import InvalidArgumentError, OpError, UnimplementedError

Range = tuple[int | None, int | None]

_FILES_AHEAD = 96
_BYTES_AHEAD = 96 * MIB
_RANGES_AHEAD = 64
_MERGE_GAP = MIB // 2  # fetching this much for nothing takes less time than a request does


def read_bytes(at: Location, raw: bool) -> bytes:
    if (file := at.store.open_native(at.path, "rb")) is None:
        stored, gzipped = read_stored(at)
        return gunzip(at, stored) if gzipped and not raw else stored
    try:
        with file:
            data: bytes = file.read()
            return data
    except Exception as error:
        raise at.store.translate(error, at.path)  # noqa: B904 - translate sets the cause


class _Encoded(NamedTuple):
    """A gzip-encoded file is decoded only when its turn comes, since nothing bounds what it grows to."""

    at: Location
    stored: bytes

    def decoded(self) -> bytes | OpError:
        try:
            return gunzip(self.at, self.stored)
        except OpError as error:
            return error


class _Pending:
    """One file of `read_many`. Its first request ends the job for a small file, and gives a larger one's size."""

    __slots__ = ("size", "task")

    def __init__(self, task: Task[bytes | _Encoded | Reader | OpError]) -> None:
        self.task = task
        self.size = 0


def read_many(
    paths: Iterable[PathArg], locate: Callable[[PathArg], Location], return_exceptions: bool
) -> Generator[bytes | OpError, None, None]:
    pool, source = process.current().pool, iter(paths)
    admitted: deque[_Pending] = deque()  # being read to their end, in order
    waiting: deque[_Pending] = deque()  # behind those, with only their first request made
    admitted_bytes = 0
    try:
        while True:
            for path in islice(source, _FILES_AHEAD - len(admitted) - len(waiting)):
                waiting.append(_Pending(pool.submit(partial(_begin, locate, path))))
            while waiting and (not admitted or waiting[0].task.done):
                begun = waiting[0].task.result()
                if isinstance(begun, Reader):
                    if admitted and admitted_bytes + begun.stat.size > _BYTES_AHEAD:
                        break
                    waiting[0].size = begun.stat.size
                    waiting[0].task = pool.submit(partial(_finish, begun))
                admitted_bytes += waiting[0].size
                admitted.append(waiting.popleft())
            if not admitted:
                return
            admitted_bytes -= admitted[0].size
            result = admitted.popleft().task.result()
            assert not isinstance(result, Reader)
            if isinstance(result, _Encoded):
                result = result.decoded()
            if isinstance(result, OpError) and not return_exceptions:
                raise result
            yield result
    finally:
        for pending in (*admitted, *waiting):
            pending.task.stop()


def _begin(locate: Callable[[PathArg], Location], path: PathArg) -> bytes | _Encoded | Reader | OpError:
    try:
        at = locate(path)
        reader = Reader(at)
    except OpError as error:
        return error
    return _finish(reader) if reader.stat.size <= MIB else reader


def _finish(reader: Reader) -> bytes | _Encoded | OpError:
    try:
        if "open" in reader.at.store.capabilities:
            return read_bytes(reader.at, raw=False)
        stored, gzipped = read_stored(reader.at, reader)
        return _Encoded(reader.at, stored) if gzipped else stored
    except OpError as error:
        return error


def read_ranges(at: Location, ranges: Iterable[Range], raw: bool) -> list[bytes]:
    slices = [_slice(at, pair) for pair in ranges]
    return restarting(partial(_read_ranges, at, slices, raw))


def _slice(at: Location, pair: Range) -> slice:
    try:
        start, stop = (None if end is None else operator.index(end) for end in pair)
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"{pair!r} is not a range; give (start, end), as in a slice", at.url) from None
    if start is not None and stop is not None and 0 <= stop < start:
        raise InvalidArgumentError(f"the range {pair!r} ends before it starts; give (start, end), not a length", at.url)
    return slice(start or 0, stop)


def _read_ranges(at: Location, slices: Sequence[slice], raw: bool) -> list[bytes]:
    # The first request can carry bytes only if their place does not depend on the size.
    known = [(each.start, each.stop) for each in slices if each.start >= 0 and (each.stop or 0) > each.start]
    first = _merged(sorted(known), _MERGE_GAP)[0] if known else (0, 0)
    reader = Reader(at, None, *first)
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
