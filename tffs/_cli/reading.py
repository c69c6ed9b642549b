"""The commands that only look: ls, cat, du and stat."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from datetime import UTC, datetime
from operator import attrgetter
from typing import IO, Annotated

from typer import Argument, BadParameter, Option

from tffs import _api
from tffs._cli import flags, output, standard, versions
from tffs._cli.flags import Json, Paths
from tffs._cli.operands import Errors, Operand
from tffs._cli.streams import refuse_own_output
from tffs._files import buckets, directories, piping
from tffs._files.attributes import presented
from tffs._files.copy import to_stream
from tffs._files.streams.waiting import read_pieces
from tffs._mounts import Location
from tffs._trees import walking
from tffs.plugin import Stat

PathsOrHere = Annotated[list[str] | None, Argument(metavar="PATH", help="Paths or wildcards; by default '.'.")]
Human = Annotated[bool, Option("-h", "--human-readable", help="Print sizes in KiB, MiB and so on.")]

_FIELDS = [field.name for field in fields(Stat) if field.repr]


def ls(
    paths: PathsOrHere = None,
    long: Annotated[bool, Option("-l", "--long", help="Add the size and the time of the last change.")] = False,
    recursive: Annotated[bool, Option("-R", "-r", "--recursive", help="List everything below.")] = False,
    human: Human = False,
    json: Json = False,
    project: Annotated[str | None, Option(help="Whose buckets `ls gs://` lists; by default the login's.")] = None,
    old: Annotated[bool, Option("-a", "--all-versions", "--versions", help="List each version of each file.")] = False,
    soft_deleted: Annotated[bool, Option("--soft-deleted", help="List the soft-deleted versions.")] = False,
) -> None:
    """List files and directories, or with a bare gs:// the buckets."""

    def show(at: Location, entries: Iterable[Stat], with_version: bool) -> None:
        for entry in directories.with_true_sizes(at, entries) if long or json else entries:
            shown = presented(at, entry)
            is_dir = not directories.is_file(entry)
            path = f"{shown.path}/" if is_dir and not shown.path.endswith("/") else shown.path
            name = f"{path}#{entry.version}" if with_version and not entry.is_dir else path
            if json:
                output.record({**_fields(shown), "path": path, "is_dir": is_dir})
            elif long:
                size = "" if is_dir else output.size(entry.size, human=human)
                output.line(f"{size:>13}  {_time(entry.mtime_ns):20}  {name}")
            else:
                output.line(name)

    with Errors() as errors:
        if old or soft_deleted:
            for at in versions.located(paths or ["."], errors):
                with errors.reported():
                    show(at, versions.listed(at, recursive=recursive, soft_deleted=soft_deleted), True)
            return
        for operand in errors.expand(paths or ["."], versioned=True):
            with errors.reported():
                show(operand.at, _listed(operand, recursive, project, errors), operand.version is not None)


@flags.with_keys
def cat(
    paths: Paths,
    part: Annotated[
        str | None, Option("-r", "--range", metavar="RANGE", help="Only these bytes: 0-99, 100- or the last -5.")
    ] = None,
    limit: flags.Limit = None,
) -> None:
    """Write files to standard output; PATH#VERSION names a version."""
    span = None if part is None else _span(part)
    with flags.for_transfers(limit):
        concatenate(paths, standard.standard_output(), span)


def _span(text: str) -> tuple[int, int | None]:
    """As HTTP and `gcloud storage` write a range, in which the last byte counts."""
    ends = re.fullmatch(r"([0-9]{0,18})-([0-9]{0,18})", text)
    if ends is None or text == "-" or (ends[1] and ends[2] and int(ends[2]) < int(ends[1])):
        raise BadParameter(f"--range is {text!r}; give FIRST-LAST, FIRST- or -COUNT in bytes, as in 0-99")
    if not ends[1]:
        return -int(ends[2]), None if int(ends[2]) else 0
    return int(ends[1]), int(ends[2]) + 1 if ends[2] else None


def concatenate(
    paths: list[str],
    target: IO[bytes],
    span: tuple[int, int | None] | None = None,
    takes: Callable[[Operand], bool] | None = None,
) -> None:
    with Errors() as errors:
        for operand in filter(takes, errors.expand(paths, versioned=True)):
            with errors.reported():
                if span is not None:
                    to_stream(piping.range_pieces(operand.at, *span, operand.version), target)
                    continue
                with _api.open(operand.at.url, "rb", version=operand.version) as file:
                    refuse_own_output(file, target, operand.at.url)
                    to_stream(read_pieces(file), target)


def du(
    paths: PathsOrHere = None,
    summarize: Annotated[bool, Option("-s", "--summarize", help="Changes nothing: du always summarizes.")] = False,
    human: Human = False,
    json: Json = False,
) -> None:
    """Add up the bytes under each path."""
    with Errors() as errors:
        for at, found, *_ in errors.expand(paths or ["."]):
            with errors.reported():
                size = files = 0
                entries = walking.files(at, found, follow_links=False, onerror=errors.add)
                for entry in directories.with_true_sizes(at, entries):
                    size, files = size + entry.size, files + 1
                if json:
                    output.record({"path": at.url, "size": size, "files": files})
                else:
                    output.line(f"{output.size(size, human=human):<13}  {at.url}")


@flags.with_keys
def stat(paths: Paths, json: Json = False) -> None:
    """Show all that is known of files."""
    with Errors() as errors:
        for at, found, *_ in errors.expand(paths, versioned=True):
            shown = presented(at, found)
            if json:
                output.record(_fields(shown))
                continue
            output.line(f"{shown.path}:")
            rows = {
                "type": ("link to a " if shown.is_link else "") + ("directory" if shown.is_dir else "file"),
                "size": None if shown.is_dir else str(shown.size),
                "modified": _time(shown.mtime_ns) or None,
                "version": shown.version,
                "crc32c": None if shown.crc32c is None else f"{shown.crc32c:08x}",
                "content type": shown.content_type,
                "content encoding": shown.content_encoding,
                "noncurrent since": _time(shown.deleted_ns or 0) or None,
                **{name.replace("_", " "): value for name, value in shown.attributes.items()},
                **{f"metadata.{key}": value for key, value in sorted(shown.metadata.items())},
            }
            for label, value in rows.items():
                if value is not None:
                    output.line(f"  {label + ':':17} {value}")


def _listed(operand: Operand, recursive: bool, project: str | None, errors: Errors) -> Iterable[Stat]:
    at, by_path = operand.at, attrgetter("path")
    if not operand.stat.is_dir or (operand.matched and not recursive):
        return [operand.stat]
    if not recursive and buckets.can_list(at):
        return buckets.listed(at, project=project)
    if not recursive:
        return sorted(directories.children(at), key=by_path)
    entries = (each for each in walking.entries(at, follow_links=False, onerror=errors.add) if each.path != at.prefix)
    return entries if at.is_remote else sorted(entries, key=by_path)  # a bucket may hold millions, and sorts itself


def _fields(stat: Stat) -> dict[str, object]:
    return {name: getattr(stat, name) for name in _FIELDS}


def _time(mtime_ns: int) -> str:
    return f"{datetime.fromtimestamp(mtime_ns // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}" if mtime_ns else ""
