"""The interface of a transport, and what both share: the pool, the sockets, and the checks on a request."""

from __future__ import annotations

import encodings.idna  # noqa: F401 - else the first connection imports it, which a fork could interrupt
import errno
import os
import re
import select
import socket
import time
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import ClassVar, NamedTuple, Protocol

from tffs.errors import CancelledError, InvalidArgumentError, OpError, UnauthenticatedError
from tffs.plugin import Context
from tffs_gcs._transport.route import Route
from tffs_gcs._transport.transfer import Transfer
from tffs_gcs._transport.turn import Turn

Body = Sequence[bytes | memoryview]

LONGEST_HEAD = 64 << 10
LONGEST_DOCUMENT = 64 << 20  # a reply that is held whole; a page of a listing has 10 MiB at worst
_MOST_IDLE = 256  # connections, of one origin and about as many of all together
_LONGEST_POLL = 86400
_UNFIT = re.compile(r"[^\t -~\x80-\xff]")
_UNWATCHED = nullcontext()


class Window(NamedTuple):
    """The bytes [start, stop) that a request's Range asks for.

    Attributes:
        into: memory of that size, which the body may be received into.
        exact: the object is known to reach that far, or nearly.
    """

    start: int
    stop: int
    into: memoryview | None = None
    exact: bool = False


class Request(NamedTuple):
    method: str
    target: str
    headers: Mapping[str, str]
    body: Body | None
    window: Window | None


class Response(Protocol):
    """A reply whose headers have arrived. They go by their names in lower case."""

    status: int
    headers: dict[str, str]

    def pieces(self) -> Iterator[bytes | memoryview]:
        """The window's bytes, also if the server ignored the range. What came before a break comes before its error."""

    def read(self) -> bytes:
        """The whole body. Of an overlong error page, only the start."""

    def close(self) -> None: ...


class Connection(Protocol):
    def close(self) -> None:
        """Also done when it is dropped, so an origin that is dropped leaves nothing open."""


class _Socket(socket.socket):
    """Closes with no ResourceWarning. At exit, or in a cycle, it may be finalized before its connection."""

    __del__ = socket.socket.close


