"""tffs's open files, with what fsspec's callers expect of them: a size, pickling, and a commit that can wait."""

from __future__ import annotations

import io
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import TracebackType
from typing import IO, TYPE_CHECKING, Any

from fsspec import AbstractFileSystem

from tffs._base.settings import BUFFER
from tffs._base.uri import PathArg
from tffs._files.streams.base import MODES, check_text_arguments, refuse_reentry
from tffs._files.streams.reading import BinaryReader, Gunzip, UnderText, open_reader
from tffs._files.streams.writing import BinaryWriter
from tffs.errors import AbortedError, FailedPreconditionError, InvalidArgumentError
from tffs.fsspec import _callers, _duckdb, _gzip, _options, _versions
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
    mode, arguments = _options.open_arguments(mode.strip("bt") + "b", options, url)
    if mode == "rb":
        reader: IO[bytes] = (ReadFile if binary else _ReadFileUnderText)(fs, name, **arguments)
        reader = reader if codec is None else codec(reader, mode="r")
        return reader if binary else io.TextIOWrapper(reader, *text)
    autocommit = not fs._intrans if autocommit is None else autocommit
    file = fs._core.open(url, mode, atomic=mode != "ab" or not autocommit, **arguments)
    writer = WriteFile(fs, name, file, autocommit, codec and partial(codec, mode="w"))
    if fs._intrans and not autocommit:
        fs.transaction.files.append(writer)
    return writer if binary else TextWriteFile(writer, *text)


class ReadFile(BinaryReader):
    def __init__(
        self, fs: AbstractFileSystem, path: str, if_version: str | None, raw: bool | None, may_be_old: bool = False
    ) -> None:
        """If `raw` is None, `_gzip` decides. With `may_be_old`, `if_version` may name a version that is not live."""
        at = fs._at(path)
        known = _versions.find(at, if_version) if may_be_old else None
        stream = open_reader(at, if_version, bool(raw), known).detach()
        if raw is None and isinstance(stream, Gunzip) and _gzip.has_gzip_name(path):
            with stream:
                raw, version = _gzip.must_stay_encoded(path, stream.read(2)), stream.version
            stream = open_reader(at, version, raw, known).detach()
        super().__init__(stream, BUFFER)
        self.fs, self.path, self._undecoded, self._may_be_old = fs, path, bool(raw), may_be_old

    @cached_property
    def size(self) -> int:
        return self._size()

    @property
    def loc(self) -> int:
        return self.tell()

    @property
    def details(self) -> Info:
        info: Info = self.fs.info(self.path, generation=self.version if self._may_be_old else None)
        return info

    def info(self) -> Info:
        return self.details

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return ReadFile, (self.fs, self.path, self.version, self._undecoded, self._may_be_old), (self.tell(),)

    def __setstate__(self, state: tuple[int]) -> None:
        self.seek(*state)


class _ReadFileUnderText(ReadFile, UnderText):
    pass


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
        self._export = _duckdb.export_site(path) if autocommit else None
        self._turn = threading.RLock()
        self._torn = False  # a call is under way or was cut short, so the compressor or the file may lack bytes
        self._start = file.tell() if isinstance(file, BinaryWriter) or file.seekable() else 0
        self.admits_position = False
        if compress is not None:
            self._stream = compress(_Compressed(file))  # type: ignore[arg-type]

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.admits_position

    def write(self, data: ReadableBuffer) -> int:
        if self.closed:
            raise ValueError(f"I/O operation on closed file {self.name!r}; open it again")
        if self._stream is not self._file:
            return self._compress(memoryview(data))
        count = self._file.write(data)
        if self._export is not None:
            opened_at, self._export = self._export, None
            if opened_at == _duckdb.export_site(self.path):
                self._file.close()  # here, and not when it is dropped, so that a failure reaches DuckDB
        return count

    def tell(self) -> int:
        return self._start if self.admits_position else self._stream.tell()

    def close(self) -> None:
        refuse_reentry(self._file)
        with self._turn:
            if self.closed:
                return
            error = sys.exception()
            if error is not None and error is not self._earlier and _callers.is_failed_block_closing(error):
                self.discard()
                return
            try:
                self._require_whole()
                if self._stream is not self._file:
                    self._torn = True
                    self._stream.close()
                    self._stream, self._torn = self._file, False
                self._file.close() if self.autocommit else self._file.flush()
            except Exception:  # after Ctrl-C it stays open, so that another `close` publishes or raises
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

    def _dealloc_warn(self, wrapper: object) -> None:
        """Called by an `io` wrapper that was dropped, just before it closes this file."""
        if isinstance(self._file, BinaryWriter):
            self._file._dealloc_warn(wrapper)

    def _compress(self, data: memoryview) -> int:
        with self._turn:
            if self.closed:
                raise ValueError(f"I/O operation on closed file {self.name!r}; open it again")
            self._require_whole()
            self._torn = True
            count = self._stream.write(data)
            self._torn = False
            return count

    def _require_whole(self) -> None:
        if self._torn:
            raise AbortedError("the write was interrupted, and cannot go on. Open it anew", self.name)


class TextWriteFile(io.TextIOWrapper):
    """As tffs's own text writer, it holds no text back."""

    buffer: WriteFile

    def __init__(self, buffer: WriteFile, encoding: str, errors: str | None, newline: str | None) -> None:
        buffer.admits_position = True  # or TextIOWrapper would not ask the position, to place a byte order mark
        super().__init__(buffer, encoding, errors, newline, write_through=True)
        buffer.admits_position = False

    def seekable(self) -> bool:
        return False

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close() if kind is None else self.buffer.discard()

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
