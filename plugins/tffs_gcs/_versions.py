"""Noncurrent and soft-deleted generations."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby, islice
from operator import attrgetter

from tffs.errors import FailedPreconditionError, InvalidArgumentError
from tffs.plugin import CreateOptions, Stat
from tffs_gcs import _objects
from tffs_gcs._client import Client, body_of, idempotency
from tffs_gcs._listing import in_bucket

_FIELDS = f"items({_objects.FIELDS},timeDeleted,softDeleteTime,restoreToken),nextPageToken"
_PATH = attrgetter("path")


def listed(client: Client, path: str, soft_deleted: bool) -> Iterator[Stat]:
    """The service lists soft-deleted generations only by themselves, so they take a second listing."""
    bucket, name = _objects.split(path)
    is_file = not path.endswith("/")
    if is_file and not name:
        return
    query = {"prefix": name, "maxResults": "1000", "fields": _FIELDS}
    if is_file and len(name.encode()) < 1024:
        query["endOffset"] = f"{name}!"  # spares the listing of all that begins with this name
    listings = [_stats(client, bucket, {**query, "versions": "true"})]
    if soft_deleted:
        listings.append(_soft_deleted(client, bucket, query))
    for found, group in groupby(heapq.merge(*listings, key=_PATH), _PATH):
        if found == path or not is_file:
            yield from sorted(group, key=_age, reverse=True)


def delete(client: Client, path: str, version: str, key: str | None) -> None:
    target = client.target(_objects.object_url(path), {"generation": _objects.named_generation(version)})
    body_of(client.send("DELETE", target, idempotency(key)), guarded=True)


def undelete(client: Client, file: Stat, options: CreateOptions) -> Stat:
    query = {"generation": _objects.generation_of(file.version), **_objects.precondition(options)}
    if token := (file.native or {}).get("restoreToken"):
        query["restoreToken"] = token
    reply = client.call("POST", f"{_objects.object_url(file.path)}/restore", query, options=options, slow=True)
    return _objects.stat_of(_objects.split(file.path)[0], reply)


def _age(stat: Stat) -> tuple[bool, int]:
    return stat.deleted_ns is None, int(_objects.generation_of(stat.version))


def _soft_deleted(client: Client, bucket: str, query: Mapping[str, str]) -> Iterator[Stat]:
    found = _stats(client, bucket, {**query, "softDeleted": "true"})
    try:
        first = list(islice(found, 1))
    except (FailedPreconditionError, InvalidArgumentError):  # the bucket has no soft delete policy
        return
    yield from (each for each in chain(first, found) if each.soft_deleted)  # fake-gcs-server gives the live ones


def _stats(client: Client, bucket: str, query: Mapping[str, str]) -> Iterator[Stat]:
    with in_bucket(bucket):
        for item in client.items(f"{_objects.bucket_url(bucket)}/o", query):
            stat, token = _objects.stat_of(bucket, item), item.get("restoreToken")
            yield replace(stat, native={"restoreToken": token}) if token and stat.soft_deleted else stat
