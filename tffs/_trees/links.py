"""The symbolic links that move to another store, where they cannot stay links."""

from __future__ import annotations

from collections.abc import Sequence

from tffs._base.setup import setup_lock
from tffs._files import paths
from tffs._files.copy import Advance, copy, copy_version
from tffs._mounts import Location
from tffs._trees import removal, scheduler, walking
from tffs._trees.failures import Failures
from tffs._trees.job import Job
from tffs._trees.tally import Progress, Tally
from tffs.errors import FailedPreconditionError, OpError
from tffs.plugin import CreateOptions, Stat


def stay_links(source: Location, target: Location) -> bool:
    return source.store is target.store and "rename" in source.store.capabilities


def move_as_copies(
    source: Location,
    target: Location,
    links: list[Stat],
    options: CreateOptions,
    skipped: Failures,
    progress: Progress | None,
) -> None:
    """Copy what each link leads to, as a copy of the tree would, and then delete the links and nothing behind them.

    This comes before any file moves, and raises if it fails: a link whose file had gone could not be copied again.
    A link that leads nowhere stays, and is added to `skipped`.
    """
    failures, start = Failures(), len(source.prefix)
    links = [link for link in links if _leads_somewhere(source.to(link.path), skipped)]
    names = {link.path for link in links}

    def is_behind_link(path: str) -> bool:
        return path in names or any(path[:end] in names for end in range(start, len(path)) if path[end] == "/")

    def unlisted(error: OpError) -> None:
        if error.filename not in skipped.errors:  # or it is a directory of the tree itself, and has been reported
            failures.add(error)

    def copy_entry(job: Job, advance: Advance) -> None:
        paths.strictly_inside(target, job.stat.path[start:])
        if job.stat.is_dir:
            paths.make_directory(job.target)
        else:
            paths.make_parent(job.target)
            copy_version(job.source, job.stat, job.target, options, advance)

    jobs = [
        Job(source.to(entry.path), entry, target.to(target.prefix + entry.path[start:]))
        for entry in walking.entries(source, follow_links=True, onerror=unlisted)
        if is_behind_link(entry.path) and (entry.path.endswith("/") or not entry.is_dir)  # not a link that loops
    ]
    scheduler.run(jobs, copy_entry, Tally(jobs, failures, progress))
    failures.check("copied through a symbolic link, so nothing was moved", source.url, rest=False)
    removal.delete_files(source, links, failures)
    failures.check("deleted, so no file was moved", source.url, rest=False)


def move_named_as_copies(
    links: Sequence[Job], url: str, options: CreateOptions, skipped: Failures, progress: Progress | None
) -> None:
    """As `move_as_copies`, for links that are sources themselves, as in `mv run/* gs://bucket/run/`."""
    with setup_lock:
        from tffs._trees import sync

    def copy_link(job: Job, advance: Advance) -> None:
        if job.stat.is_dir:
            sync.copytree(job.source, job.target, overwrite=True, progress=progress, options=options)
        else:
            copy(job.source, job.target, overwrite=True, advance=advance, options=options)

    failures, links = Failures(), [job for job in links if _leads_somewhere(job.source, skipped)]
    scheduler.run_files_then_trees(links, copy_link, failures, progress)
    failures.check("copied through a symbolic link, so nothing was moved", url, rest=False)
    for job in links:
        removal.delete_files(job.source, [job.stat], skipped)


def _leads_somewhere(link: Location, failures: Failures) -> bool:
    try:
        if link.store.find(link.path) is None:
            raise FailedPreconditionError("it is a symbolic link that leads nowhere; remove it")
    except OpError as error:
        failures.add(error, link.url)
        return False
    return True
