"""The `tffs` logger, whose records reach their handlers on a thread of their own.

A handler may write to a file in a bucket. Its lock is then held while that file's upload is retried, and the thread
that retries must not wait for the lock in order to say so.
"""

from __future__ import annotations

import logging
import os
from functools import partial

from tffs._base.pool import Pool, Task

log = logging.getLogger("tffs")

_PATIENCE_SECONDS = 0.25

_thread = Pool(1)
_blocked: Task[None] | None = None  # the last record that its handlers did not take in time


def _hand_over(record: logging.LogRecord) -> bool:
    """A filter that passes a record on only if there is no thread to handle it."""
    global _blocked
    task = _thread.submit(partial(log.callHandlers, record))
    if task.queued and (_blocked is None or _blocked.done) and not task.wait(_PATIENCE_SECONDS):
        _blocked = task
    return not task.queued


def _after_fork_in_child() -> None:
    global _blocked
    _blocked = None
    _thread.forget_threads()


log.addFilter(_hand_over)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
