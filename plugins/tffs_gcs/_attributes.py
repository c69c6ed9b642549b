"""Attributes that go in a request's query, and changing an object's in place."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tffs.errors import InvalidArgumentError
from tffs.plugin import CreateOptions, Stat, UpdateOptions
from tffs_gcs import _objects
from tffs_gcs._client import Client

SUPPORTED = frozenset({*_objects.ATTRIBUTES, "acl"})

_PATCHED = {**_objects.ATTRIBUTES, "content_type": "contentType", "content_encoding": "contentEncoding"}
_ACLS = ("private", "projectPrivate", "publicRead", "authenticatedRead", "bucketOwnerRead", "bucketOwnerFullControl")


def acl(attributes: Mapping[str, str | None], parameter: str = "predefinedAcl") -> dict[str, str]:
    """The query for a predefined ACL, which may be spelled as gsutil and gcsfs do: `public-read`, `publicread`."""
    if (given := attributes.get("acl")) is None:
        return {}
    for name in _ACLS:
        if name.lower() == given.lower().replace("-", "").replace("_", ""):
            return {parameter: name}
    raise InvalidArgumentError(f"acl is {given!r}; it must be one of {', '.join(_ACLS)}")


def update(client: Client, file: Stat, options: UpdateOptions) -> dict[str, Any]:
    """The metageneration starts again with each generation, so the precondition has to name both."""
    query = {"ifGenerationMatch": _objects.generation_of(file.version), **acl(options.attributes)}
    query |= _objects.metageneration(file, "ifMetagenerationMatch")
    changes: dict[str, Any] = {_PATCHED[name]: value for name, value in options.attributes.items() if name != "acl"}
    if options.metadata:
        changes["metadata"] = dict(options.metadata)
    guard = CreateOptions(if_version=file.version, idempotency_key=options.idempotency_key)
    return client.call("PATCH", _objects.object_url(file.path), query, changes, options=guard)
