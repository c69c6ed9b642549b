"""What files open for reading and for writing have in common."""

from __future__ import annotations

import codecs
import io
import operator
import sys
import warnings
from types import FrameType
from typing import IO, Any

from tffs.errors import FailedPreconditionError, InvalidArgumentError

# Each valid mode, in any order of its letters, and whether it is binary.
MODES = {
    spelling: kind == "b" for action in "rwax" for kind in ("", "b", "t") for spelling in (action + kind, kind + action)
}


def check_text_arguments(encoding: str | None, errors: str | None, newline: str | None) -> None:
    """Raise what the built-in `open` would, before anything is opened or truncated."""
    if errors is not None or newline is not None or encoding != "utf-8":
        io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)
        codecs.lookup_error(errors or "strict")


def check_buffering(buffering: int, binary: bool, url: str) -> None:
    """Raise or warn as the built-in `open` would, before anything is opened or truncated."""
    if operator.index(buffering) == 0 and not binary:
        raise InvalidArgumentError("can't have unbuffered text I/O; use binary mode, or buffering=1", url)
    if buffering == 1 and binary:
        warnings.warn("line buffering (buffering=1) isn't supported in binary mode", RuntimeWarning, stacklevel=3)


def rebuffered(file: IO[Any], buffering: int, newline: str | None) -> IO[Any]:
    """A new file from the built-in `open`, as if that had been given `buffering`. Any other file stays as it is."""
    if type(file) is io.TextIOWrapper:
        if buffering == 1:
            file.reconfigure(line_buffering=True)
            return file
        mode, encoding, errors = file.mode, file.encoding, file.errors
        text = io.TextIOWrapper(rebuffered(file.detach(), buffering, None), encoding, errors, newline)
        text.mode = mode  # type: ignore[misc]
        return text
    if (type(file) is io.BufferedReader or type(file) is io.BufferedWriter) and buffering != 1:
        raw: Any = file.detach()
        return type(file)(raw, buffering) if buffering else raw
    return file


def refuse_reentry(file: IO[Any] | None) -> None:
    """Raise if this thread is inside the buffer of `file`. Call it before waiting for any lock above that buffer.

    The code that a signal handler has interrupted there holds the buffer's lock. A second thread may be waiting for
    that one while it holds the lock above.
    """
    if not isinstance(raw := getattr(file, "raw", None), Raw):
        return
    module, url = type(raw).__module__, raw.name
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_globals.get("__name__") == module and frame.f_locals.get("self") is raw:
            raise FailedPreconditionError(
                "a signal handler or a finalizer used it in the middle of another call; try later", url
            )
        frame = frame.f_back


class Raw(io.RawIOBase):
    name: str
    mode = "rb"

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError(f"I/O operation on closed file {self.name!r}; open it again")
