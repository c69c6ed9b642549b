"""Real local paths, for libraries that take nothing else: a copy to read, and one to write and then upload."""

from __future__ import annotations

import os
import pathlib
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tffs import _mounts
from tffs._files import copy, directories
from tffs._files.restart import restarting
from tffs._mounts import Location
from tffs._trees import sync
from tffs.errors import NotFoundError, OpError
from tffs.plugin import CreateOptions

_LONGEST_NAME = 255  # bytes
_NAMELESS = "unnamed"


@contextmanager
def local_path(at: Location) -> Iterator[pathlib.Path]:
    is_dir = directories.stat(at).is_dir
    if at.is_local:
        yield pathlib.Path(at.path)
        return
    scratch = _Scratch(at)
    try:
        if is_dir:
            sync.copytree(at, scratch.location, overwrite=True)
        else:
            restarting(lambda: _download(at, scratch.location))
        yield scratch.path
    finally:
        scratch.remove()


@contextmanager
def staged(at: Location) -> Iterator[pathlib.Path]:
    is_dir = directories.spelled_as_directory(at)
    _check_destination(at, is_dir=is_dir)
    if at.is_local and not os.path.isabs(at.path):  # the block may change the working directory
        at = at.to(os.path.join(os.getcwd(), at.path))
    scratch = _Scratch(at)
    try:
        if is_dir:
            scratch.path.mkdir()
        yield scratch.path
        if scratch.is_ours and not os.listdir(scratch.path.parent):
            raise NotFoundError(f"nothing was written to {str(scratch.path)!r}, so nothing was uploaded", at.url)
    except BaseException:
        scratch.remove()
        raise
    if scratch.is_ours:
        _upload(scratch, at)
        if others := sorted(set(os.listdir(scratch.path.parent)) - {scratch.path.name}):
            advice = "Close a database before the block ends, and stage a directory for several files"
            message = f"{others} were written beside {str(scratch.path)!r}, and are kept there but not uploaded"
            warnings.warn(f"{message}. {advice}", RuntimeWarning, stacklevel=3)
        else:
            scratch.remove()


class _Scratch:
    """A private temporary directory, and in it a path with the same last name as the remote one."""

    def __init__(self, at: Location) -> None:
        self.path = pathlib.Path(tempfile.mkdtemp(prefix="tffs-")).absolute() / _last_name(at)
        self.location = Location(_mounts.default(""), "", str(self.path))
        self._process = os.getpid()

    @property
    def is_ours(self) -> bool:
        """False in a child that was forked inside the block, which leaves both upload and cleaning to its parent."""
        return os.getpid() == self._process

    def remove(self) -> None:
        if not self.is_ours:
            return
        top = self.path.parent
        for folder, names, _ in os.walk(top):  # a directory that was made read-only could not be emptied
            for path in (os.path.join(folder, name) for name in names):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(top, ignore_errors=True)


def _last_name(at: Location) -> str:
    """Of a name that is too long for a disk, the end is kept, since libraries go by the suffix."""
    name = os.path.basename(at.path.rstrip("/")).replace("\0", "_")[-_LONGEST_NAME:]
    while len(os.fsencode(name)) > _LONGEST_NAME:
        name = name[1:]
    return _NAMELESS if name in ("", ".", "..") else name


def _download(source: Location, target: Location) -> None:
    """By the version that a read would see, so that a cached immutable file needs no request."""
    copy.copy_version(source, directories.file_stat(source), target, CreateOptions(durable=False), copy.unwatched)


def _check_destination(at: Location, *, is_dir: bool) -> None:
    """Raise now for what would fail the upload, as far as that is cheap to learn. The block may take hours."""
    if is_dir:
        at.store.require_writable(at.path)
        at.store.check_name(f"{at.prefix}file")
    else:
        directories.check_target(at)
        if at.is_local and not os.path.isdir(os.path.dirname(at.path) or "."):
            raise NotFoundError("the directory that it would be in does not exist; make it first", at.url)


def _upload(scratch: _Scratch, at: Location) -> None:
    try:
        if not scratch.path.exists():
            raise NotFoundError(f"the block wrote other names than {scratch.path.name!r}, so nothing was uploaded")
        if scratch.path.is_dir():
            sync.copytree(scratch.location, at, overwrite=True)
        else:
            copy.copy(scratch.location, at, overwrite=True)
    except BaseException as error:
        where = scratch.path if scratch.path.exists() else scratch.path.parent
        kept = f"The local copy is kept at {str(where)!r}"
        if isinstance(error, OpError):
            error.message = f"{error.message.rstrip('.')}. {kept}"
            error.filename = error.filename or at.url
        else:
            error.add_note(kept)
        raise
