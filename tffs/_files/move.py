"""Moving one file: by the store's own rename, or by a copy and a delete."""

from __future__ import annotations

from dataclasses import replace

from tffs._files import paths
from tffs._files.copy import AS_SOURCE, Advance, copy_version
from tffs._mounts import Location
from tffs.errors import (
    FailedPreconditionError,
    FileChangedError,
    InvalidArgumentError,
    NotFoundError,
    OpError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, Stat


def move_version(source: Location, stat: Stat, target: Location, options: CreateOptions, advance: Advance) -> None:
    """Move the file or link that `stat` describes. A source that was written to meanwhile is not deleted."""
    if stat.is_link and paths.same_file(source, target):
        raise InvalidArgumentError(f"it is a link to {target.url!r}, which it would replace", source.url)
    if (stat.is_link or not sets_attributes(options)) and rename_in_store(source, stat, target, options):
        return
    if stat.is_dir:
        raise UnimplementedError(
            "a link to a directory cannot be moved to another store; copy or remove it", source.url
        )
    stat = source.store.complete(stat)
    copied = copy_version(source, stat, target, options, advance)
    try:
        if stat.growing:
            message = "it is not finalized, so a writer may still add to it. Remove it once none does"
            raise FailedPreconditionError(message, source.url)
        if not source.store.supports_if_version:
            _refuse_rewritten(source, stat, copied)
        source.store.delete(source.path, stat.version)
    except NotFoundError:
        pass
    except OpError as error:
        error.message = f"it was copied to {target.url!r}, but not deleted: {error.message}"
        raise


def sets_attributes(options: CreateOptions) -> bool:
    """A store's own rename keeps a file's attributes as they are, so a move that sets one has to copy."""
    return replace(options, if_absent=False) != AS_SOURCE


def rename_in_store(source: Location, stat: Stat, target: Location, options: CreateOptions) -> bool:
    """Move a file or a directory in one step. False if the store cannot."""
    store = source.store
    if target.store is not store or "rename" not in store.capabilities:
        return False
    store.prepare(target.path, options)  # only to refuse a precondition that the store cannot enforce
    try:
        store.rename(stat, target.path, options)
    except UnimplementedError:
        return False
    return True


def _refuse_rewritten(source: Location, before: Stat, copied: Stat) -> None:
    """For a store whose delete takes no version. If two schemes reach one file, the copy itself has rewritten it."""
    now = source.store.fresh_stat(source.path, of_link=True)
    rewritten = (now.size, now.mtime_ns) != (before.size, before.mtime_ns)
    is_the_copy = (now.path, now.version, now.mtime_ns) == (copied.path, copied.version, copied.mtime_ns)
    if rewritten or is_the_copy:
        raise FileChangedError("it was written to meanwhile, or the two paths are one file", source.url)
    if not before.is_link:  # a write may leave size and time as they were, and then only the driver can tell
        source.store.require_version(before)
