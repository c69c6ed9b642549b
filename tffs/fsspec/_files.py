"""tffs's open files, with what fsspec's callers expect of them: a size, pickling, and a commit that can wait."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import TracebackType
from typing import IO, TYPE_CHECKING, Any

from fsspec import AbstractFileSystem

from tffs._base.settings import BUFFER
from tffs._base.uri import PathArg
from tffs._files.streams.base import MODES, check_text_arguments
from tffs._files.streams.reading import BinaryReader, open_reader
from tffs.errors import FailedPreconditionError, InvalidArgumentError
from tffs.fsspec import _callers, _gcsfs
from tffs.fsspec._info import Info

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def open_file(
    fs: AbstractFileSystem,
    path: PathArg,
    mode: str,
    codec: Callable[..., IO[bytes]] | None,
    text: tuple[str, str | None, str | None],
    autocommit: bool | None,
    options: Mapping[str, Any],
) -> Any:
    """`codec` wraps the file to compress or decompress it, and `text` is the encoding, errors and newline."""
    name, url, binary = fs._spelled(path), fs._url(path), MODES.get(mode)
    if binary is None:
        raise InvalidArgumentError(f"invalid mode {mode!r}; use one of r, w, a and x, with b or t", url)
    if not binary:
        check_text_arguments(*text)
    mode, arguments = _gcsfs.open_arguments(mode.strip("bt") + "b", options, url)
    if mode == "rb":
        reader: IO[bytes] = ReadFile(fs, name, **arguments)
        reader = reader if codec is None else codec(reader, mode="r")
        return reader if binary else io.TextIOWrapper(reader, *text)
    autocommit = not fs._intrans if autocommit is None else autocommit
    file = fs._core.open(url, mode, atomic=mode != "ab" or not autocommit, **arguments)
    writer = WriteFile(fs, name, file, autocommit, codec and partial(codec, mode="w"))
    if fs._intrans and not autocommit:
        fs.transaction.files.append(writer)
    return writer if binary else TextWriteFile(writer, *text)


class ReadFile(BinaryReader):
    def __init__(self, fs: AbstractFileSystem, path: str, if_version: str | None, raw: bool) -> None:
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
        info: Info = self.fs.info(self.path)
        return info

    def info(self) -> Info:
        return self.details

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return ReadFile, (self.fs, self.path, self.version, self._undecoded), (self.tell(),)

    def __setstate__(self, state: tuple[int]) -> None:
        self.seek(*state)


class WriteFile(io.BufferedIOBase):
    """Publishes at `close()`, or without `autocommit` at `commit()`. It owns the compressor, if there is one."""

    def __init__(
        self,
        fs: AbstractFileSystem,
        path: str,
        file: IO[bytes],
        autocommit: bool,
        compress: Callable[[IO[bytes]], IO[bytes]] | None,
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
        error = sys.exception()
        if error is not None and error is not self._earlier and _callers.is_failed_block_closing(error):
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
