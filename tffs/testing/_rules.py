"""A rule is a test whose docstring says what must hold. Its failure repeats that, and names the driver's methods."""

from __future__ import annotations

import functools
import inspect
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec

import pytest

from tffs.plugin import Driver
from tffs.testing._kit import METHODS, Kit

_P = ParamSpec("_P")

_CALLS_SHOWN = 5
_Call = tuple[str, str, str]  # the method, its path and how it ended


def rule(*methods: str) -> Callable[[Callable[_P, None]], Callable[_P, None]]:
    """`methods` are those that the rule is about, with `{name}` for a parameter. By default, the ones last called."""

    def decorate(test: Callable[_P, None]) -> Callable[_P, None]:
        words = " ".join((inspect.getdoc(test) or test.__name__).split())

        @functools.wraps(test)
        def checked(*args: _P.args, **kwargs: _P.kwargs) -> None:
            __tracebackhide__ = True
            kit = next(each for each in (*args, *kwargs.values()) if isinstance(each, Kit))
            try:
                with _recording(kit.driver) as calls:
                    test(*args, **kwargs)
            except (Exception, pytest.fail.Exception) as failure:
                last, blamed = list(calls), _named_by(failure)
                if not isinstance(failure, AssertionError | pytest.fail.Exception) and not any(
                    note.startswith("Expected") for note in getattr(failure, "__notes__", ())
                ):
                    failure.add_note(f"Expected no error, got {failure!r}")
                if last and not blamed:
                    lines = (f"\n  {name}({path}) {end}" for name, path, end in last)
                    failure.add_note(f"Last calls of the driver:{''.join(lines)}")
                names = [name.format_map(kwargs) for name in methods] or dict.fromkeys(call[0] for call in last)
                owner = type(kit.driver).__name__
                named = ", ".join(name if "." in name else f"{owner}.{name}" for name in blamed or names)
                failure.add_note(f"Driver method: {named or owner}")
                failure.add_note(f"Broken rule: {words}")
                raise

        return checked

    return decorate


def _named_by(failure: BaseException) -> list[str]:
    """A rule about several methods starts each line of its failure with the one that failed."""
    return [name for name in re.findall(r"^`(\w+)`[:,]", str(failure), re.MULTILINE) if name in METHODS]


@contextmanager
def _recording(driver: Driver) -> Iterator[deque[_Call]]:
    """Note the last calls of the driver, the core's among them. Only text is kept, so that no result lives longer."""
    calls: deque[_Call] = deque(maxlen=_CALLS_SHOWN)

    def recorded(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            path = ", ".join(repr(each) for each in args if isinstance(each, str))
            try:
                result = method(*args, **kwargs)
            except Exception as error:
                calls.append((name, path, f"raised {error!r}"))
                raise
            calls.append((name, path, "returned"))
            return result

        return call

    own = vars(driver)
    names = [name for name in METHODS if name not in own and inspect.isfunction(getattr(type(driver), name))]
    names = [name for name in names if getattr(type(driver), name) is not getattr(Driver, name)]
    own.update({name: recorded(name, getattr(driver, name)) for name in names})
    try:
        yield calls
    finally:
        for name in names:
            del own[name]
