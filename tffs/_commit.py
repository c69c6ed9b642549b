"""Changes to one file that survive a lost reply: each is applied once, or the error says that it may have been."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from tffs._retry import may_have_applied
from tffs._store import Store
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
            return stat if stat.metadata.get(TOKEN) == options.metadata[TOKEN] else None
        same = _same_content(stat, size, crc) and without_token(stat.metadata) == options.metadata
        return stat if same and not is_conditional(options) else None

    changes = store.process.changes
    ticket = changes.ticket()
    try:
        stat = _settle(store, path, attempt, landed, look_first=TOKEN in options.metadata, repeatable=repeatable)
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
    started, backoff, pending, doubted = time.monotonic(), None, list(files), False
    try:
        while pending:
            try:
                results = store.once(pending[0].path, store.driver.delete_many, pending)
            except UnimplementedError:
                return _delete_each(store, pending)
            except OpError as error:
                results = [error] * len(pending)
            if len(results) != len(pending):
                raise store.blame(f"answered {len(results)} of {len(pending)} deletes", pending[0].path)
            for file, result in zip(pending, results, strict=True):
                failure = None if result is None else store.translate(result, file.path)
                # After a lost reply, a newer version is somebody's write on top of this delete.
                if failure is None or isinstance(
                    failure, NotFoundError | FileChangedError if doubted else NotFoundError
                ):
                    failures.pop(file.path, None)
                else:
                    failures[file.path] = failure
            pending = [file for file in pending if isinstance(failures.get(file.path), UnavailableError)]
            doubted = doubted or any(may_have_applied(failures[file.path]) for file in pending)
            if pending:
                try:
                    backoff = store.pause(failures[pending[0].path], backoff, started)
                except UnavailableError:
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
    """
    started, backoff = time.monotonic(), None
    doubt: OpError | None = None
    refusal: OpError | None = None  # ends the tries: what remains is to learn the outcome
    while True:
        try:
            if doubt is not None and (look_first or refusal is not None):
                result = landed()
                if result is not None:
                    return result
                if refusal is not None:
                    raise _unknown(store, path, doubt, refusal) from refusal
        except UnavailableError as error:
            failure: OpError = error
        except PermissionDeniedError as error:  # an account that may write but not look
            if refusal is not None:
                raise _unknown(store, path, doubt or error, refusal) from error
            look_first = False
            continue
        else:
            try:
                return store.once(path, attempt)
            except OpError as error:
                failure = error
            if store.remote and (may_have_applied(failure) or isinstance(failure, OutcomeUnknownError)):
                doubt = doubt or failure
            if not (repeatable and isinstance(failure, UnavailableError)):
                if doubt is None:
                    raise failure
                refusal = failure
                if not failure._final:
                    continue
        try:
            backoff = store.pause(failure, backoff, started)
        except UnavailableError:
            if doubt is None:
                raise
            raise _unknown(store, path, doubt, failure) from failure


def _unknown(store: Store, path: str, first: OpError, last: OpError) -> OutcomeUnknownError:
    causes = first.message if first is last else f"{first.message}; then: {last.message}"
    return OutcomeUnknownError(
        f"the write may have been applied: {causes}. Look at the file before you repeat it", store.url(path)
    )
