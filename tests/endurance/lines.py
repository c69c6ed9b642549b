"""Running other code between two lines of tffs, as signal handlers and finalizers do."""

import contextlib
import contextvars
import itertools
import sys
import threading
import traceback
import zlib

from tests.endurance.stores import EVERY_LINE, until
from tests.promises.interrupts import is_tffs
from tffs._base import pool, process

_nested = contextvars.ContextVar("nested", default=False)  # the tasks of a nested call inherit it


def _is_importing(frame):
    return any(each.f_code.co_name == "<module>" and is_tffs(each) for each, _ in traceback.walk_stack(frame))


@contextlib.contextmanager
def entered_at_each_line(calls, *, one_in, modules=("tffs",)):
    """Make calls the first time that the main thread, and that any other, comes to each line.

    In the suite that is one of `calls`, at one line in `one_in`. Yields the list of lines, and raises what a call did.
    """
    seen, lines, failures, turns, over = {}, [], [], itertools.cycle(calls), []
    busy = set()

    def trace(frame, event, _):
        if over or not frame.f_globals.get("__name__", "").startswith(modules) or _nested.get():
            return None
        place, mine = (frame.f_globals["__name__"], frame.f_lineno, pool.on_main_thread()), object()
        chosen = event == "line" and seen.setdefault(place, mine) is mine
        if chosen and (EVERY_LINE or not zlib.crc32(repr(place).encode()) % one_in) and not _is_importing(frame):
            token = _nested.set(True)
            busy.add(mine)
            try:
                for call in calls if EVERY_LINE else [next(turns)]:
                    call()
                lines.append(place)
            except Exception as error:
                failures.append((place, call.__name__, repr(error)))
            finally:
                busy.discard(mine)
                _nested.reset(token)
        return trace

    # Threads that are running already would not be traced.
    pool.spare.forget_threads()
    process.current().pool.forget_threads()
    threading.settrace(trace)
    sys.settrace(trace)
    try:
        yield lines
    finally:
        over.append(True)
        sys.settrace(None)
        threading.settrace(None)
    until(lambda: not busy, 60)
    assert not failures, failures
