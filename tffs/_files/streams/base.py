"""What files open for reading and for writing have in common."""

from __future__ import annotations

import codecs
import io

# Each valid mode, in any order of its letters, and whether it is binary.
MODES = {
    spelling: kind == "b" for action in "rwax" for kind in ("", "b", "t") for spelling in (action + kind, kind + action)
}


def check_text_arguments(encoding: str | None, errors: str | None, newline: str | None) -> None:
    """Raise what the built-in `open` would, before anything is opened or truncated."""
    if errors is not None or newline is not None or encoding != "utf-8":
        io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)
        codecs.lookup_error(errors or "strict")


class Raw(io.RawIOBase):
    name: str
    mode = "rb"

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError(f"I/O operation on closed file {self.name!r}; open it again")
