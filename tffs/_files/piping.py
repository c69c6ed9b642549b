"""Sources that can be read only once and in order, such as pipes, and reading a range of any file in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing

from tffs._files import directories, versions
from tffs._files.reader import Reader
from tffs._files.streams.reading import decoded
from tffs._files.streams.waiting import read_pieces
from tffs._mounts import Location
from tffs.errors import FailedPreconditionError, OpError
from tffs.plugin import Stat


def is_stream(at: Location, stat: Stat) -> bool:
    """Whether it is a pipe, a device or a file like those under /proc. Asking takes none of a pipe's bytes."""
    if stat.is_dir or stat.size or "open" not in at.store.capabilities or at.store.remote:
        return False
    try:
        at.store.read_head(at.path, 0, 1)
    except OpError as error:
        return type(error) is FailedPreconditionError
    return False


def stream_pieces(at: Location) -> Iterator[bytes]:
    """All that comes from a path that `is_stream`."""
    file = at.store.open_native(at.path, "rb")
    assert file is not None
    with file:
        try:
            yield from read_pieces(file)
        except OSError as error:
            raise at.translate(error)  # noqa: B904 - translate sets the cause


def range_pieces(
    at: Location, start: int, stop: int | None, version: str | None = None
) -> Iterator[bytes | memoryview]:
    """Bytes [start, stop) of a file's content, decoded as `open` would. A negative start counts from the end."""
    if not at.store.remote and is_stream(at, directories.file_stat(at)):
        yield from _cut(stream_pieces(at), start, stop)
        return
    first_wanted = (start, stop) if start >= 0 else (0, 0)
    with closing(Reader(at, versions.named(at, version), *first_wanted)) as reader:
        if reader.gzipped:
            with decoded(reader) as content:
                yield from _cut(read_pieces(content), start, stop)
        else:
            first, last, _ = slice(start, stop).indices(reader.stat.size)
            yield from reader.views(first, last, stream=False)


def _cut(pieces: Iterable[bytes], start: int, stop: int | None) -> Iterator[bytes]:
    if start < 0:
        tail = bytearray()
        for piece in pieces:
            tail += piece
            del tail[:start]
        yield bytes(tail)
        return
    position = 0
    for piece in pieces:
        yield piece[max(0, start - position) : None if stop is None else stop - position]
        position += len(piece)
        if stop is not None and position >= stop:
            return
