"""cp and mv, which share their rules for where a source lands."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import partial
from typing import Annotated

from typer import Argument, BadParameter, Option

from tffs._base import process
from tffs._base.settings import MIB
from tffs._cli import reading
from tffs._cli.bar import Bar
from tffs._cli.operands import Errors, Operand, locate_destination
from tffs._files import directories
from tffs._files.writer import Writer
from tffs._mounts import Location
from tffs._trees import moving, scheduler, sync
from tffs._trees.failures import Failures
from tffs._trees.sync.copier import Job, Options, find_unlinked
from tffs._trees.tally import Tally
from tffs.errors import (
    AlreadyExistsError,
    InvalidArgumentError,
    IsDirectoryError,
    NotDirectoryError,
    NotFoundError,
    OpError,
    PermissionDeniedError,
)
from tffs.plugin import CreateOptions

Sources = Annotated[list[str], Argument(metavar="SOURCE", help="Paths or wildcards.", show_default=False)]
Destination = Annotated[
    str, Argument(metavar="DESTINATION", help="The new name; or a directory, if it exists or ends in '/'.")
]

_STANDARD = "-"
_MOVES_AHEAD = 4  # each may hold the chunks of an upload


def cp(
    sources: Sources,
    destination: Destination,
    recursive: Annotated[bool, Option("-r", "-R", "--recursive", help="Copy directories too.")] = False,
) -> None:
    """Copy files; '-' is standard input or output."""
    if _STANDARD in sources:
        if len(sources) > 1 or destination == _STANDARD:
            raise BadParameter("'-' as a source must be the only one, and needs a file to go to")
        return _upload_input(locate_destination(destination))
    if destination == _STANDARD:
        return reading.cat(sources)
    with Errors() as errors:
        target, jobs = locate_destination(destination), []
        operands = list(errors.expand(sources))
        if not recursive:
            for directory in (each for each in operands if each.stat.is_dir):
                errors.add(IsDirectoryError("it is a directory; add -r to copy it", directory.at.url))
            operands = [each for each in operands if not each.stat.is_dir]
        for (source, stat, _), to in _landings(operands, target, len(sources) > 1, errors, is_move=False):
            with errors.reported():
                if stat.is_dir:
                    with Bar() as bar:
                        sync.copytree(source, to, overwrite=True, progress=bar.show_tree)
                elif moving.same_place(source, to):
                    raise InvalidArgumentError(f"it is the same file as {to.url!r}", source.url)
                elif to is target:
                    with Bar() as bar:
                        moving.copy(source, to, overwrite=True, advance=partial(bar.show_file, stat))
                else:
                    jobs.append(Job(source, stat, to))
        if jobs:
            failures = Failures()
            with Bar() as bar:
                scheduler.run(jobs, Options(), Tally(jobs, failures, bar.show_tree))
            failures.check("copied", target.url)
    return None


def mv(sources: Sources, destination: Destination) -> None:
    """Move or rename files and directories."""
    with Errors() as errors:
        landings = _landings(
            list(errors.expand(sources)), locate_destination(destination), len(sources) > 1, errors, is_move=True
        )
        failures, bar = Failures(), Bar()

        def move(landing: tuple[Operand, Location]) -> None:
            try:
                moving.rename(landing[0].at, landing[1], overwrite=True, meter=bar.show_file)
            except OpError as error:
                failures.add(error, landing[0].at.url)

        files = [each for each in landings if not each[0].stat.is_dir]
        with bar:
            for operand, _ in files:
                bar.show_file(operand.stat, 0)
            # One file is moved on this thread, where Ctrl-C aborts it at once.
            moves = partial(process.current().pool.map, ahead=_MOVES_AHEAD) if len(files) > 1 else map
            list(moves(move, failures.until_hopeless(files)))
            list(map(move, failures.until_hopeless(each for each in landings if each[0].stat.is_dir)))
        if len(landings) > 1:
            failures.check("moved", destination)
        for error in failures.errors.values():
            errors.add(error)


def _upload_input(target: Location) -> None:
    with Writer(target, CreateOptions()) as writer, Bar(wanted=not sys.stdin.isatty()) as bar:
        while data := sys.stdin.buffer.read(MIB):
            writer.write(memoryview(data))
            bar.show(writer.position)


def _landings(
    operands: list[Operand], target: Location, several: bool, errors: Errors, *, is_move: bool
) -> list[tuple[Operand, Location]]:
    """Where each operand goes: to `target` itself, or into it."""
    if not operands:
        return []
    if not directories.spelled_as_directory(target) and not _is_directory(target):
        if not several and len(operands) == 1:
            return [(operands[0], target)]
        if not target.store.is_object_store or directories.isfile(target):
            raise NotDirectoryError(
                "several sources need a directory to go into; end it in '/' to make one", target.url
            )
    if not target.store.is_object_store:
        moving.make_directory(target)
    return list(_into(operands, target, errors, is_move))


def _into(
    operands: list[Operand], directory: Location, errors: Errors, is_move: bool
) -> Iterable[tuple[Operand, Location]]:
    """Copies of two directories may be merged, as by `cp`. Moved ones may not: what is replaced would be gone."""

    def comes_from_elsewhere(operand: Operand) -> bool:
        return not moving.same_place(operand.at, directory.to(directory.prefix + _name(operand)), as_names=True)

    taken: dict[str, str] = {}
    for operand in sorted(operands, key=comes_from_elsewhere):  # a source that is there already keeps its name
        source, name, is_dir = operand.at, _name(operand), operand.stat.is_dir
        with errors.reported():
            if name in ("", ".", "..") and is_dir and not operand.matched:
                if is_move and len(operands) > 1:
                    raise InvalidArgumentError("what it holds could replace another source; move it alone", source.url)
                yield operand, directory  # as `cp -r source/. directory` copies what is in the source
                continue
            to = moving.inside(directory, name)
            if not to.store.is_object_store:
                find_unlinked(to)
            claim = f"{name}/" if is_dir and to.store.is_object_store else name  # a bucket can hold both
            if claim in taken and (is_move or not is_dir):
                raise AlreadyExistsError(f"it would replace what {taken[claim]!r} becomes: {to.url!r}", source.url)
            taken[claim] = source.url
            yield operand, to


def _name(operand: Operand) -> str:
    return operand.at.path.rstrip("/").rpartition("/")[2]


def _is_directory(at: Location) -> bool:
    try:
        return directories.stat(at).is_dir
    except (NotFoundError, PermissionDeniedError):  # an account may be allowed to create and not to look
        return False