class Origin:
    """The connections to one scheme, host and port. With a `context`, requests are counted and can be interrupted."""

    longest_window: ClassVar[int | None] = None  # without `into`, for a transport that holds a body whole

    def __init__(self, route: Route, timeout: float, context: Context | None = None) -> None:
        self._idle: deque[tuple[Connection, float]] = deque()
        self.route = route
        self._timeout = timeout
        self._context = context
        self._tls_lock = Turn()  # so that one thread parses the CA bundle, and not each
        _origins.add(self)

    def request(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Body | None = None,
        timeout: float | None = None,
        window: Window | None = None,
    ) -> Response:
        """Send one request, once. No error raised here holds `target` or a header."""
        request = self.checked(Request(method, target, headers, body, window))
        return self.exchange(request, Transfer(timeout or self._timeout))

    def checked(self, request: Request) -> Request:
        """The request as it is to be sent on this route, if it is fit to be."""
        target, headers = request.target, request.headers
        if _UNFIT.search("".join(headers.values())):
            if any(name.lower() == "authorization" and _UNFIT.search(value) for name, value in headers.items()):
                raise UnauthenticatedError("the access token holds a line break or another such character; strip it")
            raise InvalidArgumentError("a request's header holds a line break or another such character; strip it")
        if not (target.isascii() and target.isprintable()) or " " in target or not target.startswith("/"):
            raise self.route.broken("the server named a URL that cannot be used")
        if self.route.proxy_headers and not self.route.secure:
            return request._replace(headers={**headers, **self.route.proxy_headers})
        return request

    def exchange(self, request: Request, transfer: Transfer) -> Response:
        raise NotImplementedError

    def watch(self, transfer: Transfer) -> AbstractContextManager[object]:
        return _UNWATCHED if self._context is None else self._context.watch(transfer)

    def count(self) -> None:
        if self._context is not None:
            self._context.count_request()

    def take(self) -> tuple[Connection, float] | None:
        """The connection that was used last, and when."""
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def take_back(self, connection: Connection) -> None:
        if len(self._idle) >= _MOST_IDLE:
            connection.close()
        else:
            self._idle.append((connection, time.monotonic()))

    def drop_idle(self, before: float = float("inf")) -> None:
        with suppress(IndexError):
            while self._idle[0][1] <= before:
                self._idle.popleft()[0].close()

    def _make_room(self) -> None:
        """Close the idle connections of the origins that connected longest ago. A program may have one per user."""
        own, kept = weakref.ref(self), 0
        _by_age[own] = _by_age.pop(own, None)
        for reference in reversed([*_by_age]):
            if (origin := reference()) is not None:
                kept += max(1, len(origin._idle))
                if kept <= _MOST_IDLE or origin is self:
                    continue
                origin.drop_idle()
            _by_age.pop(reference, None)

    def failure(self, transfer: Transfer, began: float, reason: str) -> OpError:
        """Why a request broke off. What killed its connection may have killed all that have lain idle since."""
        if transfer.cancelled:
            return cancelled()
        self.drop_idle(began)
        return self.route.stalled() if transfer.stalled else self.route.broken(reason)

    def handshake_failure(self, transfer: Transfer, reason: str | Exception) -> OpError:
        return (
            cancelled() if transfer.cancelled else self.route.unreachable("timed out" if transfer.stalled else reason)
        )

    def connect(self, transfer: Transfer) -> socket.socket:
        """A non-blocking socket to the server or its proxy. Only the lookup of the name cannot be interrupted."""
        self._make_room()
        reason: str | Exception = "the name has no address"
        try:
            addresses = socket.getaddrinfo(*(self.route.proxy or self.route.server), type=socket.SOCK_STREAM)
        except (OSError, ValueError) as error:
            addresses, reason = [], error.with_traceback(None)
        for family, _, _, _, address in addresses:
            if transfer.cancelled:
                break
            try:
                return _connected(_Socket(family), address, transfer, self._timeout)
            except OSError as error:
                reason = error.with_traceback(None)
        raise self.handshake_failure(transfer, reason)


def cancelled() -> OpError:
    return CancelledError("the request was cancelled")


def is_ready(sock: socket.socket, timeout: float, *, to_write: bool) -> bool:
    timeout = min(timeout, _LONGEST_POLL)
    if not hasattr(select, "poll"):
        return any(select.select([] if to_write else [sock], [sock] if to_write else [], [sock], timeout))
    poller = select.poll()
    poller.register(sock, select.POLLOUT if to_write else select.POLLIN)
    return bool(poller.poll(timeout * 1000))


def _connected(sock: socket.socket, address: tuple[object, ...], transfer: Transfer, timeout: float) -> socket.socket:
    try:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(BlockingIOError):
            sock.connect(address)
        transfer.attach(sock)
        try:
            ready = is_ready(sock, timeout, to_write=True)
        finally:
            transfer.detach()
        number = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) if ready else errno.ETIMEDOUT
        if number or transfer.cancelled:
            raise OSError(number, os.strerror(number))
    except BaseException:
        sock.close()
        raise
    return sock


def fields_of(pairs: list[tuple[str, str]]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, value in pairs:
        name = name.lower()
        fields[name] = f"{fields[name]}, {value.strip()}" if name in fields else value.strip()
    return fields


_origins: weakref.WeakSet[Origin] = weakref.WeakSet()
_by_age: dict[weakref.ref[Origin], None] = {}  # those that may have idle connections


def _after_fork_in_child() -> None:
    """A listing begun before the fork still has its parent's driver. On a shared connection they would swap replies."""
    for origin in list(_origins):
        origin._tls_lock = Turn()
        origin.drop_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
