"""Managed folders. Each carries an IAM policy, so tffs never deletes one, and it stays a directory when it is empty."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from functools import partial

from tffs.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    OpError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnimplementedError,
)
from tffs_gcs._client import Client
from tffs_gcs._listing import Lister
from tffs_gcs._objects import bucket_url, escape

_TRUSTED_SECONDS = 5.0  # how long to remember whether a bucket has managed folders
_REFUSALS = (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnimplementedError,
)


class ManagedFolderLister(Lister):
    """Most buckets have none, and one request shows that. A server that will not say is taken to have none."""

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._in_use: dict[str, tuple[bool, float]] = {}  # by bucket, with the time until which that holds

    def is_managed(self, bucket: str, folder: str) -> bool:
        if self._uses_them(bucket):
            url = f"{bucket_url(bucket)}/managedFolders/{escape(folder)}"
            with suppress(*_REFUSALS):
                self._client.context.retry(partial(self._client.call, "GET", url, {}))
                return True
        return False

    def first_managed(self, bucket: str, prefix: str) -> str | None:
        """The name of one that is at or under `prefix`."""
        return self._first(bucket, prefix) if self._uses_them(bucket) else None

    def _has_folder(self, bucket: str, prefix: str) -> bool:
        return super()._has_folder(bucket, prefix) or self.is_managed(bucket, prefix)

    def _uses_them(self, bucket: str) -> bool:
        answer, expiry = self._in_use.get(bucket, (False, -math.inf))
        if (now := time.monotonic()) > expiry:
            answer = self._first(bucket, "") is not None
            self._in_use[bucket] = answer, now + _TRUSTED_SECONDS
        return answer

    def _first(self, bucket: str, prefix: str) -> str | None:
        with suppress(*_REFUSALS):
            for item in self._client.items(f"{bucket_url(bucket)}/managedFolders", {"prefix": prefix, "pageSize": "1"}):
                return str(item["name"])
        return None


def remains(folder: str) -> OpError:
    return FailedPreconditionError(
        f"the managed folder {folder!r} remains, since tffs never deletes the IAM policy that it carries. "
        "Remove it with `gcloud storage managed-folders delete`"
    )
