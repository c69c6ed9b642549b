"""The `tffs` logger, whose records reach their handlers on a thread of their own.

A handler may write to a file in a bucket. Its lock is then held while that file's upload is retried, and the thread
that retries must not wait for the lock in order to say so.
"""

from __future__ import annotations

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial

from tffs._base.pool import Pool, Task

log = logging.getLogger("tffs")

_PATIENCE_SECONDS = 0.25
_FORMAT = logging.Formatter("%(asctime)s.%(msecs)03d tffs[%(process)d] %(levelname)s %(message)s", "%H:%M:%S")

_handling = ContextVar("handling", default=False)  # inherited by the tasks that a handler starts

_thread = Pool(1)
_blocked: Task[None] | None = None  # the last record that its handlers did not take in time


def _hand_over(record: logging.LogRecord) -> bool:
    """A filter that passes a record on only if there is no thread to handle it."""
    global _blocked
    if record.levelno <= logging.DEBUG and _handling.get():
        return False  # a line for each request of a handler that writes to a bucket would never end
    task = _thread.submit(partial(_handle, record))
    if task.queued and (_blocked is None or _blocked.done) and not task.wait(_PATIENCE_SECONDS):
        _blocked = task
    return not task.queued


def _handle(record: logging.LogRecord) -> None:
    _handling.set(True)
    logging.getLogger(record.name).callHandlers(record)  # a plugin may have passed on a library's record


class _ToStandardError(logging.Handler):
    """To the stream of the moment, since a program may replace it after this module is imported."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(AttributeError, OSError, ValueError):  # there is none, or it is broken or closed
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()


def _show(level: int) -> logging.Handler:
    handler = _ToStandardError()
    handler.setFormatter(_FORMAT)
    log.addHandler(handler)
    log.setLevel(level)
    return handler


@contextmanager
def verbose() -> Iterator[None]:
    """Print every record to standard error while a block runs, and once only if TFFS_LOG is set too."""
    level = log.level
    handler = None if _shown else _show(logging.DEBUG)
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        log.setLevel(level)
        if handler is not None:
            log.removeHandler(handler)


def _show_as_the_environment_asks() -> bool:
    """A wrong value is only warned of, since it should not stop the job that it was meant to explain."""
    if not (name := os.environ.get("TFFS_LOG", "").strip()):
        return False
    if (level := logging.getLevelNamesMapping().get(name.upper())) is None:
        warnings.warn(f"TFFS_LOG is {name!r}, and is ignored; it must be debug, info, warning or error", stacklevel=1)
        return False
    _show(level)
    return True


def _after_fork_in_child() -> None:
    global _blocked
    _blocked = None
    _thread.forget_threads()


log.addFilter(_hand_over)
_shown = _show_as_the_environment_asks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
