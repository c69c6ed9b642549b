"""The standard streams, however the caller has set them up: closed, non-blocking, full, or in any encoding."""

from __future__ import annotations

import codecs
import errno
import io
import os
import select
import sys
from typing import IO, TYPE_CHECKING, cast

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_NAMES = ("standard input", "standard output", "standard error")
_AS_BYTES = "tffs.as_bytes"

_closed: set[int] = set()


class _Descriptor(io.RawIOBase):
    """Waits where a non-blocking descriptor would refuse. The flag is left alone, since other processes share it."""

    def __init__(self, number: int) -> None:
        self._number = number
        self.given_up = False  # from then on, what is written is dropped

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)

    def readable(self) -> bool:
        return self._number == 0

    def writable(self) -> bool:
        return self._number != 0

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        while True:
            try:
                data = os.read(self._number, len(view))
            except BlockingIOError:
                select.select([self._number], [], [])
            except OSError as error:
                raise _failure(self._number, error) from None
            else:
                view[: len(data)] = data
                return len(data)

    def write(self, data: ReadableBuffer) -> int:
        try:
            while not self.given_up:
                try:
                    return os.write(self._number, data)
                except BlockingIOError:
                    select.select([], [self._number], [])
        except OSError as error:
            self.given_up = True
            if self._number != 2:  # a message that cannot be shown must not stop the work
                raise _failure(self._number, error) from None
        except BaseException:  # Ctrl-C may have come after the bytes left, and the buffer would send them again
            self.given_up = True
            raise
        return memoryview(data).nbytes


def leave_ascii_locale() -> None:
    """Start again in Python's UTF-8 mode, if ASCII is all that arguments and local names could hold otherwise."""
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions and sys.executable:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def prepare() -> None:
    """Replace Python's own three streams. Those of Windows, and one that the calling program has replaced, are kept."""
    codecs.register_error(_AS_BYTES, _as_bytes)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name)
        if stream is None:
            _closed.add(number)
            _occupy(number)
        if stream is None or (os.name == "posix" and stream is getattr(sys, f"__{name}__")):
            setattr(sys, name, _text(number, stream))
        elif number == 1 and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace" if stream.isatty() else _AS_BYTES)


def standard_input() -> IO[bytes]:
    require_open(0)
    return sys.stdin.buffer


def standard_output() -> IO[bytes]:
    """The stream for a file's bytes. If it is closed this raises, where a report would just be dropped."""
    require_open(1)
    return sys.stdout.buffer


def drop_unwritten() -> None:
    """After Ctrl-C, so that a reader that has stopped reading cannot hold up the exit."""
    if isinstance(raw := getattr(getattr(sys.stdout, "buffer", None), "raw", None), _Descriptor):
        raw.given_up |= os.name == "posix" and not select.select([], [1], [], 0)[1]


def _occupy(number: int) -> None:
    """Open the null device on a closed descriptor. Otherwise the next file opened would get what is printed."""
    try:
        os.fstat(number)
    except OSError:
        os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)  # the lowest free number, which is this one


def _text(number: int, original: io.TextIOWrapper | None) -> io.TextIOWrapper:
    raw = _Descriptor(number)
    raw.given_up = original is None
    # A pipe gets the bytes of a name that its encoding lacks, so that the next program finds the file.
    errors = "backslashreplace" if number == 2 or raw.isatty() else _AS_BYTES
    return io.TextIOWrapper(
        io.BufferedWriter(raw) if number else io.BufferedReader(raw),
        "utf-8" if original is None else original.encoding,
        errors,
        line_buffering=number == 2 or raw.isatty() or (original is not None and original.write_through),
    )


def _as_bytes(error: UnicodeError) -> tuple[bytes, int]:
    failed = cast("UnicodeEncodeError", error)
    letter = failed.object[failed.start]
    is_raw_byte = "\udc80" <= letter <= "\udcff"
    return letter.encode(errors="surrogateescape" if is_raw_byte else "backslashreplace"), failed.start + 1


def require_open(number: int) -> None:
    if number in _closed:
        raise OSError(f"{_NAMES[number]} is closed; redirect it, or name a file")


def _failure(number: int, error: OSError) -> OSError:
    if error.errno in (errno.EPIPE, errno.ECONNRESET) and number:
        return BrokenPipeError()
    return OSError(f"cannot {'write to' if number else 'read'} {_NAMES[number]}: {error.strerror}")
