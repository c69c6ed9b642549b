"""Renaming a folder of a hierarchical bucket: one atomic operation, which the service finishes in its own time."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from tffs import errors
from tffs.errors import (
    AlreadyExistsError,
    CancelledError,
    FailedPreconditionError,
    NotFoundError,
    OpError,
    OutcomeUnknownError,
    PermissionDeniedError,
    ThrottledError,
    UnavailableError,
    UnreachableError,
)
from tffs.plugin import CreateOptions
from tffs_gcs._client import Client
from tffs_gcs._messages import one_line
from tffs_gcs._objects import bucket_url, escape

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
_TIMEOUTS_TO_FINISH = 30  # ten minutes by default
_TAKEN = "a folder has this name already"
# By the status code of a failed operation.
_FAILURES: dict[object, type[OpError]] = {
    3: errors.InvalidArgumentError,
    5: NotFoundError,
    6: AlreadyExistsError,
    7: PermissionDeniedError,
    9: FailedPreconditionError,
}


class FolderRename:
    """`source` and `target` are folders' names, with their final slash."""

    def __init__(self, client: Client, bucket: str, source: str, target: str) -> None:
        self._client, self._url = client, bucket_url(bucket)
        self._source, self._target = source, target
        self._options = CreateOptions(idempotency_key=os.urandom(16).hex())
        self._lost: OpError | None = None  # the first failure after which the rename may be under way

    def run(self) -> None:
        retry = self._client.context.retry
        # The target and its parent are dealt with first, so that a 409 after a lost reply points to this very rename.
        if retry(partial(self._exists, self._target)):
            raise AlreadyExistsError(_TAKEN)
        retry(self._make_parent)
        try:
            operation = retry(self._start)
        except CancelledError:
            raise
        except OpError as error:
            if self._lost is not None:
                raise _unknown(error.message) from error
            if type(error) is FailedPreconditionError and retry(partial(self._exists, self._target)):
                raise AlreadyExistsError(_TAKEN) from None
            if isinstance(error, NotFoundError):
                raise NotFoundError("no such directory") from None
            raise
        failure = self._wait(operation).get("error")
        if failure:
            kind = _FAILURES.get(failure.get("code"), errors.AbortedError)
            raise kind(f"GCS could not rename the folder, and moved nothing: {one_line(str(failure.get('message')))}")

    def _exists(self, folder: str) -> bool:
        try:
            self._client.call("GET", f"{self._url}/folders/{escape(folder)}", {})
        except NotFoundError:
            return False
        return True

    def _has_moved(self) -> bool:
        return not self._exists(self._source) and self._exists(self._target)

    def _make_parent(self) -> None:
        parent = self._target[: self._target.rfind("/", 0, -1) + 1]
        if not self._source.startswith(parent):
            with suppress(FailedPreconditionError):  # it exists
                self._client.call("POST", f"{self._url}/folders", {"recursive": "true"}, {"name": parent})

    def _start(self) -> Mapping[str, Any]:
        if self._lost is not None and self._has_moved():  # before a repeat could move a new folder of that name
            return {"done": True}
        url = f"{self._url}/folders/{escape(self._source)}/renameTo/folders/{escape(self._target)}"
        try:
            return self._client.call("POST", url, {}, options=self._options, slow=True)
        except UnavailableError as error:
            if not isinstance(error, ThrottledError | UnreachableError):
                self._lost = self._lost or error
            raise
        except (FailedPreconditionError, NotFoundError) as error:
            if self._lost is None:
                raise
            raise UnavailableError(f"{self._lost.message}; then: {error.message}") from None  # it may be running

    def _wait(self, operation: Mapping[str, Any]) -> Mapping[str, Any]:
        context, pause = self._client.context, _FIRST_PAUSE
        url = f"{self._url}/operations/{escape(str(operation.get('name')).rpartition('/')[2])}"
        patience, began = _TIMEOUTS_TO_FINISH * context.timeout, time.monotonic()
        may_poll = True

        def look() -> Mapping[str, Any]:
            nonlocal may_poll
            if may_poll:
                with suppress(PermissionDeniedError, NotFoundError):
                    return self._client.call("GET", url, {})
                may_poll = False  # watch the two folders instead, which show a success but not a failure
            return {"done": self._has_moved()}

        while not operation.get("done"):
            if time.monotonic() - began > patience:
                raise _unknown(f"it was not seen to finish within {patience:g} s")
            time.sleep(pause)
            pause = min(1.25 * pause, _LONGEST_PAUSE)
            try:
                operation = context.retry(look)
            except CancelledError:
                raise
            except OpError as error:
                raise _unknown(error.message) from error
        return operation


def _unknown(reason: str) -> OpError:
    return OutcomeUnknownError(
        f"the folder's rename may still finish, whole or not at all: {reason}. Look at both names before you repeat it"
    )
