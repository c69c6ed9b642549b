"""Starting a call again when another writer replaces its file."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tffs.errors import FileChangedError

_T = TypeVar("_T")

_STARTS = 8  # how often a call begins on a new version before it reports that the file keeps changing


def restarting(call: Callable[[], _T], *, failed: int = 0) -> _T:
    """Repeat a call that has handed nothing over, for as long as the version that it began on goes away.

    `failed` is the number of starts that the caller has made itself.
    """
    for _ in range(failed + 1, _STARTS):
        try:
            return call()
        except FileChangedError:
            pass
    return call()
