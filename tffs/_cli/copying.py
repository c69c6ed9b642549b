"""cp and mv, which share their rules for where a source goes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import IO, Annotated, Any, NamedTuple

from typer import Argument, BadParameter, Option

from tffs._cli import flags, reading, standard, streams
from tffs._cli.bar import Bar
from tffs._cli.operands import Errors, Operand, locate_destination
from tffs._files import attributes, copy, directories, paths, piping
from tffs._files.streams.waiting import read_pieces
from tffs._files.writer import unless_existing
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
    no_clobber: Annotated[bool, Option("-n", "--no-clobber", help="Pass over the targets that exist.")] = False,
    exclude: flags.Exclude = None,
    include: flags.Include = None,
    limit: flags.Limit = None,
    composite: flags.Composite = False,
    *,
    given: Mapping[str, Any],
) -> None:
    """Copy files; '-' is standard input or output, and PATH#VERSION names a version."""
    if _STANDARD in sources and (len(sources) > 1 or destination == _STANDARD):
        raise BadParameter("'-' as a source must be the only one, and needs a file to go to")
    wanted = _CopyOptions(flags.chosen(exclude, include), no_clobber, CreateOptions())
    with flags.for_transfers(limit, composite):
        if destination == _STANDARD:
            if given:
                raise BadParameter("standard output takes no attributes")
            return _copy_to_stream(sources, standard.standard_output(), wanted)
        target = locate_destination(destination)
        wanted = wanted._replace(options=attributes.new_file(target, given))
        if (stream := streams.open_stream(target)) is not None:
            with stream:
                return _copy_to_stream(sources, stream, wanted)
        if _STANDARD in sources:
            with Bar(wanted=not sys.stdin.isatty()) as bar:
                return _copy_pieces(read_pieces(standard.standard_input()), target, wanted, bar)
        with Errors() as errors:
            return _copy_operands(sources, target, recursive, wanted, errors)


@flags.with_attributes
def mv(
    sources: Sources,
    destination: Destination,
    limit: flags.Limit = None,
    composite: flags.Composite = False,
    *,
    given: Mapping[str, Any],
) -> None:
    """Move or rename files and directories."""
    with flags.for_transfers(limit, composite), Errors() as errors:
        operands, target = list(errors.expand(sources)), locate_destination(destination)
        options = attributes.new_file(target, given)
        jobs = _jobs(operands, target, len(sources) > 1, errors, is_move=True)
        with errors.reported(), Bar() as bar:
            moving.move_many(jobs, destination, bar.show_tree, options)


class _CopyOptions(NamedTuple):
    """What the flags of `cp` ask for."""

    chosen: sync.Filter
    skip_existing: bool
    options: CreateOptions

    def takes(self, operand: Operand, *, alone: bool = False) -> bool:
        """Whether the filter lets a source's own name pass. A directory that is the only source always passes."""
        name = operand.at.name
        if not operand.stat.is_dir:
            return self.chosen.takes(name)
        return alone or name in ("", ".", "..") or not self.chosen.excludes(f"{name}/")

    def write(self, target: Location, call: Callable[[bool], object]) -> None:
        """Make a write, unless `-n` spares its target. `call` is told whether the target must be new."""
        if self.skip_existing:
            unless_existing(target, call)
        else:
            call(False)


def _copy_operands(sources: list[str], target: Location, recursive: bool, wanted: _CopyOptions, errors: Errors) -> None:
    found = list(errors.expand(sources, versioned=True))
    named = {each.at: each.version for each in found if each.version is not None}
    alone = len(sources) == 1 and not any(each.matched for each in found)
    operands = [each for each in found if wanted.takes(each, alone=alone)]
    several = len(sources) > 1 or (len(found) > 1 and len(operands) < len(found))  # as without the filter
    if not recursive:
        for directory in (each for each in operands if each.stat.is_dir):
            errors.add(IsDirectoryError("it is a directory; add -r to copy it", directory.at.url))
        operands = [each for each in operands if not each.stat.is_dir]
    # A pipe that a wildcard has come across may never end, so only one that was named is read.
    pipes = {each.at for each in operands if not each.matched and piping.is_stream(each.at, each.stat)}
    files = []
    for job in _jobs(operands, target, several, errors, is_move=False):
        with errors.reported():
            if not (job.stat.is_dir or job.source in named) and paths.same_file(job.source, job.target):
                raise InvalidArgumentError(f"it is the same file as {job.target.url!r}", job.source.url)
            if job.source in pipes:
                streams.require_open(job.source)
                with Bar() as bar:
                    _copy_pieces(piping.stream_pieces(job.source), job.target, wanted, bar)
            elif job.stat.is_dir or job.target is target or job.source in named:
                _copy_alone(job, wanted, named.get(job.source))
            else:
                files.append(job)
    if files:
        with errors.reported(), Bar() as bar:
            sync.copy_many(files, target.url, bar.show_tree, wanted.options, skip_existing=wanted.skip_existing)


def _copy_to_stream(sources: list[str], stream: IO[bytes], wanted: _CopyOptions) -> None:
    if _STANDARD not in sources:
        return reading.concatenate(sources, stream, takes=wanted.takes)
    streams.refuse_own_output(source := standard.standard_input(), stream, _STANDARD)
    return copy.to_stream(read_pieces(source), stream)


def _copy_pieces(pieces: Iterable[bytes], target: Location, wanted: _CopyOptions, bar: Bar) -> None:
    wanted.write(target, lambda new: copy.to_file(pieces, target, replace(wanted.options, if_absent=new), bar.show))


def _copy_alone(job: Job, wanted: _CopyOptions, version: str | None) -> None:
    """Copy a directory, or a file to the very name that was given, which may be a link."""
    source, target, options = job.source, job.target, wanted.options
    with Bar() as bar:
        if job.stat.is_dir:
            sync.copytree(
                source,
                target,
                overwrite=True,
                skip_existing=wanted.skip_existing,
                chosen=wanted.chosen,
                progress=bar.show_tree,
                options=options,
            )
        else:
            advance = partial(bar.show, total=job.stat.size)
            wanted.write(
                target,
                lambda new: copy.copy(
                    source, target, overwrite=not new, advance=advance, options=options, version=version
                ),
            )


def _jobs(operands: list[Operand], target: Location, several: bool, errors: Errors, *, is_move: bool) -> list[Job]:
    """Where each operand goes: to `target` itself, or into it."""
    if not operands:
        return []
    if not directories.spelled_as_directory(target) and not _is_directory(target):
        if not several and len(operands) == 1:
            return [Job(operands[0].at, operands[0].stat, target)]
        if not target.in_object_store or directories.isfile(target):
            raise NotDirectoryError(
                "several sources need a directory to go into; end it in '/' to make one", target.url
            )
    paths.make_real_directory(target)

    def comes_from_elsewhere(operand: Operand) -> bool:
        return not paths.same_entry(operand.at, target.to(target.prefix + operand.at.name))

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
    name = operand.at.name
    if name in ("", ".", "..") and operand.stat.is_dir and not operand.matched:
        if moved_with_others:
            raise InvalidArgumentError("what it holds could replace another source; move it alone", operand.at.url)
        return directory  # as `cp -r source/. directory` copies what is in the source
    target = paths.inside(directory, name)
    if not target.in_object_store:
        paths.existing_target(target)  # refuses a link
    return target


def _is_directory(at: Location) -> bool:
    try:
        return directories.stat(at).is_dir
    except (NotFoundError, PermissionDeniedError):  # an account may be allowed to create and not to look
        return False
