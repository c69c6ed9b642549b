"""Handing bytes over without copying them."""

from __future__ import annotations

import io
import mmap
import weakref
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tffs._base import process
from tffs._base.settings import MIB
from tffs._base.setup import setup_lock

LARGE_RESULT = 32 * MIB  # malloc maps a block of this size on its own, so advice about its pages reaches nothing else
_POPULATE_WRITE = 23  # Linux 5.14's; an older kernel refuses it
_POPULATE_STEP = 8 * MIB  # short, since other threads cannot map memory meanwhile


def as_bytes(view: memoryview) -> bytes:
    """The bytes object itself, if `view` is all of one."""
    return view.obj if type(view.obj) is bytes and len(view.obj) == len(view) else bytes(view)


class Result(NamedTuple):
    """Memory that any thread can fill through `view`. After that, `value` gives it as `bytes` without a copy."""

    view: memoryview
    value: Callable[[], bytes]


def large_result(size: int) -> Result | None:
    """In huge pages, on Linux. None for a Python that was built without ctypes."""
    try:
        with setup_lock:
            import ctypes
    except ImportError:
        return None
    buffer = io.BytesIO(bytes(size))
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.getbuffer()))
    # Not a view from `getbuffer`: while any thread still held a slice of that, `getvalue` would copy.
    owner = (ctypes.c_char * size).from_address(address)
    vars(owner)["buffer"] = buffer
    if hasattr(mmap, "MADV_HUGEPAGE"):
        start, madvise = address - address % mmap.PAGESIZE, ctypes.CDLL(None).madvise
        madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        madvise(start, size, mmap.MADV_HUGEPAGE)
        process.current().pool.submit(partial(_populate, madvise, weakref.ref(owner), start, size))
    return Result(memoryview(owner).cast("B"), buffer.getvalue)


def _populate(madvise: Callable[[int, int, int], int], owner: Callable[[], object], start: int, size: int) -> None:
    """Fault the pages in ahead of the bytes: one at a time, as they are written, that is slower than a fast link."""
    for offset in range(0, size, _POPULATE_STEP):
        held = owner()  # the reader drops it when it has finished or failed
        if held is None or madvise(start + offset, min(_POPULATE_STEP, size - offset), _POPULATE_WRITE):
            return
        del held
