"""`tffs cache`: looking at the disk cache, emptying it and filling it."""

from __future__ import annotations

from typing import Annotated

import typer

from tffs import _api
from tffs._base import process
from tffs._cli import output
from tffs._cli.bar import Bar
from tffs._cli.flags import Json
from tffs._cli.operands import Errors
from tffs._trees import caching
from tffs._trees.job import Job
from tffs.errors import FailedPreconditionError

app = typer.Typer(help="Inspect, empty or fill the disk cache in TFFS_DISK_CACHE.", rich_markup_mode=None)


@app.command()
def info(json: Json = False) -> None:
    """Show the directory, the number of entries, their space on disk and the limit."""
    path, limit, (entries, used) = caching.location(), process.current().settings.disk_cache_size, caching.usage()
    if json:
        output.record({"directory": path, "entries": entries, "bytes": used, "limit": limit})
        return
    facts = {"directory": path, "entries": entries, "used": output.size(used), "limit": output.size(limit)}
    for name, value in facts.items():
        output.line(f"{name + ':':11}{value}")


@app.command()
def clear() -> None:
    """Delete every entry, and nothing else. Programs that are using the cache go on."""
    entries, freed = caching.usage(clear=True)
    output.line(f"deleted {entries} entries, {output.size(freed)}")


@app.command()
def warm(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, directories or patterns.")],
) -> None:
    """Fetch what the cache lacks of these files, and check all of them."""
    limit, before = caching.working_cache().limit, _api.stats()["bytes_read"]
    jobs: dict[str, Job] = {}
    with Errors() as errors:
        with Bar() as bar:
            for operand in errors.expand(paths):
                with errors.reported():
                    jobs |= {job.source.url: job for job in caching.files(operand.at, operand.stat)}
            total = sum(job.stat.size for job in jobs.values())
            if total > limit:
                sizes = f"{output.size(total)} do not fit in a cache of {output.size(limit)}"
                raise FailedPreconditionError(f"{sizes}; raise TFFS_DISK_CACHE_SIZE, or name fewer files")
            caching.warm([*jobs.values()], paths[0], bar.show_tree)
        fetched = int(_api.stats()["bytes_read"] - before)
        output.line(f"{len(jobs)} files, {output.size(total)}; fetched {output.size(fetched)}")
