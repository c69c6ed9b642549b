"""The entries on disk, in 256 shards whose total space stays under a bound.

An entry has a file of its own. Once the cache is half full, small entries go into packs instead, which waste less space
but take longer to search.
"""

from __future__ import annotations

import errno
import os
import re
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tffs._base.frames import from_signal_handler
from tffs._cache.disk import layout, ledger, packs
from tffs._cache.disk.layout import Content
from tffs._cache.disk.ledger import PAGE, SHARDS, Ledger
from tffs._cache.disk.locks import Hold, Locks
from tffs._cache.disk.packs import Pack, Slot
from tffs._store.download import Piece

OVERHEAD = 3 * PAGE  # the ledger, the cache's directory, and its parent

_UNFINISHED = "unfinished"
_ENTRY = re.compile(r"([0-9a-f]{2})/\1[0-9a-f]{30}")
_PATIENCE_SECONDS = 2.0  # for a shard's lock


class Found(NamedTuple):
    used_ns: int
    key: bytes
    size: int


class Contents(NamedTuple):
    """A shard's entries, and the space that their files take."""

    entries: list[Found]
    space: int


def space_for(size: int) -> int:
    """What a file of this size takes on disk, with an allowance for its name in the directory."""
    return size + -size % PAGE + ledger.UNIT


def _space_for_pack(size: int) -> int:
    """A file that grows by appends gets fragmented, and the filesystem may then need a page to list its extents."""
    return space_for(size) + PAGE if size else 0


