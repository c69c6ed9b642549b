"""The buffer for a large result."""

from __future__ import annotations

import io
import mmap
from contextlib import suppress

from tffs._settings import MIB
from tffs._setup import setup_lock

_HUGE_PAGES_FROM = 32 * MIB  # malloc maps a block of this size on its own, so the advice reaches nothing else


def result_buffer(size: int) -> io.BytesIO:
    """Filled in place, its `getvalue` is the `bytes` result without a copy."""
    buffer = io.BytesIO(bytes(size))
    if size >= _HUGE_PAGES_FROM and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(ImportError):  # Python can be built without ctypes
            _ask_for_huge_pages(buffer, size)
    return buffer


def _ask_for_huge_pages(buffer: io.BytesIO, size: int) -> None:
    """Faulting in small pages, with the GIL held, takes longer than a fast link needs to deliver the bytes."""
    with setup_lock:
        import ctypes
    start = ctypes.addressof(ctypes.c_char.from_buffer(buffer.getbuffer()))
    page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
    ctypes.CDLL(None).madvise(page, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
