"""What an author may tell the kit about the store, or do to it, without the driver."""

from __future__ import annotations

import socket
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from errno import ECONNREFUSED
from typing import Any, NoReturn

import pytest


class Hooks:
    """All are optional, except `put` for a read-only driver. A rule whose hook is missing is skipped.

    Attributes:
        many_files: how many files the longest listing has. Choose more than two of the store's pages. By default it
            is 1,100, and up to 10,100 in a store that takes them within seconds.
        large_file_size: the bytes of the largest file. Choose more than any size at which the driver changes its way.
        other_store_settings: settings that point the driver at another store, which need not exist.
    """

    many_files: int | None = None
    large_file_size: int = (65 << 20) + 77
    other_store_settings: Mapping[str, Any] | None = None

    def put(self, url: str, data: bytes) -> None:
        """Place a file in the store without the driver, with its parents, replacing any that is there.

        Only the tests of a read-only driver have to override this.
        """
        raise NotImplementedError

    def put_link(self, url: str, target: str) -> None:
        """Make a symbolic link to `target`, a name in the same directory that need not exist."""
        _skip("put_link")

    def store_refuses(self, url: str) -> AbstractContextManager[object]:
        """A block in which the store denies every request for something under this directory, as with HTTP 403."""
        _skip("store_refuses")

    def store_fails(self, url: str) -> AbstractContextManager[object]:
        """A block in which every such request fails for the time being, as with HTTP 503.

        By default Python's sockets make no new connection in it, which shows nothing of a driver that uses none.
        """
        return _no_connections()

    def store_stalls(self, url: str) -> AbstractContextManager[object]:
        """A block in which the store takes every such request, and answers none before the block ends."""
        _skip("store_stalls")


def _skip(hook: str) -> NoReturn:
    pytest.skip(f"the test class has no {hook}")


@contextmanager
def _no_connections() -> Iterator[None]:
    def refuse(*_: object) -> NoReturn:
        raise ConnectionRefusedError(ECONNREFUSED, "Connection refused")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", refuse)
        patch.setattr(socket.socket, "connect_ex", lambda *_: ECONNREFUSED)
        yield
