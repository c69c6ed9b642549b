"""The entries on disk, in 256 shards, and the ledger that keeps their total under a bound.

The ledger has each shard's space. It is raised before a file is written and lowered after one is deleted, so a process
that dies leaves it too high and never too low. No lookup depends on it, and counting a shard puts its figure right.
"""

from __future__ import annotations

import errno
import os
import re
import struct
import time
import weakref
from contextlib import suppress
from typing import NamedTuple

from tffs._cache.disk import layout
from tffs._cache.disk.locks import Hold, Locks
from tffs._store.download import Piece

SHARDS = 256
PAGE = 4096
OVERHEAD = 3 * PAGE  # the ledger, the directory, and the one that it is in

_LEDGER, _UNFINISHED = "ledger", "unfinished"
_ENTRY = re.compile(r"[0-9a-f]{32}")
_UNIT = 256  # of the ledger's figures; also what a name is taken to add to its directory
_PAIR_SUM = 0xF7F5C0DE  # a figure is stored with its difference from this
_PAIR, _PAIRS = struct.Struct("<II"), struct.Struct(f"<{2 * SHARDS}I")
_PATIENCE_SECONDS = 2.0


class Found(NamedTuple):
    used_ns: int
    key: bytes
    size: int


def space_for(size: int) -> int:
    """What a file of this size takes on disk."""
    return size + -size % PAGE + _UNIT


