"""Uploads: one multipart request for an object that is in memory whole, else a resumable session."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qs, urlsplit

import google_crc32c

from tffs.errors import (
    AbortedError,
    InternalError,
    NotFoundError,
    OpError,
    OutcomeUnknownError,
    ThrottledError,
    UnavailableError,
    UnreachableError,
)
from tffs.plugin import Context, CreateOptions, Stat
from tffs_gcs import _attributes, _objects
from tffs_gcs._client import Client, document_of, error_for, idempotency
from tffs_gcs._encryption import Choice
from tffs_gcs._transport import Response

_T = TypeVar("_T")

_GRANULE = 256 << 10  # every chunk but the last is a multiple of this
_STORED = re.compile(r"bytes=0-(\d+)")


class _Upload:
    def __init__(self, client: Client, path: str, options: CreateOptions, key: Choice) -> None:
        self._client = client
        self._bucket, name = _objects.split_object(path)
        self._options = options
        self._resource = {"name": name, **_objects.resource_of(options)}
        self._query = {"name": name, "prettyPrint": "false", **_objects.precondition(options)}
        self._query |= key.query() | _attributes.acl(options.attributes)
        self._encryption = key
        self._held = b""

    def _post(self, kind: str, content_type: str, body: list[bytes], key: str | None) -> Response:
        target = self._client.target(f"/upload/storage/v1/b/{self._bucket}/o", {"uploadType": kind, **self._query})
        headers = {"Content-Type": content_type, **idempotency(key), **self._encryption.headers()}
        response = self._client.send("POST", target, headers, body)
        if response.status == 404:
            response.read()
            raise missing_bucket(self._bucket)
        return response


def missing_bucket(bucket: str) -> NotFoundError:
    return NotFoundError(f"there is no bucket {bucket!r}. Check the name, or make it with `tffs mb`")


class MultipartUpload(_Upload):
    """The core makes a new one for each try."""

    def write(self, data: bytes) -> None:
        self._held += data

    def commit(self) -> Stat:
        resource = {**self._resource, "crc32c": _objects.encode_crc(_extend(0, self._held))}
        boundary = os.urandom(16).hex()
        head = (
            f"--{boundary}\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n{json.dumps(resource)}\r\n"
            f"--{boundary}\r\nContent-Type: {_one_line(resource['contentType'])}\r\n\r\n"
        )
        body = [head.encode(), self._held, f"\r\n--{boundary}--\r\n".encode()]
        if len(self._held) < _GRANULE:
            body = [b"".join(body)]
        response = self._post(
            "multipart", f"multipart/related; boundary={boundary}", body, self._options.idempotency_key
        )
        return _objects.stat_of(self._bucket, document_of(response, self._options))

    def abort(self) -> None:
        self._held = b""


class ResumableUpload(_Upload):
    """The session's URL is a credential, so it stays out of every message.

    A chunk whose reply was lost is sent again, since GCS ignores bytes that it has. Asking how many it has would
    take one more request, and an emulator answers that question by committing half a file.
    """

    def __init__(self, client: Client, path: str, options: CreateOptions, key: Choice) -> None:
        super().__init__(client, path, options, key)
        self._session: str | None = None
        self._stored = 0
        self._crc = 0
        self._key = os.urandom(16).hex()  # its own, since a repeat of the change needs another session
        self._replies = 0

    def write(self, data: bytes) -> None:
        self._crc = _extend(self._crc, data)
        self._held += data
        if len(data) % _GRANULE == 0:  # anything else is the end, which goes with the commit
            self._flush(final=False)

    def commit(self) -> Stat:
        resource = self._flush(final=True)
        self._session = None
        return _objects.stat_of(self._bucket, resource)

    def abort(self) -> None:
        session, self._session, self._held = self._session, None, b""
        if session is not None:
            with suppress(OpError):  # an abandoned session expires by itself
                self._client.send("DELETE", session, None, []).read()

    def _flush(self, *, final: bool) -> dict[str, Any]:
        """Send what is held. Each piece of progress has the whole retry deadline."""
        context = self._client.context
        if self._session is None:
            self._session = context.retry(self._start)
        put = partial(self._put, final)
        while True:
            resource = retry_commit(context, put) if final else context.retry(put)
            # Less than a granule cannot be sent on its own, and waits for the next chunk.
            if resource is not None or (not final and len(self._held) < _GRANULE):
                return resource or {}

    def _start(self) -> str:
        response = self._post("resumable", "application/json", [json.dumps(self._resource).encode()], self._key)
        body = response.read()
        if response.status not in (200, 201):
            raise error_for(response.status, body, self._options, response.headers)
        location = urlsplit(response.headers.get("location", ""))
        if not location.path:
            raise UnavailableError("the server began an upload without saying where it goes")
        return f"{location.path}?{location.query}"  # never another host, which would get the token too

    def _put(self, final: bool) -> dict[str, Any] | None:
        assert self._session is not None
        limit = self._client.context.upload_limit or len(self._held)
        final = final and len(self._held) <= limit
        data = memoryview(self._held)[: None if final else min(limit, len(self._held)) // _GRANULE * _GRANULE]
        start, stop = self._stored, self._stored + len(data)
        span = f"{start}-{stop - 1}" if data else "*"
        headers = {"Content-Range": f"bytes {span}/{stop if final else '*'}"}
        headers |= idempotency(self._key, self._replies, headers["Content-Range"]) | self._encryption.headers()
        if final:
            headers["X-Goog-Hash"] = f"crc32c={_objects.encode_crc(self._crc)}"
        response = self._client.send("PUT", self._session, headers, [data])
        if response.status in (404, 410, 499):
            response.read()
            raise AbortedError("the upload session has expired, and takes no more bytes. Write the file again")
        if response.status >= 400:
            raise error_for(response.status, self._without_secret(response.read()), self._options, response.headers)
        if response.status != 308:
            resource = document_of(response, self._options)
            if not final:
                raise InternalError("the server committed the upload before its end; write the file again")
            return resource
        response.read()
        self._replies += 1
        acknowledged = _STORED.fullmatch(response.headers.get("range", ""))
        stored = int(acknowledged[1]) + 1 if acknowledged else 0
        if not start <= stored <= start + len(self._held):  # an earlier try may have got further than this one
            raise AbortedError(f"the server holds {stored} bytes of {stop} sent, so nothing was stored. Write it again")
        if stored == start:
            raise UnavailableError("the server kept none of a chunk")
        self._stored, self._held = stored, self._held[stored - start :]
        return None

    def _without_secret(self, body: bytes) -> bytes:
        """A gateway's error page may quote the request, in any spelling."""
        for secret in parse_qs(urlsplit(self._session or "").query).get("upload_id", ()):
            body = body.replace(secret.encode(), b"...")
        return body


def retry_commit(context: Context, call: Callable[[], _T]) -> _T:
    """Retry a step that may be the one that commits. Once a reply is lost, no later error shows that it did not."""
    lost: list[OpError] = []

    def attempt() -> _T:
        try:
            return call()
        except UnavailableError as error:
            if not isinstance(error, ThrottledError | UnreachableError):
                lost.append(error)
            raise

    try:
        return context.retry(attempt)
    except OpError as error:
        if lost:  # the core then looks whether it was applied
            raise OutcomeUnknownError(lost[-1].message) from error
        raise


def _extend(crc: int, data: bytes) -> int:
    """In slices too short for google_crc32c to release the GIL: getting it back can take longer than the checksum."""
    view = memoryview(data)
    for start in range(0, len(view), 2 * _GRANULE):
        crc = google_crc32c.extend(crc, view[start : start + 2 * _GRANULE])
    return crc


def _one_line(content_type: str) -> str:
    """A copy brings its content type from another store, where it may be any text."""
    return "".join(letter for letter in content_type if letter.isprintable())
