"""What DuckDB expects of a filesystem beyond gcsfs's behaviour, and telling its calls from a Python program's."""

from __future__ import annotations

import sys
from collections import deque
from types import FrameType
from typing import Any, Self

from tffs.fsspec._info import Info

# DuckDB's EXPORT DATABASE writes each of these in one call, and never closes it.
_NEVER_CLOSED = ("schema.sql", "load.sql")
_CALLS_KEPT = 64


def call_site(skipped: tuple[str, ...] = ("tffs.",)) -> object | None:
    """The instruction, outside the `skipped` packages, that made the current call. None if DuckDB is not imported.

    Native code has no frames, so all calls of one DuckDB query have the same site. A program's own calls of two
    methods have two sites, unless they go through one dispatcher, such as an executor.
    """
    if "duckdb" not in sys.modules:
        return None
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(skipped):
        frame = frame.f_back
    return () if frame is None else (frame.f_code, frame.f_lasti)


def export_site(path: str) -> object | None:
    """`call_site`, for a file that DuckDB may be exporting."""
    return call_site(("tffs.", "fsspec.")) if path.rpartition("/")[2] in _NEVER_CLOSED else None


class RecentCalls:
    """Directories that a method was called for, each with the site of the call."""

    def __init__(self) -> None:
        self._calls: deque[tuple[str, object]] = deque(maxlen=_CALLS_KEPT)

    def add(self, prefix: str) -> None:
        if (site := call_site()) is not None:
            self._calls.append((prefix, site))

    def has(self, prefix: str) -> bool:
        """Whether the current call's site has made one for this directory."""
        return (prefix, call_site()) in self._calls.copy()

    def has_any_above(self, prefix: str) -> bool:
        """As `has`, counting the directories above this one too."""
        site = call_site()
        return any(site == earlier and prefix.startswith(top) for top, earlier in self._calls.copy())


class NameWithInfo(str):
    """DuckDB calls `ls` without `detail` and expects details. A caller that was mistaken for it still gets a name."""

    info: Info

    @classmethod
    def of(cls, info: Info) -> Self:
        name = cls(info["name"])
        name.info = info
        return name

    def __getitem__(self, key: Any) -> Any:
        return self.info[key] if isinstance(key, str) else super().__getitem__(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)
