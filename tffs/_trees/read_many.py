"""Reading many files in order, with the next ones on their way in bounded memory."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from tffs._base import process
from tffs._base.cancellation import check_cancelled
from tffs._base.frames import from_signal_handler, release_frames
from tffs._base.pool import Task
from tffs._base.settings import KIB, MIB
from tffs._base.uri import PathArg
from tffs._cache.store import CachedStore
from tffs._files.bulk import read_bytes
from tffs._files.reader import Reader, gunzip, read_stored
from tffs._mounts import Location
from tffs._store.pipeline import SentRead
from tffs._store.source import Source
from tffs._store.store import Store
from tffs._trees.feeder import Feeder, Order
from tffs.errors import OpError

_BYTES_AHEAD = 96 * MIB
_SMALLEST_CHARGE = 8 * KIB  # for a file that waits for its turn, so that tiny ones are bounded in number too
_FIRST_REACH = 96  # files ahead of the caller, until it has had to wait
_FIRST_IN_FLIGHT = 64  # while neither the files' sizes nor the link are known; each that ends allows two more
_FEWEST_IN_FLIGHT = 4
_LARGEST_PIPELINED = 512 * KIB  # larger files keep a thread busy outside the GIL, and do better on many
_TOP_UP_SECONDS = 0.005


class _Encoded(NamedTuple):
    """A gzip-encoded file is decoded only when its turn comes, since nothing bounds what it grows to."""

    at: Location
    stored: bytes

    def decoded(self) -> bytes | OpError:
        try:
            return gunzip(self.at, self.stored)
        except OpError as error:
            return error


_Result = bytes | _Encoded | Reader | OpError  # a Reader if the first request did not bring the whole file


class _File:
    """`size` is what the first request has brought, and `rest` what more is being read."""

    __slots__ = ("rest", "size", "task")
    task: Task[_Result]

    def __init__(self) -> None:
        self.size = self.rest = 0


def read_many(
    paths: Iterable[PathArg], locate: Callable[[PathArg], Location], return_exceptions: bool
) -> Generator[bytes | OpError, None, None]:
    window = _Window(paths, locate)
    try:
        while (result := window.take()) is not None:
            if isinstance(result, _Encoded):
                result = result.decoded()
            if isinstance(result, OpError):
                release_frames(result, sys.exception())
                if not return_exceptions:
                    raise result
            yield result
        if window.failure is not None:
            raise window.failure
    finally:
        window.close()


class _Window:
    """The files ahead of the caller. It is bounded by bytes, so one late file does not idle the others."""

    def __init__(self, paths: Iterable[PathArg], locate: Callable[[PathArg], Location]) -> None:
        self.failure: Exception | None = None  # of `paths`; it is due after the files that came before it
        self._paths, self._locate = iter(paths), locate
        self._pool = process.current().pool
        self._admitted: deque[_File] = deque()  # those that are being read to their end, in order
        self._waiting: deque[_File] = deque()  # behind them, with only their first request made
        self._reach = _FIRST_REACH
        self._in_flight = self._ended = 0  # first requests
        self._arrived = self._rest = 0  # bytes that first requests have brought, and that admitted files add to those
        self._typical_size = float(_SMALLEST_CHARGE)
        self._store: Store | None = None  # of the last file
        self._feeder: Feeder | None = None

    def take(self) -> bytes | _Encoded | OpError | None:
        """The next file, or None at the end."""
        while True:
            self._top_up()
            self._admit()
            if not (files := self._admitted or self._waiting):
                return None
            file = files[0]
            if file.task.done and files is self._admitted:
                break
            file.task.help()
            if not file.task.wait(_TOP_UP_SECONDS):
                check_cancelled()
                if self._in_flight < self._most_in_flight():
                    self._reach = len(self._admitted) + len(self._waiting) + self._most_in_flight() - self._in_flight
                    self._top_up()
                if not self._in_flight:
                    file.task.join()
        files.popleft()
        self._arrived -= file.size
        self._rest -= file.rest
        result = file.task.result()
        assert not isinstance(result, Reader)
        return result

    def close(self) -> None:
        files, self._admitted, self._waiting = (*self._admitted, *self._waiting), deque(), deque()
        for file in files:
            file.task.stop()
        self.failure = None  # its traceback leads here
        if self._feeder is not None:
            self._feeder.close()

    def _most_in_flight(self) -> int:
        """Twice the threads, so that no connection waits for its next file. On a thin link, what it carries soon."""
        link = None if self._store is None else self._store.link
        room = _BYTES_AHEAD if link is None else min(_BYTES_AHEAD, link.most_in_flight(link.down))
        most = min(2 * self._pool.limit, _FIRST_IN_FLIGHT + 2 * self._ended)
        return max(_FEWEST_IN_FLIGHT, min(most, int(room / self._typical_size)))

    def _top_up(self) -> None:
        room = min(
            self._reach - len(self._admitted) - len(self._waiting),
            self._most_in_flight() - self._in_flight,
            int((_BYTES_AHEAD - self._arrived) / self._typical_size) - self._in_flight,
        )
        for path in self._next_paths(room if self._admitted or self._waiting else max(1, room)):
            file = _File()
            self._in_flight += 1
            file.task = Task(partial(self._begin, file, path))
            self._waiting.append(file)
            if not self._feed(file, path):
                self._pool.start(file.task)

    def _next_paths(self, count: int) -> Iterator[PathArg]:
        try:
            yield from islice(self._paths, max(0, count))
        except Exception as error:
            if from_signal_handler(error):
                raise
            self.failure, self._paths = error, iter(())

    def _feed(self, file: _File, path: PathArg) -> bool:
        """Leave a file to the feeder, once those so far have shown that they are small and their store has one."""
        store = self._store
        if not (isinstance(store, CachedStore) and "pipeline" in store.capabilities):
            return False
        try:
            at = self._locate(path)
        except (OpError, TypeError):  # the ordinary read reports it in its turn
            return False
        feeder = self._feeder = self._feeder or Feeder(store, self._pool)
        if at.store is not feeder.store or self._typical_size > _LARGEST_PIPELINED:
            return False
        feeder.add(Order(at.path, file.task, partial(self._go_on, file, at)))
        return True

    def _go_on(self, file: _File, at: Location, sent: SentRead) -> _Result:
        assert self._feeder is not None
        return self._begin(file, at, partial(self._feeder.store.open_sent, sent))

    def _admit(self) -> None:
        """Go on with the large files whose first request has ended, as far as there is room for all their bytes."""
        while self._waiting and (file := self._waiting[0]).task.done:
            if isinstance(begun := file.task.result(), Reader):
                if self._admitted and self._rest + begun.stat.size > _BYTES_AHEAD:
                    return
                file.rest = begun.stat.size
                self._rest += file.rest
                file.task = self._pool.submit(partial(_finish, begun))
            self._admitted.append(self._waiting.popleft())

    def _begin(self, file: _File, path: PathArg | Location, opener: Callable[[], Source] | None = None) -> _Result:
        size = 0
        try:
            reader = Reader(path if isinstance(path, Location) else self._locate(path), opener=opener)
            size, self._store = reader.stat.size, reader.at.store
            return _finish(reader) if size <= MIB else reader
        except OpError as error:
            return error
        finally:
            file.size = max(_SMALLEST_CHARGE, min(size, MIB))
            self._arrived += file.size
            self._ended += 1
            self._typical_size += (file.size - self._typical_size) / min(self._ended, 8)
            self._in_flight -= 1


def _finish(reader: Reader) -> bytes | _Encoded | OpError:
    try:
        if "open" in reader.at.store.capabilities:
            return read_bytes(reader.at, raw=False)
        stored, gzipped = read_stored(reader, restart=True)
        return _Encoded(reader.at, stored) if gzipped else stored
    except OpError as error:
        return error
