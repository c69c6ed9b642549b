"""Just enough HTTP/1.1 for the mocks: cheap for each request, and with every byte under the caller's control."""

import contextlib
import itertools
import json
import os
import socket
import ssl
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from http.client import responses
from typing import BinaryIO
from urllib.parse import parse_qsl, urlsplit

_ONE_SEND = 64 * 1024
_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
_connection_ids = itertools.count(1)


class Headers(dict):
    """Header values under lower-case names, found under any spelling."""

    def __init__(self, items=()):
        super().__init__((name.lower(), str(value)) for name, value in dict(items).items())

    def __getitem__(self, name):
        return super().__getitem__(name.lower())

    def __setitem__(self, name, value):
        super().__setitem__(name.lower(), str(value))

    def __contains__(self, name):
        return super().__contains__(name.lower())

    def get(self, name, default=None):
        return super().get(name.lower(), default)


@dataclass
class Request:
    method: str
    target: str
    headers: Headers
    body: bytes = field(default=b"", repr=False)
    scheme: str = "http"

    @cached_property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @cached_property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.headers.get('host')}"


@dataclass
class Reply:
    status: int
    body: bytes = field(default=b"", repr=False)
    headers: Headers = field(default_factory=Headers)
    chunked: bool = False

    def json(self):
        return json.loads(self.body)

    def head(self) -> bytes:
        """Give all that precedes the body on the wire."""
        lines = [f"HTTP/1.1 {self.status} {responses.get(self.status, 'Status')}"]
        lines += [f"{name.title()}: {value}" for name, value in _end_to_end(self.headers)]
        if self.chunked and self.body:
            lines.append(f"Transfer-Encoding: chunked\r\n\r\n{len(self.body):x}")
        else:
            lines.append(f"Content-Length: {len(self.body) or self.headers.get('content-length', 0)}\r\n")
        return ("\r\n".join(lines) + "\r\n").encode("latin-1", "replace")

    def tail(self) -> bytes:
        return b"\r\n0\r\n\r\n" if self.chunked and self.body else b""


def json_reply(value, status: int = 200) -> Reply:
    return Reply(status, json.dumps(value).encode(), Headers({"content-type": "application/json; charset=UTF-8"}))


