"""Looking up the call stack, for the callers that would otherwise lose data or fail obscurely."""

from __future__ import annotations

import sys
from types import FrameType

from fsspec.mapping import FSMap

# The `__exit__` of each of these closes the file whether or not the block failed.
_ALWAYS_CLOSING = frozenset({"fsspec.core", "pandas.io.common", "pyarrow.parquet.core"})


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


def is_block_cache() -> bool:
    """Whether `_open`, which must call this directly, was called by fsspec's `blockcache::`."""
    return sys._getframe(2).f_code.co_qualname == "CachingFileSystem._open"
