"""What an exception's traceback tells, and what it keeps alive."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

from tffs.errors import OpError

_P = ParamSpec("_P")
_T = TypeVar("_T")


def from_signal_handler(error: BaseException) -> bool:
    """Python passes a signal handler the frame that it interrupts, so a handler has its own caller as an argument."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        for value in frame.f_locals.values() if frame.f_back is not None else ():
            if any(each is frame.f_back for each in (value if type(value) is tuple else [value])):
                return True
    return False


def release_frames(error: BaseException, earlier: BaseException | None) -> None:
    """Cut an error loose from the calls that it has ended, or a program that keeps it would keep their buffers.

    Clearing the frames is not enough, since each still holds its closure and its caller. A cause from other code keeps
    its traceback as text. `earlier` is the exception that the caller was handling already, which is not ours to change.
    """
    if not isinstance(error, OpError):
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("tffs."):
                with suppress(RuntimeError):  # it is still running
                    frame.clear()
        return
    chain: list[BaseException | None] = [error]
    seen = {id(earlier)}
    for each in chain:
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            if each.__traceback__ is not None and not isinstance(each, OpError):
                each.add_note("".join(["Raised at:\n", *traceback.format_tb(each.__traceback__)]).rstrip())
            each.__traceback__ = None
            chain += each.__cause__, each.__context__


def releasing_frames(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """`release_frames` for whatever a function raises."""

    @functools.wraps(function)
    def call(*args: _P.args, **options: _P.kwargs) -> _T:
        earlier = sys.exception()
        try:
            return function(*args, **options)
        except BaseException as error:
            release_frames(error, earlier)
            raise

    return call


def own_copy(error: BaseException) -> BaseException:
    """For one of the calls that a failure ends. Each adds its own frames to the error, and may reword it."""
    if not isinstance(error, OpError):
        return error
    copy = type(error).__new__(type(error))
    copy.args, copy.errno, copy.strerror, copy.filename = error.args, error.errno, error.strerror, error.filename
    copy.__dict__.update(error.__dict__)
    copy.__cause__ = error.__cause__
    copy.__suppress_context__ = error.__suppress_context__
    return copy
