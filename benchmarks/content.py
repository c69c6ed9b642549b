"""File contents that can be generated and checked piece by piece, so that checking costs little time or memory."""

import base64
import functools
import random
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20

# Odd, so that a block which is delivered at the wrong power-of-two offset never matches.
_PERIOD = MIB + 4099


class WrongResultError(Exception):
    """A client returned, or stored, something other than what was expected."""


def expect(condition: bool, what: str) -> None:
    if not condition:
        raise WrongResultError(f"wrong {what}")


@functools.cache
def _period() -> bytes:
    return random.Random(0).randbytes(_PERIOD)


@functools.cache
def _pattern() -> bytes:
    return _period() * 2


@dataclass(frozen=True, slots=True)
class Patterned:
    """A file that repeats one random pattern, from a starting point that depends on its name."""

    name: str
    size: int

    @property
    def pattern(self) -> bytes:
        return _period()

    @property
    def phase(self) -> int:
        return self._phase(0)

    def pieces(self, start: int = 0, stop: int | None = None) -> Iterator[memoryview]:
        stop = self.size if stop is None else stop
        for offset in range(start, stop, MIB):
            at = self._phase(offset)
            yield memoryview(_pattern())[at : at + min(MIB, stop - offset)]

    def check(self, data: bytes | memoryview, offset: int) -> None:
        """Raise unless `data` is what the file holds at `offset`."""
        if len(data) > MIB:
            view = memoryview(data)
            for start in range(0, len(view), MIB):
                self.check(view[start : start + MIB], offset + start)
        elif not _pattern().startswith(data, self._phase(offset)):
            raise WrongResultError(f"wrong bytes in {self.name} at {offset}")

    def check_whole(self, data: bytes) -> None:
        expect(len(data) == self.size, "size")
        self.check(data, 0)

    def _phase(self, offset: int) -> int:
        return (zlib.crc32(self.name.encode()) + offset) % _PERIOD


@dataclass(frozen=True, slots=True)
class Repeated:
    """A file that repeats the given bytes up to its size."""

    name: str
    pattern: bytes
    size: int
    phase = 0

    def pieces(self) -> Iterator[memoryview]:
        for offset in range(0, self.size, len(self.pattern)):
            yield memoryview(self.pattern)[: self.size - offset]


def literal(name: str, data: bytes) -> Repeated:
    return Repeated(name, data, len(data))


Blob = Patterned | Repeated


@functools.cache
def checksum(blob: Blob) -> str:
    """The CRC32C, as GCS spells it."""
    import google_crc32c

    value = functools.reduce(google_crc32c.extend, blob.pieces(), 0)
    return base64.b64encode(value.to_bytes(4)).decode()
