"""Many requests at once from one thread, on connections that are open already.

With a thread for each request, a small file costs twice the CPU: a hundred threads queue for the GIL, and each finds
the processor's caches cold.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, cast

from tffs.errors import OpError
from tffs_gcs._transport import libcurl
from tffs_gcs._transport.curl import Connection, CurlOrigin, Reply
from tffs_gcs._transport.origin import Request, Response
from tffs_gcs._transport.transfer import Transfer

_ROUND_SECONDS = 0.002  # libcurl visits every request in each round, so rounds should not be short


class _Exchange(NamedTuple):
    connection: Connection
    request: Request
    transfer: Transfer
    memory: bytes | memoryview | None
    began: float


class Batch:
    """For one thread."""

    def __init__(self, origin: CurlOrigin, timeout: float) -> None:
        self._origin, self._timeout = origin, timeout
        self._multi = libcurl.Multi()
        self._exchanges: dict[libcurl.Handle, _Exchange] = {}
        self._last_round = 0.0

    def begin(self, request: Request) -> Transfer | None:
        """None if no connection is free."""
        origin, request = self._origin, self._origin.checked(request)
        if (idle := origin.take()) is None:
            return None
        connection, transfer = cast("Connection", idle[0]), Transfer(self._timeout)
        try:
            memory = origin.prepare(connection, request, transfer, None)
            self._multi.add(connection)
        except BaseException:
            origin.collect(connection, request, transfer, None)
            connection.close()
            raise
        self._exchanges[connection] = _Exchange(connection, request, transfer, memory, time.monotonic())
        return transfer

    def ended(self, seconds: float) -> Iterator[tuple[Transfer, bool, Callable[[], Response]]]:
        """Each request that has ended, whether with a whole range, and what gives its reply. That may send it again."""
        if seconds and (pause := self._last_round + _ROUND_SECONDS - time.monotonic()) > 0:
            time.sleep(pause)
        self._last_round = time.monotonic()
        for handle, code in self._multi.run(seconds):
            connection, request, transfer, memory, began = self._exchanges.pop(handle)
            data = self._origin.collect(connection, request, transfer, memory)
            reply = self._origin.conclude(connection, code, data, transfer, began, was_idle=True)
            is_whole = isinstance(reply, Reply) and reply.status == 206 and not code
            yield transfer, is_whole, partial(self._response, request, transfer, reply)

    def close(self) -> None:
        while self._exchanges:
            connection, request, transfer, _, _ = self._exchanges.popitem()[1]
            self._multi.remove(connection)
            self._origin.collect(connection, request, transfer, None)
            connection.close()
        self._multi.close()

    def _response(self, request: Request, transfer: Transfer, reply: Reply | OpError | None) -> Response:
        if isinstance(reply, OpError):
            raise reply
        if reply is None:
            return self._origin.exchange(request, transfer)
        return self._origin.fitted(reply, request, transfer)
