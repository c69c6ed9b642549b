"""Changes that survive a lost reply: each is applied once, or the error says that it may have been.

A failure is ambiguous if the store may have applied the request. A retry can then fail because the first try succeeded.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from tffs._store.calls import Call, Calls
from tffs._store.retry import Backoff, may_have_applied
from tffs.errors import (
    CancelledError,
    FileChangedError,
    NotFoundError,
    OpError,
    OutcomeUnknownError,
    PermissionDeniedError,
    UnavailableError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, Stat, UpdateOptions

_T = TypeVar("_T")

TOKEN = "tffs-write-token"  # the metadata key whose random value shows whose conditional write was applied


def without_token(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if key != TOKEN}


def with_token(options: CreateOptions) -> CreateOptions:
    return replace(options, metadata={**options.metadata, TOKEN: os.urandom(16).hex()})


def has_token(stat: Stat, options: CreateOptions) -> bool:
    return TOKEN in options.metadata and stat.metadata.get(TOKEN) == options.metadata[TOKEN]


def is_conditional(options: CreateOptions) -> bool:
    return options.if_absent or options.if_version is not None


def has_content(stat: Stat, size: int, crc: int | None) -> bool:
    return crc is not None and (stat.size, stat.crc32c) == (size, crc)


def has_attributes(stat: Stat, wanted: Mapping[str, str | None]) -> bool:
    """A stat does not show the ACL, and a store may spell a time or a class in its own way."""
    found = {**stat.attributes, "content_type": stat.content_type, "content_encoding": stat.content_encoding}

    def plain(name: str, text: str | None) -> object:
        if text and name == "custom_time":
            return datetime.fromisoformat(text)
        return text.upper() if text and name == "storage_class" else text

    return all(name == "acl" or plain(name, found.get(name)) == plain(name, text) for name, text in wanted.items())


def is_result(stat: Stat, options: CreateOptions, size: int, crc: int | None) -> bool:
    """Whether a file is what a write made it: by its token, or else by its content and attributes."""
    if TOKEN in options.metadata:
        return has_token(stat, options)
    same = has_content(stat, size, crc) and without_token(stat.metadata) == options.metadata
    same = same and has_attributes(stat, options.attributes)
    return same and options.content_type in (None, stat.content_type) and not is_conditional(options)


def is_update(stat: Stat, before: Stat, options: UpdateOptions) -> bool:
    """Whether a file is what a change of its attributes made it."""
    has_metadata = all(stat.metadata.get(key) == value for key, value in options.metadata.items())
    is_altered = stat != before and stat.version == before.version
    return is_altered and has_metadata and has_attributes(stat, options.attributes)


def retry_change(
    calls: Calls,
    call: Call[_T],
    find_result: Callable[[], _T | None],
    *,
    look_first: bool = False,
    repeatable: bool = True,
) -> _T:
    """Retry a change. If it ends in an error after an ambiguous failure, look whether it was applied after all.

    Args:
        find_result: gives the result if the store shows that this very change was applied, and else None.
        look_first: look before each retry too, for a change that must not be applied twice.
        repeatable: False for a call that does its own retrying, and can be made only once.
    """
    backoff = Backoff(calls.policy)
    ambiguous: OpError | None = None
    while True:
        try:
            if ambiguous is not None and look_first:
                with suppress(PermissionDeniedError):  # an account may be allowed to write and not to read
                    if (result := find_result()) is not None:
                        return result
            return calls.once(call, backoff.tries)
        except OpError as error:
            failure = error
        if ambiguous is None and calls.remote and may_have_applied(failure):
            ambiguous = failure
        if not (repeatable and backoff.pause(failure)):
            break
    # If the store cannot do it, no earlier try did it either. After a cancellation, nobody waits for the answer.
    if ambiguous is None or isinstance(failure, UnimplementedError | CancelledError):
        raise failure
    while True:
        try:
            result = find_result()
        except OpError as error:
            if not backoff.pause(error):
                raise _unknown(calls, call.path, ambiguous, error) from error
        else:
            if result is None:
                raise _unknown(calls, call.path, ambiguous, failure) from failure
            return result


def retry_deletes(
    calls: Calls, files: Sequence[Stat], attempt: Callable[[Sequence[Stat], int], Sequence[OpError | None]]
) -> dict[str, OpError]:
    """Retry those deletes of a batch that may succeed later. Return the errors by path; a missing file is none."""
    failures: dict[str, OpError] = {}
    ambiguous: dict[str, OpError] = {}
    backoff = Backoff(calls.policy)
    while files:
        again: dict[str, OpError] = {}
        for file, failure in zip(files, attempt(files, backoff.tries), strict=True):
            if failure is None or isinstance(failure, NotFoundError):
                continue
            if may_have_applied(failure):
                ambiguous.setdefault(file.path, failure)
            if isinstance(failure, UnavailableError):
                again[file.path] = failure
            # After a lost reply, a newer version means that somebody wrote the file after this delete.
            elif not (isinstance(failure, FileChangedError) and file.path in ambiguous):
                failures[file.path] = failure
        files = [file for file in files if file.path in again]
        if files and not backoff.pause(again[files[0].path]):
            for path, last in again.items():
                failures[path] = _unknown(calls, path, ambiguous[path], last) if path in ambiguous else last
            break
    return failures


def _unknown(calls: Calls, path: str, first: OpError, last: OpError) -> OutcomeUnknownError:
    causes = first.message if first is last else f"{first.message}; then: {last.message}"
    error = OutcomeUnknownError(
        f"the write may have been applied: {causes}. Look at the file before you repeat it", calls.errors.url(path)
    )
    error.__cause__ = last
    return error
