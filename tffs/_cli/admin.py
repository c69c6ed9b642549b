"""The commands that are not about a file's bytes: mb, sign, plugins and emulator."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from tffs import _api, _mounts
from tffs._base import registry
from tffs._cli import output
from tffs._cli.flags import Json
from tffs._cli.operands import locate
from tffs._files import buckets
from tffs.errors import OpError, PluginError

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_CANNOT_RUN = 127  # as a shell has it


def mb(
    bucket: Annotated[str, Argument(metavar="BUCKET", help="As in gs://bucket.")],
    project: Annotated[str | None, Option(help="Its owner; by default that of the credentials.")] = None,
    location: Annotated[str | None, Option(help="Such as EU or us-central1.")] = None,
) -> None:
    """Make a bucket."""
    at = locate(bucket)
    if not at.scheme:
        raise BadParameter(f"{bucket!r} has no scheme; write a bucket as gs://name")
    buckets.make(at, project=project, location=location)


def sign(
    path: Annotated[str, Argument(metavar="PATH", help="A file, which need not exist.")],
    expires: Annotated[str, Option(metavar="DURATION", help="Seconds, or as in 10m, 12h and 7d.")] = "1h",
    method: Annotated[str, Option(help="GET, HEAD, PUT or DELETE.")] = "GET",
) -> None:
    """Print a temporary link that needs no credentials."""
    duration = re.fullmatch(r"([0-9]+)([smhd]?)", expires)
    if duration is None:
        raise BadParameter(f"--expires is {expires!r}; give seconds, or a duration such as 10m, 12h or 7d")
    output.line(_api.signed_url(path, expires=int(duration[1]) * _SECONDS[duration[2]], method=method))


def plugins(json: Json = False) -> None:
    """List each scheme, its distribution, whether it loads, and its transport if it has a choice."""
    rows = []
    for scheme, entries in sorted(registry.claims().items()):
        problem = transport = None
        try:
            driver = registry.find(scheme)
            if driver is not None and registry.implements(driver, "describe"):
                transport = _mounts.default(scheme).describe().get("transport")
        except PluginError as error:
            problem = str(error)
        except OpError as error:  # it loads, but a variable is wrong
            transport = f"unknown, since {error}"
        owners = ", ".join(f"{each.dist.name} {each.dist.version}" if each.dist else each.value for each in entries)
        rows.append((scheme, owners, problem, transport))
    widths = [max((len(row[column] or "") for row in rows), default=0) for column in (0, 1)]
    for scheme, owners, problem, transport in rows:
        if json:
            output.record(
                {
                    "scheme": scheme,
                    "distribution": owners,
                    "loads": problem is None,
                    "error": problem,
                    "transport": transport,
                }
            )
        else:
            fine = "ok (serves the schemes that have no plugin)" if scheme == registry.FALLBACK else "ok"
            output.line(f"{scheme:{widths[0]}}  {owners:{widths[1]}}  {f'broken: {problem}' if problem else fine}")
            if transport:
                output.line(f"{'':{widths[0]}}  transport: {transport}")


def emulator(
    command: Annotated[list[str] | None, Argument(metavar="COMMAND", help="Run this, then stop.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default a free one.")] = None,
    bucket: Annotated[list[str] | None, Option(metavar="NAME", help="Make this bucket first. Repeatable.")] = None,
) -> None:
    """Run a local GCS emulator, for one command or until Ctrl-C."""
    from tffs import _emulator

    with _emulator.running(port) as server:
        for name in bucket or ():
            server.create_bucket(name.removeprefix("gs://").removesuffix("/"))
        if command:
            raise Exit(_run(command, {**os.environ, "STORAGE_EMULATOR_HOST": server.endpoint}))
        output.line(f"export STORAGE_EMULATOR_HOST={server.endpoint}")
        sys.stdout.flush()
        output.complain(f"the emulator is running, through {server.route}. Ctrl-C stops it, and its data is lost")
        threading.Event().wait()


def _run(command: list[str], environment: dict[str, str]) -> int:
    try:
        child = subprocess.Popen(command, env=environment)
    except OSError as error:
        output.complain(f"cannot run {command[0]!r}: {error.strerror}")
        return _CANNOT_RUN
    try:
        while child.returncode is None:
            # The terminal gives Ctrl-C to the child too, which may need the emulator to clean up, or be a prompt.
            with suppress(KeyboardInterrupt):
                child.wait()
    finally:
        child.terminate()
    return 128 - child.returncode if child.returncode < 0 else child.returncode
