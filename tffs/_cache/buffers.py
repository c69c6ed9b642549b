"""Memory for the ranges of long scans, used again and again: a fresh page costs more than the bytes that fill it."""

from __future__ import annotations

import ctypes
import mmap
import weakref
from collections import deque


class _Loan(weakref.ref["ctypes.Array[ctypes.c_char]"]):
    """Dies with the last view of its memory, whoever holds that."""

    __slots__ = ("memory",)
    __hash__ = object.__hash__
    memory: mmap.mmap


class Buffers:
    """Each can hold the largest range. Only the pages that have been written take up memory."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._lent: set[_Loan] = set()
        self._returned: deque[_Loan] = deque()

    def take(self, size: int) -> memoryview:
        """A writable buffer with arbitrary content."""
        try:
            self._lent.discard(loan := self._returned.pop())
            memory = loan.memory
        except IndexError:
            memory = mmap.mmap(-1, self.size, access=mmap.ACCESS_COPY)  # private, so that a fork does not share it
        owner = (ctypes.c_char * self.size).from_buffer(memory)
        loan = _Loan(owner, self._returned.append)
        loan.memory = memory
        self._lent.add(loan)
        return memoryview(owner).cast("B")[:size]
