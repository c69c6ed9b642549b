"""The lock held while tffs imports a part of itself or a plugin, builds a driver, or changes its settings.

A fork waits for it: a child that inherits a half-imported module waits for ever on a thread that it does not have.
Nothing guards the import of this module itself, so `import tffs` loads it, and it loads nothing new.
"""

import _thread
import os
import sys

setup_lock = _thread.RLock()

_LOGGING_HOOK_RUNS_FIRST = "logging" not in sys.modules  # hooks before a fork run latest first


def _before_fork() -> None:
    if setup_lock.acquire(blocking=False):
        return
    # logging's hook takes logging's lock, which the import being waited for may need. And if that import is the one
    # that loads logging, the hook has been missed, yet its counterpart will release the lock after the fork.
    if (lock := _logging_lock()) is not None and lock._is_owned():  # type: ignore[attr-defined]
        lock.release()
    setup_lock.acquire()
    if (lock := _logging_lock()) is not None:
        lock.acquire()


def _logging_lock() -> "_thread.RLock | None":
    return getattr(sys.modules.get("logging"), "_lock", None) if _LOGGING_HOOK_RUNS_FIRST else None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=setup_lock.release, after_in_child=setup_lock.release)
