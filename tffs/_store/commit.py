"""Changes to one file that survive a lost reply: each is applied once, or the error says that it may have been."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from tffs._base.pool import check_cancelled
from tffs._store.retry import Backoff, may_have_applied
from tffs._store.store import Store
from tffs.errors import (
    DataLossError,
    FileChangedError,
    NotFoundError,
    OpError,
    OutcomeUnknownError,
    PermissionDeniedError,
    UnavailableError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, DeleteOptions, Stat, Upload

_T = TypeVar("_T")

BATCH = 100  # the most files that one `delete_many` gets
TOKEN = "tffs-write-token"  # the metadata key whose random value proves whose conditional write landed


def without_token(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if key != TOKEN}


def with_token(options: CreateOptions) -> CreateOptions:
    return replace(options, metadata={**options.metadata, TOKEN: os.urandom(16).hex()})


def has_token(stat: Stat, options: CreateOptions) -> bool:
    return TOKEN in options.metadata and stat.metadata.get(TOKEN) == options.metadata[TOKEN]


def prepared(store: Store, path: str, options: CreateOptions) -> CreateOptions:
    """Refuse a precondition that the driver cannot enforce, and give a write that has one its token."""
    driver = store.driver
    if options.if_absent and not driver.supports_if_absent:
        unsupported = "that a file is new (mode 'x', overwrite=False)"
    elif options.if_version is not None and not driver.supports_if_version:
        unsupported = "a file's version (if_version=, append, sync)"
    elif is_conditional(options) and store.remote and driver.supports_metadata:
        return with_token(options)
    else:
        return options
    raise UnimplementedError(f"{store.scheme}:// cannot guarantee {unsupported}; write without it", store.url(path))


def is_conditional(options: CreateOptions) -> bool:
    return options.if_absent or options.if_version is not None


def put(store: Store, path: str, options: CreateOptions, data: bytes) -> Stat:
    """Write a file that is in memory whole, and so can be sent again."""
    options = replace(options, size=len(data))
    crc = store.extend_crc(0, data) if store.extend_crc else None

    def attempt() -> Stat:
        upload = begin(store, path, options)
        try:
            if data:
                store.once(None, upload.write, data)
            return upload.commit()
        except Exception:
            with suppress(Exception):
                upload.abort()
            raise

    stat = publish(store, path, options, attempt, len(data), crc)
    if store.remote:
        store.process.counters.add("bytes_written", len(data))
    return stat


def begin(store: Store, path: str, options: CreateOptions) -> Upload:
    upload = store.driver.create(path, options)
    if not all(callable(getattr(upload, name, None)) for name in ("write", "commit", "abort")):
        raise store.blame(f"gave a {type(upload).__name__} where an upload with write, commit and abort is due", path)
    return upload


def publish(
    store: Store,
    path: str,
    options: CreateOptions,
    attempt: Callable[[], Stat],
    size: int,
    crc: int | None,
    *,
    repeatable: bool = True,
) -> Stat:
    """Run a call that gives `path` new content of this size and checksum, and check what it stored."""

    def landed() -> Stat | None:
        stat = _peek(store, path)
        if stat is None:
            return None
        if TOKEN in options.metadata:
            return stat if has_token(stat, options) else None
        same = _same_content(stat, size, crc) and without_token(stat.metadata) == options.metadata
        same = same and options.content_type in (None, stat.content_type)
        return stat if same and not is_conditional(options) else None

    def unless_cancelled() -> Stat:
        check_cancelled()
        return attempt()

    changes = store.process.changes
    ticket = changes.ticket()
    try:
        stat = _settle(
            store, path, unless_cancelled, landed, look_first=TOKEN in options.metadata, repeatable=repeatable
        )
        stat = store.checked(stat, path)
        if stat.size != size or (None not in (crc, stat.crc32c) and stat.crc32c != crc):
            raise DataLossError(
                f"the store now holds {stat.size} bytes that are not the {size} that were sent; write it again",
                store.url(path),
            )
    except BaseException:
        store.forget(path)
        raise
    if store.remote:
        own = changes.record_own(store.scheme, path, ticket)
        store.process.blocks.forget(store, path)
        if own is not None:
            store.process.stats.put(store, stat, own)
    return stat


def rename(store: Store, source: Stat, path: str, options: CreateOptions) -> None:
    def attempt() -> bool:
        store.driver.rename(source, path, options)
        return True

    def landed() -> bool | None:
        left, arrived = _peek(store, source.path), _peek(store, path)
        gone = left is None or left.version != source.version
        return (gone and arrived is not None and _same_content(arrived, source.size, source.crc32c)) or None

    try:
        _settle(store, source.path, attempt, landed)
    except PermissionDeniedError:
        if store.remote and store.find(source.path) is None:  # as GCS says of a source that is missing
            raise NotFoundError("it was deleted before it could be moved", store.url(source.path)) from None
        raise
    finally:
        store.forget(source.path)
        store.forget(path)


def delete(store: Store, path: str, version: str | None) -> None:
    """Delete a file; with a version, a retry cannot take a newer one with it."""
    options = DeleteOptions(if_version=version if store.driver.supports_if_version else None)

    def attempt() -> bool:
        store.driver.delete(path, options)
        return True

    def landed() -> bool | None:
        stat = _peek(store, path)
        return stat is None or (version is not None and stat.version != version) or None

    try:
        _settle(store, path, attempt, landed)
    finally:
        store.forget(path)


def delete_many(store: Store, files: Sequence[Stat]) -> dict[str, OpError]:
    """Delete a batch, each file at its version. Return the errors by path; a file that was gone already is none."""
    if "delete_many" not in store.offers or len(files) == 1:
        return _delete_each(store, files)
    failures: dict[str, OpError] = {}
    doubts: dict[str, OpError] = {}
    started, backoff, pending = time.monotonic(), None, list(files)
    try:
        while pending:
            try:
                results = store.once(pending[0].path, store.driver.delete_many, pending)
            except UnimplementedError:
                return failures | _delete_each(store, pending)
            except OpError as error:
                results = [error] * len(pending)
            if len(results) != len(pending):
                raise store.blame(f"answered {len(results)} of {len(pending)} deletes", pending[0].path)
            again: dict[str, OpError] = {}
            for file, result in zip(pending, results, strict=True):
                failure = None if result is None else store.translate(result, file.path)
                if failure is None or isinstance(failure, NotFoundError):
                    continue
                if may_have_applied(failure):
                    doubts.setdefault(file.path, failure)
                if isinstance(failure, UnavailableError):
                    again[file.path] = failure
                # After a lost reply, a newer version is somebody's write on top of this delete.
                elif not (isinstance(failure, FileChangedError) and file.path in doubts):
                    failures[file.path] = failure
            pending = [file for file in pending if file.path in again]
            if pending and (backoff := _pause(store, again[pending[0].path], backoff, started)) is None:
                for path, last in again.items():
                    failures[path] = _unknown(store, path, doubts[path], last) if path in doubts else last
                break
        return failures
    finally:
        for file in files:
            store.forget(file.path)


def _delete_each(store: Store, files: Sequence[Stat]) -> dict[str, OpError]:
    failures = {}
    for file in files:
        try:
            delete(store, file.path, file.version)
        except NotFoundError:
            pass
        except OpError as error:
            failures[file.path] = error
    return failures


def _same_content(stat: Stat, size: int, crc: int | None) -> bool:
    return crc is not None and (stat.size, stat.crc32c) == (size, crc)


def _peek(store: Store, path: str) -> Stat | None:
    """One try at a stat, inside another call's retry loop."""
    try:
        return store.checked(store.once(path, store.driver.stat, path), path)
    except NotFoundError:
        return None


