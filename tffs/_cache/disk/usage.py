"""Counting and emptying a cache. Not through `DiskCache`, which would make the directory and shrink it to its limit."""

from __future__ import annotations

import os

from tffs._cache.disk.directory import Directory
from tffs._cache.disk.eviction import clear_history
from tffs._cache.disk.layout import ROOT
from tffs._cache.disk.ledger import SHARDS


def count(path: str, *, clear: bool) -> tuple[int, int]:
    """The number of entries, and the space that they take; with `clear`, of those that were deleted."""
    entries = space = 0
    if os.path.exists(os.path.join(path, ROOT)):
        directory = Directory(path)
        if clear:
            directory.open_ledger()
            clear_history(directory)
        for found in map(directory.clear if clear else directory.contents, range(SHARDS)):
            entries, space = entries + len(found.entries), space + found.space
    return entries, space
