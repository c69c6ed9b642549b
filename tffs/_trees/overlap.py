"""Refusing a copy or a move that would write over its own sources or targets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tffs._files import directories, paths
from tffs._mounts import Location
from tffs._trees.job import Job
from tffs.errors import InvalidArgumentError


def refuse_into_itself(source: Location, target: Location, verb: str, names: Iterable[str] = ()) -> None:
    """Raise if the directory `target`, or one of these names under it, lies in the directory `source`."""
    if not paths.same_scheme(source, target):
        return
    top, destination = paths.real_path(source), paths.real_path(target)
    if destination.startswith(top):
        raise InvalidArgumentError(
            f"a directory cannot be {verb} onto or into itself, and {target.url!r} is there; choose another target",
            source.url,
        )
    if any((destination + name).startswith(top) for name in names):
        raise InvalidArgumentError(f"part of it would be {verb} into itself; go through another directory", source.url)


def clashes(jobs: Iterable[Job]) -> dict[Job, Job]:
    """Map each job whose target is taken to the earlier job that took it."""
    taken: dict[str, Job] = {}
    found = {}
    for job in jobs:
        # An object store can hold a file and a directory of one name.
        name = job.target.prefix if job.stat.is_dir and job.target.store.is_object_store else job.target.path
        if (first := taken.setdefault(name, job)) is not job:
            found[job] = first
    return found


def refuse_clashes(files: Sequence[Job]) -> None:
    """Raise if two sources have one target, or if a target is another job's source. In parallel, either is a race."""
    for job, first in clashes(files).items():
        if job.source.path != first.source.path:
            raise _clash(job)
    sources = {job.source.url for job in files}
    for job in files:
        if job.target.url != job.source.url and job.target.url in sources:
            raise _clash(job)


def refuse_nesting(jobs: Iterable[Job], unlisted: Iterable[Job]) -> None:
    """An unlisted source may be a directory, which is moved whole. Raise if another job would write into it."""
    moved_whole = {at.path.rstrip("/"): job.source for job in unlisted for at in (job.source, job.target)}
    for job in jobs:
        above = job.target.path.rstrip("/") + "/"
        while above := above.rpartition("/")[0]:
            other = moved_whole.get(above, job.source)
            if other.path != job.source.path and directories.isdir(other):
                raise _clash(job)


def _clash(job: Job) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{job.source.path!r} would replace another file of the same call here; do it in two calls", job.target.url
    )
