"""cp and mv, which share their rules for where a source goes."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from tffs._cli import flags, reading, streams
from tffs._cli.bar import Bar
from tffs._cli.operands import Errors, Operand, locate_destination
from tffs._files import attributes, copy, directories, paths
from tffs._files.streams.waiting import read_pieces
from tffs._mounts import Location
from tffs._trees import moving, overlap, sync
from tffs._trees.job import Job
from tffs.errors import (
    AlreadyExistsError,
    InvalidArgumentError,
    IsDirectoryError,
    NotDirectoryError,
    NotFoundError,
    PermissionDeniedError,
)
from tffs.plugin import CreateOptions

Sources = Annotated[list[str], Argument(metavar="SOURCE", help="Paths or wildcards.", show_default=False)]
Destination = Annotated[
    str, Argument(metavar="DESTINATION", help="The new name; or a directory, if it exists or ends in '/'.")
]

_STANDARD = "-"


@flags.with_attributes
def cp(
    sources: Sources,
    destination: Destination,
    recursive: Annotated[bool, Option("-r", "-R", "--recursive", help="Copy directories too.")] = False,
    *,
    given: Mapping[str, Any],
) -> None:
    """Copy files; '-' is standard input or output, and PATH#VERSION names a version."""
    if _STANDARD in sources and (len(sources) > 1 or destination == _STANDARD):
        raise BadParameter("'-' as a source must be the only one, and needs a file to go to")
    if destination == _STANDARD:
        if given:
            raise BadParameter("standard output takes no attributes")
        return reading.concatenate(sources, sys.stdout.buffer)
    target, files = locate_destination(destination), []
    options = attributes.new_file(target, given)
    if (stream := streams.open_stream(target)) is not None:
        with stream:
            if _STANDARD not in sources:
                return reading.concatenate(sources, stream)
            streams.refuse_own_output(sys.stdin.buffer, stream, _STANDARD)
            return copy.to_stream(read_pieces(sys.stdin.buffer), stream)
    if _STANDARD in sources:
        with Bar(wanted=not sys.stdin.isatty()) as bar:
            copy.to_file(read_pieces(sys.stdin.buffer), target, options, bar.show)
        return None
    with Errors() as errors:
        operands = list(errors.expand(sources, versioned=True))
        named = {each.at: each.version for each in operands if each.version is not None}
        if not recursive:
            for directory in (each for each in operands if each.stat.is_dir):
                errors.add(IsDirectoryError("it is a directory; add -r to copy it", directory.at.url))
            operands = [each for each in operands if not each.stat.is_dir]
        for job in _jobs(operands, target, len(sources) > 1, errors, is_move=False):
            with errors.reported():
                if not (job.stat.is_dir or job.source in named) and paths.same_file(job.source, job.target):
                    raise InvalidArgumentError(f"it is the same file as {job.target.url!r}", job.source.url)
                if job.stat.is_dir or job.target is target or job.source in named:
                    _copy_alone(job, options, named.get(job.source))
                else:
                    files.append(job)
        if files:
            with errors.reported(), Bar() as bar:
                sync.copy_many(files, target.url, bar.show_tree, options)
    return None


def mv(sources: Sources, destination: Destination) -> None:
    """Move or rename files and directories."""
    with Errors() as errors:
        operands = list(errors.expand(sources))
        jobs = _jobs(operands, locate_destination(destination), len(sources) > 1, errors, is_move=True)
        with errors.reported(), Bar() as bar:
            moving.move_many(jobs, destination, bar.show_tree)


def _copy_alone(job: Job, options: CreateOptions, version: str | None) -> None:
    """Copy a directory, or a file to the very name that was given, which may be a link."""
    with Bar() as bar:
        if job.stat.is_dir:
            sync.copytree(job.source, job.target, overwrite=True, progress=bar.show_tree, options=options)
        else:
            copy.copy(
                job.source,
                job.target,
                overwrite=True,
                advance=lambda done: bar.show(done, job.stat.size),
                options=options,
                version=version,
            )


def _jobs(operands: list[Operand], target: Location, several: bool, errors: Errors, *, is_move: bool) -> list[Job]:
    """Where each operand goes: to `target` itself, or into it."""
    if not operands:
        return []
    if not directories.spelled_as_directory(target) and not _is_directory(target):
        if not several and len(operands) == 1:
            return [Job(operands[0].at, operands[0].stat, target)]
        if not target.store.is_object_store or directories.isfile(target):
            raise NotDirectoryError(
                "several sources need a directory to go into; end it in '/' to make one", target.url
            )
    if not target.store.is_object_store:
        paths.make_directory(target)

    def comes_from_elsewhere(operand: Operand) -> bool:
        return not paths.same_entry(operand.at, target.to(target.prefix + _name(operand)))

    jobs = []
    for operand in sorted(operands, key=comes_from_elsewhere):  # a source that is there already keeps its name
        with errors.reported():
            jobs.append(Job(operand.at, operand.stat, _into(target, operand, is_move and len(operands) > 1)))
    # Copies of two directories may be merged, as by `cp`. Moved ones may not: what is replaced would be gone.
    refused = {job: first for job, first in overlap.clashes(jobs).items() if is_move or not job.stat.is_dir}
    for job, first in refused.items():
        message = f"it would replace what {first.source.url!r} becomes: {job.target.url!r}"
        errors.add(AlreadyExistsError(message, job.source.url))
    return [job for job in jobs if job not in refused]


def _into(directory: Location, operand: Operand, moved_with_others: bool) -> Location:
    name = _name(operand)
    if name in ("", ".", "..") and operand.stat.is_dir and not operand.matched:
        if moved_with_others:
            raise InvalidArgumentError("what it holds could replace another source; move it alone", operand.at.url)
        return directory  # as `cp -r source/. directory` copies what is in the source
    target = paths.inside(directory, name)
    if not target.store.is_object_store:
        paths.existing_target(target)  # refuses a link
    return target


def _name(operand: Operand) -> str:
    return operand.at.path.rstrip("/").rpartition("/")[2]


def _is_directory(at: Location) -> bool:
    try:
        return directories.stat(at).is_dir
    except (NotFoundError, PermissionDeniedError):  # an account may be allowed to create and not to look
        return False
