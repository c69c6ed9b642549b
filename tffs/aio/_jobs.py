"""Running blocking calls on the process's pool, and waiting for them on an event loop."""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from tffs._base import process
from tffs._base.cancellation import Scope, current

_T = TypeVar("_T")
_Work = Callable[[], None]


class Lane:
    """Hands work to `start` in order, so that at most `width` pieces are under way. The rest hold no thread."""

    def __init__(self, start: Callable[[_Work], object], width: int = 1) -> None:
        self.width = width
        self._start = start
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.RLock()  # a finalizer may add work in the middle of another add
        self._waiting: deque[_Work] = deque()
        self._running = 0

    def add(self, work: _Work) -> None:
        if self._pid != os.getpid():  # what was under way at a fork never ends in the child
            self._reset()
        with self._lock:
            if self._running >= self.width:
                self._waiting.append(work)
                return
            self._running += 1
        self._start(partial(self._run, work))

    def _run(self, work: _Work) -> None:
        work()
        with self._lock:
            if not self._waiting:
                self._running -= 1
                return
            work = self._waiting.popleft()
        self._start(partial(self._run, work))


_shared: WeakKeyDictionary[process.Process, Lane] = WeakKeyDictionary()


def on_pool(work: _Work) -> None:
    active = process.active
    if active is None:  # making it takes the setup lock, which another thread may hold for a whole import
        threading.Thread(target=_first_use, args=(work,), name="tffs", daemon=True).start()
        return
    lane = _shared.get(active) or _shared.setdefault(active, Lane(active.pool.submit))
    # Read-ahead and upload chunks keep an eighth of the threads, and never queue behind a long `gather`.
    lane.width = active.pool.limit - active.pool.limit // 8
    lane.add(work)


def _first_use(work: _Work) -> None:
    try:
        process.current()
    except Exception:
        work()  # meets the same bad setting, and has a caller to tell
    else:
        on_pool(work)


def submit(call: Callable[[], _T], start: Callable[[_Work], None] = on_pool, scope: Scope | None = None) -> Future[_T]:
    """Run `call` in the caller's context. Once `scope` is interrupted, it stops and sends no commit."""
    job: Future[_T] = Future()
    context = contextvars.copy_context()
    context.run(current.set, scope)

    def work() -> None:
        if job.set_running_or_notify_cancel():
            try:
                job.set_result(context.run(call))
            except BaseException as error:
                job.set_exception(error)

    start(work)
    return job


def finished(job: Future[Any]) -> asyncio.Future[None]:
    """Unlike `asyncio.wrap_future`, this leaves the job alone when it is cancelled: the waiter decides."""
    loop = asyncio.get_running_loop()
    signal = loop.create_future()

    def wake() -> None:
        if not signal.done():
            signal.set_result(None)

    def notify(_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(wake)

    job.add_done_callback(notify)
    return signal


async def outcome(job: Future[_T], on_cancel: Callable[[], object] | None = None) -> _T:
    """A job that has not begun when its waiter is cancelled never runs. One that has goes on, unwatched."""
    try:
        await finished(job)
    except BaseException:
        if on_cancel is not None:
            on_cancel()
        job.cancel()
        raise
    return job.result()
