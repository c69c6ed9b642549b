"""The table of commands, and the parsing of a command line."""

from __future__ import annotations

from importlib.metadata import version
from typing import Annotated

import typer

from tffs._base import log
from tffs._cli import admin, cache, changing, completion, copying, doctor, output, reading, versions

_app = typer.Typer(add_completion=False, rich_markup_mode=None)
for _command in (
    *(reading.ls, reading.cat, copying.cp, copying.mv, changing.rm, changing.sync, reading.du, reading.stat),
    *(versions.restore, versions.update),
    *(admin.mb, admin.sign, admin.plugins, doctor.doctor, completion.completion),
):
    _app.command()(_command)
_app.command(context_settings={"allow_interspersed_args": False})(admin.emulator)
_app.command(hidden=True)(completion.complete)
_app.add_typer(cache.app, name="cache")


@_app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Log each request to standard error.")] = False,
    short_help: Annotated[bool, typer.Option("-h", hidden=True)] = False,  # only here, since `ls -h` is taken
) -> None:
    """Files on local disk, in Google Cloud Storage (gs://bucket/name) and in any store with a plugin."""
    if verbose:
        context.with_resource(log.verbose())
    if show_version:
        output.line(f"tffs {version('tffs-vfs')}")
        raise typer.Exit
    if short_help or context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit


def run(arguments: list[str]) -> int:
    """In place of typer's own `main`, which would print errors and treat a closed pipe in its own way."""
    command = typer.main.get_command(_app)
    try:
        with command.make_context("tffs", arguments) as context:
            command.invoke(context)
    except typer.Exit as end:
        return end.exit_code
    except typer.TyperException as error:
        where = getattr(getattr(error, "ctx", None), "command_path", "tffs")
        output.complain(f"{error.format_message()} (see `{where} --help`)")
        return error.exit_code
    return 0