class Directory:
    """It works through a descriptor, so whatever takes the path's place later is neither trusted nor touched.

    Attributes:
        fetches: the locks of the chunks that are being fetched; None until `open_ledger` has succeeded.
    """

    def __init__(self, parent: str) -> None:
        path = os.path.join(parent, layout.ROOT)
        os.makedirs(parent, 0o700, exist_ok=True)
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        self.descriptor = self._kept(os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
        found = os.fstat(self.descriptor)
        if found.st_uid != os.geteuid():
            raise PermissionError(errno.EACCES, "it belongs to another user")
        if found.st_mode & 0o077:
            os.fchmod(self.descriptor, found.st_mode & 0o700)
        self.fetches: Locks | None = None

    def open_ledger(self) -> None:
        """Needed for every change."""
        self._ledger = self._kept(self.open(_LEDGER, os.O_RDWR | os.O_CREAT))
        self._identity = os.fstat(self._ledger)
        self._shards, self.fetches = Locks(self._ledger), Locks(self._ledger)

    def is_intact(self) -> bool:
        """Whether other processes still find the ledger that this one has open."""
        try:
            return os.path.samestat(self._identity, os.stat(_LEDGER, dir_fd=self.descriptor))
        except FileNotFoundError:
            return False

    def open(self, name: str, flags: int = os.O_RDONLY) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self.descriptor)

    def find(self, key: bytes) -> Found | None:
        try:
            found = os.stat(layout.file_name(key), dir_fd=self.descriptor)
        except FileNotFoundError:
            return None
        return Found(found.st_mtime_ns, key, found.st_size)

    def used(self) -> int:
        """No less than the space that the entries take."""
        while (total := self._total()) is None:
            pairs = self._pairs()
            unknown = [shard for shard in range(SHARDS) if pairs[2 * shard] + pairs[2 * shard + 1] != _PAIR_SUM]
            turn = os.urandom(1)[0]  # so that those who arrive together begin at different places
            for shard in sorted(unknown, key=lambda shard: shard ^ turn):
                with Hold(self._shards) as hold:
                    if self._figure(shard) is not None:
                        break  # another is at work here: look again at what is left
                    if not hold.take(shard, _PATIENCE_SECONDS):
                        raise TimeoutError(errno.ETIMEDOUT, "a stopped process keeps its size from being counted")
                    self._count(shard)
                    if self._figure(shard) is None:
                        raise OSError(errno.EIO, "its ledger does not keep what is written to it")
        return total

    def add(self, key: bytes, header: bytes, data: Piece, bound: int) -> bool | None:
        """Publish an entry, in place of any with its key. False if there is no room, and None if the shard is stuck."""
        shard, size = key[0], len(header) + len(data)
        with Hold(self._shards) as hold:
            if not hold.take(shard, _PATIENCE_SECONDS):
                return None
            self._delete(key)
            if (before := self._figure(shard)) is None:
                return False
            # Of two writers that raise their figures at once, at least one sees both.
            self._set_figure(shard, (before or PAGE) + space_for(size))
            if (total := self._total()) is None or total > bound:
                self._set_figure(shard, before)
                return False
            try:
                self._write(key, header, data)
            except OSError:
                with suppress(OSError):
                    self._count(shard)
                raise
            return True

    def remove(self, key: bytes) -> None:
        if self.fetches is not None:
            with Hold(self._shards) as hold:
                if hold.take(key[0], _PATIENCE_SECONDS):
                    self._delete(key)
                    return
        with suppress(FileNotFoundError):  # its space stays in the ledger until the shard is counted
            os.unlink(layout.file_name(key), dir_fd=self.descriptor)

    def sweep(self, shard: int) -> list[Found]:
        """A shard's entries. Unless it is in use, also put its figure right and delete what a killed writer left."""
        if self._figure(shard) == 0:
            return []
        with Hold(self._shards) as hold:
            return self._count(shard) if hold.take(shard) else self.entries(shard)

    def clear(self, shard: int) -> list[Found]:
        with Hold(self._shards) as hold:
            locked, entries = hold.take(shard, _PATIENCE_SECONDS), self.entries(shard)
            for entry in entries:
                with suppress(FileNotFoundError):
                    os.unlink(layout.file_name(entry.key), dir_fd=self.descriptor)
            if locked:
                self._count(shard)
            return entries

    def entries(self, shard: int) -> list[Found]:
        """Files with other names are not ours, and are neither counted nor deleted."""
        try:
            folder = self.open(f"{shard:02x}", os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            return []
        try:
            entries, start = [], f"{shard:02x}"
            for name in os.listdir(folder):
                if _ENTRY.fullmatch(name) and name.startswith(start):
                    try:
                        found = os.stat(name, dir_fd=folder)
                    except FileNotFoundError:
                        continue
                    entries.append(Found(found.st_mtime_ns, bytes.fromhex(name), found.st_size))
            return entries
        finally:
            os.close(folder)

    def _kept(self, descriptor: int) -> int:
        weakref.finalize(self, os.close, descriptor).atexit = False  # daemon threads may still be using it
        return descriptor

    def _pairs(self) -> tuple[int, ...]:
        return _PAIRS.unpack(os.pread(self._ledger, _PAIRS.size, 0).ljust(_PAIRS.size, b"\0"))

    def _total(self) -> int | None:
        pairs = self._pairs()
        return sum(pairs[::2]) * _UNIT if sum(pairs) == SHARDS * _PAIR_SUM else None

    def _figure(self, shard: int) -> int | None:
        units, rest = _PAIR.unpack(os.pread(self._ledger, _PAIR.size, shard * _PAIR.size).ljust(_PAIR.size, b"\0"))
        return units * _UNIT if units + rest == _PAIR_SUM else None

    # The rest is called with the shard's lock.

    def _set_figure(self, shard: int, space: int) -> None:
        units = space // _UNIT
        os.pwrite(self._ledger, _PAIR.pack(units, _PAIR_SUM - units), shard * _PAIR.size)

    def _count(self, shard: int) -> list[Found]:
        with suppress(FileNotFoundError):
            os.unlink(f"{shard:02x}/{_UNFINISHED}", dir_fd=self.descriptor)
        entries = self.entries(shard)
        if not entries:
            with suppress(OSError):
                os.rmdir(f"{shard:02x}", dir_fd=self.descriptor)
        self._set_figure(shard, PAGE + sum(space_for(entry.size) for entry in entries) if entries else 0)
        return entries

    def _delete(self, key: bytes) -> None:
        if (found := self.find(key)) is None:
            return
        with suppress(FileNotFoundError):
            os.unlink(layout.file_name(key), dir_fd=self.descriptor)
        left = (self._figure(key[0]) or 0) - space_for(found.size)
        if left > PAGE and found.size <= 2 * layout.CHUNK:
            self._set_figure(key[0], left)
        else:  # the shard is empty, or somebody else has made the file grow
            self._count(key[0])

    def _write(self, key: bytes, header: bytes, data: Piece) -> None:
        folder, root = f"{key[0]:02x}", self.descriptor
        unfinished, flags = f"{folder}/{_UNFINISHED}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        try:
            file = self.open(unfinished, flags)
        except FileNotFoundError:
            os.mkdir(folder, 0o700, dir_fd=root)
            file = self.open(unfinished, flags)
        try:
            if os.writev(file, (header, data)) < len(header) + len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            mark_used(file)
        finally:
            os.close(file)
        os.rename(unfinished, layout.file_name(key), src_dir_fd=root, dst_dir_fd=root)


def mark_used(file: int) -> None:
    """With our own clock, which is finer than the kernel's and is the one that misses are timed with."""
    now = time.time_ns()
    os.utime(file, ns=(now, now))
