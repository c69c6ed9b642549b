"""The lock held while tffs imports a part of itself or a plugin, builds a driver, or changes its settings.
Drivers have it as `context.lock`.

A fork waits for it: a child that inherits a half-imported module waits for ever on a thread that it does not have.
Nothing guards the import of this module itself, so `import tffs` loads it at once.
"""

import logging  # noqa: F401 - its fork hook must run after this one, since imports under the lock take logging's own
import os
import threading

setup_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=setup_lock.acquire, after_in_parent=setup_lock.release, after_in_child=setup_lock.release
    )


def holds_setup_lock() -> bool:
    return setup_lock._is_owned()  # type: ignore[attr-defined,no-any-return]
