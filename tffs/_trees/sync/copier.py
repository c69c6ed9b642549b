"""The work on one file of a tree, in whichever process it is done."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tffs._base.settings import MIB
from tffs._files import directories, paths, piping
from tffs._files.copy import AS_SOURCE, Advance, copy_version
from tffs._files.restart import restarting
from tffs._files.writer import refuse_existing, unless_existing
from tffs._mounts import Location
from tffs._trees.job import Job
from tffs._trees.sync import compare
from tffs.errors import FailedPreconditionError, FileChangedError, IsDirectoryError
from tffs.plugin import CreateOptions, Stat


@dataclass(frozen=True, kw_only=True, slots=True)
class Copier:
    """Copies one file.

    Attributes:
        skip_existing: pass over a target that exists, which without `overwrite` is an error.
        asks_source: a dry run asks a remote source whether each file may be read.
    """

    overwrite: bool = True
    dry_run: bool = False
    options: CreateOptions = AS_SOURCE
    skip_existing: bool = False
    asks_source: bool = False

    def __call__(self, job: Job, advance: Advance) -> bool:
        """Copy the file unless the target is the same, and say whether it was copied."""
        if self.skip_existing:
            return unless_existing(
                job.target, lambda new: replace(self, skip_existing=False, overwrite=not new)(job, advance)
            )

        def copy_current() -> bool:
            return self._copy(Job(job.source, directories.file_stat(job.source, fresh=True), job.target), advance)

        try:
            return self._copy(job, advance)
        except FileChangedError:
            return restarting(copy_current)
        finally:
            # A tree is read once, and would only push the program's own blocks out of the cache.
            job.source.store.evict(job.source.path)

    def _copy(self, job: Job, advance: Advance) -> bool:
        source, stat, target, existing = job.source, job.source.store.complete(job.stat), job.target, job.existing
        if existing is not None and not existing.is_link and compare.same(source, stat, target, existing, advance):
            return False
        directories.check_target(target)
        if not target.store.is_object_store and (found := paths.existing_target(target)) is not None and found.is_dir:
            raise IsDirectoryError(f"the directory {target.url!r} is where it would go; remove that first")
        if not self.overwrite and stat.size > MIB:  # for a smaller file, asking costs as much as the upload
            refuse_existing(target)
        if self.dry_run:
            self._check_only(source, target, existing)
        else:
            options = replace(self.options, if_absent=not self.overwrite, durable=False)
            copy_version(source, stat, target, options, advance)
        return True

    def _check_only(self, source: Location, target: Location, existing: Stat | None) -> None:
        """Raise what the copy would, as far as that can be known without copying."""
        if not source.store.remote:
            source.store.read_head(source.path, 0, 1)
        elif self.asks_source:
            source.store.fresh_stat(source.path)
        target.store.check_access(target.path)
        if existing is not None and piping.is_stream(target, existing):
            raise FailedPreconditionError(f"{target.url!r} is a device or a pipe, which cannot be replaced")
