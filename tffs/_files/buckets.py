"""Buckets: the top directories of an object store, which have to be made before they are used."""

from __future__ import annotations

from tffs._mounts import Location
from tffs.plugin import BucketOptions, Stat


def can_make(at: Location) -> bool:
    """Whether the path is a bare bucket name, in a store that makes buckets."""
    return "/" not in at.path and "make_bucket" in at.store.capabilities


def make(at: Location, *, project: str | None, location: str | None) -> None:
    at.store.make_bucket(at.path, BucketOptions(project=project, location=location))


def can_list(at: Location) -> bool:
    """Whether the path is a bare scheme, of a store that lists its buckets."""
    return not at.path and "list_buckets" in at.store.capabilities


def listed(at: Location, *, project: str | None) -> list[Stat]:
    return sorted(at.store.list_buckets(BucketOptions(project=project)), key=lambda bucket: bucket.path)
