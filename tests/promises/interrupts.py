"""Ctrl-C at a chosen point of a call."""

import contextlib
import inspect
import itertools
import sys

from tests.support.faults import Call

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def is_tffs(frame):
    return frame.f_globals.get("__name__", "").startswith("tffs")


def has_returned(event, function):
    """Whether a built-in has returned, and Python looks for signals. It does not between `with` and its block."""
    return event == "c_return" and function.__name__ != "__enter__"


def is_left_out(frame):
    """Imports, and finalizers, where Python discards an exception."""
    while frame is not None and not frame.f_globals.get("__name__", "").startswith("tests."):
        if frame.f_code.co_name in ("<module>", "__del__") or frame.f_globals.get("__name__") == "weakref":
            return True
        frame = frame.f_back
    return False


@contextlib.contextmanager
def interrupted_at(point):
    """Raise KeyboardInterrupt once in this thread, at the `point`th place in tffs's code where a signal can arrive.

    CPython looks for signals as a function begins and after a built-in has returned. It does not before a built-in,
    such as a lock's `release`, nor when a generator is closed. Yields a list that holds the place once it is reached.
    """
    places, reached = itertools.count(), []

    def profile(frame, event, argument):
        possible = has_returned(event, argument) or (event == "call" and not frame.f_code.co_flags & _RESUMABLE)
        if possible and is_tffs(frame) and next(places) >= point and not is_left_out(frame):
            reached.append(f"{frame.f_globals['__name__']}, line {frame.f_lineno}")
            raise KeyboardInterrupt  # which also turns this function off

    sys.setprofile(profile)
    try:
        yield reached
    finally:
        sys.setprofile(None)


@contextlib.contextmanager
def cancelled_at(point, adapter, strike):
    """Under asyncio, Ctrl-C cancels the task. Do that as the `point`th request arrives; `strike` sets a fault."""
    reached, over = [], False

    def cancel():
        task = adapter.task
        if task is not None and not over:
            reached.append(f"request {point}")
            with contextlib.suppress(RuntimeError):  # the request was sent ahead, and its loop has closed
                task.get_loop().call_soon_threadsafe(task.cancel)

    strike(Call(cancel), nth=point + 1)
    try:
        yield reached
    finally:
        over = True
