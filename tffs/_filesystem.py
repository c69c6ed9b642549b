"""The public calls. They check their arguments, find the store, and hand over."""

from __future__ import annotations

import io
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import IO, TYPE_CHECKING, Any, Literal, Unpack, overload

from tffs import _mounts
from tffs._base import uri
from tffs._base.frames import release_frames
from tffs._base.setup import setup_lock
from tffs._base.uri import PathArg
from tffs._files import bulk, directories, update, versions
from tffs._files.attributes import Attributes, Changes, CopyAttributes, checked, new_file, presented
from tffs._files.copy import copy
from tffs._files.streams.base import MODES, check_buffering, check_text_arguments, rebuffered
from tffs._files.streams.reading import BinaryReader, TextReader, open_reader
from tffs._files.streams.writing import BinaryWriter, TextWriter, open_writer
from tffs._files.versions import Version
from tffs._files.writer import Writer, create_options
from tffs._mounts import Location, Mount
from tffs._trees import globbing, moving, removal, restore, walking
from tffs._trees.read_many import read_many
from tffs.errors import InvalidArgumentError, NotFoundError, OpError
from tffs.plugin import SignOptions, Stat

if TYPE_CHECKING:
    import pathlib
    from concurrent.futures import Executor
    from contextlib import AbstractContextManager

    from tffs._trees.sync import SyncProgress, SyncResult

_LONGEST_LINK = 7 * 24 * 3600


