"""The forms that fsspec's arguments come in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tffs._base.uri import PathArg
from tffs._files import bulk
from tffs.errors import InvalidArgumentError

Paths = PathArg | Iterable[PathArg]
Offsets = Iterable[int | None] | int | None

FILES_AHEAD = 64


def is_single(paths: Paths) -> bool:
    return not isinstance(paths, Iterable) or isinstance(paths, str) or hasattr(paths, "__fspath__")


def as_list(paths: Any) -> list[PathArg]:
    return [paths] if is_single(paths) else list(paths)


def check_depth(maxdepth: int | None) -> None:
    if maxdepth is not None and maxdepth < 1:
        raise InvalidArgumentError(f"maxdepth is {maxdepth}; it must be at least 1")


def write_mode(mode: str) -> str:
    check_choice(mode, "overwrite", "create")
    return "xb" if mode == "create" else "wb"


def check_choice(value: str, *choices: str) -> None:
    if value not in choices:
        raise InvalidArgumentError(f"{value!r} is not one of {', '.join(map(repr, choices))}")


def as_range(start: int | None, end: int | None) -> bulk.Range:
    """In fsspec a range that ends before it starts is empty."""
    start = start or 0
    return start, start if end is not None and 0 <= end < start else end


def ranges_for(paths: list[PathArg], starts: Offsets, ends: Offsets) -> list[bulk.Range]:
    """One range for each path. A single start or end holds for all of them."""
    if is_single(paths):
        raise TypeError("cat_ranges takes a list of paths, one for each range")
    starts, ends = (list(each) if isinstance(each, Iterable) else [each] * len(paths) for each in (starts, ends))
    if not len(paths) == len(starts) == len(ends):
        raise InvalidArgumentError("paths, starts and ends differ in length; give one of each for each range")
    return list(map(as_range, starts, ends))


def subject(paths: Paths) -> PathArg:
    """The path for an error about the whole call. Empty for several, which may be an iterator that must not be read."""
    return as_list(paths)[0] if is_single(paths) else ""
