"""Files open for reading."""

from __future__ import annotations

import gzip
import io
import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from tffs._base.cancellation import begin_call
from tffs._base.frames import release_frames
from tffs._base.settings import BUFFER, KIB, MIB
from tffs._files.reader import Reader, decoding
from tffs._files.restart import restarting
from tffs._files.streams.base import Raw
from tffs._files.streams.sharing import SharedReader
from tffs._mounts import Location
from tffs.errors import AbortedError, FailedPreconditionError, FileChangedError, InvalidArgumentError, OpError
from tffs.plugin import Stat

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_T = TypeVar("_T")

# Once small reads have come this far in sequence, the buffer is refilled from batches, which cost less for each byte.
_BATCH_AFTER, _BATCH = MIB, 256 * KIB
_NOTHING = memoryview(b"")


def open_reader(at: Location, if_version: str | None, raw: bool, known: Stat | None = None) -> BinaryReader:
    """`known` is the version to read; by default, the current one."""
    reader = Reader(at, known)
    if if_version is not None and reader.stat.version != str(if_version):
        at.store.invalidate(at.path)  # the cached stat may be the older one
        reader = Reader(at)
        if reader.stat.version != str(if_version):
            raise FileChangedError(f"it is no longer at version {if_version}", at.url)
    stored = _RawReader(reader, pinned=if_version is not None or known is not None)
    return BinaryReader(Gunzip(stored) if reader.gzipped and not raw else stored, BUFFER)


def decoded(reader: Reader) -> BinaryReader:
    """The content of exactly that version of a gzip-encoded file."""
    return BinaryReader(Gunzip(_RawReader(reader, pinned=True)), BUFFER)


class _RawReader(Raw):
    def __init__(self, reader: Reader, *, pinned: bool) -> None:
        self._reader = reader
        self.at = reader.at
        self.name = reader.at.url
        self._position = 0
        self._refilled = 0  # bytes that small reads have taken in sequence
        self._batch = _NOTHING  # the bytes from the position on that have been read already
        self._pinned = pinned  # the caller has seen something of this version, so no other will do
        self._failure: OpError | None = None

    @property
    def version(self) -> str | None:
        self._pinned = True
        return self._reader.stat.version

    def size(self) -> int:
        self._pinned = True
        return self._reader.stat.size

    def readable(self) -> bool:
        self._check_open()
        return True

    def seekable(self) -> bool:
        self._check_open()
        return True

    def tell(self) -> int:
        self._check_open()
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._check_open()
        if whence not in (io.SEEK_SET, io.SEEK_CUR, io.SEEK_END):
            raise InvalidArgumentError(f"whence is {whence!r}; it must be 0, 1 or 2", self.name)
        self._pinned |= whence == io.SEEK_END
        position = (0, self._position, self._reader.stat.size)[whence] + operator.index(offset)
        if position < 0:
            raise InvalidArgumentError(f"cannot seek to {position}, before the start", self.name)
        if position != self._position:
            self._batch, self._refilled = _NOTHING, 0
        self._position, self._failure = position, None
        return position

    def readinto(self, buffer: WriteableBuffer) -> int:
        with memoryview(buffer).cast("B") as target:
            if not self._batch:
                self._refilled = self._refilled + len(target) if len(target) <= BUFFER else 0
                if self._refilled <= _BATCH_AFTER:
                    count = self._attempt(lambda: self._fill(target))
                    self._position += count
                    return count
                self._batch = memoryview(self._attempt(self._read_batch))
            batch = self._batch
            count = min(len(target), len(batch))
            target[:count] = batch[:count]
        self._batch, self._position = batch[count:], self._position + count
        return count

    def readall(self) -> bytes:
        batch, self._batch = self._batch, _NOTHING  # these bytes count as checked, so they must not be fetched again
        data = self._attempt(lambda: self._reader.read(self._position + len(batch), self._reader.stat.size))
        if batch:
            data = b"".join((batch, data))
        self._position += len(data)
        return data

    def close(self) -> None:
        if not self.closed:
            self._batch = _NOTHING
            super().close()
            if hasattr(self, "_reader"):  # Ctrl-C may have cut the constructor short
                self._reader.close()

    def _fill(self, target: memoryview) -> int:
        count = 0
        for view in self._reader.views(self._position, self._position + len(target)):
            target[count : count + len(view)] = view
            count += len(view)
        return count

    def _read_batch(self) -> bytes:
        """It ends where a range may, so that it waits for no request that the next refill would not."""
        return self._reader.read(self._position, self._position - self._position % _BATCH + _BATCH)

    def _attempt(self, read: Callable[[], _T]) -> _T:
        self._check_open()
        if self._failure is not None:
            raise self._failure
        begin_call()
        earlier = sys.exception()
        try:
            result = read() if self._pinned else restarting(lambda: self._on_any_version(read))
        except BaseException as error:
            # The buffer above has dropped what it had gathered for this call: reading on would skip those bytes.
            interrupted = AbortedError("a read was interrupted; seek, or open it again", self.name)
            self._failure = error if isinstance(error, OpError) else interrupted
            release_frames(error, earlier)
            raise
        self._pinned = True
        return result

    def _on_any_version(self, read: Callable[[], _T]) -> _T:
        try:
            return read()
        except FileChangedError:
            latest = Reader(self.at)
            if latest.gzipped == self._reader.gzipped:
                self._reader.close()
                self._reader = latest
            raise


