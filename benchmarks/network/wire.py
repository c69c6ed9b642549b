"""Just enough HTTP/1.1 framing for the benchmark's own servers, at the least cost in CPU."""

import re
import socket
import threading
from collections.abc import Callable

_RECEIVE = 65536
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_CHUNKED = re.compile(rb"\r\ntransfer-encoding: *chunked", re.IGNORECASE)


class Wire:
    """A socket, and the bytes received on it but not yet used. Reads raise `EOFError` once the peer has gone."""

    def __init__(self, sock: socket.socket) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = sock
        self.pending = b""

    def head(self) -> bytes:
        """Read a message's first line and headers, with the blank line that ends them."""
        return self._through(b"\r\n\r\n")

    def some(self, limit: int) -> bytes:
        """Read between one and `limit` bytes."""
        if not self.pending:
            self.pending = self._receive(limit)
        data, self.pending = self.pending[:limit], self.pending[limit:]
        return data

    def exactly(self, size: int) -> bytes:
        pieces = []
        while size:
            pieces.append(self.some(size))
            size -= len(pieces[-1])
        return b"".join(pieces)

    def body(self, head: bytes) -> bytes:
        """Read the whole body that follows `head`."""
        length = body_length(head)
        if length is not None:
            return self.exactly(length)
        pieces = []
        while size := int(self._through(b"\r\n").partition(b";")[0], 16):
            pieces.append(self.exactly(size))
            self.exactly(2)
        self.exactly(2)
        return b"".join(pieces)

    def _through(self, mark: bytes) -> bytes:
        while (found := self.pending.find(mark)) < 0:
            self.pending += self._receive(_RECEIVE)
        return self.some(found + len(mark))

    def _receive(self, limit: int) -> bytes:
        if data := self.socket.recv(limit):
            return data
        raise EOFError


def body_length(head: bytes) -> int | None:
    """The length of the body that follows `head`, or None if it is chunked."""
    if length := _LENGTH.search(head):
        return int(length[1])
    return None if _CHUNKED.search(head) else 0


def with_length(head: bytes, length: int) -> bytes:
    """Make `head` announce a body of `length` bytes."""
    return _CHUNKED.sub(b"", _LENGTH.sub(b"", head))[:-2] + b"Content-Length: %d\r\n\r\n" % length


def listen() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=4096)


def serve(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    """From now on, give each connection to `handle` on a thread of its own."""

    def converse(sock: socket.socket) -> None:
        try:
            handle(sock)
        except (EOFError, OSError):
            pass  # Clients hang up at any point: they cancel read-ahead, and they exit.
        finally:
            sock.close()

    def accept() -> None:
        while True:
            threading.Thread(target=converse, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
