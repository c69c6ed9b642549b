"""Foreseeing reads that skip through a file in a repeating pattern, as a few columns of a Parquet file do."""

from __future__ import annotations

from collections import deque

_LONGEST_PERIOD = 8
_FIRST_DEPTH = 4
_LARGEST_DEPTH = 32


class Strides:
    """Sees the first read after each seek. The pattern may drift, since row groups are only about equal in size."""

    def __init__(self) -> None:
        self._reads: deque[tuple[int, int]] = deque(maxlen=_LONGEST_PERIOD + 2)
        self._depth = _FIRST_DEPTH

    def foresee(self, start: int, stop: int) -> list[tuple[int, int]]:
        """Take note of a read, and give the ranges that are likely to follow: more, the longer the pattern holds."""
        reads = self._reads
        reads.append((start, stop - start))
        for period in range(1, len(reads) - 1):
            (last, size), (before, other_size) = reads[-1], reads[-2]
            (last_then, size_then), (before_then, other_size_then) = reads[-1 - period], reads[-2 - period]
            stride = last - last_then
            drift = max(abs(stride - (before - before_then)), abs(size - size_then), abs(other_size - other_size_then))
            if stride > size and before < last and drift <= min(size, other_size) // 8:
                cycle = list(reads)[-period:]
                depth, self._depth = self._depth, min(2 * self._depth, _LARGEST_DEPTH)
                ranges = []
                for step in range(depth):
                    turns, (offset, length) = step // period + 1, cycle[step % period]
                    offset, margin = offset + turns * stride, min(turns * drift, length)
                    ranges.append((offset - margin, offset + length + margin))
                return ranges
        self._depth = _FIRST_DEPTH
        return []
