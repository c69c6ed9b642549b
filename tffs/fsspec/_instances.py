"""An instance cache that holds filesystems weakly. fsspec's own keeps each one for good, with its connections."""

from __future__ import annotations

import weakref
from collections import deque
from typing import Any

from fsspec.asyn import AsyncFileSystem

_RECENT_KEPT = 16


class _Instances(weakref.WeakValueDictionary[str, Any]):
    """Those that the program holds, and the latest few."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: deque[object] = deque(maxlen=_RECENT_KEPT)

    def __setitem__(self, token: str, instance: Any) -> None:
        super().__setitem__(token, instance)
        self._recent.append(instance)

    def clear(self) -> None:
        super().clear()
        self._recent.clear()


class WeaklyCached(type(AsyncFileSystem)):  # type: ignore[misc]
    def __init__(cls, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        cls._cache = _Instances()
