"""Pools of daemon threads, in which no wait depends on a thread being free.

ThreadPoolExecutor does not fit: it joins its threads at exit, refuses work in `atexit`, and deadlocks when tasks wait
for tasks. Nothing here takes a lock, so a signal handler or a finalizer can enter at any line.
"""

from __future__ import annotations

import os
import queue
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any, Generic, TypeVar, cast

from tffs._base.cancellation import Scope, Watch, cancelled_error, check_cancelled, current, in_shared_work
from tffs._base.counters import note_wait
from tffs._base.frames import from_signal_handler, own_copy, release_frames
from tffs._base.setup import holds_setup_lock
from tffs.errors import CancelledError, FailedPreconditionError, OpError

_T = TypeVar("_T")
_R = TypeVar("_R")

POLL_SECONDS = 0.05  # how often a waiting thread looks whether it was cancelled
_UNCLAIMED_SECONDS = 1.0  # after this long, a waiter runs a task that its thread has not begun
_INTERRUPTED_SECONDS = 0.5  # how long Ctrl-C lets stopped tasks clean up
_IDLE_SECONDS = 5.0
_GRACE_SECONDS = 2.0  # for work that nobody wants, but that is better finished than stopped
_INHERITED = "this iterator was begun before a fork, and only that process can go on with it. Make the call again"
_REENTERED = "a finalizer or a signal handler used a file in the middle of that file's own transfer; try later"
_NO_CONTEXT = Context()

_forks = 0
_main_thread = threading.main_thread().ident


def on_main_thread() -> bool:
    return threading.get_ident() == _main_thread


class Task(Scope, Generic[_T]):
    """One call, run once by whichever thread claims it first, in the context of the thread that made the task.

    Attributes:
        queued: a pool has it, and has at least one thread.
        assigned: a thread was free for it, so a waiter need not run it.
    """

    __slots__ = ("_call", "_claims", "_context", "_end", "_forks", "_value", "assigned", "done", "error", "queued")

    times_waits = True  # for `tffs.stats()`

    def __init__(self, call: Callable[[], _T], *, shared: bool = False) -> None:
        Scope.__init__(self, shared=shared or in_shared_work())
        self._call: Callable[[], _T] | None = call
        self._context = copy_context()
        self._claims: list[list[int]] = []  # the first thread wins; unlike a lock, this still shows who after Ctrl-C
        self._end = threading.Lock()
        self._end.acquire()
        self._forks = _forks
        self._value: _T | None = None
        self.error: BaseException | None = None
        self.queued = self.assigned = self.done = False

    @property
    def failed(self) -> bool:
        return self.error is not None

    def run(self, call: Callable[[], _T] | None = None) -> None:
        """Run the task's call, or `call` in its place, unless another thread has claimed the task.

        An error waits for `result`. An interrupt is raised here too, and wherever it comes, a claimed task ends.
        """
        if not self._claims and (call := call or self._call) is not None:
            self._context.copy().run(self._run_in_scope, call)

    def _run_in_scope(self, call: Callable[[], _T]) -> None:
        current.set(self)  # before the claim, so that code which enters at any later line knows what it is inside of
        claims, mine = self._claims, [threading.get_ident()]
        try:
            claims.append(mine)
            if claims[0] is mine:
                self._value = call()
        except BaseException as error:
            if not claims or claims[0] is not mine:
                raise
            if not isinstance(error, Exception) or (on_main_thread() and from_signal_handler(error)):
                self.error = CancelledError("the thread that was doing this work was interrupted; try again")
                raise
            self.error = error
        finally:
            if claims and claims[0] is mine:
                self._context, self._call = _NO_CONTEXT, None
                try:
                    if self.error is not None and isinstance(self.error, OpError):
                        release_frames(self.error, sys.exception())
                finally:
                    self.done = True
                    self._end.release()

    def is_safe_to_join(self) -> bool:
        """False if the work may be held up by the very code that this call has interrupted, or is being stopped."""
        scope = current.get()
        if scope is not None and scope.shared:
            return self._context.get(current) is scope and not holds_setup_lock()
        between_tasks = scope is None and threading.current_thread().name.startswith("tffs")
        return not (between_tasks or self.cancelled or holds_setup_lock())

    def cancel(self) -> None:
        """Keep the call from running, if it has not begun."""
        self.run(self._skip)

    def interrupt(self) -> None:
        if self._forks == _forks:
            Scope.interrupt(self)
        else:  # its request is the parent's, on a socket that both processes share
            self.cancelled = True

    def stop(self) -> None:
        """Cancel the call, and if it has begun, make it raise CancelledError wherever it waits."""
        if not self.done:
            self.cancel()
            self.interrupt()

    def help(self) -> None:
        """Give the call a thread if no pool has one for it: this thread, or for the main thread a spare one."""
        if self.done:
            return
        if self._forks != _forks:
            raise FailedPreconditionError(_INHERITED)
        ending = sys.is_finalizing()  # every other thread has stopped where it was
        if not self._claims and (ending or not (self.assigned or (on_main_thread() and spare.start(self).assigned))):
            began = time.monotonic()
            with Watch(self):
                self.run()
            if self.times_waits:
                note_wait(began)
        if ending and not self.done:
            raise CancelledError("Python is shutting down, and has stopped this work. Close files before the end")

    def wait(self, seconds: float) -> bool:
        """Whether the task has ended within this time."""
        if not (self.done or sys.is_finalizing()):
            began = time.monotonic()
            if self._end.acquire(timeout=seconds):
                self._end.release()  # if Ctrl-C skips this, the other waiters see `done` at their next poll
            if self.times_waits:
                note_wait(began)
        return self.done

    def join(self, *, unless_stopped: bool = False) -> None:
        """Wait for the task to end, and see to it that it runs."""
        self.help()
        waited = 0.0
        while not self.wait(POLL_SECONDS):
            check_cancelled()
            if unless_stopped and self.cancelled:
                raise cancelled_error()
            waited += POLL_SECONDS
            if waited >= _UNCLAIMED_SECONDS:  # its thread may be blocked by the code that this call has interrupted
                self.run()
                if not self.done and self._claims[0] == [threading.get_ident()]:
                    raise FailedPreconditionError(_REENTERED)

    def result(self) -> _T:
        if not self.done:
            self.join()
        if self.error is not None:
            raise own_copy(self.error)
        return cast("_T", self._value)

    def _skip(self) -> Any:
        self.error = cancelled_error()  # not raised, since a traceback would keep the caller's frames alive


