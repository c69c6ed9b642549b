"""The contract between the core and a store. A plugin imports this module and `tffs.errors`, and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from datetime import datetime
from types import ModuleType
from typing import IO, Any, ClassVar, Protocol, TypeVar

from tffs.errors import FileChangedError, NotFoundError, UnimplementedError

__all__ = [
    "API_VERSION",
    "BucketOptions",
    "Context",
    "CreateOptions",
    "DeleteOptions",
    "Download",
    "Driver",
    "ListOptions",
    "Page",
    "Pipeline",
    "RangeOptions",
    "ReadOptions",
    "ResumedUpload",
    "SignOptions",
    "Stat",
    "Task",
    "Transfer",
    "UpdateOptions",
    "Upload",
    "VersionOptions",
]

API_VERSION = 1

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)


def _loads_older_pickles(kind: type[_T]) -> type[_T]:
    """A pickle holds the fields' values in order. So a new field goes last, and an older pickle gets its default."""

    def set_state(self: Any, values: Sequence[object]) -> None:
        self.__init__(**{each.name: value for each, value in zip(fields(self), values, strict=False)})

    kind.__setstate__ = set_state  # type: ignore[attr-defined]
    return kind


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class Stat:
    """What is known of one file or directory.

    Attributes:
        path: from a driver, the path as drivers get it; from `tffs`, the full path.
        size: stored bytes.
        version: changes whenever the content does. A remote driver must give one for every file.
        crc32c: of all the stored bytes.
        is_link: the path is a symbolic link; the other fields describe what it points to.
        native: the driver's own. It comes back wherever the core hands this stat to the driver.
        cacheable: False keeps this file's bytes out of the disk cache, as for one read with the caller's own key.
        abridged: from a listing that left out the checksum, the true size or the metadata. The core asks `stat_version`
            before it relies on them, and goes on with the version in that answer.
        growing: a writer may still add to the file in place. The core never deletes it after a copy.
        attributes: those of the driver's `supported_attributes` that the file has, as text. The properties show them.
        deleted_ns: when this version was replaced or deleted; None for the live one.
        soft_deleted: this version can be restored, but not read.
    """

    path: str
    size: int = 0
    mtime_ns: int = 0
    is_dir: bool = False
    version: str | None = None
    crc32c: int | None = None
    content_type: str | None = None
    content_encoding: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)
    is_link: bool = False
    native: Any = field(default=None, repr=False, compare=False)
    cacheable: bool = field(default=True, repr=False, compare=False)
    abridged: bool = field(default=False, repr=False, compare=False)
    growing: bool = field(default=False, repr=False, compare=False)
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)
    deleted_ns: int | None = None
    soft_deleted: bool = False

    @property
    def storage_class(self) -> str | None:
        return self.attributes.get("storage_class")

    @property
    def cache_control(self) -> str | None:
        return self.attributes.get("cache_control")

    @property
    def content_disposition(self) -> str | None:
        return self.attributes.get("content_disposition")

    @property
    def content_language(self) -> str | None:
        return self.attributes.get("content_language")

    @property
    def custom_time(self) -> datetime | None:
        text = self.attributes.get("custom_time")
        return None if text is None else datetime.fromisoformat(text)

    @property
    def kms_key(self) -> str | None:
        return self.attributes.get("kms_key")


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class ReadOptions:
    """Bytes [start, stop) of `version`, or of the current version for None. Both ends may pass the end of the file.

    Attributes:
        into: for an `interruptible` driver, a buffer of the range's size that it may receive the body into. The body
            then yields slices of this buffer, in order. The driver leaves it alone once the body has ended.
    """

    start: int
    stop: int
    version: str | None = None
    into: memoryview | None = field(default=None, repr=False, compare=False)


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class Download:
    """A read that has begun.

    Attributes:
        stat: of the whole file, at the version that `body` comes from.
        body: the range in pieces of any size; about 1 MiB is best.
        close: called once, whether or not the body was read to its end.
        abridged: `stat` has the size, version and encoding but may lack the rest, as with HTTP headers.
    """

    stat: Stat
    body: Iterable[bytes | memoryview]
    close: Callable[[], object] | None = None
    abridged: bool = False


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class ListOptions:
    """Hints, which a driver may ignore: the core wants only names with this start, and only this many entries."""

    starts_with: str = ""
    limit: int | None = None


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class RangeOptions:
    """Which page of a listing to give. Paths are in the order of their UTF-8, a directory's with its final slash.

    Attributes:
        recursive: list what `list_tree` does, and otherwise what `list` does.
        start: only paths from this one on. It is under the listed directory, and need not exist.
        end: only paths before this one.
        token: from the page before, which was asked for with the same other options.
        starts_with: a hint, as in `ListOptions`.
        limit: a hint, as in `ListOptions`.
    """

    recursive: bool = False
    start: str | None = None
    end: str | None = None
    token: str | None = None
    starts_with: str = ""
    limit: int | None = None


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class Page:
    """One reply of a listing.

    Attributes:
        entries: the next ones of the range, with none left out before the last. The core sorts them. May be empty.
        token: what to ask for the next page with, or None at the end of the range.
    """

    entries: Sequence[Stat]
    token: str | None = None


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class CreateOptions:
    """How to make a file. The core sets a precondition only for a driver that declares it.

    Attributes:
        if_absent: the commit raises AlreadyExistsError if the file exists.
        if_version: the commit raises FileChangedError unless the file is at this version.
        size: given when the whole content will come in a single `write`.
        like: a file whose other attributes, such as its storage class, the new one takes over.
        durable: False when the caller can make the file again after a power cut, so a disk need not be synced.
        idempotency_key: for a remote store, random text that is the same in every try of one change.
        attributes: only names in the driver's `supported_attributes`. They go before those of `like`.
        force: replace a file that is marked read-only, and leave the new one read-only.
    """

    if_absent: bool = False
    if_version: str | None = None
    content_type: str | None = None
    content_encoding: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)
    size: int | None = None
    like: Stat | None = None
    durable: bool = True
    idempotency_key: str | None = field(default=None, repr=False, compare=False)
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)
    force: bool = False


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class UpdateOptions:
    """What to change of a file. None removes an entry, and one that is not named stays.

    Attributes:
        attributes: `content_type`, `content_encoding` or `supported_attributes`; never `storage_class` or `kms_key`.
        idempotency_key: as in `CreateOptions`.
    """

    attributes: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    metadata: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    idempotency_key: str | None = field(default=None, repr=False, compare=False)


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class VersionOptions:
    """Which versions to list: with `soft_deleted`, those too."""

    soft_deleted: bool = False


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class DeleteOptions:
    """How to delete a file.

    Attributes:
        if_version: raise FileChangedError and delete nothing if the file is at another version.
        idempotency_key: as in `CreateOptions`.
    """

    if_version: str | None = None
    idempotency_key: str | None = field(default=None, repr=False, compare=False)


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class SignOptions:
    """A link for one HTTP method, good for `expires` seconds."""

    method: str = "GET"
    expires: int = 3600


