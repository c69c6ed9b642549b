"""Destinations that are written to and never replaced: standard output, other descriptors, devices and pipes."""

from __future__ import annotations

import io
import os
import stat
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from tffs._base import uri
from tffs._files.streams.waiting import write_fully
from tffs._mounts import Location
from tffs.errors import InvalidArgumentError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_MOST_LINKS = 40


class Waiting(io.RawIOBase):
    """A descriptor that another program may have made non-blocking. A write waits until all of it is taken."""

    def __init__(self, descriptor: int) -> None:
        self._file = io.FileIO(descriptor, "w", closefd=False)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def isatty(self) -> bool:
        return self._file.isatty()

    def write(self, data: ReadableBuffer) -> int:
        write_fully(self._file, whole := bytes(data))
        return len(whole)


def open_stream(at: Location) -> IO[bytes] | None:
    """None for a plain file or a directory, and for a path that is free."""
    if at.mount.scheme != uri.LOCAL:
        return None
    try:
        kind = stat.S_IFMT(os.stat(at.path).st_mode)
    except (OSError, ValueError):  # the copy reports it
        return None
    if kind == stat.S_IFDIR:
        return None
    if (descriptor := _descriptor(at.path)) is not None:  # opened anew, it would have a position of its own
        return open(descriptor, "wb", buffering=0, closefd=False)
    return None if kind == stat.S_IFREG else open(at.path, "wb", buffering=0)


def refuse_own_output(source: IO[bytes], target: IO[bytes], url: str) -> None:
    """A file that is added to itself grows until the disk is full."""
    same = False
    with suppress(OSError, ValueError):  # one of them has no descriptor
        found = os.fstat(source.fileno())
        same = stat.S_ISREG(found.st_mode) and os.path.samestat(found, os.fstat(target.fileno()))
    if same:
        raise InvalidArgumentError("it is the output file too; write to another file", url)


def _descriptor(path: str) -> int | None:
    """The number of the descriptor that a path such as `/dev/stdout` stands for."""
    for _ in range(_MOST_LINKS):
        directory, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(directory) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(directory, os.readlink(path))
    return None