class Pool:
    """Starts threads as work needs them, up to `limit`. They leave when they have been idle for a while."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.inherited = False  # by a forked child, which has none of its threads
        self.forget_threads()

    def forget_threads(self) -> None:
        self._backlog: deque[Task[Any]] = deque()
        self._threads: set[queue.SimpleQueue[None]] = set()  # each one's queue, on which it sleeps
        self._idle: deque[queue.SimpleQueue[None]] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._backlog) or len(self._idle) < len(self._threads)

    def submit(self, call: Callable[[], _T]) -> Task[_T]:
        return self.start(Task(call))

    def start(self, task: Task[_T]) -> Task[_T]:
        """Queue a task. Where no thread could take it, it is left to whoever waits for it."""
        if self.inherited:
            raise FailedPreconditionError(_INHERITED)
        # At shutdown a new thread never begins. Under the setup lock, one that needed the lock would never end.
        if not (sys.is_finalizing() or holds_setup_lock()):
            self._backlog.append(task)
            task.assigned = self._wake()
            task.queued = task.assigned or bool(self._threads)
            if not task.queued:
                with suppress(ValueError):
                    self._backlog.remove(task)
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
                except OpError as error:
                    failure = error
                    break
                tasks.append(self.submit(partial(call, item)))
                if len(tasks) >= ahead:
                    yield _take_first(tasks)
            while tasks:
                yield _take_first(tasks)
            if failure is not None:
                raise failure
        except BaseException as error:
            wind_down(tasks, error)
            raise

    def _wake(self) -> bool:
        """Have one more thread look at the backlog. The last to fall idle goes first, so that the rest can leave."""
        try:
            self._idle.pop().put(None)
        except IndexError:
            return len(self._threads) < self.limit and self._add_thread()
        return True

    def _add_thread(self) -> bool:
        alarm: queue.SimpleQueue[None] = queue.SimpleQueue()
        started = False
        try:
            self._threads.add(alarm)
            threading.Thread(target=self._work, args=(alarm,), name="tffs", daemon=True).start()
            started = True
        except RuntimeError as error:  # the system allows no more threads, or Python is shutting down
            if from_signal_handler(error):
                raise
        finally:
            if not started:  # after Ctrl-C too, or later tasks would count on a thread that does not exist
                self._threads.discard(alarm)
        return started

    def _work(self, alarm: queue.SimpleQueue[None]) -> None:
        backlog, idle = self._backlog, self._idle
        while True:
            while backlog:
                try:  # noqa: SIM105 - `suppress` costs too much here
                    backlog.popleft().run()
                except BaseException:  # another thread took the last task, or the task keeps this for its waiter
                    pass
            idle.append(alarm)
            if backlog:  # added just before this thread counted as idle
                self._wake()
            try:
                alarm.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with suppress(ValueError):
                    idle.remove(alarm)
                self._threads.discard(alarm)
                if not backlog:
                    return
                self._threads.add(alarm)  # a task has just counted on this thread, and no other may be to be had


def wind_down(tasks: Collection[Task[Any]], cause: BaseException) -> None:
    """End the tasks of a call that `cause` has cut short, so that none of them changes anything afterwards.

    After an error, those that have begun may finish. Ctrl-C, a signal handler's error and a cancellation stop them.
    """
    for task in tasks:
        task.cancel()
    try:
        if isinstance(cause, Exception) and not (isinstance(cause, CancelledError) or from_signal_handler(cause)):
            for task in tasks:
                task.join()
    finally:
        for task in tasks:
            task.stop()
    deadline = time.monotonic() + _INTERRUPTED_SECONDS
    for task in tasks:
        task.wait(max(0, deadline - time.monotonic()))


def stop_and_join(tasks: Collection[Task[Any]]) -> None:
    for task in tasks:
        task.stop()
    for task in tasks:
        task.join()


def _take_first(tasks: deque[Task[_R]]) -> _R:
    result = tasks[0].result()
    tasks.popleft()
    return result


# For work that must not queue behind transfers: the main thread's requests, hedges and cleaning up.
spare = Pool(sys.maxsize)
_timer = Pool(1)


def after_grace(work: _T, stop: Callable[[_T], object]) -> None:
    """Stop unwanted work in a moment, if it still exists. By then it has ended, unless it is long or held up."""
    due, reference = time.monotonic() + _GRACE_SECONDS, weakref.ref(work)

    def run() -> None:
        if reference() is not None:
            time.sleep(max(0, due - time.monotonic()))
        if (late := reference()) is not None:
            stop(late)

    _timer.submit(run)


def _after_fork_in_child() -> None:
    global _forks, _main_thread
    _forks, _main_thread = _forks + 1, threading.get_ident()
    spare.forget_threads()
    _timer.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
