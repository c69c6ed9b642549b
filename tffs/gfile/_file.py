"""TensorFlow's file object, over one binary reader and one binary writer that are opened on first use."""

from __future__ import annotations

import io
import operator
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import wraps
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar

from tffs import _api
from tffs._files import directories
from tffs._files.streams.base import refuse_reentry
from tffs._files.streams.reading import BinaryReader
from tffs.errors import (
    AbortedError,
    InvalidArgumentError,
    OpError,
    OutOfRangeError,
    PermissionDeniedError,
    UnimplementedError,
)
from tffs.gfile._names import Name, resolved, spelled
from tffs.gfile._output import Output

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_T = TypeVar("_T")


def _in_turn(method: Callable[[GFile], _T]) -> Callable[[GFile], _T]:
    @wraps(method)
    def call(self: GFile) -> _T:
        refuse_reentry(self._reader)
        if self._output is not None:
            self._output.refuse_reentry()
        with self._turn:
            return method(self)

    return call


class GFile:
    """A file in mode `r`, `w` or `a`, with or without `+` and `b`.

    Opening does no I/O, so errors and truncation wait for the first use or for `close`. Text is UTF-8, and counts and
    offsets are in bytes. What was written is published by `flush`, by `close`, by leaving a `with` block in any way,
    and by dropping the file.
    """

    # At most one of the two is set, so a read or a write that finds its own needs no other check.
    _reader: io.BufferedReader | None = None
    _writer: IO[bytes] | None = None
    _output: Output | None = None

    def __init__(self, name: Name, mode: str = "r") -> None:
        self._name, self._mode, self._path = name, mode, spelled(name)
        self._binary, self._access = "b" in mode, mode.replace("b", "")
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            raise InvalidArgumentError(f"invalid mode {mode!r}; use r, w or a, with or without + and b", self._path)
        self._closed = False
        self._untouched = self._access[0] != "r"  # `close` has yet to create or truncate it
        self._writing = not self.readable()  # whose position `tell` gives
        self._position = 0  # the reader's, while there is none
        self._length = 0  # the reader is known to have this many bytes
        self._sought = False
        self._turn = threading.RLock()  # for opening, publishing and closing; reads and writes need none

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_turn"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _turn=threading.RLock())

    @property
    def name(self) -> Any:
        """The path, as it was given."""
        return self._name

    @property
    def mode(self) -> str:
        return self._mode

    @property
    def closed(self) -> bool:
        return self._closed

    def __repr__(self) -> str:
        return f"<tffs.gfile.GFile name={self._path!r} mode={self._mode!r}>"

    def readable(self) -> bool:
        return self._access not in ("w", "a")

    def writable(self) -> bool:
        return self._access != "r"

    def seekable(self) -> bool:
        return self.readable()

    def isatty(self) -> bool:
        return False

    def fileno(self) -> int:
        raise io.UnsupportedOperation("a GFile has no file descriptor")

    def size(self) -> int:
        """The length in bytes of what is being read, or else of what has been published."""
        if self._reader is None:
            found = _api.stat(resolved(self._path))
            if not (self.readable() and found.content_encoding):  # a decoded file is longer than the stored one
                return found.size
        return self._measure(self._reader or self._start_reading())

    def read(self, n: int | None = -1) -> Any:
        """Up to `n` bytes, or all the rest. In text mode, a character that `n` would split comes whole."""
        reader = self._reader or self._start_reading()
        if n is not None and n < -1:
            raise InvalidArgumentError(f"cannot read {n} bytes; pass -1 for all the rest", self._path)
        try:
            data = reader.read(n)
            return data if self._binary else _decoded(data, reader)
        except OSError as error:
            raise self._translated(error)  # noqa: B904 - the translation sets the cause

    def readinto(self, buffer: WriteableBuffer) -> int:
        """Fill a buffer with bytes, and return how many."""
        try:
            return (self._reader or self._start_reading()).readinto(buffer)
        except OSError as error:
            raise self._translated(error)  # noqa: B904

    def readline(self, size: int | None = -1) -> Any:
        """The next line, or its first `size` bytes. In text mode a final `\\r\\n` becomes `\\n`."""
        reader = self._reader or self._start_reading()
        try:
            line = reader.readline(size)
            return line if self._binary else _decoded(line, reader).replace("\r\n", "\n")
        except OSError as error:
            raise self._translated(error)  # noqa: B904

    def readlines(self) -> list[Any]:
        """All the remaining lines."""
        try:
            lines = (self._reader or self._start_reading()).readlines()
        except OSError as error:
            raise self._translated(error)  # noqa: B904
        return lines if self._binary else [line.decode().replace("\r\n", "\n") for line in lines]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        # Going through `readline` would double the cost of a line.
        try:
            line = (self._reader or self._start_reading()).readline()
        except OSError as error:
            raise self._translated(error)  # noqa: B904
        if not line:
            raise StopIteration
        return line if self._binary else line.decode().replace("\r\n", "\n")

    next = __next__

    def seek(self, offset: int | None = None, whence: int = io.SEEK_SET, position: int | None = None) -> None:
        """Move the reader, at most to the end of the file. `position` is an older name for `offset`."""
        if offset is None:
            offset, position = position, None
        if offset is None or position is not None:
            raise TypeError("seek() takes exactly one of offset and position")
        if whence not in (io.SEEK_SET, io.SEEK_CUR, io.SEEK_END):
            raise InvalidArgumentError(f"whence is {whence!r}; it must be 0, 1 or 2", self._path)
        target = operator.index(offset) + (self.tell() if whence == io.SEEK_CUR else 0)
        reader = self._reader or self._start_reading()
        if whence == io.SEEK_END:
            target += self._measure(reader)
        if target < 0:
            raise InvalidArgumentError(f"cannot seek to {target}, before the start", self._path)
        if target > self._length and target > self._measure(reader):
            raise OutOfRangeError(f"cannot seek to {target}, past the end at {self._length}", self._path)
        try:
            reader.seek(0, io.SEEK_END) if whence == io.SEEK_END and not offset else reader.seek(target)
        except OSError as error:
            raise self._translated(error)  # noqa: B904
        self._sought = True

    def tell(self) -> int:
        """The position in bytes. In a `+` mode that is the writer's after a write, and otherwise the reader's."""
        try:
            if self._writing:
                return (self._output or self._open_output()).tell()
            if self._reader is None and self._access[0] != "r":
                return self._position  # the file need not exist yet
            return (self._reader or self._start_reading()).tell()
        except OSError as error:
            raise self._translated(error)  # noqa: B904

    def write(self, file_content: str | ReadableBuffer) -> None:
        """Add text or bytes, in any mode, to the end of the file."""
        if isinstance(file_content, str):
            file_content = file_content.encode()
        elif type(file_content) is not bytes and not (view := memoryview(file_content)).c_contiguous:
            file_content = view.tobytes()
        try:
            (self._writer or self._start_writing()).write(file_content)
        except OSError as error:
            raise self._translated(error)  # noqa: B904

    def writelines(self, lines: Iterable[str | ReadableBuffer]) -> None:
        for line in lines:
            self.write(line)

    @_in_turn
    def flush(self) -> None:
        """Publish what has been written. Where the store can append, only the new bytes are sent."""
        if self._output is not None:
            self._writer = None
            try:
                self._output.publish()
            except OSError as error:
                raise self._translated(error)  # noqa: B904

    @_in_turn
    def close(self) -> None:
        """Publish what has been written. A later read starts over, and a later write raises."""
        self._stop_reading()
        try:
            output = self._open_output() if self._untouched else self._output
            if output is not None:
                self._writer = None
                try:
                    output.close()
                except Exception:  # after Ctrl-C the output is kept, so that another `close` publishes or raises
                    self._forget_output()
                    raise
                self._forget_output()
        except OSError as error:
            raise self._translated(error)  # noqa: B904
        finally:
            self._closed, self._position = True, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.close()
        except AbortedError:  # a write was interrupted. This must not hide the KeyboardInterrupt that did it
            if not (exception and exception[0]):
                raise

    def __del__(self) -> None:
        if self._reader is not None:
            self._reader.close()
        # The cycle collector calls the finalizer first; when the last reference goes, this comes first.
        if self._output is not None and self._finalizer.detach():
            self._output.close_dropped()

    @_in_turn
    def _start_reading(self) -> io.BufferedReader:
        if self._reader is not None:  # another thread was first
            return self._reader
        if not self.readable():
            raise PermissionDeniedError(f"it is not open for reading: its mode is {self._mode!r}", self._path)
        self.flush()
        reader = _api.open(resolved(self._path), "rb")
        if self._position:
            reader.seek(self._position)
        self._reader, self._length, self._writing = reader, 0, False
        return reader

    def _stop_reading(self) -> None:
        if self._reader is not None:
            reader, self._reader = self._reader, None
            with reader:
                self._position = reader.tell() if self._access[0] != "r" else 0

    def _measure(self, reader: io.BufferedReader) -> int:
        try:
            if isinstance(reader, BinaryReader):
                self._length = reader._size()
            else:
                position = reader.tell()
                self._length = reader.seek(0, io.SEEK_END)
                reader.seek(position)
        except OSError as error:
            raise self._translated(error)  # noqa: B904
        return self._length

    @_in_turn
    def _start_writing(self) -> IO[bytes]:
        if self._access == "r":
            raise PermissionDeniedError(f"it is not open for writing: its mode is {self._mode!r}", self._path)
        if self._access == "r+":
            self._open_output()
            self._access = "w+"
        self._stop_reading()
        end = self._output.tell() if self._output else 0
        if self._access == "w+" and self._sought and self._position != end and not self._closed:
            raise UnimplementedError(f"cannot write at {self._position}, only at the end; seek({end})", self._path)
        self._writer = (self._output or self._open_output()).file()
        self._writing, self._sought = True, False
        return self._writer

    def _mode_that_loses_nothing(self) -> str:
        """TensorFlow's `r+` starts the file anew at the first write. That is harmless if it is missing or empty."""
        at = _api.default._locate(resolved(self._path))
        found = directories.find(at)
        if found is not None and found.size and not found.is_dir:
            raise UnimplementedError("mode 'r+' cannot write in place; use 'w' to replace it, or 'a'", self._path)
        return "x" if found is None and directories.can_refuse_existing(at) else "w"

    @_in_turn
    def _open_output(self) -> Output:
        if self._output is not None:  # another thread was first
            return self._output
        if self._closed:
            raise InvalidArgumentError("the file is closed; open it again, in mode 'a' to add to it", self._path)
        self._untouched = False  # if this fails, `close` must not leave an empty file in place of the old one
        mode = self._mode_that_loses_nothing() if self._access == "r+" else self._access[0]
        output = Output(resolved(self._path), mode + "b")
        self._finalizer = weakref.finalize(self, output.close_collected)
        self._output = output
        return output

    def _forget_output(self) -> None:
        self._finalizer.detach()
        self._output = None

    def _translated(self, error: OSError) -> OpError:
        """A local file is the built-in's own, and raises the built-in errors."""
        return error if isinstance(error, OpError) else _api.default._locate(resolved(self._path)).translate(error)


def _decoded(data: bytes, reader: io.BufferedReader) -> str:
    """Decode, reading on to the end of a character that was cut."""
    while True:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            if error.reason != "unexpected end of data" or not (more := reader.read(1)):
                raise
            data += more
