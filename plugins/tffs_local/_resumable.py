"""An all-or-nothing write whose bytes outlast an interruption, so that a later run can go on from them.

They are in `.tffs-part-<hash of the target's name>`, and `….key` beside it says what they are the start of.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from tffs.errors import UnimplementedError
from tffs.plugin import CreateOptions
from tffs_local._atomic import AtomicUpload
from tffs_local._directory import Directory

_PIECE = 4 << 20
_FLAGS = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK


class ResumableUpload(AtomicUpload):
    def __init__(self, path: str, key: str, options: CreateOptions) -> None:
        self._key = key
        super().__init__(path, options)

    def kept(self) -> Iterator[bytes]:
        while piece := os.read(self._fd, _PIECE):
            yield piece

    def suspend(self) -> None:
        if self._fd >= 0 and not os.fstat(self._fd).st_size and os.getpid() == self._owner:
            self.abort()
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)
        self._close_directory()

    __del__ = suspend

    def abort(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            try:
                # After a commit the name is free, and another process may have begun a part of its own there.
                found = self._directory.find(self._temporary)
                if found is None or os.path.samestat(os.fstat(fd), found):
                    for name in f"{self._temporary}.key", self._temporary:
                        self._directory.discard(name)
            finally:
                os.close(fd)
        self._close_directory()

    def _open_temporary(self, bits: int) -> None:
        directory, self._temporary = self._directory, f".tffs-part-{_digest(self._name)}"
        self._named = True
        key = _digest(f"{bits:o} {self._key}").encode()
        self._fd = _open_own(directory, self._temporary, bits)
        try:
            with open(_open_own(directory, f"{self._temporary}.key", 0o600), "r+b") as note:
                if note.read(len(key)) != key:
                    stale, self._fd = self._fd, -1
                    try:  # a new file, since the old one may have other permission bits
                        directory.discard(self._temporary)
                        self._fd = _open_own(directory, self._temporary, bits)
                    finally:
                        os.close(stale)
                    note.seek(0)
                    note.write(key)
        except BaseException:
            self.suspend()
            raise


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def _open_own(directory: Directory, name: str, bits: int) -> int:
    """Open and lock a file. Its name can be foreseen, so it may be another copy's, or a link that somebody planted."""
    fd = -1
    with suppress(OSError):
        fd = directory.open(name, _FLAGS, bits)
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        found, named = os.fstat(fd), directory.find(name)
        is_own = stat.S_ISREG(found.st_mode) and (found.st_uid, found.st_nlink) == (os.geteuid(), 1)
        if is_own and named is not None and os.path.samestat(found, named):
            return fd
    if fd >= 0:
        os.close(fd)
    raise UnimplementedError("the partial download is in use, or is not this user's")
