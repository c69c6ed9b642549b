"""Handing bytes over without copying them."""

from __future__ import annotations

import io
import mmap
import weakref
from contextlib import suppress

from tffs._base import process
from tffs._base.settings import MIB
from tffs._base.setup import setup_lock

_HUGE_PAGES_FROM = 32 * MIB  # malloc maps a block of this size on its own, so the advice reaches nothing else
_POPULATE_WRITE = 23  # Linux 5.14's; an older kernel refuses it
_POPULATE_STEP = 8 * MIB  # short, since other threads cannot map memory meanwhile


def as_bytes(view: memoryview) -> bytes:
    """The bytes object itself, if `view` is all of one."""
    return view.obj if type(view.obj) is bytes and len(view.obj) == len(view) else bytes(view)


def result_buffer(size: int) -> io.BytesIO:
    """Filled in place, its `getvalue` is the `bytes` result without a copy."""
    buffer = io.BytesIO(bytes(size))
    if size >= _HUGE_PAGES_FROM and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(ImportError):  # Python can be built without ctypes
            _prepare_pages(buffer, size)
    return buffer


def _prepare_pages(buffer: io.BytesIO, size: int) -> None:
    """Huge pages, faulted in by another thread: small ones, with the GIL held, are slower than a fast link."""
    with setup_lock:
        import ctypes
    start = ctypes.addressof(ctypes.c_char.from_buffer(buffer.getbuffer()))
    start, madvise = start - start % mmap.PAGESIZE, ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    madvise(start, size, mmap.MADV_HUGEPAGE)
    owner = weakref.ref(buffer)

    def populate() -> None:
        for offset in range(0, size, _POPULATE_STEP):
            held = owner()  # the reader drops it when it has finished or failed
            if held is None or madvise(start + offset, min(_POPULATE_STEP, size - offset), _POPULATE_WRITE):
                return
            del held

    process.current().pool.submit(populate)