class FileSystem:
    """One scheme with one set of settings. Get one from `tffs.filesystem`.

    Paths are written in full, scheme included. In a call with two paths, one may belong to another scheme.
    """

    _mount: Mount | None  # None for the one behind the functions of `tffs`, which serves every scheme

    def __init__(self) -> None:
        raise TypeError("call tffs.filesystem(scheme, **settings) to get a FileSystem")

    @classmethod
    def _of(cls, mount: Mount | None) -> FileSystem:
        made = object.__new__(cls)
        made._mount = mount
        found: FileSystem = _without_mount.setdefault(None, made) if mount is None else mount.interned(made)
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return FileSystem._of, (self._mount,)

    def __repr__(self) -> str:
        if self._mount is None:
            return "<tffs.FileSystem>"
        names = "".join(f" {name}=..." for name in self._mount.settings)  # the values may be secrets
        return f"<tffs.FileSystem {self._mount.scheme}://{names}>"

    @overload
    def open(
        self,
        path: PathArg,
        mode: Literal["r", "rt"] = "r",
        buffering: int = ...,
        encoding: str | None = ...,
        errors: str | None = ...,
        newline: str | None = ...,
        *,
        if_version: str | None = ...,
        raw: bool = ...,
        version: Version | None = ...,
    ) -> TextReader: ...
    @overload
    def open(
        self,
        path: PathArg,
        mode: Literal["rb"],
        buffering: int = ...,
        *,
        if_version: str | None = ...,
        raw: bool = ...,
        version: Version | None = ...,
    ) -> BinaryReader: ...
    @overload
    def open(
        self, path: PathArg, mode: Literal["w", "wt", "a", "at", "x", "xt"], *args: Any, **options: Any
    ) -> TextWriter: ...
    @overload
    def open(self, path: PathArg, mode: Literal["wb", "ab", "xb"], *args: Any, **options: Any) -> BinaryWriter: ...
    @overload
    def open(self, path: PathArg, mode: str, *args: Any, **options: Any) -> IO[Any]: ...
    def open(
        self,
        path: PathArg,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
        *,
        atomic: bool = False,
        if_version: str | None = None,
        raw: bool = False,
        content_type: str | None = None,
        metadata: Mapping[str, str] | None = None,
        version: Version | None = None,
        **attributes: Unpack[Attributes],
    ) -> IO[Any]:
        """Open a file, as the built-in `open` does. A local file is the built-in's own.

        Elsewhere a reader sees one version, its `.version`. A writer publishes everything at `close()` or `sync()`,
        and nothing if its `with` block raises, if it is dropped, or after `abort()`.

        Args:
            mode: one of `r w a x`, with `b` or `t`.
            buffering: the built-in's. Only a local file heeds it: tffs sizes the requests to other stores itself.
            atomic: give a local file the same all-or-nothing write.
            if_version: raise FileChangedError unless the file is at this version; for a writer, when it commits.
            raw: read a gzip-encoded object as it is stored.
            content_type, metadata: stored with the file, where the store keeps such things.
            version: read this version, though it may have been replaced or deleted since.
            attributes: `storage_class`, `cache_control`, `content_disposition`, `content_encoding`,
                `content_language`, `custom_time`, `acl` and `kms_key`. A store that lacks one refuses it.
        """
        at = self._locate(path)
        binary = MODES.get(mode)
        if binary is None:
            raise InvalidArgumentError(f"invalid mode {mode!r}; use one of r, w, a and x, with b or t", at.url)
        if not binary:
            encoding = encoding or "utf-8"
            check_text_arguments(encoding, errors, newline)
        elif errors is not None or newline is not None or (encoding != "utf-8" and encoding is not None):
            raise InvalidArgumentError("binary mode takes no encoding, errors or newline", at.url)
        if attributes and (given := checked(at, attributes)) and "r" in mode:
            raise InvalidArgumentError(f"{min(given)} is for writing; set_attributes changes it in place", at.url)
        if version is not None and ("r" not in mode or if_version is not None):
            raise InvalidArgumentError("version is for reading, and does not go with if_version", at.url)
        if buffering != -1:
            check_buffering(buffering, binary, at.url)
        if (
            if_version is None
            and version is None
            and (not atomic or "r" in mode)
            and not (attributes and any(attributes.values()))
        ):
            native = at.mount.store.open_native(at.path, mode, None if binary else encoding, errors, newline)
            if native is not None:
                return native if buffering < 0 else rebuffered(native, buffering, newline)
        if "r" in mode:
            reader = open_reader(at, if_version, raw, versions.named(at, version))
            return reader if binary else TextReader(reader, mode, encoding, errors, newline)
        options = create_options(
            at, mode, if_version, {"content_type": content_type, "metadata": metadata, **attributes}
        )
        return open_writer(at, mode, options, encoding, errors, newline)

    def read_bytes(self, path: PathArg, *, raw: bool = False, version: Version | None = None) -> bytes:
        """The whole file, fetched in parallel and checked."""
        at = self._locate(path)
        return bulk.read_bytes(at, raw, None if version is None else versions.stat(at, version))

    def read_text(
        self,
        path: PathArg,
        encoding: str | None = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
        *,
        version: Version | None = None,
    ) -> str:
        """The whole file, decoded as `open` would."""
        stored = io.BytesIO(self.read_bytes(path, version=version))
        return io.TextIOWrapper(stored, encoding or "utf-8", errors, newline).read()

    def write_bytes(
        self,
        path: PathArg,
        data: bytes | bytearray | memoryview,
        *,
        atomic: bool = False,
        if_version: str | None = None,
        content_type: str | None = None,
        metadata: Mapping[str, str] | None = None,
        **attributes: Unpack[Attributes],
    ) -> int:
        """Create or replace a file, and return the number of bytes. The options are `open`'s."""
        view = memoryview(data)  # a TypeError comes before anything is truncated
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        at = self._locate(path)
        if "open" in at.store.capabilities and not atomic and if_version is None and not checked(at, attributes):
            try:
                with self.open(path, "wb") as file:
                    return file.write(view)
            except OSError as error:
                raise at.translate(error)  # noqa: B904 - translate sets the cause
        given = {"content_type": content_type, "metadata": metadata, **attributes}
        earlier = sys.exception()
        try:
            with Writer(at, create_options(at, "w", if_version, given)) as writer:
                writer.write(view)
        except OpError as error:
            release_frames(error, earlier)
            raise
        return len(view)

    def write_text(
        self,
        path: PathArg,
        data: str,
        encoding: str | None = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
        *,
        atomic: bool = False,
        if_version: str | None = None,
        content_type: str | None = None,
        metadata: Mapping[str, str] | None = None,
        **attributes: Unpack[Attributes],
    ) -> int:
        """Create or replace a file, and return the number of characters. Unencodable text changes nothing."""
        encoded = io.BytesIO()
        text = io.TextIOWrapper(encoded, encoding or "utf-8", errors, newline, write_through=True)
        count = text.write(data)
        try:
            self.write_bytes(
                path,
                encoded.getvalue(),
                atomic=atomic,
                if_version=if_version,
                content_type=content_type,
                metadata=metadata,
                **attributes,
            )
        except OpError as error:
            error.__traceback__ = None  # it would keep this frame alive, with the text and its encoded copy
            raise
        return count

    @overload
    def read_many(self, paths: Iterable[PathArg], *, return_exceptions: Literal[False] = ...) -> Iterator[bytes]: ...
    @overload
    def read_many(self, paths: Iterable[PathArg], *, return_exceptions: bool) -> Iterator[bytes | OpError]: ...
    def read_many(self, paths: Iterable[PathArg], *, return_exceptions: bool = False) -> Iterator[bytes | OpError]:
        """Yield each file's content in order, reading ahead in parallel and in bounded memory.

        With `return_exceptions`, a file that cannot be read yields its error instead of raising it.
        """
        if isinstance(paths, str | bytes):
            raise InvalidArgumentError("read_many takes many paths; put a single one in a list", uri.text(paths))
        return read_many(paths, self._locate, return_exceptions)

    def read_ranges(
        self, path: PathArg, ranges: Iterable[bulk.Range], *, raw: bool = False, version: Version | None = None
    ) -> list[bytes]:
        """The bytes of each `(start, end)`, counted as in a slice, all from one version and fetched in parallel."""
        at = self._locate(path)
        return bulk.read_ranges(at, ranges, raw, versions.named(at, version))

    def mmap(self, path: PathArg, *, raw: bool = False) -> memoryview:
        """A read-only buffer of the whole file: mapped if it is local, else read. An empty file raises ValueError."""
        at = self._locate(path)
        view = at.store.mmap(at.path)
        view = memoryview(bulk.read_bytes(at, raw)) if view is None else view
        if not view:
            raise InvalidArgumentError("an empty file cannot be mapped; use read_bytes", at.url)
        return view

    def stat(self, path: PathArg, *, version: Version | None = None) -> Stat:
        """Describe a file or a directory. Where a name is both, a final slash chooses the directory."""
        at = self._locate(path)
        return presented(at, versions.named(at, version) or directories.stat(at))

    def set_attributes(
        self,
        path: PathArg,
        *,
        if_version: str | None = None,
        if_unchanged: Stat | None = None,
        **changes: Unpack[Changes],
    ) -> Stat:
        """Change a file's attributes, and return its new stat. None removes one, or a key of `metadata`.

        It raises FileChangedError if the file is replaced meanwhile, or is no longer as in the stat `if_unchanged`.
        """
        at = self._locate(path)
        return presented(at, update.set_attributes(at, changes, if_version, if_unchanged))

    def versions(self, path: PathArg, *, soft_deleted: bool = False) -> list[Stat]:
        """Each version of a file, or of all files under a directory: by path, and the newest first."""
        at = self._locate(path)
        return [presented(at, each) for each in versions.listed(at, soft_deleted=soft_deleted)[1]]

    def restore(
        self,
        path: PathArg,
        *,
        version: Version | None = None,
        deleted_after: datetime | str | None = None,
        overwrite: bool = False,
        dry_run: bool = False,
    ) -> list[Stat]:
        """Bring back the last earlier version of a file, or of each file under a directory, and return those versions.

        Args:
            deleted_after: only versions that were replaced or deleted after this time.
            overwrite: replace live files too. Otherwise a tree's are left alone, and a single one raises.
        """
        at = self._locate(path)
        done = restore.restore(at, version=version, deleted_after=deleted_after, overwrite=overwrite, dry_run=dry_run)
        return [presented(at, each) for each in done]

    def exists(self, path: PathArg) -> bool:
        """False only if the store says so: a refusal or an outage raises."""
        return bool(uri.text(path)) and directories.exists(self._locate(path))

    def isfile(self, path: PathArg) -> bool:
        """Whether the path is a file. A refusal or an outage raises."""
        return bool(uri.text(path)) and directories.isfile(self._locate(path))

    def isdir(self, path: PathArg) -> bool:
        """Whether the path is a directory. A refusal or an outage raises."""
        return bool(uri.text(path)) and directories.isdir(self._locate(path))

    def listdir(self, path: PathArg) -> list[str]:
        """The bare names in a directory, sorted."""
        at = self._locate(path)
        start = len(at.prefix)
        return sorted({entry.path[start:] for entry in directories.children(at)})

    def scandir(self, path: PathArg) -> Iterator[Stat]:
        """Yield a stat for each entry of a directory as the store lists it. A missing directory raises at once."""
        at = self._locate(path)
        entries = (presented(at, entry) for entry in directories.with_true_sizes(at, directories.children(at)))
        return itertools.chain(list(itertools.islice(entries, 1)), entries)

    def walk(
        self,
        top: PathArg,
        topdown: bool = True,
        onerror: Callable[[OSError], object] | None = None,
        followlinks: bool = False,
    ) -> Iterator[tuple[str, list[str], list[str]]]:
        """As `os.walk`, except that without `onerror` a directory that cannot be listed raises."""
        at = self._locate(top)
        return walking.walk(at, walking.names, topdown=topdown, follow_links=followlinks, onerror=onerror)

    def glob(self, pattern: PathArg) -> list[str]:
        """The sorted full paths that match, as in Python's `glob(recursive=True, include_hidden=True)`."""
        return globbing.glob(self._locate(pattern)) if uri.text(pattern) else []

    def mkdir(self, path: PathArg) -> None:
        """Make a directory. In a bucket that is a marker, and no parent is needed."""
        directories.mkdir(self._locate(path))

    def makedirs(self, path: PathArg, exist_ok: bool = False) -> None:
        """Make a directory and its missing parents."""
        directories.makedirs(self._locate(path), exist_ok=exist_ok)

    def remove(self, path: PathArg, *, version: Version | None = None) -> None:
        """Delete one file, or one version of it."""
        at = self._locate(path)
        directories.remove(at) if version is None else versions.remove(at, version)

    def rmdir(self, path: PathArg) -> None:
        """Remove an empty directory."""
        directories.rmdir(self._locate(path))

    def rmtree(self, path: PathArg) -> None:
        """Remove a directory and all that it holds; of a bucket, only what it holds."""
        removal.rmtree(self._locate(path))

    def rename(self, src: PathArg, dst: PathArg, *, overwrite: bool = True) -> None:
        """Move a file or a directory to the name `dst`. A directory that is there already is merged into."""
        moving.rename(*self._locate_pair(src, dst), overwrite=overwrite)

    def copy(
        self,
        src: PathArg,
        dst: PathArg,
        *,
        overwrite: bool = True,
        version: Version | None = None,
        **attributes: Unpack[CopyAttributes],
    ) -> None:
        """Copy a file to the name `dst`, where it appears whole or not at all."""
        source, target = self._locate_pair(src, dst)
        copy(source, target, overwrite=overwrite, options=new_file(target, attributes), version=version)

    def copytree(
        self,
        src: PathArg,
        dst: PathArg,
        *,
        overwrite: bool = True,
        exclude: Iterable[str] = (),
        include: Iterable[str] = (),
        **attributes: Unpack[CopyAttributes],
    ) -> None:
        """Copy what the directory `src` holds to the directory `dst`, in parallel. One that is there is merged into.

        `exclude` and `include` are those of `sync`.
        """
        with setup_lock:
            from tffs._trees import sync
        (source, target), chosen = self._locate_pair(src, dst), sync.Filter(exclude, include)
        sync.copytree(source, target, overwrite=overwrite, chosen=chosen, options=new_file(target, attributes))

    def sync(
        self,
        src: PathArg,
        dst: PathArg,
        *,
        delete: bool = False,
        dry_run: bool = False,
        exclude: Iterable[str] = (),
        executor: Executor | None = None,
        progress: Callable[[SyncProgress], object] | None = None,
        include: Iterable[str] = (),
        **attributes: Unpack[CopyAttributes],
    ) -> SyncResult:
        """Make the directory `dst` like `src`, copying only the files that differ, and return what was done.

        Args:
            delete: also delete what `src` lacks, once it was listed in full and every copy has succeeded.
            dry_run: change nothing, and raise for what a real run can be seen to fail on.
            exclude: glob patterns of paths to leave alone, on both sides.
            include: if given, leave alone all that these patterns do not cover.
            executor: does the copying, in batches; for example a Dask cluster's.
            progress: called as the work goes on.
            attributes: as in `open`, for the files that are copied.
        """
        with setup_lock:
            from tffs._trees import sync
        (source, target), chosen = self._locate_pair(src, dst), sync.Filter(exclude, include)
        return sync.sync(
            source,
            target,
            delete=delete,
            dry_run=dry_run,
            chosen=chosen,
            executor=executor,
            progress=progress,
            options=new_file(target, attributes),
        )

    def local_path(self, path: PathArg) -> AbstractContextManager[pathlib.Path]:
        """For a `with` block: a checked copy of a file or a directory on local disk, under the same last name.

        The copy is deleted when the block ends, and changes to it go nowhere. A local path is handed through.
        """
        with setup_lock:
            from tffs._trees import staging
        return staging.local_path(self._locate(path))

    def staged(self, path: PathArg) -> AbstractContextManager[pathlib.Path]:
        """For a `with` block: a local path to write, which is uploaded to `path` if the block ends cleanly.

        With a final slash it is an empty directory. If the upload fails, the local copy stays and the error names it.
        """
        with setup_lock:
            from tffs._trees import staging
        return staging.staged(self._locate(path))

    def signed_url(self, path: PathArg, *, expires: float | timedelta = 3600, method: str = "GET") -> str:
        """A link with which anyone can use `method` on the file for `expires` seconds, seven days at most."""
        at = self._locate(path)
        seconds = expires.total_seconds() if isinstance(expires, timedelta) else expires
        if not (isinstance(seconds, int | float) and 1 <= seconds <= _LONGEST_LINK):
            raise InvalidArgumentError(f"expires is {expires!r}; it must be from a second to seven days", at.url)
        if method.upper() not in ("GET", "HEAD", "PUT", "DELETE"):
            raise InvalidArgumentError(f"method is {method!r}; it must be GET, HEAD, PUT or DELETE", at.url)
        options = SignOptions(method=method.upper(), expires=int(seconds))
        return at.store.signed_url(at.path, options)

    def _locate(self, path: PathArg, *, anywhere: bool = False) -> Location:
        """With `anywhere`, a path of another scheme gets that scheme's default settings, and is not refused."""
        url = path if type(path) is str else uri.text(path)
        if not url:
            raise NotFoundError("the path is empty; the working directory is '.'", url)
        scheme, rest = uri.split(url)
        mount = self._mount
        try:
            if mount is not None and not mount.serves(scheme or uri.LOCAL):
                if not anywhere:
                    raise InvalidArgumentError(f"this filesystem serves only paths that start with '{mount.scheme}://'")
                mount = None
            return Location(mount or _mounts.default(scheme), scheme, rest)
        except OpError as error:
            error.filename = url
            raise

    def _locate_pair(self, src: PathArg, dst: PathArg) -> tuple[Location, Location]:
        source = self._locate(src, anywhere=True)
        return source, self._locate(dst, anywhere=source.mount is self._mount)


_without_mount: dict[None, FileSystem] = {}
