"""An all-or-nothing write: a temporary file beside the target, which takes its name at the commit."""

from __future__ import annotations

import errno
import os
import re
import stat
import weakref
from contextlib import suppress
from typing import Any

from tffs.errors import AbortedError, FailedPreconditionError, IsDirectoryError, UnimplementedError
from tffs.plugin import CreateOptions, Stat
from tffs_local._directory import Directory, temporary_name
from tffs_local._stat import describe

# A file without a name leaves nothing behind when its process is killed. Only Linux has them, on most filesystems.
_NAMELESS = getattr(os, "O_TMPFILE", 0) if os.path.isdir("/proc/self/fd") else 0
_DESCRIPTORS = re.compile(r"/dev/fd|/proc/\d+(/task/\d+)?/fd")
_MOST_LINKS = 40
_COMPARED = 256 << 10


class AtomicUpload:
    """`mode` gives the permission bits; by default the umask's, or with its owner those of the file replaced."""

    _fd = -1
    _named: bool
    _directory: Directory

    def __init__(self, path: str, options: CreateOptions, mode: int | None = None) -> None:
        self._path = path
        self._options = options
        above, self._name = os.path.split(path)
        self._directory = Directory(above)
        self._replaced: os.stat_result | None = None
        with suppress(FileNotFoundError):
            refuse_descriptor(path)
            if stat.S_ISLNK(os.lstat(path).st_mode) and not options.if_absent:
                self._follow_links()
            self._replaced = os.stat(path)
            old = self._replaced.st_mode
            if stat.S_ISDIR(old):
                raise IsDirectoryError("it is a directory, and this call needs a file")
            if not stat.S_ISREG(old):
                raise FailedPreconditionError("it is a device or a pipe, which cannot be replaced; open it plainly")
            if options.force and mode is not None and not old & stat.S_IWUSR:
                mode &= old
            if not (options.if_absent or options.force):
                os.close(os.open(path, os.O_WRONLY))  # a rename alone would ignore that it is read-only
            mode = stat.S_IMODE(old) if mode is None else mode
        self._mode = mode
        self._owner = os.getpid()
        self._open_temporary(0o666 if mode is None else 0o600)

    def abort(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)
            if self._named:
                _unlink(self._directory, self._temporary, self._owner)
        self._close_directory()

    __del__ = abort

    def write(self, data: bytes | memoryview) -> None:
        self._require_open()
        view = memoryview(data)
        while view:
            view = view[os.write(self._fd, view) :]

    def equals(self, path: str) -> bool:
        """Whether that file holds exactly what has been written."""
        with open(path, "rb") as other, open(self._fd, "rb", closefd=False) as own:
            own.seek(0)
            while (piece := own.read(_COMPARED)) == other.read(_COMPARED):
                if not piece:
                    return True
        return False

    def commit(self) -> Stat:
        self._require_open()
        if self._replaced is not None and hasattr(os, "fchown"):
            # Only root may give a file away, but anyone may keep it in one of their own groups.
            for owner in (-1, self._replaced.st_uid):
                try:
                    os.fchown(self._fd, owner, self._replaced.st_gid)
                except OSError as error:
                    if error.errno is None:  # a signal handler's TimeoutError
                        raise
        if self._mode is not None:
            os.fchmod(self._fd, self._mode)
        if self._options.durable:
            os.fsync(self._fd)
        result = describe(self._path, os.fstat(self._fd))
        if self._options.if_absent:
            self._link(self._name)
        elif self._named or not self._take_free_name():
            if not self._named:
                self._link(self._temporary)
                self._named = True
            self._directory.replace(self._temporary, self._name)
        self.abort()
        return result

    def _follow_links(self) -> None:
        """A link is written through, as `open` does."""
        for _ in range(_MOST_LINKS):
            if (name := self._directory.follow(self._name)) is None:
                return
            self._name = name

    def _close_directory(self) -> None:
        if hasattr(self, "_directory"):  # the constructor may have failed
            self._directory.close()

    def _open_temporary(self, bits: int) -> None:
        directory, self._temporary = self._directory, temporary_name()
        try:
            self._fd, self._named = directory.open(".", _NAMELESS | os.O_RDWR, bits), False
        except OSError as error:
            if error.errno is None:  # a signal handler's TimeoutError
                raise
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
            self._fd, self._named = directory.open(self._temporary, flags, bits), True
        if self._named and not self._options.durable:  # one of many copies, whose thread an exit does not wait for
            weakref.finalize(self, _unlink, directory, self._temporary, self._owner)

    def _take_free_name(self) -> bool:
        try:
            self._link(self._name)
        except FileExistsError:
            return False
        return True

    def _link(self, name: str) -> None:
        path, fd = self._directory.path, self._directory.fd
        if self._named:
            link(path(self._temporary), path(name), src_dir_fd=fd, dst_dir_fd=fd)
        else:  # `src_dir_fd` makes it follow the link
            os.link(f"/proc/self/fd/{self._fd}", path(name), src_dir_fd=self._fd, dst_dir_fd=fd)

    def _require_open(self) -> None:
        if self._fd < 0:
            raise AbortedError("the write was discarded before it was complete. Open the file anew")


def refuse_descriptor(path: str) -> None:
    """`/dev/stdout` and its like look like the file that they are open on, which a shell may be appending to."""
    for _ in range(_MOST_LINKS):
        is_link = os.path.islink(path)
        if is_link or os.path.basename(path).isdigit():
            directory = os.path.realpath(os.path.dirname(path))
            if _DESCRIPTORS.fullmatch(directory):
                raise FailedPreconditionError("it is an open descriptor, which cannot be replaced; open it plainly")
        if not is_link:
            return
        path = os.path.join(directory, os.readlink(path))


def link(source: str, name: str, **options: Any) -> None:
    """A hard link is the one portable way to take a name only if it is free."""
    try:
        os.link(source, name, **options)
    except OSError as error:
        if error.errno in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise UnimplementedError(
                "this disk allows no hard link here, so it cannot guarantee that the name is free; allow overwriting"
            ) from None
        raise


def _unlink(directory: Directory, temporary: str, owner: int) -> None:
    if os.getpid() == owner:
        directory.discard(temporary)
