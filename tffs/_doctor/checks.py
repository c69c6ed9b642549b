"""Trying what a place allows, and timing it. Nothing is written but by `writes`, under a directory of its own."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from tffs import _api
from tffs._base.settings import MIB
from tffs._doctor.findings import Finding
from tffs._files import buckets, directories
from tffs._filesystem import FileSystem
from tffs._mounts import Location
from tffs._trees import walking
from tffs.errors import (
    AlreadyExistsError,
    DataLossError,
    FailedPreconditionError,
    FileChangedError,
    NotFoundError,
    OpError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, Stat

# An outage is reported soon, each stat and read is one real request, and the test upload takes several chunks.
SETTINGS = {"retry_deadline": 5, "stat_ttl": 0, "hedging": False, "chunk_size": 8 * MIB}
TIMED_FROM = 4 * MIB  # the time of a smaller file is mostly delay

_ENTRIES_SEEN = 500
_ROUND_TRIPS = 7
_READ_SECONDS, _MOST_READ = 3.0, 256 * MIB
_LARGE_UPLOAD = 20 * MIB
_UPLOAD_SECONDS = 10.0
_SMALL = b"written by tffs doctor\n"

_Result = str | tuple[str, float]


class Checks:
    """After a failure that every request would meet, such as an outage or a refused login, no more are made."""

    def __init__(self, files: FileSystem, at: Location) -> None:
        self._files, self._at, self._store = files, at, at.store
        self._own = at.to(f"{at.prefix}.tffs-doctor-{os.urandom(6).hex()}")
        self._sample: Stat | None = None
        self._made: list[str] = []
        self._stopped = self._was_written = False

    def reads(self) -> Iterator[Finding]:
        if buckets.can_list(self._at):
            yield from self._try("list buckets", lambda: f"{len(buckets.listed(self._at, project=None))} found")
            return
        yield from self._try("stat", self._stat)
        yield from self._try("list", self._list)
        yield from self._try("delay", self._delay)
        if (sample := self._sample) is not None:
            yield from self._try("read", lambda: self._read(self._at.to(sample.path).url))
        elif not self._stopped:
            yield Finding("skipped", "read", "no file was found to read")

    def writes(self) -> Iterator[Finding]:
        """If the first file cannot be deleted, no second one is written."""
        if self._stopped:
            return
        try:
            for name, check in ("write", lambda: self._write("first")), ("delete", self._delete):
                found = self._try(name, check)
                yield from found
                if found[0].kind != "ok":
                    break
            else:
                yield from self._try("preconditions", self._preconditions)
                yield from self._try("append", self._append)
                yield from self._try("copy", self._copy)
                yield from self._try("rename", self._rename)
                yield from self._try("upload", self._upload)
                if self._own.prefix + "large" in self._made:
                    yield from self._try("download", lambda: self._read(self._url("large")))
        finally:
            left = self._clean_up()
        if left:
            yield Finding("failed", "clean up", f"what is under {self._own.url!r} could not be deleted; remove it")

    def _try(self, name: str, check: Callable[[], _Result]) -> list[Finding]:
        if self._stopped:
            return []
        try:
            result = check()
        except UnimplementedError as error:
            return [Finding("skipped", name, error.message)]
        except OpError as error:
            self._stopped = isinstance(error, UnavailableError | UnauthenticatedError) or (
                name == "list" and isinstance(error, NotFoundError)  # a bucket, or a real directory
            )
            return [Finding("failed", name, error.message)]
        return [Finding("ok", name, result) if isinstance(result, str) else Finding("ok", name, *result)]

    def _stat(self) -> str:
        named = not directories.spelled_as_directory(self._at) and ("/" in self._at.path or not self._store.remote)
        found = self._store.find(self._at.path if named else self._own.path)
        if found is not None and not found.is_dir:  # so the test files go beside it
            self._sample, self._at = found, self._at.to(self._at.path[: self._at.path.rfind("/") + 1])
            self._own = self._at.to(self._at.path + self._own.name)
        return "allowed"

    def _list(self) -> str:
        at = self._at
        if not self._store.is_object_store:
            self._store.fresh_stat(at.path or ".")
        elif not directories.has_directory(at):
            return "allowed, but nothing is there"
        if self._sample is None:
            entries = islice(walking.entries(at, follow_links=False, onerror=lambda error: None), _ENTRIES_SEEN)
            files = [each for each in entries if each.size and directories.is_file(each)]
            self._sample = max(files, key=lambda each: each.size, default=None)
        return "allowed"

    def _delay(self) -> _Result:
        """A stat that is refused is timed like any other, since it takes a round trip too."""
        times = []
        for _ in range(_ROUND_TRIPS):
            began = time.monotonic()
            try:
                self._store.find(self._own.path if self._sample is None else self._sample.path)
            except UnavailableError:
                raise
            except OpError:
                pass
            times.append(1000 * (time.monotonic() - began))
        median = statistics.median(times)
        return f"{median:.1f} ms, the median of {len(times)} from {min(times):.1f} to {max(times):.1f}", median

    def _read(self, url: str) -> _Result:
        _api.flush_caches()
        size, from_disk, began = 0, _api.stats()["disk_bytes_read"], time.monotonic()
        with self._files.open(url, "rb", raw=True) as file:
            while size < _MOST_READ and time.monotonic() < began + _READ_SECONDS and (piece := file.read(MIB)):
                size += len(piece)
        if _api.stats()["disk_bytes_read"] > from_disk:
            return "allowed; it came from the disk cache, so it was not timed"
        return _rate(size, began) if size >= TIMED_FROM or time.monotonic() > began + _READ_SECONDS else "allowed"

    def _url(self, name: str) -> str:
        return self._at.to(self._own.prefix + name).url

    def _new(self, name: str) -> str:
        """The URL of a file that is about to be made, and will have to be deleted."""
        self._made.append(self._own.prefix + name)
        return self._url(name)

    def _write(self, name: str) -> str:
        if not self._store.is_object_store and not self._made:
            directories.mkdir(self._own)
        self._files.write_bytes(self._new(name), _SMALL, atomic=True)
        self._was_written = True
        return f"allowed, under {self._own.url!r}"

    def _delete(self) -> str:
        self._store.delete(self._own.prefix + "first", None)
        return "allowed"

    def _preconditions(self) -> str:
        self._write("small")
        store, path = self._store, self._own.prefix + "small"
        old = store.fresh_stat(path).version
        self._write("small")
        guards = [CreateOptions(if_absent=True), *[CreateOptions(if_version=old)] * store.supports_if_version]
        for options in guards:
            with suppress(AlreadyExistsError, FileChangedError):
                store.put(path, store.prepare(path, options), _SMALL)
                raise FailedPreconditionError("the store ignores them, so competing writers can lose each other's data")
        return "enforced"

    def _append(self) -> str:
        self._write("appended")
        with self._files.open(self._url("appended"), "ab") as file:
            file.write(_SMALL)
        return self._compare("appended", 2 * _SMALL)

    def _copy(self) -> str:
        self._write("original")
        self._files.copy(self._url("original"), self._new("copy"))
        return self._compare("copy", _SMALL)

    def _rename(self) -> str:
        self._write("old")
        self._files.rename(self._url("old"), self._new("new"))
        return self._compare("new", _SMALL)

    def _upload(self) -> _Result:
        """A small file first, which shows whether the link would carry a large one soon."""
        piece, began = os.urandom(MIB), time.monotonic()
        self._files.write_bytes(self._new("large"), piece, atomic=True)
        if (time.monotonic() - began) * _LARGE_UPLOAD / MIB > _UPLOAD_SECONDS:
            return _rate(MIB, began)
        began = time.monotonic()
        self._files.write_bytes(self._url("large"), piece * (_LARGE_UPLOAD // MIB), atomic=True)
        return _rate(_LARGE_UPLOAD, began)

    def _compare(self, name: str, expected: bytes) -> str:
        if self._files.read_bytes(self._url(name)) != expected:
            raise DataLossError("other bytes came back than were written; please report this")
        return "allowed"

    def _clean_up(self) -> bool:
        """Delete the test files, and say whether any is left. A refused delete counts only if the file exists."""
        left = False
        for path in dict.fromkeys(self._made):
            try:
                self._store.delete(path, None)
            except NotFoundError:
                pass
            except OpError:
                left = left or self._may_exist(path)
        with suppress(OpError):
            if self._made and not left:
                directories.rmdir(self._own)  # a real directory, or the folder that a hierarchical bucket has made
        return left

    def _may_exist(self, path: str) -> bool:
        try:
            return self._store.find(path) is not None
        except OpError:
            return self._was_written


def _rate(size: int, began: float) -> _Result:
    rate = size / MIB / (time.monotonic() - began)
    return f"{rate:.1f} MiB/s over {size / MIB:.1f} MiB", rate
