"""Copying a tree: list both sides, plan, copy what differs, and only then delete."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tffs._files.copy import AS_SOURCE
from tffs._mounts import Location
from tffs._trees import removal, scheduler
from tffs._trees.failures import Failures
from tffs._trees.job import Job
from tffs._trees.sync import batches
from tffs._trees.sync.copier import Copier
from tffs._trees.sync.filters import Filter
from tffs._trees.sync.plan import Plan
from tffs._trees.tally import Progress, SyncProgress, Tally
from tffs.errors import OpError, PermissionDeniedError
from tffs.plugin import CreateOptions, Stat

if TYPE_CHECKING:
    from concurrent.futures import Executor

__all__ = ["Filter", "SyncProgress", "SyncResult", "copy_many", "copytree", "sync"]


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
    files: Sequence[Job],
    url: str,
    progress: Progress | None = None,
    options: CreateOptions = AS_SOURCE,
    *,
    skip_existing: bool = False,
) -> None:
    """Copy files in parallel. An error for several of them bears `url`."""
    scheduler.run_named(files, Copier(options=options, skip_existing=skip_existing), "copied", url, progress=progress)


def copytree(
    source: Location,
    target: Location,
    *,
    overwrite: bool,
    skip_existing: bool = False,
    chosen: Filter | None = None,
    progress: Progress | None = None,
    options: CreateOptions = AS_SOURCE,
) -> None:
    failures, copier = Failures(), Copier(overwrite=overwrite, skip_existing=skip_existing, options=options)
    plan = Plan(source, target, chosen or Filter(), failures, compare=False, delete=False, dry_run=False)
    scheduler.run(plan.jobs, copier, Tally(plan.jobs, failures, progress))
    failures.check("copied", source.url)


def sync(
    source: Location,
    target: Location,
    *,
    delete: bool,
    dry_run: bool,
    chosen: Filter,
    executor: Executor | None,
    progress: Progress | None,
    options: CreateOptions = AS_SOURCE,
    on_result: Callable[[SyncResult], object] | None = None,
) -> SyncResult:
    """`on_result` gets the result too, and gets that of a dry run even if the call then raises."""
    failures = Failures(dry_run=dry_run)
    plan = Plan(source, target, chosen, failures, compare=True, delete=delete, dry_run=dry_run)
    copier = Copier(
        dry_run=dry_run, options=replace(options, force=True), asks_source=dry_run and _is_refused(plan.jobs)
    )
    tally = Tally(plan.jobs, failures, progress)
    if executor is None:
        scheduler.run(plan.jobs, copier, tally)
    else:
        batches.run(plan.jobs, copier, tally, executor)
    outcome, url = "copied", source.url
    files: list[Stat] = []
    if delete and failures.errors:
        outcome += ", so nothing would be deleted" if dry_run else ", so nothing was deleted"
    elif delete:
        outcome, url = "deleted", target.url
        files, directories = plan.surplus()
        if dry_run:
            files = _deletable(target, files, failures)
            _deletable(target, directories, failures)
        else:
            removal.delete_files(target, files, failures)
            removal.delete_directories(target, directories, failures)
    copied = [job.stat for job, result in tally.outcomes.items() if result is True]
    result = SyncResult(
        copied=tuple(sorted(file.path[len(source.prefix) :] for file in copied)),
        deleted=tuple(sorted(file.path[len(target.prefix) :] for file in files)),
        unchanged=plan.unchanged + len(tally.succeeded()) - len(copied),
        bytes_copied=sum(file.size for file in copied),
    )
    if on_result is not None and (dry_run or not failures.errors):
        on_result(result)
    failures.check(outcome, url)
    return result


def _is_refused(jobs: Sequence[Job]) -> bool:
    """Whether a remote source refuses the first file. Rights mostly hold for a whole bucket, so one request tells."""
    try:
        if jobs and jobs[0].source.store.remote:
            jobs[0].source.store.find(jobs[0].source.path)
    except PermissionDeniedError:
        return True
    return False


def _deletable(target: Location, entries: list[Stat], failures: Failures) -> list[Stat]:
    passed = []
    for entry in entries:
        try:
            target.store.check_access(entry.path)
        except OpError as error:
            failures.add(error, target.to(entry.path).url)
        else:
            passed.append(entry)
    return passed
