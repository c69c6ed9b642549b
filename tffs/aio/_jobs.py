"""Running blocking calls on the process's pool, and waiting for them on an event loop."""

from __future__ import annotations

import asyncio
import contextvars
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from tffs._base import process
from tffs._base.cancellation import Scope, current, in_shared_work
from tffs._base.frames import release_frames
from tffs._base.pool import Pool, after_grace, spare
from tffs.errors import OpError

_T = TypeVar("_T")
_Work = Callable[[], None]


class Lane:
    """Hands work to `start` in order, so that at most `width` pieces are under way. The rest hold no thread."""

    def __init__(self, start: Callable[[_Work], object], *, keeps_thread: bool = False) -> None:
        self.width = 1
        self._keeps_thread = keeps_thread  # for the next piece; otherwise that goes to `start` too
        self._start = start
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.RLock()  # a finalizer may add work in the middle of another add
        self._waiting: deque[_Work] = deque()
        self._running: set[_Work] = set()

    def add(self, work: _Work) -> None:
        if self._pid != os.getpid():  # what was under way at a fork never ends in the child
            self._reset()
        self._waiting.append(work)
        self._fill()

    def make_room(self, work: _Work) -> None:
        """Let work that is under way go on without counting, since nobody waits for it."""
        self._running.discard(work)
        self._fill()

    def _fill(self) -> None:
        if (work := self._next()) is not None:
            self._start(partial(self._run, work))

    def _next(self) -> _Work | None:
        with self._lock, suppress(IndexError):
            if len(self._running) < self.width:
                self._running.add(work := self._waiting.popleft())
                return work
        return None

    def _run(self, work: _Work | None) -> None:
        while work is not None:
            try:
                work()
            finally:
                self._running.discard(work)
            work = self._next() if self._keeps_thread else None
        self._fill()


_shared: WeakKeyDictionary[process.Process, Lane] = WeakKeyDictionary()


def on_pool(work: _Work) -> None:
    active = process.active
    if active is None:  # making it takes the setup lock, which another thread may hold for a whole import
        _start(spare, partial(_first_use, work))
        return
    lane = _shared.get(active) or _shared.setdefault(active, Lane(partial(_start, active.pool), keeps_thread=True))
    # Read-ahead and upload chunks keep an eighth of the threads, and never queue behind a long `gather`.
    lane.width = active.pool.limit - active.pool.limit // 8
    lane.add(work)


def _start(pool: Pool, work: _Work) -> None:
    """A call never waits for background work to free a thread. Where no thread can be had, it blocks the loop."""
    task = pool.submit(work)
    if not (task.assigned or task.queued | spare.start(task).queued):
        task.run()


def _first_use(work: _Work) -> None:
    try:
        process.current()
    except Exception:
        work()  # meets the same bad setting, and has a caller to tell
    else:
        on_pool(work)


class Job(Future[_T]):
    """A call that runs in its caller's context. Once `scope` is interrupted, it stops and sends no commit."""

    def __init__(self, call: Callable[[], _T], scope: Scope) -> None:
        super().__init__()
        context = contextvars.copy_context()
        context.run(current.set, scope)
        scope.shared = in_shared_work()
        self._call: list[Callable[[], _T]] = [lambda: context.run(call)]

    def __call__(self) -> None:
        call = self._call.pop()  # so that a job which has ended holds no arguments
        if self.set_running_or_notify_cancel():
            try:
                self.set_result(call())
            except BaseException as error:
                self.set_exception(error)

    def leave(self) -> None:
        """Nobody waits for it any more. If it has not begun it never runs, and if it has, it holds up no other."""
        if not self.cancel() and process.active is not None and (lane := _shared.get(process.active)) is not None:
            lane.make_room(self)


def submit(call: Callable[[], _T], start: Callable[[_Work], None] = on_pool, scope: Scope | None = None) -> Job[_T]:
    job = Job(call, scope or Scope())
    start(job)
    return job


async def run(call: Callable[[], _T], *, finishes: bool = False) -> _T:
    """A cancelled call stops. One that `finishes` gets a moment first, so that a short change is not left halfway."""
    scope, earlier = Scope(), sys.exception()
    try:
        stop = partial(after_grace, scope, Scope.interrupt) if finishes else scope.interrupt
        return await outcome(submit(call, scope=scope), stop)
    except OpError as error:
        release_frames(error, earlier)
        raise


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


async def outcome(job: Job[_T], on_cancel: Callable[[], object] | None = None) -> _T:
    """A job that has not begun when its waiter is cancelled never runs. One that has goes on, unwatched."""
    try:
        await finished(job)
    except BaseException:
        if on_cancel is not None:
            on_cancel()
        job.leave()
        raise
    return job.result()
