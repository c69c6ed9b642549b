"""Braces as a shell expands them: `{a,b}`, which may be nested, and `{08..11}`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice, pairwise

from tffs.errors import InvalidArgumentError

_MOST = 100_000
_NUMBERS = re.compile(r"([0-9]{1,18})\.\.([0-9]{1,18})")


def expand(pattern: str) -> list[str]:
    """Each alternative once, in the order written. Braces that hold no choice are ordinary characters."""
    done, waiting, made = [], [pattern], 0
    while waiting:
        text = waiting.pop()
        if (group := _first_group(text)) is None:
            done.append(text)
            continue
        start, stop, choices = group
        taken = list(islice(choices, _MOST + 1))
        if (made := made + len(taken) - 1) >= _MOST:
            raise InvalidArgumentError(f"the braces in {pattern!r} give more than {_MOST:,} names; use * instead")
        waiting += [text[:start] + choice + text[stop:] for choice in reversed(taken)]
    return list(dict.fromkeys(done))


def _first_group(text: str) -> tuple[int, int, Iterable[str]] | None:
    """The pair of braces with a choice that opens first: where it starts and ends, and its choices."""
    first: tuple[int, int, Iterable[str]] | None = None
    opened: list[list[int]] = []  # for each open brace, its place and those of its own commas
    for mark in re.finditer("[{,}]", text):
        if mark[0] == "{":
            opened.append([mark.start()])
        elif opened and mark[0] == ",":
            opened[-1].append(mark.start())
        elif opened:
            cuts = [*opened.pop(), mark.start()]
            parts = [text[start + 1 : stop] for start, stop in pairwise(cuts)]
            choices = parts if len(parts) > 1 else _numbers(parts[0])
            if choices is not None and (first is None or cuts[0] < first[0]):
                first = cuts[0], mark.end(), choices
    return first


def _numbers(text: str) -> Iterable[str] | None:
    if (ends := _NUMBERS.fullmatch(text)) is None:
        return None
    padded = any(len(end) > 1 and end[0] == "0" for end in ends.groups())
    first, last, width = int(ends[1]), int(ends[2]), max(map(len, ends.groups())) if padded else 0
    step = 1 if first <= last else -1
    return (str(number).zfill(width) for number in range(first, last + step, step))
