"""A process's use of one cache directory. No failure of the disk leaves this module: it is logged once."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tffs._base.frames import from_signal_handler
from tffs._base.log import log
from tffs._cache.disk import layout
from tffs._cache.disk.directory import Directory, space_for
from tffs._cache.disk.eviction import ANY_AGE, Evictor
from tffs._cache.disk.layout import Content, Description
from tffs._cache.disk.ledger import SHARDS
from tffs._cache.disk.locks import Hold
from tffs._store.download import Piece
from tffs.errors import CancelledError

_PAUSE_SECONDS = 2.0  # after a failure nothing is written for this long, and then it is tried again
_TRIES = 16  # to make room, since other writers may take it first
_USUAL_HEADER = 256


class DiskCache:
    """Entries by key.

    Attributes:
        keeps_all: every chunk displaces the least recently used, as `tffs cache warm` wants.
        failed: something could not be read or kept, at some time.
    """

    def __init__(self, path: str, limit: int) -> None:
        self.path, self.limit = path, limit
        self.keeps_all = self.failed = False
        self._directory: Directory | None = None
        self._evictor: Evictor | None = None  # None while nothing can be written
        self._resume_at = 0.0
        self._turns = {"open": True, "warn": True}  # the thread that pops one does that job, which takes no lock
        self._writable()

    def resize(self, limit: int) -> None:
        if limit != self.limit:
            self.limit, self._evictor = limit, None
            self._writable()

    def get(
        self, key: bytes, path: str, start: int = 0, stop: int = 0, into: memoryview | None = None
    ) -> Content | None:
        """An entry's description, and [start, stop) of its data. A damaged entry is deleted."""
        if (directory := self._directory) is None:
            return None
        try:
            return directory.read(key, path, start, stop, into)
        except layout.DamagedError:
            log.info("the disk cache's entry %s was damaged, and is fetched again", key.hex())
            self.remove(key)
        except OSError as error:
            self._fail(error)
        return None

    def read_ahead(self, key: bytes) -> None:
        """Have the kernel bring an entry into memory."""
        if (directory := self._directory) is not None and hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                file = directory.open(layout.file_name(key))
                try:
                    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(file)

    def put(self, key: bytes, description: Description, data: Piece, cutoff: int = ANY_AGE) -> None:
        """Keep an entry, if there is room or entries that have been unread since `cutoff` can make it."""
        if (writable := self._writable()) is None:
            return
        directory, evictor = writable
        with self._guarded():
            header = layout.header(key, description, data)
            for _ in range(_TRIES):
                space = directory.room_needed(len(header) + len(data), evictor.bound)
                if not evictor.has_room(space):
                    self.remove(key)  # the entry of another version, whose space may be enough
                    if not evictor.make_room(space, cutoff):
                        return
                if directory.add(key, header, data, evictor.bound) is not False:
                    return
            evictor.note_eviction(key)  # or it would pass for new in the next epoch, and displace what is needed

    def remove(self, key: bytes) -> None:
        with self._guarded():
            if (directory := self._directory) is not None and directory.find(key) is not None:
                directory.remove(key)

    def note_miss(self, key: bytes, size: int, share: float) -> tuple[int, bool]:
        """The cutoff for `put`, and whether an entry of this size is likely to be kept."""
        directory, evictor = self._directory, self._evictor
        if directory is not None and evictor is not None:
            with self._guarded():
                cutoff = ANY_AGE if self.keeps_all else evictor.note_miss(key, share)
                if cutoff != ANY_AGE and directory.find(key) is not None:  # it replaces another version
                    cutoff = ANY_AGE
                return cutoff, evictor.could_fit(space_for(_USUAL_HEADER + size), cutoff)
        return 0, False

    def claims(self) -> Hold | None:
        """An empty set of claims. None if nothing can be written, since waiting for another's fetch is then useless."""
        writable = self._writable()
        return None if writable is None or writable[0].fetches is None else Hold(writable[0].fetches)

    def claim(self, claims: Hold, key: bytes) -> bool:
        """Claim the fetch of this chunk. False if another thread or process has claimed it."""
        with self._guarded():
            return claims.take(_lock_number(key))
        return True

    def release(self, claims: Hold, key: bytes) -> None:
        claims.release(_lock_number(key))

    def wait(self, key: bytes, deadline: float) -> bool:
        """Whether another's claim on this chunk has ended in time."""
        with self._guarded():
            if (directory := self._directory) is not None and directory.fetches is not None:
                return directory.fetches.wait(_lock_number(key), deadline)
        return False

    def _writable(self) -> tuple[Directory, Evictor] | None:
        if self._evictor is None and time.monotonic() >= self._resume_at and self._turns.pop("open", False):
            try:
                with self._guarded():
                    self._open()
            finally:
                self._turns["open"] = True
        directory, evictor = self._directory, self._evictor
        if directory is not None and evictor is not None:
            with self._guarded():
                if directory.is_intact():
                    return directory, evictor
                raise FileNotFoundError(errno.ENOENT, "it was deleted")
        return None

    def _open(self) -> None:
        directory = self._directory
        if directory is None or directory.fetches is None or not directory.is_intact():
            directory = self._directory = Directory(self.path)
            directory.open_ledger()
        evictor = Evictor(directory, self.limit)
        if evictor.bound > 0 and directory.used() > evictor.bound:  # the limit has been lowered
            evictor.make_room(0, ANY_AGE)
        self._evictor = evictor

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except CancelledError:
            raise
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        if from_signal_handler(error):
            raise error
        self._resume_at = time.monotonic() + _PAUSE_SECONDS
        self._evictor, self.failed = None, True
        if self._turns.pop("warn", False):
            log.warning(
                "the disk cache in %r cannot be used (%s), so what it lacks is read from the network. "
                "Mend that, or set disk_cache to another directory",
                self.path,
                error.strerror or error,
            )


def _lock_number(key: bytes) -> int:
    return SHARDS + int.from_bytes(key[:7], "little")
