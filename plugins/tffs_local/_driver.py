"""The driver of the local disk."""

from __future__ import annotations

import errno
import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import IO, Any

from tffs.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    FileChangedError,
    InvalidArgumentError,
    IsDirectoryError,
    NotDirectoryError,
    NotFoundError,
    PermissionDeniedError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, DeleteOptions, Download, Driver, ListOptions, ReadOptions, ResumedUpload, Stat
from tffs_local._atomic import AtomicUpload, link, refuse_descriptor
from tffs_local._directory import Directory, temporary_name
from tffs_local._stat import describe

_PIECE = 4 << 20


class LocalDriver(Driver):
    api_version = 1
    directories = True
    supports_if_absent = True

    def check_name(self, path: str) -> None:
        _valid(path)

    def check_access(self, path: str) -> None:
        above, name = os.path.split(_valid(path).rstrip("/"))
        above, missing = os.path.realpath(above), [name]
        while not os.path.lexists(above):
            above, name = os.path.split(above)
            missing.append(name)
        if not os.path.isdir(above):
            raise NotDirectoryError(f"the file {above!r} is where its directory would go; remove that first")
        if not os.access(above, os.W_OK | os.X_OK, effective_ids=os.access in os.supports_effective_ids):
            raise PermissionDeniedError(f"the directory {above!r} is not writable")
        for name in missing:
            with suppress(FileNotFoundError):
                os.lstat(os.path.join(above, name))  # the disk refuses a name that is too long for it

    def stat(self, path: str) -> Stat:
        found = os.lstat(_valid(path))
        is_link = stat.S_ISLNK(found.st_mode)
        return describe(path, os.stat(path) if is_link else found, is_link=is_link)

    def lstat(self, path: str) -> Stat:
        found = os.lstat(_valid(path))
        is_link = stat.S_ISLNK(found.st_mode)
        return describe(path, os.stat(path) if is_link and os.path.exists(path) else found, is_link=is_link)

    def resolve(self, path: str) -> str:
        return os.path.realpath(_valid(path))

    def open(self, path: str, mode: str, encoding: str | None, errors: str | None, newline: str | None) -> IO[Any]:
        return open(_valid(path), mode, -1, encoding, errors, newline)

    def read(self, path: str, options: ReadOptions) -> Download:
        if not stat.S_ISREG(mode := os.stat(_valid(path)).st_mode) and not stat.S_ISDIR(mode):
            raise FailedPreconditionError("it is a device or a pipe, which has no fixed content; read it with open()")
        file = open(path, "rb", buffering=0)  # noqa: SIM115 - the download closes it
        found = describe(path, os.fstat(file.fileno()))
        return Download(stat=found, body=_body(file, found, options), close=file.close)

    def mmap(self, path: str) -> memoryview:
        with open(_valid(path), "rb") as file:
            empty = not os.fstat(file.fileno()).st_size
            return memoryview(b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def list(self, path: str, options: ListOptions) -> Iterator[Stat]:
        with os.scandir(_valid(path) or ".") as entries:
            for entry in entries:
                if entry.name.startswith(options.starts_with):
                    try:
                        found = self.lstat(path + entry.name)
                    except FileNotFoundError:  # deleted since the directory was read
                        continue
                    yield found

    def create(self, path: str, options: CreateOptions) -> AtomicUpload:
        return AtomicUpload(_valid(path), options)

    def resume(self, path: str, key: str, options: CreateOptions) -> ResumedUpload:
        if os.name != "posix":
            raise UnimplementedError("resuming takes the file locks of POSIX")
        upload: ResumedUpload = self.context.import_module("tffs_local._resumable").ResumableUpload(
            _valid(path), key, options
        )
        return upload

    def delete(self, path: str, options: DeleteOptions) -> None:
        os.unlink(_valid(path))

    def mkdir(self, path: str) -> None:
        os.mkdir(_valid(path))

    def rmdir(self, path: str) -> None:
        os.rmdir(_valid(path))

    def copy(self, source: Stat, path: str, options: CreateOptions) -> Stat:
        """The default, but with the source's permission bits, as `shutil.copy` has it."""
        download = self.read(source.path, ReadOptions(start=0, stop=source.size))
        try:
            if download.stat.version != source.version:
                raise FileChangedError("it changed while it was being copied", source.path)
            upload = AtomicUpload(path, options, os.stat(source.path).st_mode & 0o777)
            try:
                for piece in download.body:
                    upload.write(piece)
                # A write through a memory map need not change the file's time, so only a second reading shows it.
                if not upload.equals(source.path):
                    raise FileChangedError("it changed while it was being copied", source.path)
                return upload.commit()
            finally:
                upload.abort()
        finally:
            assert download.close is not None
            download.close()

    def rename(self, source: Stat, path: str, options: CreateOptions) -> None:
        """The version is not checked: a rename takes the whole file along, even one that is being written."""
        refuse_descriptor(_valid(path))
        with suppress(FileNotFoundError, NotADirectoryError):
            if stat.S_IFMT(os.lstat(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                raise FailedPreconditionError("it is a device or a pipe, which a move would replace; copy to it", path)
        try:
            (_rename_to_free_name if options.if_absent else os.replace)(source.path, path)
        except OSError as error:
            if error.errno == errno.EXDEV and os.path.islink(source.path):
                _move_link(source.path, path, options)
                return
            if error.errno == errno.EXDEV:
                raise UnimplementedError("a rename cannot cross devices") from None
            # The system does not say which of the two paths is at fault.
            if error.errno == errno.ENOENT and os.path.lexists(source.path):
                raise NotFoundError("its directory does not exist; make that first", path) from None
            if error.errno == errno.ENOTDIR and os.path.lexists(source.path):
                raise NotDirectoryError("a file is in the place of a directory that it needs", path) from None
            if error.errno in (errno.EISDIR, errno.ENOTEMPTY) and (source.is_link or not source.is_dir):
                raise IsDirectoryError("it is a directory; add the file's own name", path) from None
            if error.errno == errno.EEXIST:
                raise AlreadyExistsError("it exists already. Choose another name, or overwrite it", path) from None
            raise


def _rename_to_free_name(source: str, path: str) -> None:
    link(source, path, follow_symlinks=False)
    try:
        os.unlink(source)
    except OSError:
        if os.path.lexists(source):  # or the new name is the only one left
            os.unlink(path)
        raise


def _move_link(source: str, path: str, options: CreateOptions) -> None:
    """To another device, where a link to the same text is made."""
    if options.if_absent:
        os.symlink(os.readlink(source), path)
    else:
        (above, name), temporary = os.path.split(path), temporary_name()
        with closing(Directory(above)) as directory:
            os.symlink(os.readlink(source), directory.path(temporary), dir_fd=directory.fd)
            try:
                directory.replace(temporary, name)
            except OSError:
                directory.discard(temporary)
                raise
    os.unlink(source)


def _valid(path: str) -> str:
    if "\0" in path:
        raise InvalidArgumentError("a local path cannot hold a NUL character")
    if not path.isascii():
        try:
            os.fsencode(path)
        except UnicodeEncodeError as error:
            raise InvalidArgumentError(f"a local path cannot hold {path[error.start]!r}") from None
    return path


def _body(file: IO[bytes], found: Stat, options: ReadOptions) -> Iterator[bytes]:
    file.seek(min(options.start, found.size))  # a filesystem refuses an offset past its largest file
    left = min(options.stop, found.size) - options.start
    while left > 0 and (piece := file.read(min(left, _PIECE))):
        left -= len(piece)
        yield piece
    if describe(found.path, os.fstat(file.fileno())) != found:
        raise FileChangedError("it changed while it was being read; try again", found.path)
    if left > 0 or (options.start <= found.size <= options.stop and file.read(1)):
        raise FailedPreconditionError("its size is not its length, as under /proc; read it with open()", found.path)