def _settle(
    store: Store,
    path: str,
    attempt: Callable[[], _T],
    landed: Callable[[], _T | None],
    *,
    look_first: bool = False,
    repeatable: bool = True,
) -> _T:
    """Retry a change. Once a try may have been applied, a refusal may be that try's own doing, so `landed` decides.

    Args:
        landed: the result, if the store shows that this very change was applied.
        look_first: ask `landed` before each retry too, for a change that must not be applied twice.
        repeatable: False for an attempt that does its own retrying, and can be made only once.
    """
    started, backoff = time.monotonic(), None
    doubt: OpError | None = None
    while True:
        try:
            if doubt is not None and look_first:
                with suppress(PermissionDeniedError):  # an account may be allowed to write and not to look
                    if (result := landed()) is not None:
                        return result
            return store.once(path, attempt)
        except OpError as error:
            failure = error
        if doubt is None and store.remote and may_have_applied(failure):
            doubt = failure
        if not repeatable or (backoff := _pause(store, failure, backoff, started)) is None:
            break
    if doubt is None or isinstance(failure, UnimplementedError):  # what a store cannot do, no earlier try did
        raise failure
    while True:
        try:
            result = landed()
        except OpError as error:
            if (backoff := _pause(store, error, backoff, started)) is None:
                raise _unknown(store, path, doubt, error) from error
        else:
            if result is None:
                raise _unknown(store, path, doubt, failure) from failure
            return result


def _pause(store: Store, error: OpError, backoff: Backoff | None, started: float) -> Backoff | None:
    """Sleep before the next try, or give None if there is to be none."""
    try:
        return store.pause(error, backoff, started)
    except OpError:
        return None


def _unknown(store: Store, path: str, first: OpError, last: OpError) -> OutcomeUnknownError:
    causes = first.message if first is last else f"{first.message}; then: {last.message}"
    error = OutcomeUnknownError(
        f"the write may have been applied: {causes}. Look at the file before you repeat it", store.url(path)
    )
    error.__cause__ = last
    return error
