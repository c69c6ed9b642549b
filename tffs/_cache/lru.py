"""An LRU cache that survives Ctrl-C."""

from __future__ import annotations

from typing import TypeVar

from cachetools import LRUCache

_K = TypeVar("_K")
_V = TypeVar("_V")


class Lru(LRUCache[_K, _V]):
    """Starts again empty if a change is interrupted: half made, it would fail every later eviction."""

    def __setitem__(self, key: _K, value: _V) -> None:
        try:
            LRUCache.__setitem__(self, key, value)
        except BaseException:
            self.clear()
            raise

    def __delitem__(self, key: _K) -> None:
        try:
            LRUCache.__delitem__(self, key)
        except BaseException:
            self.clear()
            raise

    def clear(self) -> None:
        """Replace the whole state in one step."""
        self.__dict__ = LRUCache(self.maxsize, vars(self).get("getsizeof")).__dict__
