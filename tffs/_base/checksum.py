"""CRC32C. Only remote stores import this, so that local use loads nothing of Google's."""

from __future__ import annotations

from collections.abc import Callable

import google_crc32c

from tffs._base.settings import MIB

extend: Callable[[int, bytes | memoryview], int] = google_crc32c.extend


def combine(first: int, second: int, second_size: int) -> int:
    """The checksum of two files joined, from the checksum of each. A CRC is linear, so zeros can stand in for bytes."""
    zeros, blank = memoryview(bytes(min(second_size, MIB))), 0
    for offset in range(0, second_size, MIB):
        piece = zeros[: second_size - offset]
        first, blank = extend(first, piece), extend(blank, piece)
    return first ^ blank ^ second
