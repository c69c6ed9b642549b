"""Copying one file's bytes: within a store, between two, and from or to a stream."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import IO

from tffs._base.cancellation import check_cancelled
from tffs._base.frames import releasing_frames
from tffs._base.settings import MIB
from tffs._files import attributes, directories, paths, resume, versions
from tffs._files.reader import Reader
from tffs._files.restart import restarting
from tffs._files.streams.reading import decoded, open_reader
from tffs._files.streams.waiting import Writable, read_pieces, write_fully
from tffs._files.writer import Writer, refuse_existing
from tffs._mounts import Location
from tffs._store.link import Direction, Link
from tffs.errors import FileChangedError, NotFoundError, UnimplementedError
from tffs.plugin import CreateOptions, Stat

# Told how many bytes have been copied so far, unless the store does the copying. It may raise to abort the copy.
Advance = Callable[[int], object]

AS_SOURCE = CreateOptions()  # a copy that sets no attribute of its own

_READ_MEMORY = 8 * MIB  # the piece being written and the one being read; read-ahead has the cache's own budget
_SERVER_SIDE_MEMORY = 2 * MIB
_CHUNKS_HELD = 3  # one in flight, one filling, and the slack of a growing buffer
_COMPOSITE_CHUNKS_HELD = 10


def unwatched(position: int) -> None:
    """The `Advance` of a copy whose progress nobody wants."""


def copy(
    source: Location,
    target: Location,
    *,
    overwrite: bool,
    advance: Advance = unwatched,
    options: CreateOptions = AS_SOURCE,
    version: versions.Version | None = None,
) -> None:
    """Copy a version of a file; by default the current one, starting again if that is replaced meanwhile."""
    directories.check_target(target)
    wanted = replace(options, if_absent=not overwrite)

    def attempt() -> None:
        stat = versions.named(source, version, fresh=True) or directories.file_stat(source, fresh=True)
        if not overwrite:
            refuse_existing(target)
        if not paths.same_file(source, target):
            copy_version(source, stat, target, wanted, advance)
        elif stat.deleted_ns is not None:
            copy_version(source, stat, target, attributes.in_place(stat, wanted), advance)
        elif options != AS_SOURCE:
            guarded = replace(wanted, if_version=stat.version)
            copy_version(source, stat, target, attributes.in_place(stat, guarded), advance)

    restarting(attempt)


@releasing_frames
def copy_version(source: Location, stat: Stat, target: Location, options: CreateOptions, advance: Advance) -> Stat:
    """Copy the version that `stat` describes, or raise FileChangedError. The target appears whole or not at all."""
    stat = source.store.complete(stat)
    store = target.store
    options = attributes.for_copy(source, stat, target, options)
    if _is_server_side(source, target):
        directories.check_target(target)
        prepared = store.prepare(target.path, options)
        try:
            return store.copy(stat, target.path, prepared)
        except NotFoundError:
            _require_unchanged(source, stat)
            raise
        except UnimplementedError:
            pass
    if _may_be_special(source, stat):
        _require_empty(source, stat)
    if (downloaded := resume.download(source, stat, target, options, advance)) is not None:
        return downloaded
    with closing(Reader(source, stat)) as reader:
        if reader.gzipped and not store.keeps_gzip:
            with decoded(reader) as content:
                return to_file(read_pieces(content), target, options, advance)
        return to_file(
            _checked_for_changes(source, partial(reader.views, 0, stat.size), target), target, options, advance
        )


@contextmanager
def open_source(at: Location, target: Location) -> Iterator[Iterable[bytes | memoryview]]:
    """The pieces of a file to copy from. Unlike the built-in's own file, they raise if a local file changes."""
    stat = directories.file_stat(at)
    native = at.store.open_native(at.path, "rb") if _may_be_special(at, stat) else None
    with native or open_reader(at, None, raw=False) as file:
        yield read_pieces(file) if native else pieces_of(at, file, target)


def pieces_of(at: Location, file: IO[bytes], target: Location | None) -> Iterable[bytes | memoryview]:
    """All of `file`, which is open on `at`, for a copy."""

    def from_the_start() -> Iterator[bytes]:
        if file.tell():
            file.seek(0)
        return read_pieces(file)

    return _checked_for_changes(at, from_the_start, target)


def to_file(pieces: Iterable[bytes | memoryview], target: Location, options: CreateOptions, advance: Advance) -> Stat:
    """The target appears whole or not at all."""
    with Writer(target, options) as writer:
        _write_all(pieces, lambda piece: writer.write(memoryview(piece)), advance)
    assert writer.stat is not None
    return writer.stat


def to_stream(pieces: Iterable[bytes | memoryview], target: Writable, advance: Advance = unwatched) -> None:
    _write_all(pieces, lambda piece: write_fully(target, bytes(piece)), advance)


def memory_needed(source: Location, size: int, target: Location) -> int:
    """About the most that a copy of `size` bytes holds at once."""
    if not target.store.remote:
        return min(size, _READ_MEMORY)
    if _is_server_side(source, target):
        return min(size, _SERVER_SIDE_MEMORY)
    settings = target.store.settings
    chunks = _COMPOSITE_CHUNKS_HELD if settings.composite_uploads else _CHUNKS_HELD
    return min(_CHUNKS_HELD * size, max(chunks * settings.chunk_size, _READ_MEMORY))


def link_used(source: Location, target: Location) -> tuple[Link, Direction] | None:
    """The network link that limits a copy, and the direction. None if the bytes do not cross one."""
    if target.store.remote:
        return None if _is_server_side(source, target) else (target.store.link, target.store.link.up)
    return (source.store.link, source.store.link.down) if source.store.remote else None


def _is_server_side(source: Location, target: Location) -> bool:
    return source.store is target.store and "copy" in target.store.capabilities


def _checked_for_changes(
    source: Location, read: Callable[[], Iterable[bytes | memoryview]], target: Location | None
) -> Iterator[bytes | memoryview]:
    """Yield what `read` does. A file that can be mapped is read twice, as a write to a map need not change its time."""
    if "mmap" not in source.store.capabilities:
        yield from read()
        return
    extend = (target and target.store.extend_crc) or (lambda crc, piece: zlib.crc32(piece, crc))
    first = second = 0
    for piece in read():
        first = extend(first, piece)
        yield piece
    for piece in read():
        check_cancelled()
        second = extend(second, piece)
    if first != second:
        raise FileChangedError("it changed while it was being copied", source.url)


def _write_all(
    pieces: Iterable[bytes | memoryview], write: Callable[[bytes | memoryview], object], advance: Advance
) -> None:
    position = 0
    for piece in pieces:
        write(piece)
        position += len(piece)
        advance(position)


def _may_be_special(at: Location, stat: Stat) -> bool:
    """A pipe, a device and a file under /proc all claim to be empty."""
    return not stat.size and not at.store.remote


def _require_empty(source: Location, stat: Stat) -> None:
    """Read a file whose size is 0, since only then does the driver refuse a pipe or a device."""
    if source.store.read_head(source.path, 0, 1).stat.version != stat.version:
        raise FileChangedError("it changed while it was being copied", source.url)


def _require_unchanged(source: Location, stat: Stat) -> None:
    if stat.deleted_ns is not None:
        source.store.stat_version(source.path, str(stat.version))
        return
    now = source.store.find(source.path)
    if now is None or now.version != stat.version:
        raise FileChangedError("it was replaced or deleted while it was being copied", source.url) from None
