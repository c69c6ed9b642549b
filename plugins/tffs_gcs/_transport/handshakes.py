"""Keeps a TLS handshake apart from a fork, and from the end of the process.

A handshake takes OpenSSL's global locks without the GIL. A child that is forked just then inherits a lock that nobody
will release, and hangs in its own first handshake, where no timeout reaches it.
"""

from __future__ import annotations

import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

_PATIENCE = 2.0  # seconds; a handshake that takes longer is waiting for its server, and holds no lock meanwhile

_numbers = itertools.count(1)
_running: set[int] = set()
_forks: list[None] = []


@contextmanager
def handshake() -> Iterator[int]:
    """Hold forks off until the block ends, or until `finish` is called with the number that it gives."""
    number = next(_numbers)
    try:
        _wait_while(partial(_must_wait, number))
        yield number
    finally:
        finish(number)


def _must_wait(number: int) -> bool:
    _running.add(number)  # first, so that a fork that begins after the next line waits for this one
    if forking := bool(_forks):
        _running.discard(number)
    return forking


def finish(number: int) -> None:
    _running.discard(number)


def _wait_while(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while condition() and time.monotonic() < deadline:
        time.sleep(0.001)


class _PauseAtExit:
    """Python stops daemon threads at exit, but only once they want the GIL. Then its OpenSSL frees its tables.

    A thread that is still computing a handshake would crash on those. It can no longer say when it is done, so it gets
    a moment, when this module is torn down.
    """

    def __del__(self, running: set[int] = _running, sleep: Callable[[float], None] = time.sleep) -> None:
        if running:
            sleep(0.2)


_pause_at_exit = _PauseAtExit()
_module = sys.modules[__name__]  # a stopped thread keeps these names alive, and Python clears only a live module's


def _before_fork() -> None:
    _forks.append(None)
    _wait_while(lambda: bool(_running))


def _after_fork_in_child() -> None:
    _forks.clear()
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_forks.pop, after_in_child=_after_fork_in_child)
