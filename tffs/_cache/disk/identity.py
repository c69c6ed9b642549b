"""Telling stores apart, so that one's bytes are never served for another's."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Mapping
from typing import Any

from tffs._cache.disk import layout
from tffs._cache.disk.layout import Description
from tffs.plugin import Stat

_SHORTEST_UNIQUE_VERSION = 10  # a time or a hash is longer; a counter is not


def guessed_identity(plugin: str, settings: Mapping[str, Any]) -> str | None:
    """For a driver that states none. None if a setting is an object, which means nothing to another process."""
    try:
        return json.dumps([plugin, settings], sort_keys=True, default=_plain)
    except (TypeError, ValueError):
        return None


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    raise TypeError


class Identity:
    """What tells one store from another. Only its hash is used, so no setting reaches the disk.

    Two different stores can have the same guessed identity, if each lives in its own process's memory or takes its
    address from the environment. So under a guessed one a file's time must match too, and a file that has only a short
    version number to identify it is kept from other processes.
    """

    def __init__(self, scheme: str, text: str, *, guessed: bool) -> None:
        self.key = layout.store_key(f"{scheme}\n{'guessed' if guessed else 'stated'}\n{text}")
        self._token = os.urandom(8).hex() if guessed else None

    def of_version(self, version: str) -> Identity:
        other = copy.copy(self)
        other.key = layout.store_key(f"{self.key.hex()}\nversion\n{version}")
        return other

    def describe(self, stat: Stat, partial: bool) -> Description:
        unique = stat.crc32c is not None or stat.mtime_ns or len(str(stat.version)) >= _SHORTEST_UNIQUE_VERSION
        return Description(stat, partial, None if unique else self._token)

    def may_use(self, found: Description) -> bool:
        return found.private_to is None or found.private_to == self._token

    def matches(self, found: Description, stat: Stat) -> bool:
        """Whether the entry is of this version. A fact that either side lacks does not count."""
        known = found.stat
        return (
            (known.version, known.size) == (stat.version, stat.size)
            and (known.crc32c is None or stat.crc32c in (None, known.crc32c))
            and (self._token is None or not known.mtime_ns or stat.mtime_ns in (0, known.mtime_ns))
            and self.may_use(found)
        )
