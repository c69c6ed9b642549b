"""Downloading a large file so that a later copy can go on where an interrupted one stopped."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from tffs._base.settings import MIB
from tffs._files import directories
from tffs._files.reader import Reader, is_gzipped
from tffs._mounts import Location
from tffs.errors import DataLossError, FileChangedError, NotFoundError, ResourceExhaustedError
from tffs.plugin import CreateOptions, Stat

_SMALLEST = 8 * MIB


def download(
    source: Location, stat: Stat, target: Location, options: CreateOptions, advance: Callable[[int], object]
) -> Stat | None:
    """Copy that version of a file. None, with nothing written, if it is not a copy that can be resumed.

    It takes a checksum, since the bytes that were kept are checked with the rest.
    """
    store = target.store
    if not source.store.remote or store.remote or stat.size < _SMALLEST or stat.crc32c is None or is_gzipped(stat):
        return None
    directories.check_target(target)
    key = repr((source.store.url(stat.path), stat.version, stat.size, stat.crc32c))
    upload = store.resume_upload(target.path, key, store.prepare(target.path, options))
    if upload is None:
        return None
    kept = 0
    try:
        with closing(Reader(source, stat)) as reader:
            position = kept = reader.resume_after(store.kept_bytes(upload))
            for view in reader.views(position, stat.size):
                store.write_upload(upload, view)
                position += len(view)
                advance(position)
    except (DataLossError, FileChangedError, NotFoundError, ResourceExhaustedError) as error:
        store.abort_upload(upload)
        if kept and isinstance(error, DataLossError):  # it may be the kept bytes that were damaged
            return download(source, stat, target, options, advance)
        raise
    except BaseException:
        store.suspend_upload(upload)
        raise
    try:
        return store.commit_upload(upload, stat.size, None, 0)
    finally:
        store.abort_upload(upload)
