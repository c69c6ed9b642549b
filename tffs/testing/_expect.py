"""Checks whose failure says what was expected and what came back, and stays short on large values."""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

Errors = type[BaseException] | tuple[type[BaseException], ...]

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 200
_short.maxlist = _short.maxtuple = _short.maxdict = _short.maxset = 8


def expect(got: object, wanted: object, what: str = "") -> None:
    __tracebackhide__ = True
    if got != wanted:
        raise AssertionError(f"{what}{': ' * bool(what)}{_difference(got, wanted)}")


def check(holds: object, wanted: str, got: object) -> None:
    """For what is no equality. `wanted` says it in words."""
    __tracebackhide__ = True
    if not holds:
        raise AssertionError(f"expected {wanted}, got {_short.repr(got)}")


def same_bytes(got: bytes | None, wanted: bytes, what: str = "the content") -> None:
    __tracebackhide__ = True
    expect(got, wanted, what)


@contextmanager
def raises(errors: Errors, *, match: str | None = None) -> Iterator[pytest.ExceptionInfo[BaseException]]:
    __tracebackhide__ = True
    names = " or ".join(kind.__name__ for kind in (errors if isinstance(errors, tuple) else [errors]))
    with pytest.raises(errors, match=match) as caught:
        try:
            yield caught
        except Exception as error:
            if not isinstance(error, errors):
                error.add_note(f"Expected {names}, got {error!r}")
            raise
        pytest.fail(f"expected {names}, got no error")


def _difference(got: object, wanted: object) -> str:
    if isinstance(got, bytes) and isinstance(wanted, bytes) and max(len(got), len(wanted)) > 40:
        return f"expected {len(wanted)} bytes, got {len(got)}; they differ from byte {_first_difference(got, wanted)}"
    if isinstance(got, dict) and isinstance(wanted, dict):
        for key in wanted.keys() & got.keys() if got.keys() == wanted.keys() else ():
            if got[key] != wanted[key]:
                return f"for {key!r}, {_difference(got[key], wanted[key])}"
        return _difference(sorted(got), sorted(wanted))
    if isinstance(got, list) and isinstance(wanted, list) and max(len(got), len(wanted)) > _short.maxlist:
        had, due = Counter(map(repr, got)), Counter(map(repr, wanted))
        missing, extra = (", ".join(list(some)[:3]) or "none" for some in (due - had, had - due))
        details = "in another order" if had == due else f"missing: {missing}; extra: {extra}"
        return f"expected {len(wanted)} entries, got {len(got)} ({details})"
    return f"expected {_short.repr(wanted)}, got {_short.repr(got)}"


def _first_difference(got: bytes, wanted: bytes) -> int:
    low, high = 0, min(len(got), len(wanted))
    while low < high:
        middle = (low + high) // 2 + 1
        low, high = (middle, high) if got[low:middle] == wanted[low:middle] else (low, middle - 1)
    return low
