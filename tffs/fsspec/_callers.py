"""Looking up the call stack, for the callers that would otherwise lose data, or fail on a bucket."""

from __future__ import annotations

import sys
from types import FrameType

from fsspec.mapping import FSMap

# The `__exit__` of each of these closes the file whether or not the block failed.
_ALWAYS_CLOSING = frozenset({"fsspec.core", "pandas.io.common", "pyarrow.parquet.core"})
# DuckDB's EXPORT DATABASE writes each of these in one call, and never closes it.
_NEVER_CLOSED = ("schema.sql", "load.sql")


def duckdb_export(path: str) -> object | None:
    """`duckdb_place`, for a file that DuckDB may be exporting."""
    return duckdb_place(("tffs.", "fsspec.")) if path.rpartition("/")[2] in _NEVER_CLOSED else None


def duckdb_place(inner: tuple[str, ...] = ("tffs.",)) -> object | None:
    """If DuckDB is in use, the place that the current call comes from, outside the `inner` packages.

    If that is the same for two calls, native code has made both. A Python program's are two places.
    """
    if "duckdb" not in sys.modules:
        return None
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(inner):
        frame = frame.f_back
    return () if frame is None else (frame.f_code, frame.f_lasti)


def is_failed_block_closing(error: BaseException) -> bool:
    """Whether this call comes from the `__exit__` of a library's `with` block that `error` has ended.

    An exception in flight proves nothing by itself: a handler may be finishing a log that should be kept.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "__exit__" and frame.f_globals.get("__name__") in _ALWAYS_CLOSING:
            given = (*frame.f_locals.values(), *frame.f_locals.get("args", ()))
            if any(value is error for value in given):
                return True
        frame = frame.f_back
    return False


def is_mapper_omitting() -> bool:
    """Whether `cat`, which must call this directly, was called by a plain FSMap that was told to "omit".

    That asks `cat` to return the errors, and then drops each of them as a missing key.
    """
    caller = sys._getframe(2)
    return caller.f_code is FSMap.getitems.__code__ and caller.f_locals.get("on_error") == "omit"
