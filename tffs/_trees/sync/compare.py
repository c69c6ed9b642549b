"""Whether a target already holds what a copy would put there."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing

from tffs._base.setup import setup_lock
from tffs._files.copy import Advance
from tffs._files.reader import Reader, is_gzipped
from tffs._mounts import Location
from tffs.plugin import Stat

_GZIP_TRAILER = 8


def by_listing(stat: Stat, target: Location, existing: Stat) -> bool | None:
    """Without a request or a read; None if the listings cannot tell."""
    if existing.is_dir:
        return False
    if stat.abridged or existing.abridged:
        return None
    if _is_decoded(stat, target):
        return None if stat.size > _GZIP_TRAILER and stat.mtime_ns <= existing.mtime_ns else False
    if stat.size != existing.size or is_gzipped(stat) != is_gzipped(existing):
        return False
    if not stat.size:
        return True
    if stat.crc32c is not None and existing.crc32c is not None:
        return stat.crc32c == existing.crc32c
    return None


def same(source: Location, stat: Stat, target: Location, existing: Stat, advance: Advance) -> bool:
    stat, existing = source.store.complete(stat), target.store.complete(existing)
    if (known := by_listing(stat, target, existing)) is not None:
        return known
    if _is_decoded(stat, target):
        # A gzip stream ends with the CRC-32 and the length of its content. Of several joined streams that describes
        # only the last, which is why the object must also be older than the copy.
        trailer = source.store.read(stat, stat.size - _GZIP_TRAILER, stat.size)
        crc, size = int.from_bytes(trailer[:4], "little"), int.from_bytes(trailer[4:], "little")
        return size == existing.size % 2**32 and crc == _crc(zlib.crc32, _read(target, existing, advance))
    if stat.crc32c is None and existing.crc32c is None:
        return _digest(_read(source, stat, advance)) == _digest(
            _read(target, existing, lambda done: advance(stat.size))
        )
    with setup_lock:
        from tffs._base.checksum import extend
    unknown = _read(source, stat, advance) if stat.crc32c is None else _read(target, existing, advance)
    return _crc(lambda piece, crc: extend(crc, piece), unknown) in (stat.crc32c, existing.crc32c)


def _is_decoded(stat: Stat, target: Location) -> bool:
    return is_gzipped(stat) and not target.store.keeps_gzip


def _read(at: Location, stat: Stat, advance: Advance) -> Iterator[memoryview]:
    done = 0
    with closing(Reader(at, stat)) as reader:
        for view in reader.views(0, stat.size):
            yield view
            done += len(view)
            advance(done)


def _crc(extend: Callable[[memoryview, int], int], pieces: Iterator[memoryview]) -> int:
    crc = 0
    for piece in pieces:
        crc = extend(piece, crc)
    return crc


def _digest(pieces: Iterator[memoryview]) -> bytes:
    """For two sides that both have to be read. Unlike CRC32C, it needs no import of Google's library."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.digest()
