"""Moving whatever a path is, a whole tree, or a list of paths."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from tffs._files import directories, paths
from tffs._files.copy import AS_SOURCE, Advance, unwatched
from tffs._files.move import move_version, rename_in_store, sets_attributes
from tffs._files.writer import refuse_existing
from tffs._mounts import Location
from tffs._trees import links, overlap, removal, scheduler, walking
from tffs._trees.failures import Failures
from tffs._trees.job import Job
from tffs._trees.tally import Progress, Tally
from tffs.errors import (
    AlreadyExistsError,
    InvalidArgumentError,
    NotDirectoryError,
    NotEmptyError,
    NotFoundError,
    OpError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, Stat


def rename(
    source: Location,
    target: Location,
    *,
    overwrite: bool,
    merge: bool = True,
    options: CreateOptions = AS_SOURCE,
    advance: Advance = unwatched,
    progress: Progress | None = None,
) -> None:
    """Move a file, which reports to `advance`, or a directory, which reports to `progress`.

    Args:
        merge: whether a directory may be moved onto one that holds something, which `os.rename` refuses.
        options: attributes to give each file, as a copy would.
    """
    source.store.require_writable(source.path)
    target.store.require_writable(target.path)
    stat, options = directories.stat(source, fresh=True), replace(options, if_absent=not overwrite)
    if stat.is_dir and not stat.is_link:
        paths.refuse_link(source)
        if not paths.same_file(source, target):
            if not merge:
                _require_empty(target)
            _move_directory(source, target, options, progress, merge=merge)
            return
    else:
        directories.check_target(target)
        if not paths.same_entry(source, target):
            if not overwrite:
                refuse_existing(target)
            move_version(source, stat, target, options, advance)
            return
    if sets_attributes(options):
        raise InvalidArgumentError("it is there already; `tffs update` changes attributes in place", source.url)


def move_many(
    jobs: Sequence[Job], url: str, progress: Progress | None = None, options: CreateOptions = AS_SOURCE
) -> None:
    """Move the files in parallel, and then each directory in turn. An error for several of them bears `url`."""

    def move(job: Job, advance: Advance) -> None:
        of_tree = progress if job.stat.is_dir else None
        rename(job.source, job.target, overwrite=True, options=options, advance=advance, progress=of_tree)

    failures, count = Failures(), len(jobs)
    # A link may lead to another of the sources, so it goes while that is still there.
    if count > 1 and (found := [job for job in jobs if _becomes_a_copy(job)]):
        links.move_named_as_copies(found, url, options, failures, progress)
        jobs = [job for job in jobs if not _becomes_a_copy(job)]
    scheduler.run_files_then_trees(jobs, move, failures, progress)
    failures.check_named("moved", url, count)


def _becomes_a_copy(job: Job) -> bool:
    return job.stat.is_link and job.source.store is not job.target.store


def _require_empty(target: Location) -> None:
    with suppress(NotFoundError, NotDirectoryError), closing(target.store.list(target.prefix)) as entries:
        if not all(map(directories.is_marker, entries)):
            raise NotEmptyError("the directory is not empty; remove it first, or merge with tffs.rename", target.url)


def _move_directory(
    source: Location, target: Location, options: CreateOptions, progress: Progress | None, *, merge: bool
) -> None:
    overlap.refuse_into_itself(source, target, "moved")
    may_rename = not sets_attributes(options)
    if not target.in_object_store:
        found = directories.find(target)
        if found is None:
            if may_rename and rename_in_store(source, Stat(path=source.path, is_dir=True), target, CreateOptions()):
                return
            directories.mkdir(target)
        elif not found.is_dir:
            raise NotDirectoryError("it is a file, and a directory cannot replace it", target.url)
    elif may_rename and _rename_tree(source, target, merge=merge):
        return
    _move_entries(source, target, options, progress)


def _rename_tree(source: Location, target: Location, *, merge: bool) -> bool:
    """In one step, onto nothing or onto an empty directory. False if the files have to be moved one by one."""
    if target.store is not source.store or "rename_tree" not in source.store.capabilities:
        return False
    try:
        try:
            source.store.rename_tree(source.prefix, target.prefix)
        except AlreadyExistsError:
            with suppress(NotFoundError):
                directories.rmdir(target)
            source.store.rename_tree(source.prefix, target.prefix)
    except (AlreadyExistsError, NotEmptyError):
        if not merge:
            _require_empty(target)  # again, since another writer has come first
        return False
    except UnimplementedError:
        return False
    return True


def _move_entries(source: Location, target: Location, options: CreateOptions, progress: Progress | None) -> None:
    """Make the target's directories, move each file, and remove the directories that this has emptied."""
    failures, start = Failures(), len(source.prefix)
    # Listed in full first: a tree that moves up into its parent could otherwise meet its own files again.
    listed = list(walking.entries(source, follow_links=False, onerror=failures.collector(source)))
    overlap.refuse_into_itself(source, target, "moved", (entry.path[start:] for entry in listed))
    if not links.stay_links(source, target) and (found := [entry for entry in listed if entry.is_link]):
        links.move_as_copies(source, target, found, options, failures, progress)
        listed = [entry for entry in listed if not entry.is_link]

    def make_directory(job: Job, _: Advance) -> None:
        paths.strictly_inside(target, job.stat.path[start:])
        if job.stat.size and source.store.is_object_store:
            raise InvalidArgumentError("it is named like a directory but holds data, so it was left alone")
        # The top of a real directory needs a marker only if nothing under it would imply one.
        if job.stat.path != source.prefix or len(listed) == 1 or source.store.is_object_store:
            paths.make_directory(job.target)

    def move_file(job: Job, advance: Advance) -> None:
        paths.strictly_inside(target, job.stat.path[start:])
        if source.store.is_object_store:  # its directories may be only implied, and so not listed
            paths.make_parent(job.target)
        move_version(job.source, job.stat, job.target, options, advance)

    jobs = [Job(source.to(entry.path), entry, target.to(target.prefix + entry.path[start:])) for entry in listed]
    folders = [job for job in jobs if job.stat.path.endswith("/")]
    files = [job for job in jobs if not job.stat.path.endswith("/")]
    made = Tally(folders, failures)
    scheduler.run(folders, make_directory, made)
    scheduler.run(files, move_file, Tally(files, failures, progress))
    removal.delete_directories(source, [job.stat for job in made.succeeded()], failures)
    failures.check("moved", source.url)
    try:
        source.store.check_removed(source.prefix)
    except OpError as error:
        error.message = f"its files were moved to {target.url!r}, but: {error.message}"
        raise
