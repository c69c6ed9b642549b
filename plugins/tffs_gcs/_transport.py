"""The HTTP client: pooled connections, TLS, proxies and timeouts. No other file knows which library this is.

It is `http.client`, since many small files are bound by CPU per request, and since urllib3 logs the URLs of upload
sessions, which are credentials.
"""

from __future__ import annotations

import base64
import encodings.idna  # noqa: F401 - else the first connection imports it, which a fork could interrupt
import http.client
import io
import os
import select
import socket
import ssl
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import certifi

from tffs.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    OpError,
    UnauthenticatedError,
    UnavailableError,
    UnreachableError,
)

Body = Sequence[bytes | memoryview]

_PIECE = 1 << 20
_MOST_IDLE = 256
_TRUSTED_IDLE_SECONDS = 0.5  # a connection that has lain longer is polled before use, in case the server closed it
_FAILURES = (OSError, http.client.HTTPException, ValueError)


class _Reply(http.client.HTTPResponse):
    """With a buffer that takes a small file in with its headers: each further `recv` is a wait for the GIL."""

    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp = io.BufferedReader(self.fp.detach(), 64 << 10)


class Response:
    """A reply whose body is still on the wire. Reading it to its end gives the connection back."""

    __slots__ = ("_connection", "_origin", "_reply", "headers", "status")

    def __init__(self, origin: Origin, connection: http.client.HTTPConnection, reply: http.client.HTTPResponse) -> None:
        self._origin = origin
        self._connection: http.client.HTTPConnection | None = connection
        self._reply = reply
        self.status = reply.status
        self.headers: dict[str, str] = {}  # by name in lower case
        for name, value in reply.headers.raw_items():
            name = name.lower()
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value

    def pieces(self) -> Iterator[bytes]:
        reply = self._reply
        try:
            while not reply.isclosed():
                piece = reply.read(_PIECE)
                if reply.length and reply.isclosed():
                    raise http.client.IncompleteRead(b"", reply.length)
                if reply.isclosed():
                    self._release()
                if piece:
                    yield piece
        except _FAILURES as error:
            self.close()
            raise self._origin.broken(error) from None
        self._release()

    def read(self) -> bytes:
        return b"".join(self.pieces())

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            self._reply.close()
            connection.close()

    def _release(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            self._origin.take_back(connection)


class Origin:
    """The connections to one scheme, host and port."""

    def __init__(self, url: str, timeout: float, *, direct: bool = False) -> None:
        self._idle: deque[tuple[http.client.HTTPConnection, float]] = deque()
        self._url = parts = urlsplit(url)
        self.name = f"{parts.scheme}://{parts.netloc}"
        self._timeout = timeout
        self._tls: ssl.SSLContext | None = None
        self._tls_lock = threading.Lock()
        self._proxy = None if direct else _proxy_for(parts)
        self._proxy_headers = {}
        if self._proxy is not None and self._proxy.username is not None:
            login = f"{unquote(self._proxy.username)}:{unquote(self._proxy.password or '')}"
            self._proxy_headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        _origins.add(self)

    def drop_idle(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    __del__ = drop_idle

    def request(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Body | None = None,
        timeout: float | None = None,
    ) -> Response:
        """Send one request, once. No error raised here holds `target` or a header."""
        connection = self._connection()
        if self._proxy is not None and self._url.scheme == "http":
            target, headers = self.name + target, {**headers, **self._proxy_headers}
        try:
            if connection.timeout != (timeout or self._timeout):
                connection.timeout = timeout or self._timeout
                connection.sock.settimeout(connection.timeout)
            connection.putrequest(method, target, skip_accept_encoding=True)
            for name, value in headers.items():
                connection.putheader(name, value)
            if body is not None:
                connection.putheader("Content-Length", str(sum(map(len, body))))
            connection.endheaders()
            if body:
                _send(connection, body)
            return Response(self, connection, connection.getresponse())
        except BaseException as error:
            connection.close()
            if not isinstance(error, _FAILURES):
                raise
            failure = self.broken(error)
            if str(error).startswith("Invalid header value b'Bearer"):
                failure = UnauthenticatedError("the access token holds a line break; strip it")
        raise failure  # out here, so that not even its context holds what a ValueError quotes of a header

    def take_back(self, connection: http.client.HTTPConnection) -> None:
        if connection.sock is None or len(self._idle) >= _MOST_IDLE:
            connection.close()
        else:
            self._idle.append((connection, time.monotonic()))

    def broken(self, error: BaseException) -> OpError:
        if isinstance(error, TimeoutError):
            return UnavailableError(f"{self.name} went silent; the `timeout` setting says for how long it may")
        reason = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        return UnavailableError(f"the connection to {self.name} broke ({reason})")

    def _connection(self) -> http.client.HTTPConnection:
        while True:
            try:
                connection, since = self._idle.pop()
            except IndexError:
                return self._connect()
            if time.monotonic() - since < _TRUSTED_IDLE_SECONDS or not _has_input(connection):
                return connection
            connection.close()

    def _connect(self) -> http.client.HTTPConnection:
        secure = self._url.scheme == "https"
        server = self._url.hostname or "", self._url.port or (443 if secure else 80)
        peer = server if self._proxy is None else (self._proxy.hostname or "", self._proxy.port or 80)
        kind = partial(http.client.HTTPSConnection, context=self._context()) if secure else http.client.HTTPConnection
        connection = kind(*peer, timeout=self._timeout)
        connection.response_class = _Reply
        if secure and self._proxy is not None:
            connection.set_tunnel(*server, headers=self._proxy_headers)
        try:
            connection.connect()
        except ssl.SSLCertVerificationError as error:
            connection.close()
            raise FailedPreconditionError(
                f"the TLS certificate of {self.name} is not trusted ({error.verify_message}). "
                "Name your CA bundle in REQUESTS_CA_BUNDLE or SSL_CERT_FILE"
            ) from None
        except _FAILURES as error:
            connection.close()
            route = "" if self._proxy is None else f" through the proxy {peer[0]}:{peer[1]}"
            raise UnreachableError(
                f"cannot connect to {self.name}{route} ({error}). "
                "Check the network, the `endpoint` setting and STORAGE_EMULATOR_HOST"
            ) from None
        return connection

    def _context(self) -> ssl.SSLContext:
        with self._tls_lock:
            if self._tls is None:
                self._tls = _trust()
            return self._tls


_origins: weakref.WeakSet[Origin] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    """A listing begun before the fork still has its parent's driver. On a shared connection they would swap replies."""
    for origin in list(_origins):
        origin.drop_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)


def _send(connection: http.client.HTTPConnection, body: Body) -> None:
    # A server may refuse a large body and hang up before its end. The refusal is still there to be read.
    with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
        for part in body:
            # In slices, since the timeout bounds one whole `sendall` and not the silence within it.
            for start in range(0, len(part), _PIECE // 4):
                connection.send(memoryview(part)[start : start + _PIECE // 4])


def _proxy_for(url: SplitResult) -> SplitResult | None:
    """From the environment alone: asking macOS for its own settings crashes a forked child."""
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    import urllib.request  # slow, and first done here while the driver is built

    proxies = urllib.request.getproxies_environment()
    kind = url.scheme if url.scheme in proxies else "all"
    if kind not in proxies or urllib.request.proxy_bypass_environment(url.netloc, proxies):  # type: ignore[attr-defined]
        return None
    with suppress(ValueError):
        proxy = urlsplit(proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}")
        if (
            proxy.scheme == "http"
            and proxy.hostname
            and proxy.port != 0
            and proxies[kind].count("@") == proxy.netloc.count("@")
        ):
            return proxy
    raise InvalidArgumentError(  # without the value, which may hold a password
        f"{kind.upper()}_PROXY cannot be used. Write it as http://host:port or http://user:password@host:port, "
        f"with the login percent-encoded, or put {url.hostname} in NO_PROXY"
    )


def _has_input(connection: http.client.HTTPConnection) -> bool:
    if not hasattr(select, "poll"):
        return bool(select.select([connection.sock], [], [], 0)[0])
    poller = select.poll()
    poller.register(connection.sock, select.POLLIN)
    return bool(poller.poll(0))


def _trust() -> ssl.SSLContext:
    """The bundle that requests would use, if one is named; else the system's or SSL_CERT_*'s; else certifi's."""
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        if bundle := os.environ.get(variable):
            try:
                is_folder = os.path.isdir(bundle)
                return ssl.create_default_context(
                    cafile=None if is_folder else bundle, capath=bundle if is_folder else None
                )
            except OSError as error:
                raise InvalidArgumentError(f"{variable} is {bundle!r}, which is no CA bundle ({error})") from None
    context = ssl.create_default_context()
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or context.cert_store_stats()["x509"]):
        context.load_verify_locations(certifi.where())
    return context
