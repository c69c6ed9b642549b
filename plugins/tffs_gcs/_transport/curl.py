"""The transport on libcurl. A request is one call, and its reply is whole in memory when that returns."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import cast

from tffs.errors import OpError, ResourceExhaustedError
from tffs_gcs._transport import libcurl
from tffs_gcs._transport.handshakes import handshake
from tffs_gcs._transport.origin import LONGEST_DOCUMENT, LONGEST_HEAD, Origin, Request, Response, Window, fields_of
from tffs_gcs._transport.route import Trust
from tffs_gcs._transport.transfer import Transfer, watchdog

_SMALL = 64 << 10  # a smaller window might not hold an error's message
_GUESS = 1 << 20  # up to this size, a window that may be mostly past the end gets memory only as bytes arrive
_DAY = 86400
_ANYWHERE = b"127.0.0.1"  # spares libcurl a lookup; it is handed a socket that is connected already
_OPTIONS: dict[int, int | bytes] = {
    libcurl.NOSIGNAL: 1,
    libcurl.HTTP_VERSION: 2,  # 1.1, since HTTP/2 would put all ranges on one connection
    libcurl.SSLVERSION: 6,  # TLS 1.2 or later
    libcurl.PROTOCOLS: 3,  # HTTP and HTTPS, whatever URL a credentials file names
    libcurl.PATH_AS_IS: 1,
    libcurl.MAXCONNECTS: 1,
    libcurl.MAXAGE_CONN: _DAY,
    libcurl.BUFFERSIZE: 256 << 10,
    libcurl.SUPPRESS_CONNECT_HEADERS: 1,
    libcurl.NOPROXY: b"",  # the route has decided, so libcurl reads no variable
    libcurl.CAINFO: 0,
    libcurl.CAPATH: b"/dev/null",  # with neither, each connection would parse the system's bundle for nothing
}
_HABITS = [b"Accept:", b"Expect:"]  # takes out these headers of libcurl's own
_OVERFLOWS = libcurl.WRITE_ERROR, libcurl.FILESIZE_EXCEEDED, libcurl.TOO_LARGE
_STATUS = re.compile(r"HTTP/1\.\d +(\d{3})\b")
_FIELD = re.compile(r"\n([^:\n]+):([^\r\n]*)")
_BLANK_LINE = re.compile(r"\n\r?\n")


class Connection(libcurl.Handle):
    headers: Mapping[str, str] | None = None  # those that are set
    patience: int | None = None  # the limit that libcurl itself has on a stall
    was_used = False


class Reply:
    __slots__ = ("data", "failure", "headers", "overflowed", "status")

    def __init__(self, status: int, headers: dict[str, str], data: bytes | memoryview) -> None:
        self.status, self.headers, self.data = status, headers, data
        self.failure: OpError | None = None
        self.overflowed = False

    def pieces(self) -> Iterator[bytes | memoryview]:
        if self.data:
            yield self._take()
        self._end()

    def read(self) -> bytes:
        if self.failure is not None:
            self._end()
        return bytes(self._take())

    def close(self) -> None:
        self.data, self.failure = b"", None

    def _take(self) -> bytes | memoryview:
        data, self.data = self.data, b""
        return data

    def _end(self) -> None:
        try:
            if self.failure is not None:
                raise self.failure
        finally:
            self.close()  # the error's traceback leads here


class CurlOrigin(Origin):
    longest_window = 32 << 20
    _files_are_small = True  # as the last one was; a stream that grows large is copied several times

    def exchange(self, request: Request, transfer: Transfer) -> Response:
        return self.fitted(self._send(request, transfer), request, transfer)

    def fitted(self, reply: Reply, request: Request, transfer: Transfer) -> Response:
        """The reply with no more than the range that was asked for."""
        window = request.window
        if window is not None and reply.status == 200:  # the server ignored the range
            if reply.overflowed and len(reply.data) < window.stop:
                reply.close()
                headers = {name: value for name, value in request.headers.items() if name != "Range"}
                reply = self._send(request._replace(headers=headers), Transfer(transfer.timeout), window.start)
                if reply.status == 206:
                    reply.close()
                    raise self.route.broken("the server sent a range that was not asked for")
            elif window.start or len(reply.data) > window.stop:
                reply.data = bytes(reply.data[window.start : window.stop])
            if len(reply.data) == window.stop - window.start:
                reply.failure, reply.overflowed = None, False
        if reply.status < 300 and (reply.overflowed or (window and len(reply.data) > window.stop - window.start)):
            reply.data, reply.failure = b"", self.route.oversized("body")
        return reply

    def _send(self, request: Request, transfer: Transfer, skip: int | None = None) -> Reply:
        with self.watch(transfer):
            self.count()
            reply = None
            while reply is None:
                began, idle = time.monotonic(), self.take()
                connection = self._open(transfer) if idle is None else cast("Connection", idle[0])
                memory = None
                try:
                    try:
                        memory = self.prepare(connection, request, transfer, skip)
                        code = connection.perform()
                    finally:
                        data = self.collect(connection, request, transfer, memory)
                except BaseException:
                    connection.close()
                    raise
                reply = self.conclude(connection, code, data, transfer, began, was_idle=idle is not None)
                del data, memory
            if isinstance(reply, Reply):
                return reply
            try:
                raise reply
            finally:
                del reply, request

    def conclude(
        self,
        connection: Connection,
        code: int,
        data: bytes | memoryview,
        transfer: Transfer,
        began: float,
        *,
        was_idle: bool,
    ) -> Reply | OpError | None:
        """Keep or close the connection. None means that the server had closed it, and nothing was sent."""
        reusable, stopped = False, transfer.cancelled or transfer.stalled
        try:
            if was_idle and code and not stopped and not connection.number(libcurl.REQUEST_SIZE):
                return None
            reply = self._reply(connection, code, data, transfer, began)
            reusable = isinstance(reply, Reply) and not (code or stopped) and connection.is_connected()
            return reply
        finally:
            if reusable:
                connection.was_used = True
                self.take_back(connection)
            else:
                connection.close()

    def _open(self, transfer: Transfer) -> Connection:
        route, authorities = self.route, None
        if route.trust is not None:
            with self._tls_lock, handshake():
                authorities = _authorities(route.trust, os.getpid())
        connection = Connection(self.connect(transfer), authorities, LONGEST_HEAD)
        for option, value in _OPTIONS.items():
            connection.set(option, value)
        if route.certificate is not None:
            connection.present(*route.certificate)
        connection.set(libcurl.PROXY, b"" if route.proxy is None else b"http://" + _ANYWHERE)
        if route.proxy is None:
            connection.set_list(libcurl.CONNECT_TO, [b"::" + _ANYWHERE + b":"])
        elif route.secure:
            connection.set_list(libcurl.PROXYHEADER, _lines(route.proxy_headers))
        return connection

    def prepare(
        self, connection: Connection, request: Request, transfer: Transfer, skip: int | None
    ) -> bytes | memoryview | None:
        """Set a request up, and give the memory for its body unless that is to grow. `collect` must follow."""
        method, target, headers, body, window = request
        connection.set(libcurl.URL, (self.route.name + target).encode())
        connection.set(libcurl.CUSTOMREQUEST, method.encode())
        if headers != connection.headers:
            connection.set_list(libcurl.HTTPHEADER, _lines(headers) + _HABITS)
            connection.headers = dict(headers)
        content = None if body is None else body[0] if len(body) == 1 else b"".join(body)
        connection.set(libcurl.UPLOAD_BUFFERSIZE, 512 << 10 if content and len(content) > _GUESS else 16 << 10)
        connection.send_from(content)
        size = 0 if window is None else window.stop - window.start
        memory: bytes | memoryview | None = None
        if window is None:
            connection.receive_growing(LONGEST_DOCUMENT)
        elif skip is None and (size < _SMALL or (_is_a_guess(window) and self._files_are_small)):
            connection.receive_growing(_GUESS)
        elif window.into is None:
            memory = connection.receive_fresh(size, skip)
        else:
            connection.receive_into(memory := window.into, skip)
        transfer.attach(connection.socket, connection.moved)
        patience = 0 if watchdog.add(transfer) else math.ceil(min(transfer.timeout, _DAY))
        if patience != connection.patience:
            connection.set(libcurl.LOW_SPEED_LIMIT, 100 if patience else 0)
            connection.set(libcurl.LOW_SPEED_TIME, patience)
            connection.set(libcurl.CONNECTTIMEOUT, patience or _DAY)
            connection.patience = patience
        return memory

    def collect(
        self, connection: Connection, request: Request, transfer: Transfer, memory: bytes | memoryview | None
    ) -> bytes | memoryview:
        """Let go of the request, and give what has arrived of its body."""
        watchdog.discard(transfer)
        transfer.detach()
        received, grown = connection.finish()
        if _is_a_guess(request.window):
            self._files_are_small = received <= _GUESS // 4
        return grown if memory is None else memory[:received]

    def _reply(
        self, connection: Connection, code: int, data: bytes | memoryview, transfer: Transfer, began: float
    ) -> Reply | OpError:
        transfer.stalled |= code == libcurl.TIMED_OUT
        head = _final_head(connection.head())
        if head is None:
            refusal = _unread_refusal(connection) if code == libcurl.SEND_ERROR and not self.route.secure else None
            return refusal or self._no_reply(connection, code, transfer, began)
        reply = Reply(*head, data)
        if code in _OVERFLOWS:
            reply.overflowed = True
        # A body that ends with its connection looks whole when the socket is shut.
        elif code or ((transfer.cancelled or transfer.stalled) and "content-length" not in reply.headers):
            reply.failure = self.failure(transfer, began, _reason(connection, code))
        return reply

    def _no_reply(self, connection: Connection, code: int, transfer: Transfer, began: float) -> OpError:
        if code in _OVERFLOWS:
            return self.route.oversized("header")
        if code == libcurl.UNTRUSTED and not (transfer.cancelled or transfer.stalled):
            result = connection.number(libcurl.VERIFY_RESULT)  # 0 or 1 if the chain is good and the name is not
            return self.route.untrusted(libcurl.verify_error(result).decode() if result > 1 else "host name mismatch")
        tunnel = connection.number(libcurl.CONNECT_CODE)
        if tunnel >= 300:
            return self.route.no_tunnel(tunnel)
        if connection.number(libcurl.REQUEST_SIZE) and not (self.route.proxy and self._is_unsent(connection)):
            return self.failure(transfer, began, _reason(connection, code))
        if code == libcurl.OUT_OF_MEMORY:
            return ResourceExhaustedError("libcurl ran out of memory or file descriptors. Raise `ulimit -n`")
        return self.handshake_failure(transfer, _reason(connection, code))

    def _is_unsent(self, connection: Connection) -> bool:
        """Whether all that was sent is the request for a tunnel."""
        return self.route.secure and not connection.number(libcurl.HANDSHAKE_TIME) and not connection.was_used


def _is_a_guess(window: Window | None) -> bool:
    """Whether it is a file's first range, most of which may lie past the end."""
    return window is not None and not (window.exact or window.into) and _SMALL <= window.stop - window.start <= _GUESS


