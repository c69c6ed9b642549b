"""`tffs doctor`, which prints the findings of `tffs._doctor`."""

from __future__ import annotations

import sys
from contextlib import closing
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from tffs._cli import output
from tffs._cli.flags import Json


def doctor(
    url: Annotated[str | None, Argument(metavar="URL", help="A bucket, a directory or a file to try.")] = None,
    write: Annotated[bool, Option("--write", help="Also write, under a new directory that is then deleted.")] = False,
    json: Json = False,
) -> None:
    """Show the login and settings in use, try permissions and speed, and say what to change."""
    from tffs._doctor.report import examine

    if write and (url is None or url.endswith("://")):
        raise BadParameter("--write needs a place to write to, as in gs://bucket/dir")
    failed = False
    with closing(examine(url, write=write)) as findings:
        for finding in findings:
            failed |= finding.kind == "failed"
            if json:
                output.record(finding._asdict())
            else:
                output.line(output.escaped(f"{finding.kind:8} {finding.name + ':':16} {finding.text}"))
            sys.stdout.flush()
    if failed:
        raise Exit(1)
