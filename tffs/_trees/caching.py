"""Looking after the disk cache as a whole: counting it, emptying it and filling it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from tffs._base import process
from tffs._base.setup import setup_lock
from tffs._cache.store import CachedStore
from tffs._files.copy import Advance
from tffs._files.reader import Reader
from tffs._files.restart import restarting
from tffs._mounts import Location
from tffs._trees import scheduler, walking
from tffs._trees.job import Job
from tffs._trees.tally import Progress
from tffs.errors import FailedPreconditionError, InvalidArgumentError
from tffs.plugin import Stat

if TYPE_CHECKING:
    from tffs._cache.disk.cache import DiskCache


class Usage(NamedTuple):
    entries: int
    space: int


def location() -> str:
    if (path := process.current().settings.disk_cache) is None:
        raise FailedPreconditionError("there is no disk cache; set TFFS_DISK_CACHE to a directory")
    return path


def usage(*, clear: bool = False) -> Usage:
    with setup_lock:
        from tffs._cache.disk.usage import count
    return Usage(*count(location(), clear=clear))


def files(at: Location, stat: Stat) -> Iterator[Job]:
    """The file at a path, or those under it, for `warm`."""
    if not (isinstance(at.store, CachedStore) and at.store.uses_disk):
        raise InvalidArgumentError("its store is local, or is not cached on disk", at.url)
    for each in walking.files(at, stat, follow_links=True):
        yield Job(at.to(each.path), each, at)


def warm(jobs: Sequence[Job], url: str, progress: Progress) -> None:
    """Read each file to its end. From here on, this process keeps all that it fetches."""
    cache = working_cache()
    cache.keeps_all = True
    scheduler.run_named(jobs, _read_through, "cached", url, progress=progress)
    working_cache()


def working_cache() -> DiskCache:
    path, cache = location(), CachedStore.disk_cache(process.current())
    if cache is None or cache.failed:
        raise FailedPreconditionError("the disk cache cannot be written, or its size is 0", path)
    return cache


def _read_through(job: Job, advance: Advance) -> None:
    at, known = job.source, [job.stat]
    if not job.stat.size:  # it has no range to read, and only its first request puts it in the cache
        at.store.invalidate(at.path)
        known.clear()

    def read() -> None:
        with closing(Reader(at, known.pop() if known else None)) as reader:
            position = 0
            for view in reader.views(0, reader.stat.size):
                position += len(view)
                advance(position)

    restarting(read)
