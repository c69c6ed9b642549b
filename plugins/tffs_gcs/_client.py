"""One request to GCS: where it goes, who it is from, who pays, and what its status means."""

from __future__ import annotations

import email.utils
import json
import os
import random
import re
import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tffs import errors
from tffs.errors import InvalidArgumentError, OpError, UnavailableError
from tffs.plugin import Context, CreateOptions
from tffs_gcs import _mtls, _redirects
from tffs_gcs._logged import LoggedResponse
from tffs_gcs._messages import LONGEST_MESSAGE, one_line
from tffs_gcs._objects import escape
from tffs_gcs._transport import Body, Response, Route, Window, choose

if TYPE_CHECKING:
    from tffs_gcs._credentials import Identity

_ZONAL = ("zonal bucket", "rapid bucket", "rapid storage", "appendable object")  # one word alone may be from a name


class Client:
    def __init__(
        self,
        context: Context,
        endpoint: str | None,
        credentials: object,
        anonymous: bool,
        user_project: str | None,
        transport: str | None,
    ) -> None:
        emulator = os.environ.get("STORAGE_EMULATOR_HOST", "").strip()
        emulated = endpoint is None and emulator not in ("", "default")
        universe = os.environ.get("GOOGLE_CLOUD_UNIVERSE_DOMAIN") or "googleapis.com"
        certificate = None if emulated else _mtls.find_certificate(context)
        if emulated:
            self.endpoint = _endpoint(emulator, "STORAGE_EMULATOR_HOST", "http")
        else:
            host = endpoint or _mtls.default_host(universe, certificate)
            self.endpoint = _endpoint(host, "the `endpoint` setting", "https")
        # For those who have no certificate, such as the holder of a signed URL.
        self.public_endpoint = self.endpoint.replace("//storage.mtls.googleapis.com", "//storage.googleapis.com")
        self.context = context
        self.user_project = user_project
        self.transport = choose(transport)
        self.origin = self.transport.origin(Route(self.endpoint, certificate=certificate), context.timeout, context)
        self._redirects = _redirects.Redirects(self.origin, context)
        self._base = urlsplit(self.endpoint).path
        self.identity: Identity | None = None
        if credentials is not None or not (anonymous or emulated):
            from tffs_gcs._credentials import Identity

            self.identity = Identity(credentials, universe, context, self.transport.origin, certificate)

    def target(self, url: str, query: Mapping[str, str]) -> str:
        if self.user_project is not None:
            query = {**query, "userProject": self.user_project}
        pairs = "&".join([f"{name}={escape(value)}" for name, value in query.items()])
        return f"{self._base}{url}?{pairs}" if pairs else self._base + url

    def signed(self, headers: Mapping[str, str] | None) -> dict[str, str]:
        sent = {"User-Agent": "tffs", **(headers or {})}
        if self.identity is not None:
            self.identity.apply(sent)
        return sent

    def send(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str] | None = None,
        body: Body | None = None,
        *,
        slow: bool = False,
        window: Window | None = None,
        first: tuple[dict[str, str], Response] | None = None,
    ) -> Response:
        """Send a request, again after a 401 if the credentials can be renewed.

        Args:
            slow: it asks for work inside the server.
            first: the headers of a first try that has been made, and its reply.
        """
        renewed = False
        while True:
            sent = self.signed(headers) if first is None else first[0]
            timeout = 4 * self.context.timeout if slow else None
            response: Response
            if first is not None:
                response, first = first[1], None
            elif self.context.logs_requests:
                response = LoggedResponse(self.context, self.origin, method, target, sent, body, timeout, window)
            else:
                response = self.origin.request(method, target, sent, body, timeout, window)
            if response.status < 300:
                return response
            if method == "GET":
                response = self._redirects.follow(response, target, sent, timeout, window)
            if response.status != 401:
                return response
            refusal = _message(response.read())
            if renewed or self.identity is None or not self.identity.renew(sent):
                advice = self.identity.advice() if self.identity else "The request was anonymous; pass `credentials`"
                raise errors.UnauthenticatedError(f"GCS answered 401: {refusal}. {advice}")
            renewed = True

    def call(
        self,
        method: str,
        url: str,
        query: Mapping[str, str],
        document: Mapping[str, Any] | None = None,
        *,
        options: CreateOptions | None = None,
        slow: bool = False,
        attempt: int = 0,
        headers: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """A request with JSON both ways. `options` are those of a change; `attempt` counts its fresh starts."""
        target = self.target(url, {**query, "prettyPrint": "false"})
        headers = {**(headers or {}), **idempotency(options.idempotency_key if options else None, target, attempt)}
        if document is None:
            response = self.send(method, target, headers, [] if method == "POST" else None, slow=slow)
        else:
            headers["Content-Type"] = "application/json"
            response = self.send(method, target, headers, [json.dumps(document).encode()], slow=slow)
        return document_of(response, options, guarded="ifSourceGenerationMatch" in query)

    def items(self, url: str, query: Mapping[str, str]) -> Iterator[dict[str, Any]]:
        """Those of a collection, page by page. Each page is retried on its own."""
        while True:
            page = self.context.retry(partial(self.call, "GET", url, query))
            yield from page.get("items") or ()
            if not page.get("nextPageToken"):
                return
            query = {**query, "pageToken": page["nextPageToken"]}


def idempotency(key: str | None, *request: object) -> dict[str, str]:
    """The header that makes GCS answer a repeat with its first reply: a UUID for this request of the change `key`."""
    if key is None:
        return {}
    seed = int.from_bytes(repr((key, request)).encode())  # given text, `random` imports a module on first use
    text = random.Random(seed).randbytes(15).hex()  # a hash; hashlib is slow to import
    return {"X-Goog-Gcs-Idempotency-Token": f"{text[:8]}-{text[8:12]}-4{text[12:15]}-8{text[15:18]}-{text[18:30]}"}


def body_of(response: Response, options: CreateOptions | None = None, *, guarded: bool = False) -> bytes:
    """Raise unless the request has succeeded."""
    body = response.read()
    if not 200 <= response.status < 300:
        raise error_for(response.status, body, options, response.headers, guarded=guarded)
    return body


def document_of(response: Response, options: CreateOptions | None = None, *, guarded: bool = False) -> dict[str, Any]:
    body = body_of(response, options, guarded=guarded)
    try:
        document = json.loads(body)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise UnavailableError("the server's reply is not the JSON that GCS sends")
    return document


def error_for(
    status: int,
    body: bytes,
    options: CreateOptions | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    guarded: bool = False,
) -> OpError:
    """What a status means. `options` are those of the write that got it; `guarded` is for another precondition."""
    said = _message(body)
    message, lower = f"GCS answered {status}: {said}", said.lower()
    if status == 404:
        return errors.NotFoundError("no such object")
    if status == 412 and (b"orgPolicyConstraintFailed" in body or "violates constraint" in lower):
        return errors.FailedPreconditionError(f"{message}. A policy of the bucket's organization forbids this request")
    if status == 412 and (b"softDeletePolicyNotSet" in body or b"objectNotSoftDeleted" in body):
        return errors.FailedPreconditionError(message)
    if status == 409 and (guarded or (options is not None and (options.if_absent or options.if_version is not None))):
        conflict = errors.ThrottledError(f"{message}. Another change came at the same moment")
        conflict.overloaded = False  # it was turned away, and its precondition makes another try safe
        return conflict
    if status == 412 and options is not None and options.if_absent:
        return errors.AlreadyExistsError("it exists already. Choose another name, or overwrite it")
    if status == 412:
        return errors.FileChangedError("another writer has changed or deleted it, so nothing was done; read it again")
    if status in (408, 429) or (status >= 500 and status != 501):
        throttled = f"{message}. One name takes about one write a second"
        error = errors.ThrottledError(throttled) if status == 429 else UnavailableError(message)
        error.overloaded = status in (429, 503)
        error.retry_after = _seconds(headers["retry-after"]) if headers and "retry-after" in headers else None
        return error
    if "requester pays" in lower:
        return errors.PermissionDeniedError(f"{message}. Name the project to bill in the `user_project` setting")
    if status == 401:
        return errors.UnauthenticatedError(message)
    if status == 403:
        return errors.PermissionDeniedError(f"{message}. Ask for that permission, or use other credentials")
    if status == 407:
        return errors.PermissionDeniedError("the proxy wants a login. Give it as HTTP_PROXY=http://user:password@host")
    if options is not None and any(words in lower for words in _ZONAL):
        return errors.UnimplementedError(
            f"{message}. A zonal bucket takes writes only over gRPC: install gcsfs, and write to gcsfs://bucket/name"
        )
    if status == 400 and options is not None and "crc32c" in lower:
        return errors.DataLossError(f"the bytes were damaged on their way, and nothing was stored. {message}")
    kinds: dict[int, type[OpError]] = {
        400: InvalidArgumentError,
        409: errors.FailedPreconditionError,
        410: errors.AbortedError,
        501: errors.UnimplementedError,
    }
    return kinds.get(status, errors.UnknownError)(message)


def _seconds(retry_after: str) -> float | None:
    """Of a Retry-After header, which holds a number or a date."""
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        date = email.utils.parsedate_tz(retry_after)
        return None if date is None else max(0.0, email.utils.mktime_tz(date) - time.time())
    except (OverflowError, ValueError):
        return None


def _message(body: bytes) -> str:
    """The server's own words."""
    try:
        text = str(json.loads(body)["error"]["message"])
    except (KeyError, TypeError, ValueError):
        text = body[: 4 * LONGEST_MESSAGE].decode(errors="replace")
    return one_line(text)


def _endpoint(text: str, source: str, default_scheme: str) -> str:
    try:
        parts = urlsplit(text if "://" in text else f"{default_scheme}://{text}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", text) or parts.query:
        shown = re.sub(r"[^/]*@", "...@", text)
        raise InvalidArgumentError(f"{source} is {shown!r}; write it as host:port, or with http:// or https:// before")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/storage/v1')}"
