"""Running jobs in this process: many at once, within a budget of memory."""

from __future__ import annotations

import queue
import time
from collections import deque
from collections.abc import Sequence
from functools import partial

from tffs._base import process
from tffs._base.pool import Task
from tffs._base.settings import MIB
from tffs._trees.sync.copier import Job, Options
from tffs._trees.tally import INTERVAL, Outcome, Tally
from tffs.errors import CancelledError, OpError

_BUDGET = 176 * MIB
_BUDGET_FOR_LARGEST = 144 * MIB  # the rest is kept for small files, so that they pass beside the large ones
_REMOTE_FILES = 96
_LOCAL_FILES = 4  # more threads would only contend for the interpreter
_INTERRUPTED_WAIT = 0.5  # seconds that Ctrl-C gives the copies under way to discard their bytes


def run(jobs: Sequence[Job], options: Options, tally: Tally) -> None:
    """Add each job's outcome to `tally`. After a failure that all the others would meet too, no more are begun."""
    window = _Window(jobs, options, tally)
    try:
        window.drain()
    finally:
        window.close()
    tally.report(final=True)


class _Window:
    def __init__(self, jobs: Sequence[Job], options: Options, tally: Tally) -> None:
        self._options, self._tally = options, tally
        self._pool = process.current().pool
        self._waiting = deque(sorted(jobs, key=lambda job: -job.stat.size))
        remote = any(job.source.store.remote or job.target.store.remote for job in jobs)
        # Some threads stay free for the chunks and ranges of large files.
        self._slots = min(_REMOTE_FILES if remote else _LOCAL_FILES, max(1, self._pool.limit * 3 // 4))
        self._tasks: dict[Job, Task[Outcome]] = {}
        self._positions: dict[Job, int] = {}  # of the jobs that have begun
        self._finished: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._weight = 0
        self._closed = False

    def drain(self) -> None:
        while True:
            for job in self._tally.failures.until_hopeless(iter(self._next, None)):
                self._weight += job.weight
                self._tasks[job] = self._pool.submit(partial(self._work, job))
            if not self._tasks:
                return
            try:
                job = self._finished.get(timeout=INTERVAL if self._positions else INTERVAL / 100)
            except queue.Empty:
                if not self._positions:  # every thread of the pool may be waiting, this one among them
                    next(iter(self._tasks.values())).help()
            else:
                self._tally.add(job, self._tasks.pop(job).result())
                self._weight -= job.weight
                del self._positions[job]
            self._tally.report(lambda: sum(self._positions.copy().values()))

    def close(self) -> None:
        self._closed = True
        deadline = time.monotonic() + _INTERRUPTED_WAIT
        for task in self._tasks.values():
            task.cancel()
        for task in self._tasks.values():
            task.wait(max(0, deadline - time.monotonic()))

    def _next(self) -> Job | None:
        """The largest file if there is room for it, since it takes longest; else the smallest."""
        waiting = self._waiting
        if not waiting or len(self._tasks) >= self._slots:
            return None
        if not self._tasks or self._weight + waiting[0].weight <= _BUDGET_FOR_LARGEST:
            return waiting.popleft()
        return waiting.pop() if self._weight + waiting[-1].weight <= _BUDGET else None

    def _work(self, job: Job) -> Outcome:
        self._positions[job] = 0
        try:
            return job.run(self._options, partial(self._advance, job))
        except OpError as error:
            return _without_frames(error)
        finally:
            self._finished.put(job)

    def _advance(self, job: Job, position: int) -> None:
        if self._closed:
            raise CancelledError("the copy was interrupted")
        self._positions[job] = min(position, job.stat.size)


def _without_frames(error: OpError) -> OpError:
    """A traceback keeps the file's bytes alive, and a whole tree may fail."""
    link: BaseException | None = error
    while link is not None and link.__traceback__ is not None:
        link.__traceback__ = None
        link = link.__cause__ or link.__context__
    return error
