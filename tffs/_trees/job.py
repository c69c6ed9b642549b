"""One file of a call on many."""

from __future__ import annotations

from dataclasses import dataclass

from tffs._mounts import Location
from tffs.plugin import Stat


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """A source and its target.

    Attributes:
        stat: the source as it was listed.
        existing: the target as it was listed, if a sync is to compare the two.
    """

    source: Location
    stat: Stat
    target: Location
    existing: Stat | None = None
