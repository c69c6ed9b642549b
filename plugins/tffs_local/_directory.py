"""The directory that a temporary file is made in."""

from __future__ import annotations

import os
from contextlib import suppress

_LONGEST_PATH = 1024 - 257  # leaves room for any name within PATH_MAX, which is lowest on macOS
_FLAGS = getattr(os, "O_PATH", os.O_RDONLY)


class Directory:
    """It stays the same if the working directory changes, and it can hold any name however deep it is.

    Reach a file in it as `path(name)` with `dir_fd=fd`. Only a deep one takes a descriptor, since those are scarce.
    """

    def __init__(self, path: str) -> None:
        self.fd: int | None = None
        self._path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        if not _has_room(self._path):
            self._open(path or ".")

    def path(self, name: str) -> str:
        return os.path.join(self._path, name)

    def follow(self, name: str) -> str | None:
        """If `name` is a link, become the directory of its target, and return the target's name."""
        try:
            above, name = os.path.split(os.readlink(self.path(name), dir_fd=self.fd))
        except OSError as error:
            if error.errno is None:  # a signal handler's TimeoutError
                raise
            return None
        if self.fd is None and _has_room(self.path(above)):
            self._path = self.path(above)
        else:
            for step in filter(None, [self._path, above]):
                self._open(step)
        return name

    def open(self, name: str, flags: int, bits: int) -> int:
        return os.open(self.path(name), flags, bits, dir_fd=self.fd)

    def find(self, name: str) -> os.stat_result | None:
        try:
            return os.lstat(self.path(name), dir_fd=self.fd)
        except FileNotFoundError:
            return None

    def replace(self, source: str, name: str) -> None:
        os.replace(self.path(source), self.path(name), src_dir_fd=self.fd, dst_dir_fd=self.fd)

    def discard(self, name: str) -> None:
        if self.fd != -1:
            with suppress(FileNotFoundError):
                os.unlink(self.path(name), dir_fd=self.fd)

    def close(self) -> None:
        if (fd := self.fd) is not None and fd >= 0:
            self.fd = -1
            os.close(fd)

    def _open(self, path: str) -> None:
        fd = os.open(path, _FLAGS, dir_fd=self.fd)
        self.close()
        self.fd, self._path = fd, ""


def temporary_name() -> str:
    return f".tffs-part-{os.urandom(12).hex()}"


def _has_room(path: str) -> bool:
    return len(os.fsencode(path)) <= _LONGEST_PATH or os.name != "posix"