@_loads_older_pickles
@dataclass(frozen=True, kw_only=True, slots=True)
class BucketOptions:
    """Who owns a new bucket and where it is; None for the store's default."""

    project: str | None = None
    location: str | None = None


class Upload(Protocol):
    """A file in the making. The core makes one call at a time, though not always from one thread."""

    def write(self, data: bytes) -> None:
        """Take the next bytes. They must not be visible yet.

        A remote driver gets large chunks, each a multiple of 256 KiB, and then the remainder.
        """

    def commit(self) -> Stat:
        """Check the precondition and publish all the bytes in one step. Return the new file's stat."""

    def abort(self) -> None:
        """Discard the bytes and leave the old file. Also called after a `write` or `commit` that raised."""


class ResumedUpload(Upload, Protocol):
    """An upload that may begin with the bytes of an earlier one. `abort` discards those too."""

    def kept(self) -> Iterable[bytes]:
        """The bytes that it has already. The core reads them all before the first `write`."""

    def write(self, data: bytes | memoryview) -> None:
        """Take the next bytes. A view is valid only until this returns."""

    def suspend(self) -> None:
        """End the upload, and keep its bytes for the next `Driver.resume`."""


class Task(Protocol[_T_co]):
    """Work given to the core's pool."""

    def result(self) -> _T_co:
        """Wait for the result, or raise what the work raised. Work that no thread is free for runs here."""


class Transfer(Protocol):
    """A request that a thread is blocked in. The core calls these methods from other threads, at any moment."""

    def moved(self) -> int:
        """How many bytes of the reply's body have arrived; for a request that has a body, how many were sent."""

    def interrupt(self) -> None:
        """Make the blocked call raise CancelledError at once. Do nothing if it has ended."""


class Pipeline(Protocol):
    """Many reads in flight on one thread, which is the only one to call these methods. The core counts them."""

    def send(self, path: str, options: ReadOptions) -> Transfer | None:
        """Begin what `Driver.read` does. Return None if that would take a wait, as for a new connection."""

    def receive(self, seconds: float) -> Iterable[tuple[Transfer, Download | Callable[[], Download]]]:
        """Give each read that has ended or was interrupted, once. If there is none, wait at most `seconds`.

        A read comes as its `Download` if the whole body is in memory. Otherwise it comes as a call that returns or
        raises what `Driver.read` would, and that the core makes on another thread.
        """

    def close(self) -> None:
        """Drop the reads in flight."""


