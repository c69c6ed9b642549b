"""The outcomes of a tree's jobs, and the reports of progress."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tffs._trees.failures import Failures
from tffs._trees.sync.copier import Job
from tffs.errors import OpError

INTERVAL = 0.1  # seconds between two reports

Outcome = bool | OpError  # whether the file was copied, or why that failed


@dataclass(frozen=True, kw_only=True, slots=True)
class SyncProgress:
    """How far a sync is with the files that it has to copy, or to read in order to compare them.

    `bytes_done` includes the part of each file that is under way, and never goes back.
    """

    files_done: int
    files_total: int
    bytes_done: int
    bytes_total: int


class Tally:
    """Serves one thread, which is also the one that `progress` is called on."""

    def __init__(
        self, jobs: Sequence[Job], failures: Failures, progress: Callable[[SyncProgress], object] | None
    ) -> None:
        self.failures = failures
        self.outcomes: dict[Job, Outcome] = {}
        self._progress = progress
        self._files_total, self._bytes_total = len(jobs), sum(job.stat.size for job in jobs)
        self._bytes = self._bytes_reported = 0
        self._due = 0.0
        self.report()

    def add(self, job: Job, outcome: Outcome) -> None:
        self.outcomes[job] = outcome
        self._bytes += job.stat.size
        if isinstance(outcome, OpError):
            self.failures.add(outcome, job.source.url)

    def report(self, bytes_under_way: Callable[[], int] = int, *, final: bool = False) -> None:
        if self._progress is not None and (final or time.monotonic() >= self._due):
            self._bytes_reported = max(self._bytes_reported, self._bytes + bytes_under_way())
            self._progress(
                SyncProgress(
                    files_done=len(self.outcomes),
                    files_total=self._files_total,
                    bytes_done=self._bytes_reported,
                    bytes_total=self._bytes_total,
                )
            )
            self._due = time.monotonic() + INTERVAL