def _unread_refusal(connection: Connection) -> Reply | None:
    """A server may refuse a large body and hang up before its end. If sending fails first, libcurl reads no reply."""
    try:
        text = connection.head() + connection.socket.recv(LONGEST_HEAD).decode("latin-1")
    except OSError:
        return None
    if (head := _final_head(text)) is None or head[0] < 400:
        return None
    body = "" if "transfer-encoding" in head[1] else _BLANK_LINE.split(text, maxsplit=1)[1]
    return Reply(*head, body.encode("latin-1"))


def _reason(connection: Connection, code: int) -> str:
    if code in (0, libcurl.COULDNT_CONNECT):  # the second is libcurl's wish to send the request again
        return "the server hung up"
    number = connection.number(libcurl.OS_ERRNO)
    return os.strerror(number) if number else str(libcurl.strerror(code).decode())


def _lines(headers: Mapping[str, str]) -> list[bytes]:
    return [(f"{name}: {value}" if value else f"{name};").encode("latin-1") for name, value in headers.items()]


def _final_head(text: str) -> tuple[int, dict[str, str]] | None:
    """The status and headers that follow any interim replies, if they arrived whole."""
    start = 0
    while (status := _STATUS.match(text, start)) and (end := _BLANK_LINE.search(text, start)):
        if int(status[1]) >= 200:
            return int(status[1]), fields_of(_FIELD.findall(text, start, end.start()))
        start = end.end()
    return None


@lru_cache(4)
def _authorities(trust: Trust, pid: int) -> libcurl.Authorities:
    """For each process, since another thread may have held the store's lock at a fork."""
    try:
        return libcurl.Authorities(trust.file, trust.folder)
    except ValueError:
        raise trust.unusable("it is missing, or holds no certificate") from None