class Context(Protocol):
    """What the core lends a driver."""

    @property
    def scheme(self) -> str:
        """The scheme that this driver serves, in lower case."""

    @property
    def timeout(self) -> float:
        """Seconds of silence after which a request has stalled."""

    @property
    def upload_limit(self) -> int | None:
        """The most bytes that one request should carry, if the link has been cutting longer ones.

        A driver that states `least_chunk_size` may read it before each try at a chunk, and send the chunk in parts.
        """

    @property
    def lock(self) -> AbstractContextManager[object]:
        """The process's re-entrant lock for short work in memory. Never hold it across a request.

        A fork waits for it. A call that a signal handler makes under it uses no other thread, and so cannot deadlock.
        """

    def retry(self, call: Callable[[], _T]) -> _T:
        """Repeat `call` while it raises UnavailableError, for one step of an operation that has many."""

    def submit(self, call: Callable[[], _T]) -> Task[_T]:
        """Run `call` on the shared pool."""

    def watch(self, transfer: Transfer) -> AbstractContextManager[None]:
        """Let the core follow and interrupt `transfer` while the block runs; see `Driver.interruptible`.

        Raises:
            CancelledError: nobody wants the result any more.
        """

    def import_module(self, name: str) -> ModuleType:
        """Import a module on first use. A fork waits for it, since a child cannot finish another thread's import."""

    def count_request(self) -> None:
        """Add one request to `tffs.stats()`; see `Driver.counts_requests`."""

    @property
    def logs_requests(self) -> bool:
        """Whether the request log is on, and `log_request` worth calling."""

    def log_request(
        self,
        status: int | str,
        *,
        seconds: float,
        size: int = 0,
        span: tuple[int, int] | None = None,
        step: str | None = None,
    ) -> None:
        """Describe a request that has ended. The core adds the operation and the path, and marks retries and hedges.

        For a call that describes none, the core writes one line. Pass nothing secret.

        Args:
            size: the bytes of the body that was sent, or else of the one received.
            span: the bytes [start, stop) of the file that it asked for or carried.
            step: a word or two that tell it from the call's other requests.
        """


