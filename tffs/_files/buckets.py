"""Buckets: the top directories of an object store, which have to be made before they are used."""

from __future__ import annotations

from tffs._mounts import Location
from tffs.plugin import BucketOptions


def can_make(at: Location) -> bool:
    """Whether the path is a bare bucket name, in a store that makes buckets."""
    return "/" not in at.path and "make_bucket" in at.store.capabilities


def make(at: Location, *, project: str | None, location: str | None) -> None:
    at.store.make_bucket(at.path, BucketOptions(project=project, location=location))
