"""Copying and moving, within a store or between two."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial

from tffs._base import process, uri
from tffs._base.settings import MIB
from tffs._files import directories
from tffs._files.reader import Reader
from tffs._files.restart import restarting
from tffs._files.streams.reading import decoded
from tffs._files.writer import Writer, refuse_existing
from tffs._mounts import Location
from tffs._store import commit
from tffs._trees import removal, walking
from tffs._trees.failures import Failures
from tffs.errors import (
    FileChangedError,
    InvalidArgumentError,
    NotDirectoryError,
    NotEmptyError,
    NotFoundError,
    OpError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, Stat

_MOVES_AHEAD = 32
_STREAMED_MOVES_AHEAD = 6  # each may hold two chunks of an upload


Advance = Callable[[int], object]
Meter = Callable[[Stat, int], object]  # a file, and how many of its bytes have passed


def copy(source: Location, target: Location, *, overwrite: bool, advance: Advance | None = None) -> None:
    directories.check_target(target)

    def attempt() -> None:
        stat = directories.file_stat(source, fresh=True)
        if not overwrite:
            refuse_existing(target)
        if not same_place(source, target):
            copy_file(source, stat, target, overwrite=overwrite, advance=advance)

    restarting(attempt)


def copy_file(
    source: Location,
    stat: Stat,
    target: Location,
    *,
    overwrite: bool,
    durable: bool = True,
    advance: Advance | None = None,
) -> Stat:
    """Copy that version of a file. The target appears whole or not at all.

    Args:
        advance: told how many bytes have passed so far, unless the store does the copying. It may raise to abort.
    """
    store = target.store
    options = CreateOptions(if_absent=not overwrite, durable=durable)
    if store.supports_metadata:
        options = CreateOptions(
            if_absent=not overwrite,
            durable=durable,
            content_type=stat.content_type,
            content_encoding=stat.content_encoding,
            metadata=commit.without_token(stat.metadata),
        )
    if source.store is store and "copy" in store.capabilities:
        directories.check_target(target)
        guarded = store.prepare(target.path, options)
        try:
            return store.copy(stat, target.path, guarded)
        except NotFoundError:
            _require_unchanged(source, stat)
            raise
        except UnimplementedError:
            pass
    if not stat.size and not source.store.remote:
        _require_empty(source, stat)
    with closing(Reader(source, stat)) as reader, Writer(target, options) as writer:
        for piece in _pieces(reader, decode=reader.gzipped and not store.supports_metadata):
            writer.write(piece)
            if advance is not None:
                advance(min(writer.position, stat.size))
    assert writer.stat is not None
    return writer.stat


def rename(
    source: Location, target: Location, *, overwrite: bool, merge: bool = True, meter: Meter = lambda stat, done: None
) -> None:
    """Move a file or a directory.

    Args:
        merge: whether a directory may be moved onto one that holds something, which `os.rename` refuses.
        meter: hears of every file before the first is moved, and is then called from any thread.
    """
    source.store.require_writable(source.path)
    target.store.require_writable(target.path)
    stat = directories.stat(source, fresh=True)
    if stat.is_dir and not stat.is_link:
        removal.refuse_link(source)
        if not same_place(source, target):
            if not merge:
                _require_vacant(target)
            _move_tree(source, target, overwrite, meter)
        return
    directories.check_target(target)
    if same_place(source, target, as_names=True):
        return
    _refuse_link_to_target(source, stat, target)
    if not overwrite:
        refuse_existing(target)
    meter(stat, 0)
    _move_file(source, stat, target, overwrite, partial(meter, stat))
    meter(stat, stat.size)


def same_place(first: Location, second: Location, *, as_names: bool = False) -> bool:
    """With `as_names`, a link is a place of its own and not the one that it leads to."""
    if not same_world(first, second):
        return False
    if not as_names:
        return place(first) == place(second)
    (above, _, name), (other_above, _, other_name) = first.path.rpartition("/"), second.path.rpartition("/")
    return name == other_name and place(first.to(above and f"{above}/")) == place(
        second.to(other_above and f"{other_above}/")
    )


def same_world(first: Location, second: Location) -> bool:
    return first.mount.scheme == second.mount.scheme


def place(at: Location) -> str:
    return at.store.real_path(at.path)


def make_directory(at: Location) -> None:
    """Make sure of a real directory or a marker."""
    if not at.store.is_object_store:
        directories.makedirs(at, exist_ok=True)
    elif "/" in at.prefix[:-1] or not directories.has_directory(at.store, at.prefix):  # a bucket takes no marker
        directories.mark(at.store, at.prefix)


def inside(root: Location, relative: str) -> Location:
    """The place for a copy of `relative`, which on a store with real directories must be under `root`."""
    if not root.store.is_object_store:
        names = relative.removesuffix("/").split("/")
        if relative and any(name in ("", ".", "..") or "\0" in name or _is_windows_path(name) for name in names):
            raise InvalidArgumentError(f"the name {relative!r} would not stay inside {root.url!r}; rename it first")
    return root.to(root.prefix + relative)


def is_behind_link(root: Location, relative: str) -> bool:
    """Whether a symbolic link is at `relative`, or on the way there from `root`."""
    if root.store.is_object_store:
        return False
    straight = uri.as_directory(place(root) + relative)
    return place(root.to(root.prefix + relative)).casefold() != straight.casefold()  # a store may respell the case


def strictly_inside(root: Location, relative: str) -> Location:
    """As `inside`, and refusing a link, through which the write would replace a file that nobody named."""
    at = inside(root, relative)
    if is_behind_link(root, relative):
        raise InvalidArgumentError(f"a symbolic link would lead it out of {at.url!r}; remove the link")
    return at


def _is_windows_path(name: str) -> bool:
    return os.name == "nt" and ("\\" in name or ":" in name)


def _pieces(reader: Reader, *, decode: bool) -> Iterator[memoryview]:
    if decode:
        with decoded(reader) as plain:
            while data := plain.read(MIB):
                yield memoryview(data)
    else:
        yield from reader.views(0, reader.stat.size)


def _require_empty(source: Location, stat: Stat) -> None:
    """A pipe, a device and a file under /proc all claim to be empty, and only a read makes the driver object."""
    if source.store.read_head(source.path, 0, 1).stat.version != stat.version:
        raise FileChangedError("it changed while it was being copied", source.url)


def _require_unchanged(source: Location, stat: Stat) -> None:
    now = source.store.find(source.path)
    if now is None or now.version != stat.version:
        raise FileChangedError("it was replaced or deleted while it was being copied", source.url) from None


def _require_vacant(target: Location) -> None:
    with suppress(NotFoundError, NotDirectoryError), closing(target.store.list(target.prefix)) as entries:
        if not all(map(directories.is_marker, entries)):
            raise NotEmptyError("the directory is not empty; remove it first, or merge with tffs.rename", target.url)


def _refuse_link_to_target(source: Location, stat: Stat, target: Location) -> None:
    if stat.is_link and same_place(source, target):
        raise InvalidArgumentError(f"it is a link to {target.url!r}, which it would replace", source.url)


def _move_file(source: Location, stat: Stat, target: Location, overwrite: bool, advance: Advance) -> None:
    store = source.store
    if target.store is store and "rename" in store.capabilities:
        options = CreateOptions(if_absent=not overwrite)
        store.prepare(target.path, options)
        try:
            return store.rename(stat, target.path, options)
        except UnimplementedError:
            pass
    if stat.is_dir:
        raise UnimplementedError(
            "a link to a directory cannot be moved to another store; copy or remove it", source.url
        )
    copied = copy_file(source, stat, target, overwrite=overwrite, advance=advance)
    try:
        if not store.supports_if_version:
            _refuse_rewritten(source, stat, copied)
        store.delete(source.path, stat.version)
    except NotFoundError:
        pass
    except OpError as error:
        error.message = f"it was copied to {target.url!r}, but not deleted: {error.message}"
        raise
    return None


def _refuse_rewritten(source: Location, before: Stat, copied: Stat) -> None:
    """In place of a precondition on the delete. The copy itself may be the writer, through another scheme's name."""
    now = source.store.fresh_stat(source.path, of_link=True)
    rewritten = (now.size, now.mtime_ns) != (before.size, before.mtime_ns)
    is_the_copy = (now.path, now.version, now.mtime_ns) == (copied.path, copied.version, copied.mtime_ns)
    if rewritten or is_the_copy:
        raise FileChangedError("it was written to meanwhile, or the two paths are one file", source.url)
    if not before.is_link:  # within one tick of a clock, only the driver can tell
        source.store.require_version(before)


