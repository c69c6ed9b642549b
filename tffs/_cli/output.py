"""What the command prints. A name is data: it never moves the cursor of a terminal or splits an error."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping

from tffs._trees.failures import NAMED
from tffs.errors import OpError

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


def line(text: str) -> None:
    print(escaped(text) if not text.isprintable() and sys.stdout.isatty() else text)


def record(fields: Mapping[str, object]) -> None:
    """One line of JSON, in ASCII."""
    print(json.dumps(fields))


def complain(text: str) -> None:
    print(f"tffs: {escaped(text)}", file=sys.stderr)


def report(error: Exception) -> None:
    """Print an error as one line. If more paths have failed than that names, each gets a line of its own first."""
    text = str(error) if isinstance(error, OSError) else f"unexpected {error!r}"
    if isinstance(error, OpError) and len(error.failures) > NAMED:
        for path, failure in error.failures.items():
            complain(f"{path!r}: {failure.message}")
        text += ". The paths are listed above"
    complain(text)


def escaped(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def size(count: int, *, human: bool = True) -> str:
    if not human:
        return str(count)
    power = min(max(count.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{count / 1024**power:.{1 if power else 0}f} {_UNITS[power]}"
