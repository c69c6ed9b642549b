"""The writing side of a GFile: `flush` publishes, and so does being dropped."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from typing import IO

from tffs import _api
from tffs._files.copy import to_stream
from tffs._files.streams.base import refuse_reentry
from tffs._files.streams.waiting import read_pieces
from tffs._files.streams.writing import BinaryWriter
from tffs.errors import AbortedError, UnimplementedError

_COLLECTOR_WAIT = 2.0  # seconds


class Output:
    """Holds no reference to its GFile, so that it outlives one that the garbage collector takes."""

    def __init__(self, url: str, mode: str) -> None:
        self._url = url
        self._pid = os.getpid()
        self._closing = False
        self._file: IO[bytes] = _api.open(url, mode)
        self._published: tuple[str | None, int] | None = None  # version and size, while a flush has `_file` closed

    def file(self) -> IO[bytes]:
        """The file to write to, until the next `publish`."""
        if self._published is not None:
            rewrite = _api.open(self._url, "wb")
            try:
                with _api.open(self._url, "rb", if_version=self._published[0]) as old:
                    to_stream(read_pieces(old), rewrite)
            except BaseException:
                rewrite.abort()
                raise
            self._file, self._published = rewrite, None
        return self._file

    def refuse_reentry(self) -> None:
        refuse_reentry(self._file)

    def tell(self) -> int:
        return self._file.tell() if self._published is None else self._published[1]

    def publish(self) -> None:
        if self._published is not None:
            return
        if not isinstance(self._file, BinaryWriter):
            self._file.flush()
            return
        try:
            self._file.sync()
        except UnimplementedError:  # the store cannot append, so a later write starts again from what it holds
            size = self._file.tell()
            self._file.close()
            self._published = self._file.version, size

    def close(self) -> None:
        self._closing = True
        self._file.close()

    def close_dropped(self) -> None:
        if self._pid != os.getpid():
            return
        if not self._closing:
            self.close()
            return
        with suppress(AbortedError):  # an earlier `close` was interrupted, and has raised already
            self.close()

    def close_collected(self) -> None:
        """At exit, or from the cycle collector, which may have interrupted the upload of this file's last chunk."""
        if not threading.main_thread().is_alive():
            self.close_dropped()
            return
        thread = threading.Thread(target=self.close_dropped, name="tffs-gfile-close", daemon=False)
        try:
            thread.start()
        except RuntimeError:  # the system allows no more threads
            self.close_dropped()
        else:
            thread.join(_COLLECTOR_WAIT)
