"""An all-or-nothing write: a temporary file beside the target, which takes its name at the commit."""

from __future__ import annotations

import os
import stat
import weakref
from contextlib import suppress

from tffs.errors import FailedPreconditionError, IsDirectoryError
from tffs.plugin import CreateOptions, Stat
from tffs_local._stat import describe

# A file without a name leaves nothing behind when its process is killed. Only Linux has them, on most filesystems.
_NAMELESS = getattr(os, "O_TMPFILE", 0) if os.path.isdir("/proc/self/fd") else 0


class AtomicUpload:
    """`mode` gives the permission bits; by default they are those of the file replaced, or the umask's."""

    def __init__(self, path: str, options: CreateOptions, mode: int | None = None) -> None:
        self._path = path
        self._options = options
        # Absolute, in case the working directory changes; and a link is written through, as `open` does.
        follow = os.path.islink(path) and not options.if_absent
        self._target = os.path.realpath(path) if follow else os.path.join(os.getcwd(), path) if path[0] != "/" else path
        with suppress(FileNotFoundError):
            old = os.stat(self._target).st_mode
            if stat.S_ISDIR(old):
                raise IsDirectoryError("it is a directory, and this call needs a file")
            if not stat.S_ISREG(old):
                raise FailedPreconditionError("it is a device or a pipe, which cannot be replaced; open it plainly")
            if not options.if_absent:
                os.close(os.open(self._target, os.O_WRONLY))  # a rename alone would ignore that it is read-only
            mode = stat.S_IMODE(old) if mode is None else mode
        directory = os.path.dirname(self._target)
        self._temporary = os.path.join(directory, f".tffs-part-{os.urandom(12).hex()}")
        bits = 0o666 if mode is None else 0o600
        try:
            self._fd, self._named = os.open(directory, _NAMELESS | os.O_WRONLY, bits), False
        except OSError:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
            self._fd, self._named = os.open(self._temporary, flags, bits), True
        self._mode = mode
        self.abort = weakref.finalize(self, _discard, self._fd, self._temporary, os.getpid())

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            view = view[os.write(self._fd, view) :]

    def commit(self) -> Stat:
        if self._mode is not None:
            os.fchmod(self._fd, self._mode)
        if self._options.durable:
            os.fsync(self._fd)
        result = describe(self._path, os.fstat(self._fd))
        name = self._target if self._options.if_absent else self._temporary
        if not self._named:
            os.link(f"/proc/self/fd/{self._fd}", name, src_dir_fd=self._fd)  # the descriptor makes it follow the link
        elif self._options.if_absent:
            os.link(self._temporary, name)
        if not self._options.if_absent:
            os.replace(self._temporary, self._target)
        self.abort()
        return result


def _discard(fd: int, temporary: str, owner: int) -> None:
    os.close(fd)
    if os.getpid() == owner:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
