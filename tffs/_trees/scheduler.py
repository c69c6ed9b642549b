"""Copying or moving many files at once, within a budget of memory and what the link carries."""

from __future__ import annotations

import queue
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from tffs._base import process
from tffs._base.cancellation import cancelled_error, check_cancelled
from tffs._base.counters import note_wait
from tffs._base.frames import release_frames
from tffs._base.pool import Task, wind_down
from tffs._base.settings import MIB
from tffs._files.copy import Advance, link_used, memory_needed, unwatched
from tffs._trees.failures import Failures
from tffs._trees.job import Job
from tffs._trees.tally import INTERVAL, Outcome, Progress, Tally
from tffs.errors import OpError

Work = Callable[[Job, Advance], bool | None]

_BUDGET = 176 * MIB
_BUDGET_FOR_LARGEST = 144 * MIB  # the rest is kept for small files, so that they pass beside the large ones
_REMOTE_FILES = 96
_FEWEST_FILES = 4
_LARGEST_REQUEST = 4 * MIB  # as far as the link is concerned; a larger file adapts its own ranges and chunks
_LOCAL_FILES = 4  # more threads would only contend for the interpreter


def run(jobs: Sequence[Job], work: Work, tally: Tally) -> None:
    """Do `work` for each job, and add its result or its OpError to `tally`. After a fatal one, no more are begun.

    Any other exception ends the call, and no job goes on afterwards.
    """
    if len(jobs) == 1 and tally.progress is None:  # this thread has nothing else to do
        for job in tally.failures.until_fatal(jobs):
            tally.add(job, _outcome(work, job, unwatched))
        return
    window = _Window(jobs, work, tally)
    try:
        window.drain()
    except BaseException as error:
        window.abort(error)
        raise
    tally.report(final=True)


def run_named(
    jobs: Sequence[Job],
    work: Work,
    outcome: str,
    url: str,
    *,
    progress: Progress | None = None,
    on_success: Callable[[], object] | None = None,
) -> None:
    """As `run`, for a list of files that is the whole call. It raises as `Failures.check_named` does."""
    failures = Failures()
    run(jobs, work, Tally(jobs, failures, progress, on_success))
    failures.check_named(outcome, url, len(jobs))


def run_files_then_trees(jobs: Sequence[Job], work: Work, failures: Failures, progress: Progress | None) -> None:
    """As `run` for the files, and then each directory in turn, since its own files will be worked on in parallel."""
    files = [job for job in jobs if not job.stat.is_dir]
    run(files, work, Tally(files, failures, progress))
    for job in failures.until_fatal(job for job in jobs if job.stat.is_dir):
        if isinstance(outcome := _outcome(work, job, unwatched), OpError):
            failures.add(outcome, job.source.url)


class _Window:
    """The jobs under way."""

    def __init__(self, jobs: Sequence[Job], work: Work, tally: Tally) -> None:
        self._work, self._tally = work, tally
        self._pool = process.current().pool
        self._waiting = deque(sorted(jobs, key=lambda job: -job.stat.size))
        self._remote = any(job.source.store.remote or job.target.store.remote for job in jobs)
        self._tasks: dict[Job, Task[Outcome]] = {}
        self._positions: dict[Job, int] = {}  # of the jobs that have begun
        self._finished: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._memory = self._bytes_in_flight = 0
        self._aborted = False

    def drain(self) -> None:
        while True:
            check_cancelled()
            for job in self._tally.failures.until_fatal(iter(self._next, None)):
                self._memory += _memory(job)
                self._bytes_in_flight += _request_size(job)
                self._tasks[job] = Task(partial(self._run, job))
                self._pool.start(self._tasks[job])
            if not self._tasks:
                return
            try:
                job = self._next_finished()
            except queue.Empty:
                if not self._positions:  # no job has begun, and the pool may have no free thread: run one here
                    next(iter(self._tasks.values())).help()
            else:
                self._tally.add(job, self._tasks.pop(job).result())
                self._memory -= _memory(job)
                self._bytes_in_flight -= _request_size(job)
                del self._positions[job]
            self._tally.report(lambda: sum(self._positions.copy().values()))

    def abort(self, cause: BaseException) -> None:
        """Each copy under way gives up at its next piece."""
        self._aborted = True
        wind_down(self._tasks.values(), cause)

    def _next_finished(self) -> Job:
        began = time.monotonic()
        try:
            return self._finished.get(timeout=INTERVAL if self._positions else INTERVAL / 100)
        finally:
            note_wait(began)

    def _most_in_flight(self) -> int:
        """Some threads stay free for the chunks and ranges of large files."""
        return min(_REMOTE_FILES if self._remote else _LOCAL_FILES, max(1, self._pool.limit * 3 // 4))

    def _link_is_full(self, job: Job) -> bool:
        if len(self._tasks) < _FEWEST_FILES or (used := link_used(job.source, job.target)) is None:
            return False
        link, direction = used
        if self._bytes_in_flight < (most := link.most_in_flight(direction)):
            return False
        # No one file counts for more than its share, so that small files pass beside a large one.
        return sum(min(_request_size(each), most // _FEWEST_FILES) for each in self._tasks) >= most

    def _next(self) -> Job | None:
        """The largest file if there is room for it, since it takes longest; else the smallest."""
        waiting = self._waiting
        if not waiting or len(self._tasks) >= self._most_in_flight() or self._link_is_full(waiting[0]):
            return None
        if not self._tasks or self._memory + _memory(waiting[0]) <= _BUDGET_FOR_LARGEST:
            return waiting.popleft()
        return waiting.pop() if self._memory + _memory(waiting[-1]) <= _BUDGET else None

    def _run(self, job: Job) -> Outcome:
        self._positions[job] = 0
        try:
            return _outcome(self._work, job, partial(self._advance, job))
        finally:
            self._finished.put(job)

    def _advance(self, job: Job, position: int) -> None:
        if self._aborted:
            raise cancelled_error()
        self._positions[job] = min(position, job.stat.size)


def _memory(job: Job) -> int:
    return memory_needed(job.source, job.stat.size, job.target)


def _request_size(job: Job) -> int:
    return min(job.stat.size, _LARGEST_REQUEST)


def _outcome(work: Work, job: Job, advance: Advance) -> Outcome:
    earlier = sys.exception()
    try:
        return work(job, advance)
    except OpError as error:
        release_frames(error, earlier)  # they hold the file's bytes, and a whole tree may fail
        return error