class Driver:
    """One store's protocol. `stat`, `read` and `list` make a filesystem; `create` and `delete` make it writable.

    A path is what follows `scheme://`, literally. A directory's path ends in `/`, or is empty for the top.

    The core builds a driver for each set of settings, and again in each process, so data belongs in the store and not
    in the driver. It calls the driver from many threads at once. A driver raises the classes of `tffs.errors`, or a
    built-in OSError. UnavailableError, ConnectionError and TimeoutError make the core retry a remote call. A remote
    driver's requests are never made on the main thread, and a slow read, stat or listing may be sent twice at once.

    Attributes:
        api_version: the `API_VERSION` that the driver was written for, as a number.
        remote: gives the driver both caches, read-ahead, retries and checksum checks.
        directories: the store has real directories, as a disk does. Otherwise it is an object store: the core
            infers directories from names, and keeps an empty one as an empty file whose path ends in `/` (a marker).
        supports_if_absent: commits, copies and renames enforce `if_absent`.
        supports_if_version: commits and deletes enforce `if_version`.
        supports_metadata: content type, content encoding and metadata are stored, and come back in stats.
        decodes_gzip: the core decodes a file whose encoding is gzip. Otherwise reads give the stored bytes.
        persistent: files outlast the process. Otherwise the command refuses to copy or move anything there.
        supports_versions: the driver has `list_versions` and `delete_version`, and `stat_version`, `read` and `copy`
            serve any version that is listed and not soft-deleted.
        supported_attributes: which of `storage_class`, `cache_control`, `content_disposition`, `content_language`,
            `custom_time`, `acl` and `kms_key` the driver takes in `CreateOptions.attributes`. The core refuses the
            others by name.
        counts_requests: the driver calls `Context.count_request`. Otherwise each remote call counts as one.
        interruptible: the driver waits for the network only inside `Context.watch`. The core can then drop a request
            at once, and tell a slow body from a late reply. Otherwise it lets a dropped call end in the background.
        least_chunk_size: the smallest chunk that an upload takes before its last. No chunk is then smaller, whatever
            the `chunk_size` setting, and the core may vary their size to suit the link. Otherwise each has that size.
        aliases: schemes that are spellings of one store, the usual one first.
    """

    api_version: ClassVar[int]
    remote: bool = False
    directories: bool = False
    supports_if_absent: bool = False
    supports_if_version: bool = False
    supports_metadata: bool = False
    decodes_gzip: bool = True
    persistent: bool = True
    supports_versions: bool = False
    supported_attributes: frozenset[str] = frozenset()
    counts_requests: bool = False
    interruptible: bool = False
    least_chunk_size: int | None = None
    aliases: ClassVar[tuple[str, ...]] = ()

    def __init__(self, context: Context) -> None:
        """A subclass takes its settings as further keyword arguments. It checks them, and makes no request."""
        self.context = context

    def stat(self, path: str) -> Stat:
        """Describe a file, or a real directory.

        Raises:
            NotFoundError: only when the store said so.
        """
        raise NotImplementedError

    def read(self, path: str, options: ReadOptions) -> Download:
        """Begin reading a range. Past the end of the file the body is short or empty, which is no error.

        The core checks that the stat has the version it asked for, and resumes a body that breaks off.

        Raises:
            NotFoundError: there is no such file, or no such version.
        """
        raise NotImplementedError

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        """Yield each entry of one directory once, with `path` + its name as its path and no final slash.

        An object store yields the directory's own marker like any file, and nothing for a missing directory.

        Raises:
            NotFoundError: a real directory is missing, or an object store's bucket.
            NotDirectoryError: the path is a file, in a store with real directories.
        """
        raise NotImplementedError

    def create(self, path: str, options: CreateOptions) -> Upload:
        """Begin a new file, or a new version of one."""
        raise NotImplementedError

    def delete(self, path: str, options: DeleteOptions) -> None:
        """Delete one file, marker or link.

        Raises:
            NotFoundError: there is none.
        """
        raise NotImplementedError

    # The rest is optional. Where the core has a default, UnimplementedError from a fast path falls back to it.

    def mkdir(self, path: str) -> None:
        """Make one real directory, as `os.mkdir` does. Required of a writable store with `directories`."""
        raise UnimplementedError("this store cannot make directories")

    def rmdir(self, path: str) -> None:
        """Remove one empty real directory, as `os.rmdir` does. Required of a writable store with `directories`."""
        raise UnimplementedError("this store cannot remove directories")

    def describe(self) -> Mapping[str, str]:
        """How the store is reached, for people to read: a few named facts, without a request and without secrets.

        `tffs plugins` shows the one named `transport`.
        """
        return {}

    def cache_identity(self) -> str | None:
        """What tells this store from others of its scheme in every process, such as its endpoint. Make no request.

        The disk cache keys its entries by a hash of it. None keeps the store out of that cache. The default is made
        from the driver's class and settings, and is None if a setting is an object rather than plain data.
        """
        raise UnimplementedError("this store does not say which one it is")

    def check_name(self, path: str) -> None:
        """Raise InvalidArgumentError, without a request, if no file can have this path. Called before a write."""

    def check_removed(self, path: str) -> None:
        """Raise FailedPreconditionError if the store keeps a directory although all that it listed there is deleted.

        It may also be called before the deletes have ended. If it passes then, it is not called again.
        """

    def check_access(self, path: str) -> None:
        """Raise what making, replacing or deleting this path would, as far as that shows without a change or a request.

        Called by a dry run, so the directories above the path may not have been made yet.
        """

    def stat_version(self, path: str, version: str) -> Stat:
        """Describe one version in full. Called for what an abridged download or stat lacked."""
        try:
            stat = self.stat(path)
        except NotFoundError:
            raise FileChangedError("it was deleted while it was being read") from None
        if stat.version != version:
            raise FileChangedError("it was replaced while it was being read; open it again")
        return stat

    def lstat(self, path: str) -> Stat:
        """Like `stat`, but a link that leads nowhere is described too. A store that has links implements it."""
        return self.stat(path)

    def resolve(self, path: str) -> str:
        """The one spelling that all paths to this file or directory share, with links followed. It need not exist."""
        return path

    def open(self, path: str, mode: str, encoding: str | None, errors: str | None, newline: str | None) -> IO[Any]:
        """Open a file natively, with the built-in `open`'s meaning. The core then promises nothing of its own."""
        raise UnimplementedError("this store has no files of its own")

    def mmap(self, path: str) -> memoryview:
        """Map a whole file read-only, or give an empty view for an empty one. The default reads it."""
        raise UnimplementedError("this store cannot map files")

    def pipeline(self) -> Pipeline:
        """For `read_many` of small files from an `interruptible` driver. The default gives each read a thread."""
        raise UnimplementedError("this store cannot read many files on one thread")

    def list_tree(self, path: str) -> Iterable[Stat]:
        """Yield every file and marker at any depth under an object store's directory. The default lists each directory.

        The core may delete what it has been given before it asks for more.
        """
        raise UnimplementedError("this store cannot list a tree at once")

    def list_range(self, path: str, options: RangeOptions) -> Page:
        """One page of an object store's listing, from one request. The default is `list` or `list_tree`.

        With it, the core lists several ranges of a long listing at once, and retries and hedges each page.
        """
        raise UnimplementedError("this store cannot list a range of names")

    def list_siblings(self, paths: Sequence[str]) -> Mapping[str, Sequence[Stat]]:
        """What `list_tree` gives for each of several directories with one parent, from a single request.

        Leave out a directory that the reply does not cover in full: the core lists it, which is also the default.
        """
        raise UnimplementedError("this store cannot list several directories at once")

    def delete_many(self, files: Sequence[Stat]) -> Sequence[OSError | None]:
        """Delete up to 100 files, each at its version, and give each one's error or None. The default is `delete`."""
        raise UnimplementedError("this store cannot delete in bulk")

    def copy(self, source: Stat, path: str, options: CreateOptions) -> Stat:
        """Copy that version of a file within the store, with the attributes in `options`. The default streams it.

        Raises:
            FileChangedError, NotFoundError: that version is gone.
        """
        raise UnimplementedError("this store cannot copy")

    def rename(self, source: Stat, path: str, options: CreateOptions) -> None:
        """Move that version of a file, or a real directory to a free name. The default copies, then deletes.

        Of `options` only `if_absent` applies. Raises as `copy` does.
        """
        raise UnimplementedError("this store cannot rename")

    def rename_tree(self, source: str, target: str) -> None:
        """Move an object store's directory in one atomic step, and wait for that. The default moves each file.

        The core makes this call once, so the driver retries its own steps.

        Raises:
            AlreadyExistsError: the target exists, and nothing was moved.
            OutcomeUnknownError: the move may still finish.
        """
        raise UnimplementedError("this store cannot rename a directory at once")

    def compose(self, parts: Sequence[Stat], path: str, options: CreateOptions) -> Stat:
        """Publish the concatenation of up to 32 files, each at its version; the first may be `path` itself.

        With it, an append uploads only the new bytes, and a large file can go up in parallel. Without it, an append
        rewrites the file. Parts other than `path` are temporary, and the driver may delete them on success.
        """
        raise UnimplementedError("this store cannot join files")

    def resume(self, path: str, key: str, options: CreateOptions) -> ResumedUpload:
        """As `create`, but go on from the bytes of an unfinished upload to `path` that had the same `key`.

        With it, an interrupted download into a store that is not remote resumes. The default starts again.
        """
        raise UnimplementedError("this store keeps no unfinished uploads")

    def list_versions(self, path: str, options: VersionOptions) -> Iterable[Stat]:
        """Yield each version of one file, or of every file and marker under a directory; nothing if there is none.

        Paths come in order. Of one path, the live version comes first and then the others, the newest first.
        """
        raise UnimplementedError("this store keeps no old versions")

    def delete_version(self, path: str, version: str, options: DeleteOptions) -> None:
        """Delete that version, live or not, and keep no old version in its place.

        Raises:
            NotFoundError: there is no such version.
        """
        raise UnimplementedError("this store keeps no old versions")

    def undelete(self, file: Stat, options: CreateOptions) -> Stat:
        """Make a soft-deleted version live again, as it was. Of `options` only the preconditions apply."""
        raise UnimplementedError("this store has no soft delete")

    def update_attributes(self, file: Stat, options: UpdateOptions) -> Stat:
        """Change a file's attributes and metadata, and keep its version. `file` is fresh from `stat`.

        Raises:
            FileChangedError, NotFoundError: the file or its attributes are no longer as in `file`.
        """
        raise UnimplementedError("this store cannot change attributes in place")

    def signed_url(self, path: str, options: SignOptions) -> str:
        """Make a temporary link that needs no credentials."""
        raise UnimplementedError("this store has no signed URLs")

    def make_bucket(self, path: str, options: BucketOptions) -> None:
        """Make a top-level container, in a store that needs one before it takes files. Called by `tffs mb`."""
        raise UnimplementedError("this store has no buckets to make")

    def list_buckets(self, options: BucketOptions) -> Iterable[Stat]:
        """Yield each bucket of `options.project` as a directory, in a store whose `list` needs a bucket."""
        raise UnimplementedError("this store has no buckets to list")
