"""A buffered reader in which a thread's `seek` and its next read stay a pair, as DuckDB's threads expect."""

from __future__ import annotations

import io
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

from tffs._files.streams.base import refuse_reentry

_Method = TypeVar("_Method", bound=Callable[..., Any])

_READS = ("read", "read1", "readinto", "readinto1", "readline")


class _Thread(threading.local):
    """`get_ident` repeats at once, and a local forgets a thread of C code between calls. A native id is safe."""

    def __init__(self) -> None:
        self.id = threading.get_native_id()  # kept, since it takes a system call


_thread = _Thread()
_seek = io.BufferedReader.seek


def _locked(method: _Method) -> _Method:
    """As `with self._turn`, but it looks for re-entry only if it has to wait, since that takes several microseconds."""

    @wraps(method)
    def call(self: SharedReader, *args: Any) -> Any:
        try:
            if not self._lock.acquire(False):
                self._turn.acquire()
            return method(self, *args)
        finally:
            try:  # noqa: SIM105 - Ctrl-C could come inside `suppress`, and leave the lock held
                self._lock.release()
            except RuntimeError:  # it never got the lock
                pass

    return cast("_Method", call)


class SharedReader(io.BufferedReader):
    """A read that follows no seek of its own thread goes on where the file's last call ended.

    Reads are BufferedReader's own, at C speed, until a thread other than the opener seeks. The object then changes to
    a subclass whose reads take turns.
    """

    _pairs = True  # False where one caller's calls come from changing threads
    _taking_turns = False

    def __init__(self, raw: io.RawIOBase, buffer_size: int) -> None:
        self._lock = threading.RLock()
        self._opener = _thread.id
        # By thread: where it has sought and not yet read, and whether it went there to read and not to learn the size.
        self._sought: dict[int, tuple[int, bool]] = {}
        self._seeker: int | None = None  # the thread whose seek was the file's last call
        super().__init__(raw, buffer_size)

    @property
    def _turn(self) -> threading.RLock:
        """For a call that need not be as fast as `_locked`."""
        refuse_reentry(self)
        return self._lock

    @_locked
    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if not self._pairs:
            return _seek(self, offset, whence)
        thread = _thread.id
        if not self._taking_turns and thread != self._opener:
            self._take_turns()
        if self._taking_turns and whence == io.SEEK_CUR and thread in self._sought:
            _seek(self, self._sought[thread][0])
        position = _seek(self, offset, whence)
        self._sought[thread], self._seeker = (position, whence != io.SEEK_END or offset != 0), thread
        return position

    def _take_turns(self) -> None:
        self.__class__ = _with_turns(type(self))
        # The seek waits for a read that is under way.
        position = _seek(self, 0, io.SEEK_CUR)
        self._sought = {thread: own for thread, own in self._sought.items() if own[0] == position}

    def _go_to_own_position(self) -> None:
        thread, seeker, self._seeker = _thread.id, self._seeker, None
        position, to_read = self._sought.pop(thread, (0, False))
        if to_read and thread != seeker:
            _seek(self, position)
        elif seeker is not None:  # if that is another thread, it has handed the file over
            self._sought.pop(seeker, None)


def _in_turn(read: Callable[..., Any]) -> Callable[..., Any]:
    @_locked
    def call(self: SharedReader, *args: Any) -> Any:
        self._go_to_own_position()
        return read(self, *args)

    return call


@_locked
def _peek(self: SharedReader, size: int = 0, /) -> bytes:
    if _thread.id in self._sought:
        self.seek(0, io.SEEK_CUR)
    return io.BufferedReader.peek(self, size)


@_locked
def _tell(self: SharedReader) -> int:
    shared, own = io.BufferedReader.tell(self), self._sought.get(_thread.id)
    return shared if own is None else own[0]


@cache
def _with_turns(kind: type[SharedReader]) -> type[SharedReader]:
    reads = {name: _in_turn(getattr(kind, name)) for name in _READS}
    rest = {"peek": _peek, "tell": _tell, "_taking_turns": True, "__module__": kind.__module__}
    return type(kind.__name__, (kind,), reads | rest)
