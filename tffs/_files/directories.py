"""Whether a path is a file or a directory. In an object store, a directory is a prefix or a marker."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice
from operator import attrgetter

from tffs._files.restart import restarting
from tffs._mounts import Location
from tffs.errors import (
    AlreadyExistsError,
    FileChangedError,
    InvalidArgumentError,
    IsDirectoryError,
    NotDirectoryError,
    NotEmptyError,
    NotFoundError,
    OpError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, ListOptions, Stat

_ONE = ListOptions(limit=1)
_TWO = ListOptions(limit=2)
_SIZES_AHEAD = 32


def spelled_as_directory(at: Location) -> bool:
    return not at.path or at.path.endswith("/")


def is_marker(entry: Stat) -> bool:
    """Whether an entry of a listing stands for the directory itself."""
    return entry.path.endswith("/") and not entry.is_dir


def is_file(entry: Stat) -> bool:
    """Whether an entry of a listing is neither a directory nor a marker."""
    return not entry.is_dir and not entry.path.endswith("/")


def has_directory(at: Location) -> bool:
    """On an object store: whether there is a marker, or anything under it. A missing bucket raises."""
    if not at.path:
        return True
    with closing(at.store.list(at.prefix, _ONE)) as entries:
        return next(entries, None) is not None


def require_bucket(at: Location) -> None:
    """Raise if the path's bucket is missing."""
    if at.in_object_store:
        has_directory(at)


def find(at: Location) -> Stat | None:
    """What has exactly this name, or None. It never comes from the cache, and costs no listing."""
    return at.store.find(at.path)


def stat(at: Location, *, fresh: bool = False) -> Stat:
    """`fresh` is for a call that changes data: it skips the cache, and finds a link even if that leads nowhere."""
    store = at.store
    if store.is_object_store and spelled_as_directory(at):
        if not has_directory(at):
            raise missing_directory(at)
        return Stat(path=at.path, is_dir=True)
    try:
        return store.fresh_stat(at.path, of_link=True) if fresh else store.stat(at.path)
    except NotFoundError:
        if not (store.is_object_store and has_directory(at)):
            raise
    return Stat(path=at.path, is_dir=True)


def exists(at: Location) -> bool:
    try:
        stat(at)
    except (NotFoundError, NotDirectoryError):
        return False
    return True


def isfile(at: Location) -> bool:
    try:
        return not spelled_as_directory(at) and not at.store.stat(at.path).is_dir
    except (NotFoundError, NotDirectoryError):
        return False


def isdir(at: Location) -> bool:
    try:
        return has_directory(at) if at.store.is_object_store else at.store.stat(at.path).is_dir
    except (NotFoundError, NotDirectoryError):
        return False


def file_stat(at: Location, *, fresh: bool = False, of_link: bool = False) -> Stat:
    """The stat of a path that has to be a file."""
    require_file_spelling(at)
    try:
        found = at.store.fresh_stat(at.path, of_link=of_link) if fresh else at.store.stat(at.path)
    except NotFoundError as error:
        raise explain_missing_file(at, error) from None
    if found.is_dir and not (of_link and found.is_link):
        raise is_a_directory(at)
    return found


def require_file_spelling(at: Location) -> None:
    if at.store.is_object_store and spelled_as_directory(at):
        stat(at)
        raise is_a_directory(at)


def check_target(at: Location) -> None:
    """Raise if no file can be written here, as far as that shows without a request."""
    store = at.store
    store.require_writable(at.path)
    if spelled_as_directory(at):
        raise IsDirectoryError("a path that ends in '/' names a directory; add the file's own name", at.url)
    store.check_name(at.path)


def can_refuse_existing(at: Location) -> bool:
    """Whether the store can make a write fail if the name is taken."""
    return at.store.supports_if_absent


def is_persistent(at: Location) -> bool:
    """Whether a file here outlives the process."""
    return at.store.persistent


def is_a_directory(at: Location) -> IsDirectoryError:
    return IsDirectoryError("it is a directory, and this call needs a file", at.url)


