"""Numbered locks between processes and threads, for which nobody waits without a bound.

They are POSIX record locks on one file: those die with their process, and a forked child does not inherit them. They
do not keep a process's threads apart, so a dict does. Closing any descriptor of the file would drop all of them.
"""

from __future__ import annotations

import errno
import fcntl
import os
import struct
import sys
import time
from contextlib import suppress

from tffs._base.cancellation import sleep

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.001, 0.02
_STUCK_SECONDS = 60.0  # for this long, nobody waits again for a process that has outlasted a wait

if sys.platform == "linux":
    _FLOCK, _FIELDS = struct.Struct("hhqqi4x"), ("type", "whence", "start", "length", "pid")
else:
    _FLOCK, _FIELDS = struct.Struct("qqihh8x"), ("start", "length", "pid", "type", "whence")


class Locks:
    """The locks of one kind. A process that is slow with one kind may still be waited for with another."""

    def __init__(self, file: int) -> None:
        self.file = file
        self.holds: dict[int, Hold] = {}
        self._stuck_until: dict[int, float] = {}  # by process id

    def wait(self, number: int, deadline: float) -> bool:
        """Whether the lock was seen free before the deadline, which is on the monotonic clock."""
        pause, first = _FIRST_POLL_SECONDS, None
        while (holder := self._holder(number)) is not None:
            now = time.monotonic()
            first = holder if first is None else first
            if now < self._stuck_until.get(holder, 0):
                return False
            if now >= deadline:
                if holder == first:  # it may be stopped, with many more locks in its hands
                    self._stuck_until[holder] = now + _STUCK_SECONDS
                return False
            sleep(pause)
            pause = min(2 * pause, _LONGEST_POLL_SECONDS)
        return time.monotonic() < deadline

    def _holder(self, number: int) -> int | None:
        if number in self.holds:
            return os.getpid()
        asked = {"type": fcntl.F_WRLCK, "whence": os.SEEK_SET, "start": number, "length": 1, "pid": 0}
        reply = fcntl.fcntl(self.file, fcntl.F_GETLK, _FLOCK.pack(*(asked[name] for name in _FIELDS)))
        found: dict[str, int] = dict(zip(_FIELDS, _FLOCK.unpack(reply), strict=True))
        return None if found["type"] == fcntl.F_UNLCK else found["pid"]


class Hold:
    """The locks that one piece of work has taken. The end of its `with` block frees them."""

    __slots__ = ("_locks", "_numbers")

    def __init__(self, locks: Locks) -> None:
        self._locks = locks
        self._numbers: list[int] = []

    def __enter__(self) -> Hold:
        return self

    def __exit__(self, *error: object) -> None:
        for number in self._numbers:
            self.release(number)

    def take(self, number: int, patience: float = 0) -> bool:
        """Whether the lock was had within this many seconds."""
        locks, deadline = self._locks, time.monotonic() + patience
        self._numbers.append(number)  # first, so that it is freed wherever Ctrl-C comes
        while True:
            if locks.holds.setdefault(number, self) is self:
                try:
                    fcntl.lockf(locks.file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
                    return True
                except OSError as error:
                    del locks.holds[number]
                    if error.errno not in (errno.EAGAIN, errno.EACCES):
                        raise
            if not (patience and locks.wait(number, deadline)):
                return False

    def release(self, number: int) -> None:
        locks = self._locks
        if locks.holds.get(number) is self:
            try:
                with suppress(OSError):
                    fcntl.lockf(locks.file, fcntl.LOCK_UN, 1, number)
            finally:
                del locks.holds[number]
