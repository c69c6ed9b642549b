"""Running jobs on the caller's executor, in batches."""

from __future__ import annotations

import os
import queue
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from tffs._base.settings import MIB
from tffs._mounts import Location
from tffs._trees import scheduler
from tffs._trees.failures import Failures
from tffs._trees.job import Job
from tffs._trees.sync.copier import Copier
from tffs._trees.tally import INTERVAL, Outcome, Tally
from tffs.errors import AbortedError, FailedPreconditionError, OpError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_BATCHES = 32  # to aim for, so that even a small tree is spread
_FEWEST_FILES, _MOST_FILES = 16, 1000
_MOST_BYTES = 256 * MIB


def run(jobs: Sequence[Job], copier: Copier, tally: Tally, executor: Executor) -> None:
    """As `scheduler.run`. Running a lost batch again is the executor's business, and does no harm."""
    pending: dict[Future[list[Outcome]], list[Job]] = {}
    finished: queue.SimpleQueue[Future[list[Outcome]]] = queue.SimpleQueue()
    try:
        for batch in _split(jobs):
            try:
                future = executor.submit(_run_batch, _Batch(batch, copier))
            except Exception as error:
                _record(batch, _lost(batch, error), copier, tally)
            else:
                pending[future] = batch
                future.add_done_callback(finished.put)
        for _ in tally.failures.until_fatal(iter(lambda: len(pending), 0)):
            with suppress(queue.Empty):
                future = finished.get(timeout=INTERVAL)
                batch = pending.pop(future)
                try:
                    outcomes = future.result()
                except Exception as error:
                    outcomes = _lost(batch, error)
                _record(batch, outcomes, copier, tally)
            tally.report()
    finally:
        for future in pending:
            future.cancel()
        for job in jobs:  # another process wrote them, so this one's caches have not heard of it
            job.target.store.invalidate(job.target.path)
    tally.report(final=True)


class _Batch:
    """One opaque argument, since Dask looks through lists and dataclasses for its own objects."""

    def __init__(self, jobs: list[Job], copier: Copier) -> None:
        self.jobs = [_portable(job) for job in jobs]
        self.copier = copier
        self.nonce = os.urandom(16)  # Dask would answer a task that equals an earlier one with that one's result


def _run_batch(batch: _Batch) -> list[Outcome]:
    tally = Tally(batch.jobs, Failures())
    scheduler.run(batch.jobs, batch.copier, tally)
    untried = AbortedError("its batch stopped at an earlier failure")
    return [tally.outcomes.get(job, untried) for job in batch.jobs]


def _split(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """Large files first, since they take longest."""
    most = min(max(len(jobs) // _BATCHES, _FEWEST_FILES), _MOST_FILES)
    batch: list[Job] = []
    size = 0
    for job in sorted(jobs, key=lambda job: -job.stat.size):
        batch.append(job)
        size += job.stat.size
        if len(batch) >= most or size >= _MOST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _portable(job: Job) -> Job:
    """With absolute local paths: a worker has a working directory of its own."""
    source, target = _absolute(job.source), _absolute(job.target)
    return Job(
        source, replace(job.stat, path=source.path), target, job.existing and replace(job.existing, path=target.path)
    )


def _absolute(at: Location) -> Location:
    return at.to(os.path.join(os.getcwd(), at.path)) if at.is_local else at


def _lost(batch: list[Job], cause: Exception) -> list[Outcome]:
    error = AbortedError(f"the executor did not finish its batch: {cause!r}")
    error.__cause__ = cause
    return [error] * len(batch)


def _record(batch: list[Job], outcomes: list[Outcome], copier: Copier, tally: Tally) -> None:
    for job, outcome in zip(batch, outcomes, strict=True):
        try:
            if outcome is True and not copier.dry_run and not job.target.store.remote:
                _require_arrival(job)
        except OpError as error:
            outcome = error
        tally.add(job, outcome)


def _require_arrival(job: Job) -> None:
    """A worker's ram:// is not this process's, and its disk need not be this machine's."""
    found = job.target.store.find(job.target.path)
    if found is None or (job.existing is not None and found.version is not None and found == job.existing):
        raise FailedPreconditionError(
            f"a worker wrote {job.target.url!r}, but not where this process sees it. "
            "Use a destination that all workers share, or no executor"
        )
