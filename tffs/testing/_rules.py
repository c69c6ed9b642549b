"""A rule is a test whose docstring says what must hold, and whose failure repeats it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

import pytest

_P = ParamSpec("_P")


def rule(test: Callable[_P, None]) -> Callable[_P, None]:
    words = " ".join((inspect.getdoc(test) or test.__name__).split())

    @functools.wraps(test)
    def checked(*args: _P.args, **kwargs: _P.kwargs) -> None:
        __tracebackhide__ = True
        try:
            test(*args, **kwargs)
        except (Exception, pytest.fail.Exception) as failure:
            failure.add_note(f"Broken rule: {words}")
            raise

    return checked
