"""Destinations that are written to and never replaced: standard output, other descriptors, devices and pipes."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import IO

from tffs._cli import standard
from tffs._mounts import Location
from tffs.errors import InvalidArgumentError

_MOST_LINKS = 40


def open_stream(at: Location) -> IO[bytes] | None:
    """None for a plain file or a directory, and for a path that is free."""
    if not at.is_local:
        return None
    try:
        kind = stat.S_IFMT(os.stat(at.path).st_mode)
    except (OSError, ValueError):  # the copy reports it
        return None
    if kind == stat.S_IFDIR:
        return None
    if (descriptor := _descriptor(at.path)) is not None:  # opened anew, it would have a position of its own
        standard.require_open(descriptor)
        return open(descriptor, "wb", buffering=0, closefd=False)
    return None if kind == stat.S_IFREG else open(at.path, "wb", buffering=0)


def require_open(at: Location) -> None:
    """A source such as `/dev/stdin` would read as empty, if that stream is closed."""
    if at.is_local and (descriptor := _descriptor(at.path)) is not None:
        standard.require_open(descriptor)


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