class Directory:
    """It works through a descriptor, so whatever replaces the path later is neither trusted nor touched.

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
        self._shards = Locks(-1)  # none is taken before `open_ledger`
        self.fetches: Locks | None = None

    def open_ledger(self) -> None:
        """Needed for every change."""
        file = self._kept(self.open(ledger.NAME, os.O_RDWR | os.O_CREAT))
        self._ledger, self._identity = Ledger(file), os.fstat(file)
        self._shards, self.fetches = Locks(file), Locks(file)

    def is_intact(self) -> bool:
        """Whether other processes still find the ledger that this one has open."""
        try:
            return os.path.samestat(self._identity, os.stat(ledger.NAME, dir_fd=self.descriptor))
        except FileNotFoundError:
            return False

    def open(self, name: str, flags: int = os.O_RDONLY) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self.descriptor)

    def find(self, key: bytes) -> Found | None:
        if (found := self._find_file(key)) is not None:
            return found
        for _, slot in self._find_packed(key):
            return Found(slot.used_ns, key, slot.size)
        return None

    def read(self, key: bytes, path: str, start: int, stop: int, into: memoryview | None) -> Content | None:
        """As `layout.read`, or None if there is no such entry. It counts as a use."""
        try:
            file = self.open(layout.file_name(key))
        except FileNotFoundError:
            for number, slot in self._find_packed(key):
                with suppress(FileNotFoundError), self._opened(packs.file_name(number)) as file:
                    found = layout.read(file, key, path, start, stop, into, slot.offset)
                    _unless_read_only(self._mark_packed, number, slot)
                    return found
            return None
        try:
            found = layout.read(file, key, path, start, stop, into)
            _unless_read_only(_mark_used, file)
            return found
        finally:
            os.close(file)

    def used(self) -> int:
        """At least the space that the entries take. Shards whose figure is unknown are counted first."""
        while (total := self._ledger.total()) is None:
            order = os.urandom(1)[0]  # so that processes that start together begin with different shards
            for shard in sorted(self._ledger.unknown_shards(), key=lambda shard: shard ^ order):
                with Hold(self._shards) as hold:
                    if self._ledger.figure(shard) is not None:
                        break  # another process is counting too: see what is left
                    if not self._take(hold, shard):
                        raise TimeoutError(errno.ETIMEDOUT, "a stopped process keeps its size from being counted")
                    self._count(shard)
                    if self._ledger.figure(shard) is None:
                        raise OSError(errno.EIO, "its ledger does not keep what is written to it")
        return total

    def room_needed(self, size: int, bound: int) -> int:
        """The most that `add` takes for an entry of this size, apart from a new shard's directory."""
        return _space_for_pack(size + PAGE) if self._is_for_a_pack(size, bound) else space_for(size)

    def add(self, key: bytes, header: bytes, data: Piece, bound: int) -> bool | None:
        """Publish an entry, in place of any with its key. False if there is no room, and None if the shard is stuck."""
        shard, size = key[0], len(header) + len(data)
        if self.find(key) is not None:
            self.remove(key)
        if self._is_for_a_pack(size, bound) and (added := self._add_to_pack(key, header + data, bound)) is not None:
            return added
        with Hold(self._shards) as hold:
            if not self._take(hold, shard):
                return None
            self._delete_file(key)  # which another writer has just added
            if not self._ledger.reserve(shard, space_for(size), bound):
                return False
            with self._counted_on_error(shard):
                self._write_file(key, header, data)
            return True

    def remove(self, key: bytes, *, force: bool = True) -> bool:
        """If the lock cannot be had, the file is deleted anyway, and its space stays in the ledger until a count.

        For a pack, that loses its other entries too. So without `force` it is left, and the result is False.
        """
        if self._find_file(key) is not None:
            with Hold(self._shards) as hold:
                self._delete_file(key) if self._take(hold, key[0]) else self._unlink(layout.file_name(key))
        for number, _ in self._find_packed(key):
            with Hold(self._shards) as hold:
                if self._take(hold, number % SHARDS):
                    self._delete_packed(number, key)
                elif force:
                    self._unlink(packs.file_name(number))
                else:
                    return False
        return True

    def sweep(self, shard: int) -> list[Found]:
        """A shard's entries. Unless it is locked, also correct its figure and delete what a killed writer left."""
        if self._ledger.figure(shard) == 0:
            return []
        with Hold(self._shards) as hold:
            return self._count(shard) if hold.take(shard) else self.contents(shard).entries

    def clear(self, shard: int) -> Contents:
        with Hold(self._shards) as hold:
            locked, contents = self._take(hold, shard), self.contents(shard)
            for name in self._names(shard):
                if _ENTRY.fullmatch(name) or packs.number_in(name) is not None:
                    self._unlink(name)
            if locked:
                self._count(shard)
            return contents

    def contents(self, shard: int, *, repair: bool = False) -> Contents:
        """Files with other names are not ours, and are neither counted nor deleted. To `repair`, hold the lock."""
        entries, space = [], 0
        for name in self._names(shard):
            if _ENTRY.fullmatch(name):
                if (found := self._find_file(bytes.fromhex(name[3:]))) is not None:
                    entries.append(found)
                    space += space_for(found.size)
            elif (number := packs.number_in(name)) is not None:
                pack = self._repaired(number) if repair else self._pack(number)
                entries += [Found(slot.used_ns, slot.key, slot.size) for slot in pack.slots()]
                space += _space_for_pack(pack.file_size)
        return Contents(entries, space)

    def _kept(self, descriptor: int) -> int:
        weakref.finalize(self, os.close, descriptor).atexit = False  # daemon threads may still be using it
        return descriptor

    @contextmanager
    def _opened(self, name: str, flags: int = os.O_RDONLY) -> Iterator[int]:
        try:
            file = self.open(name, flags)
        except FileNotFoundError:
            if not flags & os.O_CREAT:
                raise
            os.mkdir(name[:2], 0o700, dir_fd=self.descriptor)
            file = self.open(name, flags)
        try:
            yield file
        finally:
            os.close(file)

    def _take(self, hold: Hold, shard: int) -> bool:
        """False if the ledger cannot be written, or the lock's holder is stuck."""
        return self.fetches is not None and hold.take(shard, _PATIENCE_SECONDS)

    def _unlink(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=self.descriptor)

    def _names(self, shard: int) -> list[str]:
        with suppress(FileNotFoundError), self._opened(f"{shard:02x}", os.O_RDONLY | os.O_DIRECTORY) as folder:
            return [f"{shard:02x}/{name}" for name in os.listdir(folder)]
        return []

    def _find_file(self, key: bytes) -> Found | None:
        try:
            found = os.stat(layout.file_name(key), dir_fd=self.descriptor)
        except FileNotFoundError:
            return None
        return Found(found.st_mtime_ns, key, found.st_size)

    def _find_packed(self, key: bytes) -> Iterator[tuple[int, Slot]]:
        """The packs that have the key; two writers may have raced. The deepest level is first, as it holds the most."""
        for level in reversed(range(self._levels())):
            if (slot := self._pack(number := packs.number_for(key, level)).find(key)) is not None:
                yield number, slot

    def _levels(self) -> int:
        return min(ledger.levels(self.descriptor), packs.MOST_LEVELS)

    def _pack(self, number: int) -> Pack:
        try:
            file = self.open(packs.file_name(number))
        except FileNotFoundError:
            return Pack(number, None)
        try:
            return Pack(number, file)
        finally:
            os.close(file)

    def _mark_packed(self, number: int, slot: Slot) -> None:
        with self._opened(packs.file_name(number), os.O_WRONLY) as file:
            packs.mark_used(file, slot)

    def _is_for_a_pack(self, size: int, bound: int) -> bool:
        return size <= packs.LARGEST_ENTRY and 2 * self.used() > bound

    def _add_to_pack(self, key: bytes, entry: bytes, bound: int) -> bool | None:
        """False if the cache has no room, and None if no pack can take it."""
        for level in range(min(self._levels() + 1, packs.MOST_LEVELS)):
            number = packs.number_for(key, level)
            shard = number % SHARDS
            with Hold(self._shards) as hold:
                if not (self._pack(number).has_room(len(entry)) and self._take(hold, shard)):
                    continue
                pack = self._pack(number)  # again, now that it cannot change
                if (size := pack.size_with(len(entry))) is None:
                    continue
                if not self._ledger.reserve(shard, _space_for_pack(size) - _space_for_pack(pack.size() or 0), bound):
                    return False
                with self._counted_on_error(shard):
                    self._ledger.note_level(level)
                    with self._opened(packs.file_name(number), os.O_WRONLY | os.O_CREAT) as file:
                        pack.append(file, key, entry)
                return True
        return None

    # The rest is called with the shard's lock.

    def _release(self, shard: int, space: int) -> None:
        if (left := (self._ledger.figure(shard) or 0) - space) > PAGE:
            self._ledger.set_figure(shard, left)
        else:  # the shard is empty, and its directory can go
            self._count(shard)

    @contextmanager
    def _counted_on_error(self, shard: int) -> Iterator[None]:
        try:
            yield
        except OSError:
            with suppress(OSError):
                self._count(shard)
            raise

    def _count(self, shard: int) -> list[Found]:
        self._unlink(f"{shard:02x}/{_UNFINISHED}")
        entries, space = self.contents(shard, repair=True)
        if not entries:
            with suppress(OSError):
                os.rmdir(f"{shard:02x}", dir_fd=self.descriptor)
        self._ledger.set_figure(shard, PAGE + space if entries else 0)
        return entries

    def _repaired(self, number: int) -> Pack:
        """Delete a pack that is empty or not sound, and cut off what a killed writer left at the end of another."""
        pack, name = self._pack(number), packs.file_name(number)
        if not (size := pack.size()):
            self._unlink(name)
            return Pack(number, None)
        if size < pack.file_size:
            with suppress(FileNotFoundError), self._opened(name, os.O_WRONLY) as file:
                os.ftruncate(file, size)
            pack = self._pack(number)
        if packs.level_of(number) >= self._levels():  # the ledger was lost
            self._ledger.note_level(packs.level_of(number))
        return pack

    def _delete_file(self, key: bytes) -> None:
        if (found := self._find_file(key)) is not None:
            self._unlink(layout.file_name(key))
            if found.size <= 2 * layout.CHUNK:
                self._release(key[0], space_for(found.size))
            else:  # somebody else has made it grow, so the ledger never had that much
                self._count(key[0])

    def _delete_packed(self, number: int, key: bytes) -> None:
        shard, name = number % SHARDS, packs.file_name(number)
        with suppress(FileNotFoundError), self._opened(name, os.O_RDWR) as file:
            pack = Pack(number, file)
            if not (before := pack.size()):
                self._count(shard)
                return
            if not (after := pack.remove(file, key)):
                self._unlink(name)
            self._release(shard, _space_for_pack(before) - _space_for_pack(after))

    def _write_file(self, key: bytes, header: bytes, data: Piece) -> None:
        unfinished, root = f"{key[0]:02x}/{_UNFINISHED}", self.descriptor
        with self._opened(unfinished, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            layout.require_written(os.writev(file, (header, data)), len(header) + len(data))
            _mark_used(file)
        os.rename(unfinished, layout.file_name(key), src_dir_fd=root, dst_dir_fd=root)


def _mark_used(file: int) -> None:
    """The kernel's own timestamps are too coarse to compare with the times of misses."""
    now = time.time_ns()
    os.utime(file, ns=(now, now))


def _unless_read_only(change: Callable[..., None], *arguments: object) -> None:
    """A cache that takes no writes still serves."""
    try:
        change(*arguments)
    except OSError as error:
        if from_signal_handler(error):
            raise
