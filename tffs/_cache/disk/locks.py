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
_PATIENCE_IN_ALL = 10  # as a multiple of the patience for one holder

if sys.platform == "linux":
    _FLOCK, _FIELDS = struct.Struct("hhqqi4x"), ("type", "whence", "start", "length", "pid")
else:
    _FLOCK, _FIELDS = struct.Struct("qqihh8x"), ("start", "length", "pid", "type", "whence")


class Locks:
    """The locks of one kind. Each kind has its own record of which processes are stuck."""

    def __init__(self, file: int) -> None:
        self.file = file
        self.holds: dict[int, Hold] = {}
        self._stuck_until: dict[int, float] = {}  # by process id

    def wait(self, number: int, deadline: float) -> bool:
        """Whether the present holder let go before the deadline, which is on the monotonic clock."""
        pause, holder = _FIRST_POLL_SECONDS, self._holder(number)
        pid = holder if isinstance(holder, int) else os.getpid()
        while holder is not None and self._holder(number) == holder:
            now = time.monotonic()
            if now < self._stuck_until.get(pid, 0):
                return False
            if now >= deadline:  # it may be stopped, and hold many more locks
                self._stuck_until[pid] = now + _STUCK_SECONDS
                return False
            sleep(pause)
            pause = min(2 * pause, _LONGEST_POLL_SECONDS)
        return time.monotonic() < deadline

    def _holder(self, number: int) -> Hold | int | None:
        """One of this process's holds, or another process's id."""
        if (hold := self.holds.get(number)) is not None:
            return hold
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
        """Whether it got the lock. `patience` is in seconds and for each holder, since a busy lock is not stuck."""
        locks, last_try = self._locks, time.monotonic() + _PATIENCE_IN_ALL * patience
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
            now = time.monotonic()
            if now >= last_try or not locks.wait(number, now + patience):
                return False

    def release(self, number: int) -> None:
        locks = self._locks
        if locks.holds.get(number) is self:
            try:
                with suppress(OSError):
                    fcntl.lockf(locks.file, fcntl.LOCK_UN, 1, number)
            finally:
                del locks.holds[number]
