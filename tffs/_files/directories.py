"""What a path is, on stores with real directories and on flat ones, where a directory is a prefix or a marker."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import closing

from tffs._mounts import Location
from tffs._store import commit
from tffs._store.store import Store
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
_REMOVE_TRIES = 8


def spelled_as_directory(at: Location) -> bool:
    return not at.path or at.path.endswith("/")


def is_marker(entry: Stat) -> bool:
    """Whether an entry of a listing stands for the directory itself."""
    return entry.path.endswith("/") and not entry.is_dir


def has_directory(store: Store, prefix: str) -> bool:
    """On a flat store: whether there is a marker, or anything under it."""
    if not prefix:
        return True
    with closing(store.list(prefix, _ONE)) as entries:
        return next(entries, None) is not None


def stat(at: Location, *, fresh: bool = False) -> Stat:
    """With `fresh`, for a call that changes data: never from the cache, and of a link even if it leads nowhere."""
    store = at.store
    if store.flat and spelled_as_directory(at):
        if not has_directory(store, at.path):
            raise missing_directory(at)
        return Stat(path=at.path, is_dir=True)
    try:
        return store.fresh_stat(at.path, of_link=True) if fresh else store.stat(at.path)
    except NotFoundError:
        if not (store.flat and has_directory(store, at.prefix)):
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
        return has_directory(at.store, at.prefix) if at.store.flat else at.store.stat(at.path).is_dir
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
    if at.store.flat and spelled_as_directory(at):
        stat(at)
        raise is_a_directory(at)


def check_target(at: Location) -> None:
    """What can be said against writing a file here without a request."""
    store = at.store
    store.require_writable(at.path)
    if spelled_as_directory(at):
        raise IsDirectoryError("a path that ends in '/' names a directory; add the file's own name", at.url)
    check_name(store, at.path)


def check_name(store: Store, path: str) -> None:
    try:
        store.driver.check_name(path)
    except Exception as error:
        raise store.translate(error, path)  # noqa: B904 - translate sets the cause


def is_a_directory(at: Location) -> IsDirectoryError:
    return IsDirectoryError("it is a directory, and this call needs a file", at.url)


def explain_missing_file(at: Location, error: NotFoundError) -> OpError:
    """A flat store says "missing" of a directory too, and of every file in a bucket that is missing."""
    if not at.explains_missing:
        return error
    try:
        return is_a_directory(at) if at.store.flat and has_directory(at.store, at.prefix) else error
    except NotFoundError as no_bucket:
        no_bucket.filename = at.url
        return no_bucket
    except (PermissionDeniedError, UnauthenticatedError, UnimplementedError):  # a read needs no right to list
        return error


def missing_directory(at: Location) -> OpError:
    """Why a flat store's listing was empty."""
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
    if empty and prefix and at.store.flat:
        raise missing_directory(at)


def remove(at: Location) -> None:
    store = at.store
    store.require_writable(at.path)
    for tries_left in reversed(range(_REMOVE_TRIES)):
        try:
            return commit.delete(store, at.path, file_stat(at, fresh=True, of_link=True).version)
        except FileChangedError:
            if not tries_left:
                raise
    return None


def mkdir(at: Location) -> None:
    store = at.store
    store.require_writable(at.path)
    if not store.flat:
        store.retry(at.path, store.driver.mkdir, at.path)
        return
    name = at.path.removesuffix("/")
    if has_directory(store, at.prefix):
        raise AlreadyExistsError("the directory exists already", at.url)
    if name and not name.endswith("/") and store.find(name) is not None:
        raise AlreadyExistsError("a file has this name", at.url)
    mark(store, at.prefix)


def mark(store: Store, prefix: str) -> None:
    """Write a flat store's marker."""
    check_name(store, prefix)
    commit.put(store, prefix, CreateOptions(), b"")


def makedirs(at: Location, *, exist_ok: bool) -> None:
    try:
        try:
            mkdir(at)
        except NotFoundError:
            parent = at.path.rstrip("/").rpartition("/")[0]
            if at.store.flat or not parent:
                raise
            makedirs(at.to(parent), exist_ok=True)
            mkdir(at)
    except (AlreadyExistsError, PermissionDeniedError):
        if not (exist_ok and isdir(at)):
            raise


def rmdir(at: Location) -> None:
    store = at.store
    store.require_writable(at.path)
    if not store.flat:
        store.retry(at.path, store.driver.rmdir, at.path)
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
    commit.delete(store, marker.path, marker.version)
