"""Stopping work that nobody wants any more: its requests, its pauses and its waits."""

from __future__ import annotations

import queue
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from types import FrameType
from typing import TypeVar

from tffs.errors import CancelledError
from tffs.plugin import Transfer

_T = TypeVar("_T")

_FINALIZE = weakref.finalize.__call__.__code__


class Scope:
    """A piece of work that any thread can stop. It passes the stop on to the one thing that it is blocked in.

    A scope is a `Transfer` itself, so an inner scope is watched like a request.

    Attributes:
        shared: other calls may be waiting for this work, or for a lock that it holds, so it must not wait for them.
    """

    __slots__ = ("__weakref__", "_moved", "_transfer", "cancelled", "shared")

    def __init__(self, *, shared: bool = False) -> None:
        self.cancelled = False
        self.shared = shared
        self._transfer: Transfer | None = None
        self._moved = 0

    def interrupt(self) -> None:
        self.cancelled = True
        if (transfer := self._transfer) is not None:
            transfer.interrupt()

    def follow(self, transfer: Transfer) -> None:
        """As `Watch`, for a request that no thread is blocked in."""
        self._transfer = transfer

    def moved(self) -> int:
        transfer = self._transfer
        return self._moved if transfer is None else transfer.moved()


current: ContextVar[Scope | None] = ContextVar("scope", default=None)


class Watch:
    """A `with` block in which stopping the current scope interrupts `transfer`."""

    __slots__ = ("_outer", "_scope", "_transfer")

    def __init__(self, transfer: Transfer) -> None:
        self._transfer = transfer
        scope = current.get()
        self._scope = None if scope is None or (not scope.shared and _in_finalizer()) else scope

    def __enter__(self) -> None:
        if (scope := self._scope) is not None:
            self._outer, scope._transfer = scope._transfer, self._transfer
            if scope.cancelled:
                scope._transfer = self._outer
                raise cancelled_error()

    def __exit__(self, *error: object) -> None:
        if (scope := self._scope) is not None:
            scope._moved, scope._transfer = self._transfer.moved(), self._outer


def cancelled_error() -> CancelledError:
    return CancelledError("the call was cancelled")


def check_cancelled() -> None:
    if (scope := current.get()) is not None and scope.cancelled and not _in_finalizer():
        raise cancelled_error()


def _in_finalizer() -> bool:
    """Whether one has broken into the present task. Its calls are its own, and are not stopped with the task."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and (name := (code := frame.f_code).co_name) != "_run_in_scope":
        if name == "__del__" or code is _FINALIZE:
            return True
        frame = frame.f_back
    return False


def shielded(call: Callable[[], _T]) -> _T:
    """Make a call that goes on after a cancellation, as cleaning up must."""
    context = copy_context()  # see `_Nested` for why the present one is not changed
    context.run(current.set, Scope(shared=in_shared_work()))
    return context.run(call)


def in_shared_work() -> bool:
    """True in a call that a finalizer or a signal handler makes in the middle of work that others may wait for."""
    return (scope := current.get()) is not None and scope.shared


class _Nested(Scope):
    """Of a call that began in the middle of shared work.

    Python 3.11 can run a finalizer while it copies or changes the present context, and crashes if the finalizer frees
    that context's variables by setting one. So this keeps them alive, in a copy.
    """

    __slots__ = ("_interrupted",)

    def __init__(self) -> None:
        super().__init__(shared=True)
        self._interrupted = copy_context()


def begin_call() -> None:
    """Where a call enters tffs. One that a finalizer makes inside a request must not be stopped along with it.

    Nothing marks the end of the call, so the work that it has interrupted cannot be stopped after its present request.
    """
    if (scope := current.get()) is not None and scope.shared and type(scope) is not _Nested:
        current.set(_Nested())


class Bell:
    """A wait that another thread can cut short."""

    def __init__(self) -> None:
        self._rings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def interrupt(self) -> None:
        self._rings.put(None)

    def moved(self) -> int:
        return 0

    def wait(self, seconds: float) -> None:
        """Return when the bell is rung or the time is up. Raise CancelledError if the current scope is stopped."""
        with Watch(self), suppress(queue.Empty):
            self._rings.get(timeout=seconds)
        check_cancelled()


def sleep(seconds: float) -> None:
    if current.get() is None:
        time.sleep(seconds)
    else:
        Bell().wait(seconds)
