"""Copying a tree: list both sides, plan, copy what differs, and only then delete."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tffs._files.copy import AS_SOURCE
from tffs._mounts import Location
from tffs._trees import removal, scheduler
from tffs._trees.failures import Failures
from tffs._trees.job import Job
from tffs._trees.sync import batches
from tffs._trees.sync.copier import Copier
from tffs._trees.sync.exclusion import Exclusion
from tffs._trees.sync.plan import Plan
from tffs._trees.tally import Progress, SyncProgress, Tally
from tffs.plugin import CreateOptions

if TYPE_CHECKING:
    from concurrent.futures import Executor

__all__ = ["SyncProgress", "SyncResult", "copy_many", "copytree", "sync"]


@dataclass(frozen=True, kw_only=True, slots=True)
class SyncResult:
    """What a sync did, or after a dry run what it would do.

    Attributes:
        copied, deleted: the files, sorted, by their paths relative to the two directories.
        unchanged: how many files were the same on both sides.
        bytes_copied: the stored size of the copied files.
    """

    copied: tuple[str, ...]
    deleted: tuple[str, ...]
    unchanged: int
    bytes_copied: int

    def __repr__(self) -> str:
        return (
            f"<SyncResult: {len(self.copied)} copied ({self.bytes_copied} bytes), "
            f"{len(self.deleted)} deleted, {self.unchanged} unchanged>"
        )


def copy_many(
    files: Sequence[Job], url: str, progress: Progress | None = None, options: CreateOptions = AS_SOURCE
) -> None:
    """Copy files in parallel. An error for several of them bears `url`."""
    scheduler.run_named(files, Copier(options=options), "copied", url, progress=progress)


def copytree(
    source: Location,
    target: Location,
    *,
    overwrite: bool,
    progress: Progress | None = None,
    options: CreateOptions = AS_SOURCE,
) -> None:
    failures, copier = Failures(), Copier(overwrite=overwrite, options=options)
    plan = Plan(source, target, Exclusion(()), failures, compare=False, delete=False, dry_run=False)
    scheduler.run(plan.jobs, copier, Tally(plan.jobs, failures, progress))
    failures.check("copied", source.url)


def sync(
    source: Location,
    target: Location,
    *,
    delete: bool,
    dry_run: bool,
    exclude: Iterable[str],
    executor: Executor | None,
    progress: Progress | None,
    options: CreateOptions = AS_SOURCE,
) -> SyncResult:
    failures, copier = Failures(), Copier(dry_run=dry_run, options=options)
    plan = Plan(source, target, Exclusion(exclude), failures, compare=True, delete=delete, dry_run=dry_run)
    tally = Tally(plan.jobs, failures, progress)
    if executor is None:
        scheduler.run(plan.jobs, copier, tally)
    else:
        batches.run(plan.jobs, copier, tally, executor)
    failures.check("copied, so nothing was deleted" if delete else "copied", source.url)
    files, directories = plan.surplus() if delete else ([], [])
    if not dry_run:
        removal.delete_files(target, files, failures)
        removal.delete_directories(target, directories, failures)
        failures.check("deleted", target.url)
    copied = [job.stat for job, outcome in tally.outcomes.items() if outcome]
    return SyncResult(
        copied=tuple(sorted(file.path[len(source.prefix) :] for file in copied)),
        deleted=tuple(sorted(file.path[len(target.prefix) :] for file in files)),
        unchanged=plan.unchanged + len(plan.jobs) - len(copied),
        bytes_copied=sum(file.size for file in copied),
    )
