"""The outcomes of a call's jobs, and its reports of progress."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tffs._trees.failures import Failures
from tffs._trees.job import Job
from tffs.errors import NotFoundError, OpError

INTERVAL = 0.1  # seconds between two reports

Outcome = bool | OpError | None  # what a job's work returned or raised


@dataclass(frozen=True, kw_only=True, slots=True)
class SyncProgress:
    """How far a sync is with the files that it has to copy, or to read in order to compare them.

    `bytes_done` includes the part of each file that is under way, and never goes back.
    """

    files_done: int
    files_total: int
    bytes_done: int
    bytes_total: int


Progress = Callable[[SyncProgress], object]


class Tally:
    """The outcome of each job. Only the calling thread uses it, so the callbacks run there.

    Args:
        progress: called at most once in each `INTERVAL`, and at the end.
        on_success: called for each job that succeeds.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        failures: Failures,
        progress: Progress | None = None,
        on_success: Callable[[], object] | None = None,
    ) -> None:
        self.failures = failures
        self.outcomes: dict[Job, Outcome] = {}
        self.progress, self._on_success = progress, on_success
        self._files_total, self._bytes_total = len(jobs), sum(job.stat.size for job in jobs)
        self._bytes = self._bytes_reported = 0
        self._due = 0.0
        self.report()

    def add(self, job: Job, outcome: Outcome) -> None:
        self.outcomes[job] = outcome
        self._bytes += job.stat.size
        if isinstance(outcome, OpError):
            # In an object store, only a missing bucket makes a target "not found".
            no_bucket = isinstance(outcome, NotFoundError) and outcome.filename == job.target.url != job.source.url
            self.failures.add(outcome, job.source.url, fatal=no_bucket and job.target.store.is_object_store)
        elif self._on_success is not None:
            self._on_success()

    def succeeded(self) -> list[Job]:
        return [job for job, outcome in self.outcomes.items() if not isinstance(outcome, OpError)]

    def report(self, bytes_under_way: Callable[[], int] = int, *, final: bool = False) -> None:
        if self.progress is not None and (final or time.monotonic() >= self._due):
            self._bytes_reported = max(self._bytes_reported, self._bytes + bytes_under_way())
            self.progress(
                SyncProgress(
                    files_done=len(self.outcomes),
                    files_total=self._files_total,
                    bytes_done=self._bytes_reported,
                    bytes_total=self._bytes_total,
                )
            )
            self._due = time.monotonic() + INTERVAL
