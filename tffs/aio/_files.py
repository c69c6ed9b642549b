"""Open files whose calls are coroutines."""

from __future__ import annotations

import asyncio
import io
import sys
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future
from functools import partial
from types import TracebackType
from typing import IO, TYPE_CHECKING, Any, AnyStr, Generic, Self, TypeVar, overload

from tffs._base.cancellation import Scope, shielded
from tffs._files.streams.sharing import SharedReader
from tffs.aio import _jobs
from tffs.errors import AbortedError, UnimplementedError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_T = TypeVar("_T")

_BATCH = 64 << 10  # the most characters of lines that one trip to a thread reads ahead
_CANCELLED_WAIT = 0.3  # seconds that a cancelled block spends on cleaning up; the rest goes on in the background


class File(Generic[AnyStr]):
    """A file from `tffs.aio.open`. Its calls run one at a time, in the order in which they were awaited.

    Nobody can tell how far a cancelled call came. So it aborts a writer, and a reader raises until its next `seek`.
    """

    def __init__(self, file: IO[AnyStr], name: str, mode: str) -> None:
        self.name = name
        self.mode = mode
        self._file: IO[AnyStr] = file
        self._writing = "r" not in mode
        if isinstance(file, SharedReader):
            file._pairs = False
        self._lane = _jobs.Lane(_jobs.on_pool)
        self._scope = Scope()
        self._calls = 0
        self._lines: _Lines[AnyStr] = _Lines(file)

    def __repr__(self) -> str:
        return f"<tffs.aio.File {self.name!r} mode={self.mode!r}>"

    @property
    def closed(self) -> bool:
        return self._file.closed

    @property
    def version(self) -> str | None:
        """The version that is being read, or was last published. A plain local file has none."""
        return self._file.version if hasattr(type(self._file), "version") else None  # type: ignore[attr-defined]

    async def read(self, size: int = -1) -> AnyStr:
        return await self._at_position(self._file.read, size)

    async def readline(self, size: int = -1) -> AnyStr:
        return await self._at_position(self._file.readline, size)

    async def readlines(self, hint: int = -1) -> list[AnyStr]:
        return await self._at_position(self._file.readlines, hint)

    async def tell(self) -> int:
        return await self._at_position(self._file.tell)

    async def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if self._writing or whence == io.SEEK_CUR:
            return await self._at_position(self._file.seek, offset, whence)

        def anew() -> int:
            position = shielded(partial(self._file.seek, offset, whence))
            self._lines.forget()
            self._scope.cancelled = False
            return position

        return await self._run(anew)

    @overload
    async def write(self: File[bytes], data: ReadableBuffer) -> int: ...
    @overload
    async def write(self: File[str], data: str) -> int: ...
    async def write(self, data: Any) -> int:
        return await self._checked(self._file.write, data)

    async def writelines(self, lines: Iterable[AnyStr]) -> None:
        await self._checked(self._file.writelines, lines)

    async def flush(self) -> None:
        await self._checked(self._file.flush)

    async def sync(self) -> None:
        """Publish what has been written so far. For a plain local file that is `flush`."""
        await self._checked(getattr(self._file, "sync", self._file.flush))

    async def abort(self) -> None:
        """Close the file, and discard what has not been published."""
        await self._run(partial(discard, self._file))
        if self._writing and not hasattr(self._file, "abort"):
            raise UnimplementedError("it is closed, but keeps what was written. Open it with atomic=True", self.name)

    async def close(self) -> None:
        """Close the file. A writer publishes everything."""
        if self._scope.cancelled and isinstance(sys.exception(), asyncio.CancelledError):
            self._abandon()  # called from a `finally`, where an error would take the cancellation's place
            return
        await self._run(self._close, closing=True)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AnyStr:
        if self._lines.ahead and not self._calls and not self._scope.cancelled:
            return self._lines.ahead.popleft()
        if line := await self._checked(self._lines.take):
            return line
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if kind is None:
            await self.close()
            return
        job = self._abandon()
        if issubclass(kind, Exception):
            await _jobs.finished(job)
        elif kind is not GeneratorExit:  # a coroutine that is being closed may not wait
            await asyncio.wait([_jobs.finished(job)], timeout=_CANCELLED_WAIT)

    async def _at_position(self, call: Callable[..., _T], *args: object) -> _T:
        def caught_up() -> _T:
            self._lines.rewind()
            return call(*args)

        return await self._checked(caught_up)

    async def _checked(self, call: Callable[..., _T], *args: object) -> _T:
        def checked() -> _T:
            self._check()
            return call(*args)

        return await self._run(checked)

    async def _run(self, call: Callable[[], _T], *, closing: bool = False) -> _T:
        job = _jobs.submit(call, self._lane.add, self._scope)
        self._calls += 1
        try:
            return await _jobs.outcome(job, self._abandon if self._writing or closing else self._scope.interrupt)
        finally:
            self._calls -= 1

    def _check(self) -> None:
        if self._scope.cancelled and self._writing:
            raise AbortedError("the write was cancelled or given up, and cannot go on. Open it anew", self.name)
        if self._scope.cancelled and not self._file.closed:
            raise AbortedError("a call was cancelled, and its bytes may be lost; seek, or open it again", self.name)

    def _close(self) -> None:
        self._lines.forget()
        if self._writing and self._scope.cancelled:
            discard(self._file)
            self._check()
        self._file.close()

    def _abandon(self) -> Future[None]:
        self._scope.interrupt()
        return _jobs.submit(partial(discard, self._file), self._lane.add)


