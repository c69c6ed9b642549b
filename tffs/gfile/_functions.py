"""TensorFlow's functions, over calls that follow `os` and `shutil`."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import overload

from tffs import _api
from tffs._base import uri
from tffs._files import directories
from tffs._trees import moving
from tffs.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    IsDirectoryError,
    NotDirectoryError,
    NotFoundError,
    OpError,
    PermissionDeniedError,
    UnimplementedError,
)
from tffs.gfile._names import Name, is_local, resolved, spelled
from tffs.plugin import Stat

# Why a local path cannot be reached: permissions, a loop of links, an overlong name. A failing disk is not among them.
REFUSALS = (PermissionDeniedError, FailedPreconditionError, InvalidArgumentError)


@dataclass(frozen=True, slots=True)
class FileStatistics:
    """What `stat` returns."""

    length: int
    mtime_nsec: int
    is_directory: bool


def exists(path: Name) -> bool:
    """Whether there is a file or a directory. A refusal is False on local disk, and raises elsewhere."""
    return _false_if_refused(_api.exists, resolved(path))


def isdir(path: Name) -> bool:
    """Whether the path is a directory. A refusal is False on local disk, and raises elsewhere."""
    url = resolved(path)
    try:
        return _false_if_refused(_api.isdir, url)
    except UnimplementedError:
        try:
            _api.filesystem(uri.split(url)[0] or uri.LOCAL)
        except UnimplementedError:  # it is the scheme that is unknown, and not a store that cannot list
            return False
        raise


def stat(path: Name) -> FileStatistics:
    """The `length`, `mtime_nsec` and `is_directory` of a path."""
    found = _api.stat(resolved(path))
    return FileStatistics(found.size, found.mtime_ns, found.is_dir)


def listdir(path: Name) -> list[str]:
    """The bare names in a directory. Anything but a directory raises NotFoundError."""
    try:
        return _api.listdir(resolved(path))
    except NotDirectoryError as error:
        raise _as_missing(error) from None


def walk(
    top: Name, topdown: bool = True, onerror: Callable[[OpError], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield `(directory, subdirectories, files)` for a tree, following links.

    `onerror` gets each error of a listing, and the walk goes on. Without it a missing `top` yields nothing, and any
    other error is raised.
    """
    written, url = spelled(top), resolved(top)

    def report(error: OSError) -> None:
        assert isinstance(error, OpError)
        if onerror is not None:
            onerror(_as_missing(error) if isinstance(error, NotDirectoryError) else error)
        elif not isinstance(error, NotFoundError | NotDirectoryError):
            raise error

    if not url:
        report(NotFoundError("the path is empty; the working directory is '.'", url))
        return
    start = len(uri.as_directory(url))
    for path, folders, files in _api.walk(url, topdown, report, followlinks=True):
        below = path[start:]
        yield uri.as_directory(written) + below if below else written, folders, files


def mkdir(path: Name) -> None:
    """Make a directory, unless it exists. On local disk its parent must exist."""
    if url := resolved(path):
        try:
            _api.mkdir(url)
        except AlreadyExistsError:
            if not _api.isdir(url):
                raise


def makedirs(path: Name) -> None:
    """Make a directory and its missing parents, unless it exists."""
    if url := resolved(path):
        try:
            _api.makedirs(url, exist_ok=True)
        except AlreadyExistsError as error:
            raise NotDirectoryError("a file has this name, so it cannot be a directory", error.filename) from None


def remove(path: Name) -> None:
    """Delete one file."""
    _api.remove(resolved(path))


def rmtree(path: Name) -> None:
    """Delete a directory with all that it holds, or a file. Of a link, only the link goes."""
    url = resolved(path)
    try:
        _api.rmtree(url)
    except NotDirectoryError as error:
        if error.failures:  # it is about something inside the tree
            raise
    else:
        return
    try:
        _api.remove(url)
    except NotDirectoryError as error:
        raise _as_missing(error) from None


def copy(src: Name, dst: Name, overwrite: bool = False) -> None:
    """Copy a file to the name `dst`, where it appears whole or not at all."""
    source, target = resolved(src), resolved(dst)
    old, overwrite = _prepare(target, overwrite)
    if old is not None and old.is_dir:
        raise _target_is_directory(target)
    try:
        _api.copy(source, target, overwrite=overwrite)
    except IsDirectoryError as error:
        if error.filename != source:
            raise
        raise InvalidArgumentError("it is a directory; tffs.copytree copies one", source) from None


def rename(src: Name, dst: Name, overwrite: bool = False) -> None:
    """Move a file or a directory to the name `dst`. With `overwrite`, a directory may replace an empty one."""
    source, target = resolved(src), resolved(dst)
    old, overwrite = _prepare(target, overwrite)
    if old is not None and source.rstrip("/") != target.rstrip("/") and (moved := _current_stat(source)) is not None:
        onto_directory = old.is_dir and not old.is_link
        if moved.is_link or not moved.is_dir:
            if onto_directory:
                raise _target_is_directory(target)
        elif not onto_directory:
            raise NotDirectoryError("a directory cannot replace a file or a link; remove that first", target)
    moving.rename(*_api.default._locate_pair(source, target), overwrite=overwrite, merge=False)


@overload
def join(path: str | os.PathLike[str], *paths: str | os.PathLike[str]) -> str: ...
@overload
def join(path: bytes, *paths: bytes) -> bytes: ...
def join(path: Name, *paths: Name) -> str | bytes:
    """As `os.path.join`, but the parts of a URI are joined with `/` on every system."""
    parts = [part if isinstance(part, bytes) else spelled(part) for part in (path, *paths)]
    joined: str | bytes = (posixpath if "://" in spelled(path) else os.path).join(*parts)
    return joined


def get_registered_schemes() -> list[str]:
    """The schemes that have a plugin. The empty one stands for plain local paths."""
    return ["", *_api.schemes()]


def _false_if_refused(test: Callable[[str], bool], url: str) -> bool:
    try:
        return test(url)
    except REFUSALS:
        if is_local(url):
            return False
        raise


def _current_stat(url: str) -> Stat | None:
    """What is there now, and not what the cache remembers."""
    try:
        at = _api.default._locate(url)
        return directories.stat(at, fresh=at.is_remote)  # on local disk, `fresh` would find a link that leads nowhere
    except (NotFoundError, NotDirectoryError):
        return None


def _prepare(target: str, overwrite: bool) -> tuple[Stat | None, bool]:
    """What a copy or a rename would replace, and the `overwrite` to pass on.

    Where the store cannot refuse an existing name at the commit, this stat is the only check, as it is in TensorFlow.
    That goes for local disk too: the refusal there needs hard links, which a mounted bucket lacks.
    """
    enforced = not is_local(target) and directories.can_refuse_existing(_api.default._locate(target))
    try:
        old = _current_stat(target)
    except PermissionDeniedError:  # an account may be allowed to create and not to look
        if not (overwrite or enforced):
            raise
        old = None
    if old is not None and not overwrite:
        raise AlreadyExistsError("it exists already. Choose another name, or pass overwrite=True", target)
    return old, overwrite or not enforced


def _target_is_directory(target: str) -> IsDirectoryError:
    return IsDirectoryError("it is a directory; add the file's own name", target)


def _as_missing(error: OpError) -> NotFoundError:
    return NotFoundError("no such directory: this path, or one above it, is a file", error.filename)
