"""Guessing where the next pages of a listing begin. A bad guess costs time and requests, but never a name."""

from __future__ import annotations

import string
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise

_FILL = 90  # percent of a page; a range that overflows costs another round trip
_CLUSTER_PAGES = 3  # where names come in clusters, a smaller range would most often be empty
_PRECISION = 10_000  # the least number of steps to a page
_MOST_PLACES = 96


class _Scale:
    """Reads names as numbers. The digits of each place are the characters that the sample has there.

    Places before the first that varies have yet to show theirs, and are taken to count as the later ones do.
    """

    def __init__(self, sample: Sequence[str], page: Sequence[str]) -> None:
        shared, fine = _shared_length(sample), _shared_length(page)
        seen: list[set[str]] = []
        steps = 1
        for place in range(shared, min(max(map(len, page)), shared + _MOST_PLACES)):
            seen.append({name[place : place + 1] for name in sample} - {""})
            if place > fine and (steps := steps * len(seen[-1])) >= _PRECISION:
                break
        usual = next((each for each in seen[1:] if len(each) > 1), set())
        for kind in string.ascii_lowercase, string.ascii_uppercase:
            if seen and usual.isdisjoint(kind) and not seen[0].isdisjoint(kind):
                seen[0].update(kind)
        stem = max(0, shared - _MOST_PLACES)
        leading = [{each} | (usual if each in usual else set()) for each in page[0][stem:shared]]
        leading += [each | usual for each in seen[:1]]
        for each in leading:
            if not each.isdisjoint(string.digits):
                each.update(string.digits)
        self._stem = page[0][:stem]
        self._places = [sorted(each) for each in leading + seen[1:]]

    def number(self, name: str) -> int:
        number = 0
        for place, digits in enumerate(self._places, len(self._stem)):
            number = number * len(digits) + bisect_left(digits, name[place : place + 1], hi=len(digits) - 1)
        return number

    def name(self, number: int) -> str | None:
        """None past the end of the scale."""
        letters = []
        for digits in reversed(self._places):
            number, digit = divmod(number, len(digits))
            letters.append(digits[digit])
        return None if number else self._stem + "".join(reversed(letters))


def guess(page: Sequence[str], history: Sequence[str], per_page: int) -> Iterator[str]:
    """Ascending names after a full page, about a page apart. They hold only the samples' characters and ASCII ones.

    Args:
        page: a sample of its names, with the first and the last.
        history: a sample of the names that were handed over last, evenly spaced, `per_page` to a page.
    """
    while True:
        scale = _Scale([*history, *page], page)
        gaps = [after - before for before, after in pairwise(map(scale.number, history))]
        half, total = len(gaps) // 2, sum(gaps)
        if half and 5 * max(gaps) > 4 * total:  # one leap, to names that may be of another kind
            history = history[gaps.index(max(gaps)) + 1 :]
        elif half and 20 * sum(gaps[half:]) < total:  # or leaps that have ceased
            history = history[half:]
        else:
            break
    number = scale.number(page[-1])
    step = (number - scale.number(page[0])) * _FILL // 100
    if len(gaps) > per_page:
        spans = sorted(sum(gaps[start : start + per_page]) for start in range(0, len(gaps), per_page))
        mean = sum(gaps) * per_page // len(gaps)
        if mean > 3 * min(step, spans[len(spans) // 2]) or max(gaps) > 3 * mean:
            step = _CLUSTER_PAGES * mean
    longest = max(map(_size, page))  # a store may refuse a bound that is longer than a name can be
    previous = page[-1]
    while step > 0 and (name := scale.name(number := number + step)) is not None:
        while _size(name) > longest:
            name = name[:-1]
        if name <= previous:
            return
        yield (previous := name)


def _shared_length(names: Sequence[str]) -> int:
    """How many characters all the names begin with."""
    first, last = min(names), max(names)
    return next((place for place, letter in enumerate(first) if letter != last[place]), len(first))


def _size(name: str) -> int:
    return len(name.encode(errors="surrogatepass"))