class Gunzip(Raw):
    def __init__(self, stored: _RawReader) -> None:
        self._stored = stored
        self._decoded = gzip.GzipFile(fileobj=io.BufferedReader(stored, BUFFER), mode="rb")
        self._position = 0
        self._failure: OpError | None = None
        self.name = stored.name

    @property
    def version(self) -> str | None:
        return self._stored.version

    def size(self) -> int:
        """It takes decoding the whole file."""
        return self._decode(lambda: self._decoded.seek(0, io.SEEK_END))

    def readable(self) -> bool:
        return self._stored.readable()

    def seekable(self) -> bool:
        return self._stored.seekable()

    def tell(self) -> int:
        self._check_open()
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self.size()
        elif whence == io.SEEK_CUR:
            offset += self._position
        if offset < 0:
            raise InvalidArgumentError(f"cannot seek to {offset}, before the start", self.name)
        self._position = offset
        return offset

    def readinto(self, buffer: WriteableBuffer) -> int:
        def read() -> int:
            self._decoded.seek(self._position)
            count = self._decoded.readinto(buffer)
            self._decoded.peek(1)  # so that the checksums are checked before the last byte is handed over
            return count

        count = self._decode(read)
        self._position += count
        return count

    def close(self) -> None:
        super().close()
        if hasattr(self, "_stored"):  # Ctrl-C may have cut the constructor short
            self._stored.close()

    def _decode(self, call: Callable[[], int]) -> int:
        self._check_open()
        if self._failure is not None:
            raise self._failure
        self._failure = AbortedError("a read was interrupted; open it again", self.name)
        try:
            with decoding(self._stored.at):
                result = call()
        except OpError as error:
            self._failure = error
            raise
        self._failure = None
        return result


class BinaryReader(SharedReader):
    @property
    def version(self) -> str | None:
        """The version that every byte of this file comes from."""
        version: str | None = self.raw.version  # type: ignore[attr-defined]
        return version

    def _size(self) -> int:
        """The length of the content. The position stays as it is."""
        with self._turn:
            size: int = self.raw.size()  # type: ignore[attr-defined]
            return size


class UnderText(BinaryReader):
    """TextIOWrapper loses text when a second thread enters it. A lock on each line would halve its speed."""

    _pairs = False
    _refilling = False

    def read1(self, size: int = -1, /) -> bytes:
        if self._refilling:
            raise FailedPreconditionError(
                "a text file serves one thread at a time. Guard it with a lock, or open it in mode 'rb'", self.name
            )
        try:
            self._refilling = True
            return io.BufferedReader.read1(self, size)
        finally:
            self._refilling = False


class TextReader(io.TextIOWrapper):
    def __init__(
        self, binary: BinaryReader, mode: str, encoding: str | None, errors: str | None, newline: str | None
    ) -> None:
        self._binary = UnderText(binary.detach(), BUFFER)
        super().__init__(self._binary, encoding, errors, newline)
        self._CHUNK_SIZE = BUFFER // 2
        self.mode = mode  # type: ignore[misc]

    @property
    def version(self) -> str | None:
        """The version that every byte of this file comes from."""
        return self._binary.version
