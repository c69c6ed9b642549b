"""The transport on `http.client`. A body stays on the wire until it is read."""

from __future__ import annotations

import http.client
import io
import os
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, cast

from tffs.errors import OpError
from tffs_gcs._transport.handshakes import handshake
from tffs_gcs._transport.origin import (
    LONGEST_DOCUMENT,
    LONGEST_HEAD,
    Body,
    Origin,
    Request,
    Response,
    Window,
    fields_of,
    is_ready,
)
from tffs_gcs._transport.route import Certificate, Route, Trust
from tffs_gcs._transport.transfer import Transfer, watchdog

_PIECE = 1 << 20
_BUFFER = 64 << 10  # takes a small file in with its headers: each further `recv` is a wait for the GIL
_TRUSTED_IDLE_SECONDS = 0.5  # a connection that has lain longer is polled before use, in case the server closed it
_FAILURES = (OSError, http.client.HTTPException, ValueError, OverflowError)


class _Input(io.RawIOBase):
    """One reply's bytes. An error becomes their end, so that the buffer gives out those that came before it."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self.received = 0
        self.allowance = LONGEST_HEAD  # against headers, interim replies and trailers without end
        self.ended = False
        self.error: OSError | None = None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.received

    def readinto(self, buffer: Any) -> int:
        size = 0
        if not self.ended and self.allowance > 0:
            try:
                size = self._socket.recv_into(buffer)
            except OSError as error:
                self.error = error.with_traceback(None)
        self.ended = not size
        self.received += size
        self.allowance -= size
        return size


class _SecureSocket(ssl.SSLSocket):
    __del__ = ssl.SSLSocket.close  # as the plain socket of `origin` does


class _Connection:
    """Stands in for the socket, so that `http.client` cannot close it under a thread that interrupts."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.input = _Input(sock)
        self._sent: int | None = None
        self._body_start: int | None = None

    def close(self) -> None:
        self.socket.close()

    __del__ = close

    def moved(self) -> int:
        if self._sent is not None:
            return self._sent
        return 0 if self._body_start is None else self.input.received - self._body_start

    def exchange(
        self, server: tuple[str, int], method: str, target: str, headers: Mapping[str, str], body: Body | None
    ) -> http.client.HTTPResponse:
        self.input, self._sent, self._body_start = _Input(self.socket), None if body is None else 0, None
        client = http.client.HTTPConnection(*server)
        client.default_port = 443 if isinstance(self.socket, ssl.SSLSocket) else 80
        client.sock = _Borrowed(self)
        client.putrequest(method, target, skip_accept_encoding=True)
        for name, value in headers.items():
            client.putheader(name, value)
        if body is not None:
            client.putheader("Content-Length", str(sum(map(len, body))))
        client.endheaders()
        # A server may refuse a large body and hang up before its end. The refusal is still there to be read.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            for part in body or ():
                for start in range(0, len(part), _PIECE // 4):
                    self.socket.sendall(piece := memoryview(part)[start : start + _PIECE // 4])
                    self._sent = (self._sent or 0) + len(piece)
        reply = client.getresponse()
        if self.input.ended:  # which `http.client` takes for the end of the headers
            raise http.client.IncompleteRead(b"")
        self._body_start = reply.fp.tell()
        return reply

    def reason(self, error: Exception, transfer: Transfer) -> str:
        error = self.input.error or error
        transfer.stalled |= isinstance(error, TimeoutError)
        if isinstance(error, http.client.IncompleteRead | http.client.RemoteDisconnected):
            return "the server hung up"
        return error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__

    @contextmanager
    def waiting(self, transfer: Transfer) -> Iterator[None]:
        try:
            transfer.attach(self.socket, self.moved)
            timeout = None if watchdog.add(transfer) else transfer.timeout
            if self.socket.gettimeout() != timeout:
                self.socket.settimeout(timeout)
            yield
        finally:
            watchdog.discard(transfer)
            transfer.detach()


class _Borrowed:
    """What `http.client` needs of a socket."""

    def __init__(self, connection: _Connection) -> None:
        self.sendall, self._input = connection.socket.sendall, connection.input

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self._input, _BUFFER)

    def close(self) -> None:
        pass


class _Reply:
    """Reading it to its end gives the connection back."""

    def __init__(
        self,
        origin: Origin,
        connection: _Connection,
        reply: http.client.HTTPResponse,
        transfer: Transfer,
        window: Window | None,
    ) -> None:
        self._origin, self._reply, self._transfer, self._window = origin, reply, transfer, window
        self._connection: _Connection | None = connection
        self._began = time.monotonic()
        self._failure: OpError | None = None
        self.status = reply.status
        self.headers = fields_of(list(reply.headers.raw_items()))

    def pieces(self) -> Iterator[bytes | memoryview]:
        if self._window is None:
            return
        skip = self._window.start if self.status == 200 else 0
        size, given = self._window.stop - self._window.start, 0
        while skip and self._connection is not None:
            skip -= len(self._next(min(skip, _PIECE)))
        while given < size and self._connection is not None:
            into = None if self._window.into is None else self._window.into[given : given + _PIECE]
            piece = self._next(min(size - given, _PIECE), into)
            given += len(piece)
            if given == size and self.status != 200 and self._connection is not None and self._next(1):
                piece, self._failure = b"", self._origin.route.oversized("body")
            if piece:
                yield piece
            del piece, into
        if given == size and self.status == 200:
            self._failure = None
        self._end()

    def read(self) -> bytes:
        pieces, size = [], 0
        while self._connection is not None and size <= (LONGEST_DOCUMENT if self.status < 300 else _PIECE):
            pieces.append(self._next(_PIECE))
            size += len(pieces[-1])
        if size > LONGEST_DOCUMENT:
            self._failure = self._origin.route.oversized("body")
        if self._failure is not None:
            pieces.clear()
        self._end()
        return b"".join(pieces)

    def close(self) -> None:
        connection, self._connection, self._window, self._failure = self._connection, None, None, None
        if connection is not None:
            self._reply.close()
            connection.close()

    def _end(self) -> None:
        try:
            if self._failure is not None:
                raise self._failure
        finally:
            self.close()

    def _next(self, size: int, into: memoryview | None = None) -> bytes | memoryview:
        """Up to `size` bytes. At the body's end or at a break, the connection is let go."""
        connection, reply, transfer = self._connection, self._reply, self._transfer
        assert connection is not None
        connection.input.allowance = 8 * _PIECE
        piece: bytes | memoryview = b""
        reason = None
        with self._origin.watch(transfer), connection.waiting(transfer):
            try:
                if reply.chunked:  # `read` would lose the part of a chunk that came before a break
                    piece = reply.read1(size)
                    if into is not None:
                        into[: len(piece)] = piece
                        piece = into[: len(piece)]
                else:
                    piece = reply.read(size) if into is None else into[: reply.readinto(into)]
                if connection.input.ended and (reply.length or connection.input.error or not transfer.detach()):
                    raise http.client.IncompleteRead(b"")
            except _FAILURES as error:
                reason = connection.reason(error, transfer)
        if reason is not None or reply.isclosed():
            self._connection = None
            reply.close()
            if reason is not None:
                self._failure = self._origin.failure(transfer, self._began, reason)
            if reason is None and not (reply.will_close or connection.input.ended) and transfer.detach():
                self._origin.take_back(connection)
            else:
                connection.close()
        return piece


class StdlibOrigin(Origin):
    def exchange(self, request: Request, transfer: Transfer) -> Response:
        method, target, headers, body, window = request
        route = self.route
        if route.proxy is not None and not route.secure:
            target = route.name + target
        with self.watch(transfer):
            self.count()
            began, connection = time.monotonic(), self._pooled() or self._open(transfer)
            try:
                with connection.waiting(transfer):
                    reply = connection.exchange(route.server, method, target, headers, body)
                return _Reply(self, connection, reply, transfer, window)
            except BaseException as error:
                connection.close()
                if not isinstance(error, _FAILURES):
                    raise
                reason = connection.reason(error, transfer)
            del request, body, window
            # Out here, so that not even its context holds what an error quotes of a header.
            raise (
                route.oversized("header") if connection.input.allowance <= 0 else self.failure(transfer, began, reason)
            )

    def _pooled(self) -> _Connection | None:
        while idle := self.take():
            connection = cast(_Connection, idle[0])
            if time.monotonic() - idle[1] < _TRUSTED_IDLE_SECONDS or not is_ready(connection.socket, 0, to_write=False):
                return connection
            connection.close()
        return None

    def _open(self, transfer: Transfer) -> _Connection:
        route = self.route
        if route.trust is None:
            return _Connection(self.connect(transfer))
        with self._tls_lock, handshake():
            context = _context(route.trust, route.certificate, os.getpid())
        connection = _Connection(self.connect(transfer))
        try:
            if route.proxy is not None:
                _tunnel(connection, route, transfer)
            with handshake():
                connection.socket = secured = context.wrap_socket(
                    connection.socket, server_hostname=route.server[0], do_handshake_on_connect=False
                )
                with connection.waiting(transfer):
                    secured.do_handshake()
        except BaseException as error:
            connection.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise route.untrusted(error.verify_message) from None
            if isinstance(error, OpError) or not isinstance(error, _FAILURES):
                raise
            raise self.handshake_failure(transfer, connection.reason(error, transfer)) from None
        return connection


def _tunnel(connection: _Connection, route: Route, transfer: Transfer) -> None:
    host, port = route.server
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    with (
        connection.waiting(transfer),
        connection.exchange(route.server, "CONNECT", target, route.proxy_headers, None) as reply,
    ):
        if reply.status != 200:
            raise route.no_tunnel(reply.status)


@lru_cache(4)
def _context(trust: Trust, certificate: Certificate | None, pid: int) -> ssl.SSLContext:
    """For each process, since another thread may have held the store's lock at a fork."""
    context = _trusting(trust)
    context.sslsocket_class = _SecureSocket
    if certificate is not None:
        certificate.load_into(context)
    return context


def _trusting(trust: Trust) -> ssl.SSLContext:
    try:
        if trust.file is None and trust.folder is None:
            return ssl.create_default_context()
        context = ssl.create_default_context(cafile=trust.file, capath=trust.folder)
        if os.name == "nt" and not trust.exclusive:
            context.load_default_certs()
    except OSError as error:
        raise trust.unusable(error.strerror or type(error).__name__) from None
    return context