def explain_missing_file(at: Location, error: NotFoundError) -> OpError:
    """An object store says "missing" of a directory too, and of every file in a bucket that is missing."""
    if not at.explains_missing:
        return error
    try:
        return is_a_directory(at) if at.store.is_object_store and has_directory(at) else error
    except NotFoundError as no_bucket:
        no_bucket.filename = at.url
        return no_bucket
    except (PermissionDeniedError, UnauthenticatedError, UnimplementedError):  # a read needs no right to list
        return error


def missing_directory(at: Location) -> OpError:
    """The error for a directory of an object store whose listing was empty."""
    name = at.path.removesuffix("/")
    if name and not name.endswith("/") and (found := at.store.find(name)) is not None and not found.is_dir:
        return NotDirectoryError("it is a file, and this call needs a directory", at.url)
    return NotFoundError("no such directory", at.url)


def children(at: Location) -> Iterator[Stat]:
    """What `scandir` shows: no marker, and no nameless directory."""
    prefix, empty = at.prefix, True
    for entry in at.store.list(prefix):
        empty = False
        if entry.path != prefix:
            yield entry
        elif entry.is_dir:
            warnings.warn(
                f"{at.url!r} holds names with a doubled slash, which this listing leaves out. "
                f"List {at.to(prefix + '/').url!r}, or use walk",
                RuntimeWarning,
                stacklevel=3,
            )
    if empty and prefix and at.store.is_object_store:
        raise missing_directory(at)


def starting_with(at: Location, start: str, limit: int) -> list[Stat]:
    """The first entries of a directory, with `start` as a hint to the store about which names are wanted."""
    with closing(at.store.list(at.prefix, ListOptions(starts_with=start, limit=limit))) as entries:
        return list(islice(entries, limit))


def with_true_sizes(at: Location, entries: Iterable[Stat]) -> Iterator[Stat]:
    """The entries with sizes that can be shown. That of a file that is still growing costs a request."""
    store = at.store

    def measured(entry: Stat) -> Stat:
        try:
            return store.complete(entry)
        except FileChangedError:
            return store.find(entry.path) or entry

    for growing, group in groupby(entries, attrgetter("growing")):
        if growing:
            yield from store.map(measured, group, _SIZES_AHEAD)
        else:
            yield from group


def remove(at: Location) -> None:
    at.store.require_writable(at.path)
    restarting(lambda: at.store.delete(at.path, file_stat(at, fresh=True, of_link=True).version))


def remove_if_version(at: Location, version: str) -> None:
    if not at.store.supports_if_version:
        raise UnimplementedError("this store cannot guarantee a file's version; delete it without naming one", at.url)
    if file_stat(at, fresh=True).version != version:
        raise FileChangedError(f"it is no longer at version {version}, so it was not deleted", at.url)
    at.store.delete(at.path, version)


def mkdir(at: Location) -> None:
    store = at.store
    store.require_writable(at.path)
    if not store.is_object_store:
        store.mkdir(at.path)
        return
    name = at.path.removesuffix("/")
    if has_directory(at):
        raise AlreadyExistsError("the directory exists already", at.url)
    if name and not name.endswith("/") and store.find(name) is not None:
        raise AlreadyExistsError("a file has this name", at.url)
    mark(at)


def mark(at: Location) -> None:
    """Write an object store's marker."""
    at.store.check_name(at.prefix)
    at.store.put(at.prefix, CreateOptions(), b"")


def makedirs(at: Location, *, exist_ok: bool) -> None:
    try:
        try:
            mkdir(at)
        except NotFoundError:
            parent = at.path.rstrip("/").rpartition("/")[0]
            if at.store.is_object_store or not parent:
                raise
            makedirs(at.to(parent), exist_ok=True)
            mkdir(at)
    except (AlreadyExistsError, PermissionDeniedError):
        if not (exist_ok and isdir(at)):
            raise


def rmdir(at: Location) -> None:
    store = at.store
    store.require_writable(at.path)
    if not store.is_object_store:
        store.rmdir(at.path)
        return
    if not at.path:
        raise InvalidArgumentError("the top of a store cannot be removed", at.url)
    marker = None
    with closing(store.list(at.prefix, _TWO)) as entries:
        for marker in entries:
            if not is_marker(marker):
                raise NotEmptyError("the directory is not empty; rmtree removes it with what it holds", at.url)
    if marker is None:
        raise missing_directory(at)
    store.delete(marker.path, marker.version)
