"""The commands that delete: rm and sync."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Option

from tffs._cli import flags, output
from tffs._cli.bar import Bar
from tffs._cli.flags import Json, Paths
from tffs._cli.operands import Errors, Operand, expand, locate, locate_destination
from tffs._files import versions
from tffs._files.attributes import new_file
from tffs._files.paths import real_path
from tffs._mounts import Location
from tffs._trees import removal
from tffs._trees.sync import SyncResult
from tffs._trees.sync import sync as sync_tree
from tffs.errors import InvalidArgumentError, IsDirectoryError, NotFoundError, UnimplementedError, UnreachableError

_CONNECT_SECONDS = 10


def rm(
    paths: Paths,
    recursive: Annotated[bool, Option("-r", "-R", "--recursive", help="Remove directories too.")] = False,
    force: Annotated[bool, Option("-f", "--force", help="Say nothing of what is missing.")] = False,
    dry_run: Annotated[bool, Option("-n", "--dry-run", help="Delete nothing, and list what would be.")] = False,
) -> None:
    """Delete files and directories; PATH#VERSION names a version."""
    with Errors() as errors:
        for path in paths:
            with errors.reported():
                try:
                    operands = expand(path, versioned=True)
                except NotFoundError:
                    if force:
                        continue
                    raise
                _remove(locate(path), operands, recursive, dry_run, errors)


@flags.with_attributes
def sync(
    source: Annotated[str, Argument(metavar="SOURCE", help="A directory.")],
    destination: Annotated[str, Argument(metavar="DESTINATION", help="The directory to make like it.")],
    delete: Annotated[bool, Option("--delete", help="Delete what the source lacks, if all else succeeds.")] = False,
    dry_run: Annotated[bool, Option("-n", "--dry-run", help="Change nothing, and list what would be done.")] = False,
    exclude: flags.Exclude = None,
    include: flags.Include = None,
    limit: flags.Limit = None,
    composite: flags.Composite = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Copy on this Dask cluster.")] = None,
    json: Json = False,
    *,
    given: Mapping[str, Any],
) -> None:
    """Make one directory like another, copying only what differs."""
    results: list[SyncResult] = []
    with flags.for_transfers(limit, composite), Errors() as errors:
        target = locate_destination(destination)
        with errors.reported(), _cluster(scheduler) as executor, Bar() as bar:
            sync_tree(
                locate(source),
                target,
                delete=delete,
                dry_run=dry_run,
                chosen=flags.chosen(exclude, include),
                executor=executor,
                progress=bar.show_tree,
                options=new_file(target, given),
                on_result=results.append,
            )
        for result in results:
            _show(result, dry_run, json)


def _show(result: SyncResult, dry_run: bool, json: bool) -> None:
    if json:
        return output.record(asdict(result))
    if dry_run:
        for verb, names in ("copy", result.copied), ("delete", result.deleted):
            for name in names:
                output.line(f"would {verb} {name}")
    return output.line(
        f"{len(result.copied)} {'to copy' if dry_run else 'copied'} ({output.size(result.bytes_copied)}), "
        f"{len(result.deleted)} {'to delete' if dry_run else 'deleted'}, {result.unchanged} unchanged"
    )


def _remove(named: Location, operands: list[Operand], recursive: bool, dry_run: bool, errors: Errors) -> None:
    files = []
    for at, stat, _, version in operands:
        with errors.reported():
            if is_tree := stat.is_dir and not stat.is_link:
                if not recursive:
                    raise IsDirectoryError("it is a directory; add -r to remove it with all that it holds", at.url)
                _refuse_dangerous(at)
            if version is not None and dry_run:
                output.line(f"would delete {at.url}#{version}")
            elif version is not None:
                versions.remove(at, version)
            elif dry_run:
                for entry in removal.preview(at, stat, errors.add):
                    output.line(f"would delete {at.to(entry.path).url}")
            elif is_tree:
                removal.rmtree(at)
            else:
                files.append(stat)
    removal.remove_many(named, files)


def _refuse_dangerous(at: Location) -> None:
    """As rm does: these names usually come from a stray space or an empty variable."""
    if not at.in_object_store and (at.name in (".", "..") or real_path(at) == "/"):
        raise InvalidArgumentError("'/', '.' and '..' are never removed; name the directory itself", at.url)


@contextmanager
def _cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    if not address:  # Dask would start a cluster of its own
        raise InvalidArgumentError("--scheduler needs an address, such as tcp://10.0.0.2:8786")
    try:
        from distributed import Client
    except ImportError:
        raise UnimplementedError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        raise UnreachableError(f"no Dask scheduler answers ({error}); check the address", address) from None
    with client:
        yield client.get_executor()  # type: ignore[no-untyped-call]
