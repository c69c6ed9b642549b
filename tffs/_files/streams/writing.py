"""Files open for writing."""

from __future__ import annotations

import atexit
import io
import sys
import threading
import warnings
from contextlib import nullcontext, suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tffs._base.pool import Task, wind_down
from tffs._base.settings import BUFFER
from tffs._files.streams.base import MODES, Raw, refuse_reentry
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
    binary = BinaryWriter(_RawWriter(writer, mode.strip("bt") + "b"))
    return binary if MODES[mode] else TextWriter(binary, mode, encoding, errors, newline)


class _RawWriter(Raw):
    """The `io` stack closes this on a drop, on an exception and after a failed flush, so its `close` only aborts."""

    closed = False  # the buffer above takes no bytes while this is set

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
        return self.writer.position

    def write(self, data: ReadableBuffer) -> int:
        before = self.writer.position
        try:
            with memoryview(data).cast("B") as view:
                self.writer.write(view)
                return len(view)
        except BaseException:
            if self.writer.position != before:  # the buffer above would send these bytes again
                self.writer.fail()
            raise

    def close(self) -> None:
        self.closed = True
        writer: Writer | None = getattr(self, "writer", None)  # Ctrl-C may have cut the constructor short
        if writer is not None and not writer.finished:
            writer.fail(wait=False)
            if not writer.inherited:
                warnings.warn(
                    f"{writer.at.url!r} was not written: its file was dropped unclosed. Call close(), or use `with`",
                    RuntimeWarning,
                    stacklevel=3,
                )


class _AllOrNothing(io.IOBase):
    def abort(self) -> None:
        raise NotImplementedError

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()


class BinaryWriter(_AllOrNothing, io.BufferedWriter):
    """The only layer that commits."""

    _program_failed = False  # it is exiting with an uncaught exception

    def __init__(self, sink: _RawWriter) -> None:
        self._sink = sink
        self._closing = threading.RLock()
        self._ended = False  # the caller knows the outcome: it has aborted, or `close` has returned or given its error
        super().__init__(sink, 2 * BUFFER)

    @property
    def version(self) -> str | None:
        """The version that `sync` or `close` last published."""
        stat = self._sink.writer.stat
        return None if stat is None else stat.version

    def tell(self) -> int:
        self._sink._check_open()
        return super().tell()

    def detach(self) -> NoReturn:
        raise io.UnsupportedOperation("what lies below this file could not publish it; use the file itself")

    def sync(self) -> None:
        """Publish what has been written so far. Later writes are appended to it."""
        self.flush()
        # The main thread only waits. If it held the writer's lock, a second thread's write could wait for that inside
        # the buffer, and a signal handler's write would wait for the second thread.
        writer = self._sink.writer
        task = Task(writer.sync)
        try:
            task.join()
        except BaseException as error:
            writer.fail(wait=False)
            wind_down([task], error)
            raise
        task.result()

    def abort(self) -> None:
        """Close the file, and discard what has not been published."""
        self._ended = self._sink.closed = True
        self._sink.writer.abort()

    def close(self) -> None:
        """Publish everything."""
        refuse_reentry(self)
        writer = self._sink.writer
        with nullcontext() if writer.inherited else self._closing:
            if self._ended:
                return
            try:
                if not writer.finished:
                    self._drain()
                writer.commit()
                self._ended = True
            except Exception:
                self.abort()
                raise
            except BaseException:
                self._sink.closed = True
                writer.fail()
                raise

    def __del__(self) -> None:
        if hasattr(self, "_sink"):  # Ctrl-C may have cut the constructor short
            self._sink.close()

    def _dealloc_warn(self, wrapper: object) -> None:
        """Called by an `io` wrapper that was dropped, just before it closes this file."""
        if self._program_failed:
            self._sink.close()
            self._ended = True

    def _drain(self) -> None:
        """Empty the buffer and shut it, though other threads may be writing to it."""
        sink = self._sink
        while not sink.closed:
            self.flush()
            sink.closed = True
            with suppress(ValueError):
                super().write(b"")  # waits for a write that is under way
            sink.closed = super().tell() == sink.writer.position


class TextWriter(_AllOrNothing, io.TextIOWrapper):
    """It holds no text back: threads would garble that, and an interrupt or `buffer.close()` would lose it."""

    def __init__(
        self, binary: BinaryWriter, mode: str, encoding: str | None, errors: str | None, newline: str | None
    ) -> None:
        # Only a stream that says it is seekable gets a byte order mark at its start, and none when it is appended to.
        binary._sink.admits_position = True
        super().__init__(binary, encoding, errors, newline, write_through=True)
        binary._sink.admits_position = False
        self.mode = mode  # type: ignore[misc]

    @property
    def version(self) -> str | None:
        """The version that `sync` or `close` last published."""
        return self._binary.version

    @property
    def _binary(self) -> BinaryWriter:
        if self.buffer is None:
            raise ValueError("its buffer has been detached; use that")
        return cast("BinaryWriter", self.buffer)

    def seekable(self) -> bool:
        return False

    def reconfigure(self, **settings: Any) -> None:
        super().reconfigure(**{**settings, "write_through": True})

    def sync(self) -> None:
        """Publish what has been written so far. Later writes are appended to it."""
        self._binary.sync()

    def abort(self) -> None:
        """Close the file, and discard what has not been published."""
        self._binary.abort()

    def close(self) -> None:
        """Publish everything."""
        self._binary.close()

    def __del__(self) -> None:
        """Not `close`. The buffer, when it is dropped too, publishes nothing and warns."""


@atexit.register
def _note_failure() -> None:
    BinaryWriter._program_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