def _move_tree(source: Location, target: Location, overwrite: bool, meter: Meter) -> None:
    store, start = source.store, len(source.prefix)
    if same_world(source, target) and place(target).startswith(place(source)):
        raise InvalidArgumentError(f"a directory cannot be moved into itself, as {target.url!r} is", source.url)
    if not target.store.is_object_store:
        found = target.store.find(target.path)
        if found is not None and not found.is_dir:
            raise NotDirectoryError("it is a file, and a directory cannot replace it", target.url)
        if found is None:
            if target.store is store and "rename" in store.capabilities:
                with suppress(UnimplementedError):
                    return store.rename(Stat(path=source.path, is_dir=True), target.path, CreateOptions())
            directories.mkdir(target)
    failures = Failures()
    # Listed in full first: a tree that moves up into its parent could otherwise meet its own files again.
    listed = list(
        walking.entries(source, follow_links=False, onerror=partial(removal.note_below_top, source, failures))
    )
    if same_world(source, target):
        top, destination = place(source), place(target)
        if any(f"{destination}{entry.path[start:]}".startswith(top) for entry in listed):
            raise InvalidArgumentError(
                f"part of it would land in itself; move it to {target.url!r} in two steps", source.url
            )

    def move(entry: Stat) -> Stat | None:
        """Return a directory once its counterpart exists."""
        try:
            to = strictly_inside(target, entry.path[start:])
            if entry.path.endswith("/"):
                if entry.size and store.is_object_store:
                    raise InvalidArgumentError("it is named like a directory but holds data, so it was left alone")
                if entry.path != source.prefix or len(listed) == 1 or store.is_object_store:
                    make_directory(to)
                return entry
            _refuse_link_to_target(source.to(entry.path), entry, to)
            if store.is_object_store and not target.store.is_object_store:
                make_directory(to.to(to.path.rpartition("/")[0]))
            _move_file(source.to(entry.path), entry, to, overwrite, partial(meter, entry))
            meter(entry, entry.size)
        except OpError as error:
            failures.add(error, source.to(entry.path).url)
        return None

    folders = [entry for entry in listed if entry.path.endswith("/")]
    files = [entry for entry in listed if not entry.path.endswith("/")]
    for file in files:
        meter(file, 0)
    pool = process.current().pool
    ahead = _MOVES_AHEAD if target.store is store else _STREAMED_MOVES_AHEAD
    made = [each for each in pool.map(move, failures.until_hopeless(folders), ahead) if each is not None]
    for _ in pool.map(move, failures.until_hopeless(files), ahead):
        pass
    removal.delete_directories(source, made, failures)
    failures.check("moved", source.url)
    return None
