"""tffs's open files, with what fsspec's callers expect of them: a size, pickling, and a commit that can wait."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from functools import cached_property
from types import FrameType, TracebackType
from typing import IO, TYPE_CHECKING, Any

from tffs._base.settings import BUFFER
from tffs._files.streams.reading import BinaryReader, open_reader
from tffs.errors import FailedPreconditionError
from tffs.fsspec._base import Base, Info

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# The `__exit__` of each of these closes the file whether or not the block failed.
_CLOSING_BLINDLY = frozenset({"fsspec.core", "pandas.io.common", "pyarrow.parquet.core"})


class ReadFile(BinaryReader):
    def __init__(self, fs: Base, path: str, if_version: str | None, raw: bool) -> None:
        super().__init__(open_reader(fs._at(path), if_version, raw).detach(), BUFFER)
        self.fs, self.path, self._undecoded = fs, path, raw

    @cached_property
    def size(self) -> int:
        position = self.raw.tell()
        try:
            return self.raw.seek(0, io.SEEK_END)
        finally:
            self.raw.seek(position, io.SEEK_SET)

    @property
    def loc(self) -> int:
        return self.tell()

    @property
    def details(self) -> Info:
        return self.fs.info(self.path)

    def info(self) -> Info:
        return self.details

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return ReadFile, (self.fs, self.path, self.version, self._undecoded), (self.tell(),)

    def __setstate__(self, state: tuple[int]) -> None:
        self.seek(*state)


class WriteFile(io.BufferedIOBase):
    """Publishes at `close()`, or without `autocommit` at `commit()`. It owns the compressor, if there is one."""

    def __init__(
        self, fs: Base, path: str, file: IO[bytes], autocommit: bool, compress: Callable[[IO[bytes]], IO[bytes]] | None
    ) -> None:
        self.fs, self.path, self.name, self.mode, self.autocommit = fs, path, file.name, file.mode, autocommit
        self._file = self._stream = file
        self._earlier = sys.exception()
        if compress is not None:
            self._stream = compress(_Compressed(file))  # type: ignore[arg-type]

    def writable(self) -> bool:
        return True

    def write(self, data: ReadableBuffer) -> int:
        if self.closed:
            raise ValueError(f"I/O operation on closed file {self.name!r}; open it again")
        return self._stream.write(data)

    def tell(self) -> int:
        return self._stream.tell()

    def close(self) -> None:
        if self.closed:
            return
        if self._is_unwinding():
            self.discard()
            return
        try:
            if self._stream is not self._file:
                self._stream.close()
            self._file.close() if self.autocommit else self._file.flush()
        except BaseException:
            self.discard()
            raise
        super().close()

    def commit(self) -> None:
        """Publish a file that was opened without `autocommit`, and then closed."""
        if not self.closed:  # a wrapper may still hold some of its bytes
            raise FailedPreconditionError("it is still open, so it was not committed; close it first", self.name)
        self._file.close()

    def discard(self) -> None:
        """Close the file and publish nothing."""
        super().close()
        getattr(self._file, "abort", self._file.close)()  # a local file that is appended to is the built-in's own
        self._stream.close()

    abort = discard

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close() if kind is None else self.discard()

    def __del__(self) -> None:
        """Not `close`: tffs's own file, dropped next, commits nothing and warns."""

    def _is_unwinding(self) -> bool:
        """Whether `close` comes from a library's `with` block that failed.

        An exception in flight proves nothing by itself: a handler may be finishing a log that should be kept.
        """
        error = sys.exception()
        frame: FrameType | None = None if error is None or error is self._earlier else sys._getframe()
        while frame is not None:
            if frame.f_code.co_name == "__exit__" and frame.f_globals.get("__name__") in _CLOSING_BLINDLY:
                given = (*frame.f_locals.values(), *frame.f_locals.get("args", ()))
                if any(value is error for value in given):
                    return True
            frame = frame.f_back
        return False


class TextWriteFile(io.TextIOWrapper):
    buffer: WriteFile

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close() if kind is None else self.buffer.discard()

    def close(self) -> None:
        if not self.closed:
            try:
                self.flush()
            except BaseException:  # TextIOWrapper would go on to close, and so commit, the file below
                self.buffer.discard()
                raise
            super().close()

    def __del__(self) -> None:
        """Not `close`, which would commit."""


class _Compressed(io.BufferedIOBase):
    """What a compressor writes to. Some would close the file below, and all write their end even after an abort."""

    mode = "wb"

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = file.tell()

    def writable(self) -> bool:
        return True

    def write(self, data: ReadableBuffer) -> int:
        count = memoryview(data).nbytes if self._file.closed else self._file.write(data)
        self._position += count
        return count

    def tell(self) -> int:
        return self._position
