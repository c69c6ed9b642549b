"""The work on one file of a tree, in whichever process it is done."""

from __future__ import annotations

from dataclasses import dataclass

from tffs._base.settings import MIB
from tffs._files import directories
from tffs._files.restart import restarting
from tffs._files.writer import refuse_existing
from tffs._mounts import Location
from tffs._trees.moving import Advance, copy_file
from tffs._trees.sync import compare
from tffs.errors import FailedPreconditionError, FileChangedError, IsDirectoryError, NotDirectoryError, NotFoundError
from tffs.plugin import Stat

_READ_WEIGHT = 8 * MIB  # the piece being written and the one being read; read-ahead has the cache's own budget
_SERVER_SIDE_WEIGHT = 2 * MIB
_CHUNKS_HELD = 3  # one in flight, one filling, and the slack of a growing buffer
_COMPOSITE_CHUNKS_HELD = 10


@dataclass(frozen=True, kw_only=True, slots=True)
class Options:
    overwrite: bool = True
    dry_run: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """`stat` is the source as it was listed, and `existing` the target, if that is to be compared with it."""

    source: Location
    stat: Stat
    target: Location
    existing: Stat | None = None

    @property
    def weight(self) -> int:
        """About the most memory that the job holds at once."""
        store, size = self.target.store, self.stat.size
        if not store.remote:
            return min(size, _READ_WEIGHT)
        if self.source.store is store and "copy" in store.capabilities:
            return min(size, _SERVER_SIDE_WEIGHT)
        chunks = _COMPOSITE_CHUNKS_HELD if store.settings.composite_uploads else _CHUNKS_HELD
        return min(_CHUNKS_HELD * size, max(chunks * store.settings.chunk_size, _READ_WEIGHT))

    def run(self, options: Options, advance: Advance) -> bool:
        """Copy the file unless it is the same, and say whether it was copied. One that changes is begun anew."""
        try:
            try:
                return self._attempt(self.stat, self.existing, options, advance)
            except FileChangedError:
                fresh = directories.file_stat
                return restarting(lambda: self._attempt(fresh(self.source, fresh=True), None, options, advance))
        finally:
            # A tree is read once, and would only push the program's own blocks out of the cache.
            self.source.store.evict(self.source.path)

    def _attempt(self, stat: Stat, existing: Stat | None, options: Options, advance: Advance) -> bool:
        source, target = self.source, self.target
        if existing is not None and not existing.is_link and compare.same(source, stat, target, existing, advance):
            return False
        directories.check_target(target)
        if not target.store.is_object_store and (found := find_unlinked(target)) is not None and found.is_dir:
            raise IsDirectoryError(f"the directory {target.url!r} is where it would go; remove that first")
        if not options.overwrite and stat.size > MIB:
            refuse_existing(target)
        if not options.dry_run:
            copy_file(source, stat, target, overwrite=options.overwrite, durable=False, advance=advance)
        return True


def find_unlinked(at: Location) -> Stat | None:
    """What is at a place inside the destination, which must not be a link: a copy would be written through it."""
    try:
        found = at.store.fresh_stat(at.path, of_link=True)
    except (NotFoundError, NotDirectoryError):
        return None
    if found.is_link:
        raise FailedPreconditionError(f"{at.url!r} is a symbolic link, which could lead the copy elsewhere; remove it")
    return found