class _Lines(Generic[AnyStr]):
    """Lines read ahead of an `async for`, since a trip to a thread costs as much as hundreds of them do."""

    def __init__(self, file: IO[AnyStr]) -> None:
        self._file: IO[AnyStr] = file
        self.ahead: deque[AnyStr] = deque()
        self._start = self._count = 0
        self.forget()

    def forget(self) -> None:
        self.ahead.clear()
        self._size = 0  # grows while nothing but iteration goes on, so that a rewind never wastes much
        self._failure: Exception | None = None

    def take(self) -> AnyStr:
        """The next line, which is empty at the end."""
        if self.ahead:
            return self.ahead.popleft()
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure
        line = self._file.readline()
        if line and self._size and self._file.seekable():
            self._read_ahead()
        self._size = min(2 * self._size + len(line), _BATCH)
        return line

    def rewind(self) -> None:
        """Put the file where its user believes it to be."""
        if self.ahead or self._failure is not None:
            self._file.seek(self._start)
            for _ in range(self._count - len(self.ahead)):
                self._file.readline()
        self.forget()

    def _read_ahead(self) -> None:
        try:
            self._start = self._file.tell()
        except OSError:  # a text file refuses after a partial `readlines`
            return
        room = self._size
        try:
            while room > 0 and (line := self._file.readline()):
                self.ahead.append(line)
                room -= len(line)
        except Exception as error:
            self._failure = error  # it comes after the lines that preceded it
        self._count = len(self.ahead)


class Opening(Coroutine[Any, Any, File[AnyStr]]):
    """What `open` returns: a coroutine that `async with` also takes."""

    def __init__(self, call: Callable[[], IO[AnyStr]], name: str, mode: str) -> None:
        self._coroutine: Coroutine[Any, Any, File[AnyStr]] = _open(call, name, mode)

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, File[AnyStr]]:
        return self._coroutine.__await__()

    async def __aenter__(self) -> File[AnyStr]:
        self._file: File[AnyStr] = await self._coroutine
        return self._file

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._file.__aexit__(kind, error, traceback)


async def _open(call: Callable[[], IO[AnyStr]], name: str, mode: str) -> File[AnyStr]:
    def unwanted(job: Future[IO[AnyStr]]) -> None:
        if not job.cancelled() and job.exception() is None:
            _jobs.submit(partial(discard, job.result()))

    scope = Scope()
    job = _jobs.submit(call, scope=scope)

    def stop() -> None:
        scope.interrupt()
        job.add_done_callback(unwanted)

    return File(await _jobs.outcome(job, stop), name, mode)


def discard(file: IO[Any]) -> None:
    getattr(file, "abort", file.close)()
