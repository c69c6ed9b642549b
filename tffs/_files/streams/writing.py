"""Files open for writing."""

from __future__ import annotations

import io
import warnings
from types import TracebackType
from typing import TYPE_CHECKING

from tffs._base.settings import BUFFER
from tffs._files.streams.base import MODES, Raw
from tffs._files.writer import Writer, refuse_existing
from tffs._mounts import Location
from tffs.plugin import CreateOptions

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def open_writer(
    at: Location, mode: str, options: CreateOptions, encoding: str | None, errors: str | None, newline: str | None
) -> BinaryWriter | TextWriter:
    writer = Writer(at, options, append="a" in mode)
    if "x" in mode:
        try:
            refuse_existing(at)
        except BaseException:
            writer.abort()
            raise
    sink = _RawWriter(writer, mode.strip("bt") + "b")
    return BinaryWriter(sink) if MODES[mode] else TextWriter(sink, mode, encoding, errors, newline)


class _RawWriter(Raw):
    """The `io` stack closes this on a drop, on an exception and after a failed flush, so its `close` only aborts."""

    def __init__(self, writer: Writer, mode: str) -> None:
        self.writer = writer
        self.name = writer.at.url
        self.mode = mode
        self.admits_position = False

    def writable(self) -> bool:
        self._check_open()
        return True

    def seekable(self) -> bool:
        return self.admits_position

    def tell(self) -> int:
        self._check_open()
        return self.writer.position

    def write(self, data: ReadableBuffer) -> int:
        self._check_open()
        with memoryview(data).cast("B") as view:
            self.writer.write(view)
            return len(view)

    def commit(self) -> None:
        super().close()  # first, so that the buffer above takes no more bytes from other threads
        self.writer.commit()

    def close(self) -> None:
        super().close()
        if not self.writer.finished:
            self.writer.abort(wait=False)
            if not self.writer.inherited:
                warnings.warn(
                    f"{self.name!r} was not written: its file was dropped unclosed. Call close(), or use `with`",
                    RuntimeWarning,
                    stacklevel=3,
                )


class _Committing(io.IOBase):
    """The outermost object of a writer, and the only one that commits."""

    _sink: _RawWriter

    @property
    def version(self) -> str | None:
        """The version that `sync` or `close` last published."""
        stat = self._sink.writer.stat
        return None if stat is None else stat.version

    def sync(self) -> None:
        """Publish what has been written so far. Later writes are appended to it."""
        self.flush()
        self._sink.writer.sync()

    def abort(self) -> None:
        """Close the file, and discard what has not been published."""
        try:
            self._sink.writer.abort()
        finally:
            self._sink.close()

    def close(self) -> None:
        """Publish everything."""
        if not self._sink.closed:
            try:
                self.flush()
                self._sink.commit()
            finally:
                self.abort()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()

    def __del__(self) -> None:
        self._sink.close()


class BinaryWriter(_Committing, io.BufferedWriter):
    def __init__(self, sink: _RawWriter) -> None:
        self._sink = sink
        io.BufferedWriter.__init__(self, sink, 2 * BUFFER)


class TextWriter(_Committing, io.TextIOWrapper):
    def __init__(
        self, sink: _RawWriter, mode: str, encoding: str | None, errors: str | None, newline: str | None
    ) -> None:
        self._sink = sink
        # Only a stream that says it is seekable gets a byte order mark at its start, and none when it is appended to.
        sink.admits_position = True
        io.TextIOWrapper.__init__(self, io.BufferedWriter(sink, 2 * BUFFER), encoding, errors, newline)
        sink.admits_position = False
        self.mode = mode  # type: ignore[misc]

    def seekable(self) -> bool:
        return False
