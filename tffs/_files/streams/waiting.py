"""Reading and writing a caller's stream in full, though it may be non-blocking or take only part of a write."""

from __future__ import annotations

import io
import selectors
from collections.abc import Iterator
from typing import IO, Any, Protocol

from tffs._base.cancellation import check_cancelled
from tffs._base.pool import POLL_SECONDS
from tffs._base.settings import MIB


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


def read_pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """The rest of a stream. A pause in it is not its end."""
    while True:
        piece: bytes | None
        try:
            piece = stream.read(MIB)
        except BlockingIOError:
            piece = None
        if piece is None:
            _wait(stream, selectors.EVENT_READ)
        elif piece:
            yield piece
        else:
            return


def write_fully(stream: Writable, data: bytes) -> None:
    while data:
        try:
            count = stream.write(data)
        except BlockingIOError as error:
            count = getattr(error, "characters_written", 0)
        else:
            if not isinstance(stream, io.RawIOBase):  # only a raw stream may take less than it is given
                return
        if isinstance(count, int) and count:
            data = data[count:]
        else:
            _wait(stream, selectors.EVENT_WRITE)


def _wait(stream: Any, event: int) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(stream, event)
        while not selector.select(POLL_SECONDS):
            check_cancelled()
