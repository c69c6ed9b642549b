"""The only caller of a driver. Its methods retry, raise the errors of tffs, and return checked results.

Those that change something are here, and the rest in `reading.py`.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar, cast

from tffs._base.cancellation import check_cancelled
from tffs._store import commit
from tffs._store.calls import Call
from tffs._store.download import Piece
from tffs._store.reading import ReadOnlyStore
from tffs.errors import (
    DataLossError,
    FileChangedError,
    NotFoundError,
    OpError,
    PermissionDeniedError,
    UnimplementedError,
)
from tffs.plugin import (
    BucketOptions,
    CreateOptions,
    DeleteOptions,
    ResumedUpload,
    Stat,
    UpdateOptions,
    Upload,
)

_T = TypeVar("_T")

DELETE_BATCH = 100  # the most files that one `delete_many` gets


@dataclass(frozen=True, slots=True)
class OpenUpload:
    """An upload between `begin_upload` and its commit or abort."""

    path: str
    options: CreateOptions
    _upload: Upload
    # A call that Ctrl-C has abandoned may still be running, and a driver's upload takes one call at a time.
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def _in_turn(self, call: Callable[..., _T], *args: object) -> _T:
        with self._turn:
            return call(*args)


class Store(ReadOnlyStore):
    """One driver in one process."""

    def prepare(self, path: str, options: CreateOptions) -> CreateOptions:
        """Refuse a precondition that the driver cannot enforce, and give a write that has one its token."""
        if options.if_absent and not self.supports_if_absent:
            unsupported = "that a file is new (mode 'x', overwrite=False)"
        elif options.if_version is not None and not self.supports_if_version:
            unsupported = "a file's version (if_version=, append, sync)"
        elif commit.is_conditional(options) and self.remote and self.supports_metadata:
            return commit.with_token(options)
        else:
            return options
        raise UnimplementedError(f"{self.scheme}:// cannot guarantee {unsupported}; write without it", self.url(path))

    def put(self, path: str, options: CreateOptions, data: bytes) -> Stat:
        """Write a file that is in memory whole, and so can be sent again."""
        crc = self.extend_crc(0, data) if self.extend_crc else None
        key = self._new_key()

        def attempt() -> Stat:
            step = min(self.link.upload_limit.size or len(data), len(data))
            size = len(data) if step == len(data) else None
            upload = self._create(path, replace(options, size=size, idempotency_key=key))
            try:
                for start in range(0, len(data), step or 1):
                    self._pace(min(step, len(data) - start))
                    upload.write(data[start : start + step])
                check_cancelled()
                return upload.commit()
            except Exception:
                with suppress(Exception):
                    upload.abort()
                raise

        call = Call(path, attempt, "write", size=len(data))
        return self._sending(len(data), partial(self._publish, call, options, len(data), crc))

    def begin_upload(self, path: str, options: CreateOptions) -> OpenUpload:
        return OpenUpload(path, options, self._calls.retry(Call(path, partial(self._create, path, options), "write")))

    def resume_upload(self, path: str, key: str, options: CreateOptions) -> OpenUpload | None:
        """An upload with the bytes of an unfinished one that had this key. None if the driver cannot keep any."""
        with suppress(UnimplementedError):
            return OpenUpload(path, options, self._calls.direct(path, self._driver.resume, path, key, options))
        return None

    def kept_bytes(self, upload: OpenUpload) -> Iterator[bytes]:
        pieces = self._calls.direct(upload.path, lambda: iter(cast("ResumedUpload", upload._upload).kept()))
        while (piece := self._calls.direct(upload.path, lambda: next(pieces, None))) is not None:
            yield piece

    def suspend_upload(self, upload: OpenUpload) -> None:
        with suppress(OpError):
            self._calls.direct(upload.path, cast("ResumedUpload", upload._upload).suspend)

    def write_upload(self, upload: OpenUpload, data: Piece) -> None:
        """Only an upload from `resume_upload` takes a view."""
        self._pace(len(data))
        call = Call(upload.path, partial(upload._in_turn, upload._upload.write, data), "write", size=len(data))
        self._sending(len(data), partial(self._calls.once, call))

    def commit_upload(self, upload: OpenUpload, size: int, crc: int | None, last_chunk: int) -> Stat:
        """`size` and `crc` cover all its bytes. A driver may have kept the last chunk to send with the commit."""
        call = Call(upload.path, partial(upload._in_turn, upload._upload.commit), "write", size=last_chunk)
        return self._publish(call, upload.options, size, crc, repeatable=False)

    def abort_upload(self, upload: OpenUpload) -> None:
        with suppress(OpError):  # an upload that was never committed does no harm
            self._calls.once(Call(upload.path, partial(upload._in_turn, upload._upload.abort), "write"))

    def copy(self, source: Stat, path: str, options: CreateOptions) -> Stat:
        attempt = partial(self._driver.copy, source, path, replace(options, idempotency_key=self._new_key()))
        return self._publish(Call(path, attempt, "copy"), options, source.size, source.crc32c)

    def compose(self, parts: Sequence[Stat], path: str, options: CreateOptions, crc: int | None) -> Stat:
        if not commit.is_conditional(options) and self.supports_metadata:
            options = commit.with_token(options)  # the first success may delete the parts, so it cannot be repeated
        attempt = partial(self._driver.compose, parts, path, replace(options, idempotency_key=self._new_key()))
        return self._publish(Call(path, attempt, "compose"), options, sum(part.size for part in parts), crc)

    def rename(self, source: Stat, path: str, options: CreateOptions) -> None:
        options = replace(options, idempotency_key=self._new_key())

        def attempt() -> bool:
            self._driver.rename(source, path, options)
            return True

        def was_applied() -> bool | None:
            left, arrived = self._peek(source.path), self._peek(path)
            gone = left is None or left.version != source.version
            return (gone and arrived is not None and commit.has_content(arrived, source.size, source.crc32c)) or None

        try:
            commit.retry_change(self._calls, Call(source.path, attempt, "move"), was_applied)
        except PermissionDeniedError:
            if self.remote and self.find(source.path) is None:  # GCS refuses the move of a source that is missing
                raise NotFoundError("it was deleted before it could be moved", self.url(source.path)) from None
            raise

    def rename_tree(self, source: str, target: str) -> None:
        """Made once: only the driver can tell whether a try whose reply was lost is still running."""
        self._calls.once(Call(source, partial(self._driver.rename_tree, source, target), "move"))

    def delete(self, path: str, version: str | None) -> None:
        """Delete a file. With a version, a retry cannot delete a newer one."""
        options = DeleteOptions(
            if_version=version if self.supports_if_version else None, idempotency_key=self._new_key()
        )

        def attempt() -> bool:
            self._driver.delete(path, options)
            return True

        def was_applied() -> bool | None:
            stat = self._peek(path)
            return stat is None or (version is not None and stat.version != version) or None

        self._change(Call(path, attempt, "delete"), was_applied)

    def delete_many(self, files: Sequence[Stat]) -> dict[str, OpError]:
        """Delete a batch, each file at its version. Return the errors by path; a missing file is none."""
        if "delete_many" in self.capabilities and len(files) > 1:
            with suppress(UnimplementedError):
                return commit.retry_deletes(self._calls, files, self._delete_batch)
        failures = {}
        for file in files:
            try:
                self.delete(file.path, file.version)
            except NotFoundError:
                pass
            except OpError as error:
                failures[file.path] = error
        return failures

    def delete_version(self, path: str, version: str) -> None:
        options = DeleteOptions(idempotency_key=self._new_key())

        def attempt() -> bool:
            self._driver.delete_version(path, version, options)
            return True

        def was_applied() -> bool | None:
            try:
                self._calls.once(Call(path, partial(self._driver.stat_version, path, version), "stat"))
            except (FileChangedError, NotFoundError):
                return True
            return None

        self._change(Call(path, attempt, "delete"), was_applied)

    def undelete(self, file: Stat, options: CreateOptions) -> Stat:
        """It cannot be given a token, so after a lost reply the result is known by its content and metadata."""
        attempt = partial(self._driver.undelete, file, replace(options, idempotency_key=self._new_key()))
        expected = CreateOptions(metadata=commit.without_token(file.metadata))
        return self._publish(Call(file.path, attempt, "write"), expected, file.size, file.crc32c)

    def update_attributes(self, file: Stat, options: UpdateOptions) -> Stat:
        attempt = partial(self._driver.update_attributes, file, replace(options, idempotency_key=self._new_key()))

        def find_result() -> Stat | None:
            now = self._peek(file.path)
            return now if now is not None and commit.is_update(now, file, options) else None

        return self._calls.errors.checked(self._change(Call(file.path, attempt), find_result), file.path)

    def check_removed(self, prefix: str) -> None:
        if "check_removed" in self.capabilities:
            self._calls.retry(Call(prefix, partial(self._driver.check_removed, prefix), "list"))

    def mkdir(self, path: str) -> None:
        self._calls.retry(Call(path, partial(self._driver.mkdir, path)))

    def rmdir(self, path: str) -> None:
        self._calls.retry(Call(path, partial(self._driver.rmdir, path), "delete"))

    def make_bucket(self, path: str, options: BucketOptions) -> None:
        self._calls.retry(Call(path, partial(self._driver.make_bucket, path, options)))

    def _pace(self, size: int) -> None:
        if self.link.pacer is not None:
            self.link.pacer.wait_for(size)

    def _new_key(self) -> str | None:
        return os.urandom(16).hex() if self.remote else None

    def _create(self, path: str, options: CreateOptions) -> Upload:
        upload = self._driver.create(path, options)
        if not all(callable(getattr(upload, name, None)) for name in ("write", "commit", "abort")):
            fault = f"gave a {type(upload).__name__} where an upload with write, commit and abort is due"
            raise self._errors.plugin_error(fault, path)
        return upload

    def _sending(self, size: int, send: Callable[[], _T]) -> _T:
        """Count and time a call that uploads `size` bytes."""
        link, began = self.link, time.monotonic()
        before, result = link.up.moved, send()
        if self.remote:
            self.counters.add("bytes_written", size)
            link.upload_limit.note_success(size)
            link.up.record(size, before, link.moving_time(time.monotonic() - began))
        return result

    def _change(self, call: Call[_T], find_result: Callable[[], _T | None]) -> _T:
        """Make a call that deletes or alters the file at its path. See `commit.retry_change`."""
        return commit.retry_change(self._calls, call, find_result)

    def _publish(
        self, call: Call[Stat], options: CreateOptions, size: int, crc: int | None, *, repeatable: bool = True
    ) -> Stat:
        """Make a call that gives its path new content of this size and checksum, and check what it stored."""
        path = call.path

        def find_result() -> Stat | None:
            stat = self._peek(path)
            return stat if stat is not None and commit.is_result(stat, options, size, crc) else None

        check_cancelled()
        has_token = commit.TOKEN in options.metadata
        stat = commit.retry_change(self._calls, call, find_result, look_first=has_token, repeatable=repeatable)
        self._errors.checked(stat, path)
        self._calls.policy.reached = True
        if stat.size != size or (None not in (crc, stat.crc32c) and stat.crc32c != crc):
            message = f"the store now holds {stat.size} bytes that are not the {size} that were sent; write it again"
            raise DataLossError(message, self.url(path))
        return stat

    def _peek(self, path: str) -> Stat | None:
        """One try at a stat, inside another call's retry loop."""
        try:
            return self._errors.checked(self._calls.once(Call(path, partial(self._driver.stat, path), "stat")), path)
        except NotFoundError:
            return None

    def _delete_batch(self, files: Sequence[Stat], retries: int) -> Sequence[OpError | None]:
        try:
            results = self._calls.once(Call(files[0].path, partial(self._driver.delete_many, files), "delete"), retries)
        except UnimplementedError:
            raise
        except OpError as error:
            return [error] * len(files)
        if len(results) != len(files):
            raise self._errors.plugin_error(f"answered {len(results)} of {len(files)} deletes", files[0].path)
        pairs = zip(files, results, strict=True)
        return [None if result is None else self.translate(result, file.path) for file, result in pairs]
