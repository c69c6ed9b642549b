"""A pool of daemon threads in which no task ever waits for a queued one.

ThreadPoolExecutor joins its threads at exit, refuses work in `atexit`, and deadlocks when tasks wait for tasks.
"""

from __future__ import annotations

import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, TypeVar, cast

from tffs.errors import CancelledError, FailedPreconditionError

_T = TypeVar("_T")
_R = TypeVar("_R")

_IDLE_SECONDS = 5.0
_INHERITED = "this iterator was begun before a fork, and only that process can go on with it. Make the call anew"

# Set by a caller that may give up on a write while another thread does it, as `tffs.aio` may.
cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


def check_cancelled() -> None:
    event = cancelled.get()
    if event is not None and event.is_set():
        raise CancelledError("the write was cancelled before its commit")


class Task(Generic[_T]):
    """One call, run once by whichever thread claims it first."""

    __slots__ = ("_call", "_claims", "_error", "_finished", "_value", "assigned", "done", "pool")

    def __init__(self, call: Callable[[], _T]) -> None:
        self._call: Callable[[], _T] | None = call
        self._claims: list[object] = []  # the first one wins; unlike a lock, it can be asked after an interrupt
        self._finished = threading.Lock()
        self._finished.acquire()
        self._value: _T | None = None
        self._error: BaseException | None = None
        self.assigned = False  # a worker is free for it, so a waiter need not run it
        self.done = False
        self.pool: Pool | None = None  # once it is started

    @property
    def failed(self) -> bool:
        return self._error is not None

    def run(self) -> None:
        """Run the call unless another thread has. An error waits for `result`; an interrupt is raised here too."""
        self._settle(self._call)

    def cancel(self) -> None:
        """Keep the call from running, if it has not begun."""
        self._settle(self._refuse)

    def help(self) -> None:
        """Run the call here if it would otherwise have to wait for a thread."""
        if self.done:
            return
        if self.pool is not None and self.pool.inherited:
            raise FailedPreconditionError(_INHERITED)
        ending = sys.is_finalizing()  # every other thread has stopped where it was
        if ending or not self.assigned:
            self.run()
        if ending and not self.done:
            raise CancelledError("Python is shutting down, and has stopped this work. Close files before the end")

    def wait(self, timeout: float = -1) -> None:
        if self.done or sys.is_finalizing():
            return
        if timeout < 0:
            with self._finished:  # no interrupt can come between this acquire and its release, to strand the others
                pass
        elif self._finished.acquire(timeout=timeout):
            self._finished.release()

    def result(self) -> _T:
        self.help()
        self.wait()
        if self._error is not None:
            raise self._error
        return cast("_T", self._value)

    def _settle(self, call: Callable[[], _T] | None) -> None:
        """Make the outcome of `call` the task's, if nobody was earlier. Wherever Ctrl-C lands, a claimed task ends."""
        if call is None:
            return
        claims, mine = self._claims, object()
        try:
            claims.append(mine)
            if claims[0] is mine:
                self._value = call()
        except BaseException as error:
            if not claims or claims[0] is not mine:
                raise
            if not isinstance(error, Exception):
                self._error = CancelledError("the thread that was doing this work was interrupted; try again")
                raise
            self._error = error
        finally:
            if claims and claims[0] is mine:
                self._call = None
                self.done = True
                self._finished.release()

    def _refuse(self) -> Any:
        self._error = CancelledError("the work was cancelled")  # not raised: a traceback would keep the caller's frames


class Pool:
    """Starts threads as work needs them, up to `limit`; they leave when idle."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.inherited = False  # by a forked child, which has none of its threads
        self._lock = threading.RLock()  # a finalizer may submit work in the middle of another submit
        self._queue: queue.SimpleQueue[Task[Any]] = queue.SimpleQueue()
        self._threads = 0
        self._unfinished = 0

    def submit(self, call: Callable[[], _T]) -> Task[_T]:
        return self.start(Task(call))

    def start(self, task: Task[_T]) -> Task[_T]:
        if self.inherited:
            raise FailedPreconditionError(_INHERITED)
        task.pool = self
        if sys.is_finalizing():  # a new thread would never begin, and starting one waits until it does
            return task
        owed = False  # a thread is counted, but not started
        try:
            with self._lock:
                self._unfinished += 1
                self._queue.put(task)
                owed = self._threads < min(self._unfinished, self.limit)
                self._threads += owed
                assigned = self._unfinished <= self._threads
            if owed:
                threading.Thread(target=self._work, name="tffs", daemon=True).start()
            owed, task.assigned = False, assigned
        except RuntimeError:  # no more threads, as at shutdown: the waiter does the work
            pass
        finally:
            if owed:  # after Ctrl-C too, or later tasks would wait for a thread that does not exist
                with self._lock:
                    self._threads -= 1
        return task

    def map(self, call: Callable[[_T], _R], items: Iterable[_T], ahead: int) -> Generator[_R, None, None]:
        """Yield results in order, with up to `ahead` calls under way. If `items` fails, those finish first."""
        tasks: deque[Task[_R]] = deque()
        source = iter(items)
        failure = None
        try:
            while True:
                try:
                    item = next(source)
                except StopIteration:
                    break
                except Exception as error:
                    failure = error
                    break
                tasks.append(self.submit(partial(call, item)))
                if len(tasks) >= ahead:
                    yield tasks.popleft().result()
            while tasks:
                yield tasks.popleft().result()
            if failure is not None:
                raise failure
        finally:
            for task in tasks:
                task.cancel()

    def _work(self) -> None:
        while True:
            try:
                self._queue.get(timeout=_IDLE_SECONDS).run()
            except queue.Empty:
                with self._lock:
                    if self._unfinished < self._threads:
                        self._threads -= 1
                        return
                continue
            except BaseException:  # the task has recorded it for its waiter, and the pool still needs this thread
                pass
            with self._lock:
                self._unfinished -= 1