class Connection:
    """One accepted connection."""

    def __init__(self, sock: socket.socket):
        self.id = next(_connection_ids)
        self.socket = sock
        self.open = True

    def send(self, *pieces: bytes) -> None:
        _send(self.socket, pieces)

    def reply(self, reply: Reply) -> None:
        self.send(reply.head(), reply.body, reply.tail())

    def close(self) -> None:
        """End in good order once the handler returns."""
        self.open = False

    def reset(self) -> None:
        """End with a TCP reset once the handler returns."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.open = False


class Listener:
    """A loopback server that calls `handle` for each request, on one thread for each connection."""

    def __init__(
        self, handle: Callable[[Request, Connection], None], *, port: int = 0, tls: ssl.SSLContext | None = None
    ):
        self._handle = handle
        self._tls = tls
        self._scheme = "https" if tls else "http"
        self._accepted: set[socket.socket] = set()
        self._closed = False
        self._socket = socket.create_server(("127.0.0.1", port), backlog=512)
        _sockets.add(self._socket)
        self.port = self._socket.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.endpoint = f"{self._scheme}://{self.address}"
        threading.Thread(target=self._accept, name="mock-accept", daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self) -> None:
        self._closed = True
        for sock in [self._socket, *self._accepted.copy()]:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self) -> None:
        while not self._closed:
            # RuntimeError: no thread can start while the interpreter exits.
            with contextlib.suppress(OSError, RuntimeError):
                sock, _ = self._socket.accept()
                _sockets.add(sock)
                threading.Thread(target=self._serve, args=(sock,), name="mock-connection", daemon=True).start()

    def _serve(self, sock: socket.socket) -> None:
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                sock = self._tls.wrap_socket(sock, server_side=True)
                _sockets.add(sock)
            self._accepted.add(sock)
            connection = Connection(sock)
            with sock.makefile("rb") as stream:
                while connection.open and not self._closed:
                    line, headers = read_head(stream)
                    method, target, _ = line.split(" ")
                    if headers.get("expect") == "100-continue":
                        connection.send(b"HTTP/1.1 100 Continue\r\n\r\n")
                    self._handle(
                        Request(method, target, headers, _read_body(stream, headers), self._scheme), connection
                    )
                    if headers.get("connection", "").lower() == "close":
                        connection.close()
        except OSError:
            pass  # The client hung up, as clients may at any moment.
        finally:
            self._accepted.discard(sock)
            sock.close()


class Client:
    """Sends requests to one plain HTTP server, from any thread, over connections that it keeps."""

    def __init__(self, endpoint: str):
        self._url = urlsplit(endpoint)
        self._idle: list[tuple[socket.socket, BinaryIO]] = []

    def send(self, method: str, target: str, headers=(), *body: bytes) -> Reply:
        """Send the pieces of `body` without joining them, and read the whole reply."""
        fields = Headers({"host": self._url.netloc, **Headers(headers)})
        lines = [f"{method} {target} HTTP/1.1", f"Content-Length: {sum(map(len, body))}"]
        lines += [f"{name}: {value}" for name, value in _end_to_end(fields)]
        sock, stream = self._connection()
        try:
            _send(sock, ["\r\n".join([*lines, "", ""]).encode("latin-1", "replace"), *body])
            line, fields = read_head(stream)
            status = int(line.split(" ")[1])
            reply = Reply(
                status, b"" if method == "HEAD" or status in (204, 304) else _read_body(stream, fields), fields
            )
        except BaseException:
            stream.close()
            sock.close()
            raise
        if status == 416:  # The emulator hangs up after this reply without saying so.
            stream.close()
            sock.close()
        else:
            self._idle.append((sock, stream))
        return reply

    def close(self) -> None:
        while self._idle:
            for part in self._idle.pop():
                part.close()

    def _connection(self) -> tuple[socket.socket, BinaryIO]:
        with contextlib.suppress(IndexError):
            while True:
                sock, stream = self._idle.pop()
                if _is_quiet(sock):
                    return sock, stream
                stream.close()
                sock.close()
        sock = connect(self._url.hostname, self._url.port or 80)
        return sock, sock.makefile("rb")


def connect(host: str, port: int) -> socket.socket:
    sock = socket.create_connection((host, port), timeout=None)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    _sockets.add(sock)
    return sock


def read_head(stream: BinaryIO) -> tuple[str, Headers]:
    """Read a message's first line and its headers."""
    first = stream.readline()
    if not first.endswith(b"\n"):
        raise ConnectionError("the peer hung up")
    return first.decode("latin-1").strip(), read_headers(stream)


def read_headers(stream: BinaryIO) -> Headers:
    headers = Headers()
    while line := stream.readline().strip():
        name, _, value = line.decode("latin-1").partition(":")
        headers[name] = value.strip()
    return headers


def _read_body(stream: BinaryIO, headers: Headers) -> bytes:
    if headers.get("transfer-encoding") != "chunked":
        return _read_exactly(stream, int(headers.get("content-length") or 0))
    pieces = []
    while True:
        line = stream.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the body broke off")
        if (size := int(line.partition(b";")[0], 16)) == 0:
            read_headers(stream)
            return b"".join(pieces)
        pieces.append(_read_exactly(stream, size))
        _read_exactly(stream, 2)


def _read_exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise ConnectionError("the body broke off")
    return data


def _send(sock: socket.socket, pieces: Sequence[bytes]) -> None:
    for piece in [b"".join(pieces)] if sum(map(len, pieces)) <= _ONE_SEND else pieces:
        sock.sendall(piece)


def _end_to_end(headers: Headers) -> list[tuple[str, str]]:
    framing = ("connection", "content-length", "expect", "transfer-encoding")
    return [(name, value) for name, value in headers.items() if name not in framing]


def _is_quiet(sock: socket.socket) -> bool:
    """Tell whether an idle connection can be used again: one that the peer has closed is readable."""
    try:
        sock.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _drop_inherited_sockets() -> None:
    # A copy in a forked child would keep a connection open after the parent has cut or reset it.
    for sock in list(_sockets):
        if (descriptor := sock.detach()) >= 0:
            os.close(descriptor)


os.register_at_fork(after_in_child=_drop_inherited_sockets)
