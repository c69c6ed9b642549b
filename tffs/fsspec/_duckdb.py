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


def call_site() -> object | None:
    """The instruction, outside tffs, that made the current call. None if DuckDB is not imported.

    Native code has no frames, so all calls of one DuckDB query have the same site. A program's own calls of two
    methods have two sites, unless they go through one dispatcher, such as an executor.
    """
    if "duckdb" not in sys.modules:
        return None
    frame = _caller_outside("tffs.")
    return () if frame is None else (frame.f_code, frame.f_lasti)


def export_site(path: str) -> object | None:
    """As `call_site`, for a file that DuckDB may be exporting. It holds the caller's frame, so drop it soon.

    A mistake here would publish half a file. The frame tells an executor's jobs apart, since each has a new one.
    """
    if "duckdb" not in sys.modules or path.rpartition("/")[2] not in _NEVER_CLOSED:
        return None
    frame = _caller_outside("tffs.", "fsspec.")
    return () if frame is None else (frame, frame.f_lasti)


def _caller_outside(*packages: str) -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith(packages):
        frame = frame.f_back
    return frame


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
