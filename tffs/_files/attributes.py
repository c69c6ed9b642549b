"""Which of a file's attributes users see, and which a copy keeps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tffs._base import uri
from tffs._files.reader import is_gzipped
from tffs._mounts import Location
from tffs._store import commit
from tffs.plugin import CreateOptions, Stat


def user_metadata(stat: Stat) -> Mapping[str, str]:
    """Without the token by which tffs recognises its own writes."""
    return commit.without_token(stat.metadata)


def for_copy(source: Location, stat: Stat, target: Location, options: CreateOptions) -> CreateOptions:
    """Add the source's attributes, if the target's store keeps such things."""
    store = target.store
    if not store.supports_metadata:
        return options
    is_decoded = is_gzipped(stat) and source.store.decodes_gzip and not store.keeps_gzip
    return replace(
        options,
        content_type=stat.content_type,
        content_encoding=None if is_decoded else stat.content_encoding,
        metadata=user_metadata(stat),
        like=stat if source.store is store and "copy" not in store.capabilities else options.like,
    )


def presented(at: Location, stat: Stat) -> Stat:
    """A stat as users get it: with its full path, and with nothing of the driver's or the core's own."""
    return Stat(
        path=uri.join(at.scheme, stat.path),
        size=stat.size,
        mtime_ns=stat.mtime_ns,
        is_dir=stat.is_dir,
        version=stat.version,
        crc32c=stat.crc32c,
        content_type=stat.content_type,
        content_encoding=stat.content_encoding,
        metadata=user_metadata(stat),
        is_link=stat.is_link,
        abridged=stat.abridged,
        growing=stat.growing,
    )
