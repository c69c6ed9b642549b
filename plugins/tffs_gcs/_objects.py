"""Names and object resources: from tffs's terms to the JSON API's and back."""

from __future__ import annotations

import base64
import binascii
import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, cast
from urllib.parse import quote

from tffs.errors import InvalidArgumentError, UnavailableError
from tffs.plugin import CreateOptions, Stat

ATTRIBUTES = {
    "storage_class": "storageClass",
    "cache_control": "cacheControl",
    "content_disposition": "contentDisposition",
    "content_language": "contentLanguage",
    "custom_time": "customTime",
    "kms_key": "kmsKeyName",
}
# What an append or a guarded copy must carry over. A stat's `native` has these, and its key's SHA-256.
_KEPT = tuple(ATTRIBUTES.values())
_NATIVE = (*_KEPT, "customerEncryption")
_RARE = frozenset({*_NATIVE, "timeDeleted", "softDeleteTime"}) - {"storageClass"}
FIELDS = ",".join(("name,size,generation,updated,crc32c,contentType,contentEncoding,metadata,timeFinalized", *_NATIVE))
DEFAULT_TYPE = "application/octet-stream"
ZONAL_CLASS = "RAPID"

_NEVER = "0001-01-01T00:00:00Z"  # fake-gcs-server's time for one that is not set
_BUCKET = re.compile(r"[A-Za-z0-9][\w.:-]*", re.ASCII)
_VERSION = re.compile(r"[0-9]+(\+[0-9]+)?")
_parse_time = datetime.fromisoformat
_PLAIN = re.compile(r"[\w./~-]*", re.ASCII)


def split(path: str) -> tuple[str, str]:
    """The bucket, and the name or prefix in it."""
    bucket, _, name = path.partition("/")
    if not _BUCKET.fullmatch(bucket):
        raise InvalidArgumentError(
            f"{bucket!r} is not a bucket's name. Write gs://bucket/name; a bucket has letters, digits and '-_.'"
        )
    try:
        too_long = len(name.encode()) > 1024
    except UnicodeEncodeError:
        raise InvalidArgumentError("an object's name must be valid Unicode") from None
    if too_long:
        raise InvalidArgumentError("an object's name can have 1024 bytes of UTF-8 at most")
    if "\n" in name or "\r" in name:
        raise InvalidArgumentError("an object's name cannot hold a line break; strip it, if the path is a file's line")
    return bucket, name


def split_object(path: str) -> tuple[str, str]:
    bucket, name = split(path)
    if not name:
        raise InvalidArgumentError("it names a bucket, and this call needs an object in one")
    if name in (".", "..") or name.startswith(".well-known/acme-challenge/"):
        raise InvalidArgumentError("GCS allows no object of this name; choose another")
    return bucket, name


def escape(text: str) -> str:
    """For a URL. Most names need only their slashes replaced, which is several times as fast as `quote`."""
    return text.replace("/", "%2F") if _PLAIN.fullmatch(text) else quote(text, safe="")


def bucket_url(bucket: str) -> str:
    return f"/storage/v1/b/{bucket}"


def object_url(path: str) -> str:
    bucket, name = split_object(path)
    return f"/storage/v1/b/{bucket}/o/{escape(name)}"


def encode_crc(crc: int) -> str:
    return base64.b64encode(crc.to_bytes(4)).decode()


def decode_crc(text: str) -> int:
    return int.from_bytes(binascii.a2b_base64(text))


class _Draft:
    """A `Stat` that is not frozen yet. Filling one and changing its class is several times as fast as `Stat(...)`."""

    __slots__ = Stat.__slots__


def stat_of(bucket: str, resource: Mapping[str, Any]) -> Stat:
    """A long listing spends most of its time here."""
    stat: Any = _Draft()
    try:
        get = resource.get
        crc, encoding = get("crc32c"), get("contentEncoding")
        stat.path = f"{bucket}/{resource['name']}"
        stat.size = int(get("size", 0))
        stat.mtime_ns = round(_parse_time(resource["updated"]).timestamp() * 1e6) * 1000
        stat.is_dir = stat.is_link = stat.abridged = stat.growing = stat.soft_deleted = False
        stat.deleted_ns = None
        stat.cacheable = True
        stat.version = str(int(resource["generation"]))
        stat.crc32c = decode_crc(crc) if crc else None
        stat.content_type = get("contentType")
        stat.content_encoding = None if encoding in ("", "identity") else encoding
        stat.metadata = get("metadata") or {}
        if _RARE.isdisjoint(resource):
            stat.native, stat.attributes = _only_class(get("storageClass"))
        else:
            _add_rare_fields(stat, resource)
        if not crc or get("storageClass") == ZONAL_CLASS:
            _mark_unknowns(stat, resource)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UnavailableError("the server's description of the object is garbled") from None
    stat.__class__ = Stat
    return cast("Stat", stat)


def changeable(bucket: str, resource: Mapping[str, Any]) -> Stat:
    """A stat with the metageneration, the precondition for changing its attributes. Listings leave that out."""
    stat = stat_of(bucket, resource)
    object.__setattr__(stat, "native", {**stat.native, "metageneration": resource.get("metageneration")})
    return stat


def metageneration(file: Stat, parameter: str) -> dict[str, str]:
    known = (file.native or {}).get("metageneration")
    return {} if known is None else {parameter: str(known)}


def _add_rare_fields(draft: Any, resource: Mapping[str, Any]) -> None:
    native = draft.native = {key: resource[key] for key in _NATIVE if resource.get(key) and resource[key] != _NEVER}
    draft.attributes = {name: native[key] for name, key in ATTRIBUTES.items() if key in native}
    if "kmsKeyName" in native:
        draft.attributes["kms_key"] = native["kmsKeyName"].partition("/cryptoKeyVersions/")[0]
    draft.cacheable = "customerEncryption" not in native
    draft.soft_deleted = bool(resource.get("softDeleteTime"))
    deleted = resource.get("timeDeleted") or resource.get("softDeleteTime")
    if deleted and deleted != _NEVER:
        draft.deleted_ns = round(_parse_time(deleted).timestamp() * 1e6) * 1000


def _mark_unknowns(draft: Any, resource: Mapping[str, Any]) -> None:
    """A listing has no checksum under a KMS or supplied key. For the objects of a zonal bucket, see `_zonal`."""
    draft.abridged = draft.crc32c is None and ("kmsKeyName" in resource or "customerEncryption" in resource)
    if resource.get("storageClass") == ZONAL_CLASS:
        if resource.get("timeFinalized"):
            draft.version += f"+{draft.size}"
        else:
            draft.abridged, draft.growing, draft.crc32c = True, True, None


def generation_of(version: str | None) -> str:
    return str(version).partition("+")[0]


def named_generation(version: str) -> str:
    """The generation in a version that a user gave. 0 is refused, since the service would take it for the live one."""
    if not (_VERSION.fullmatch(version) and 0 < int(generation_of(version)[:20]) < 1 << 63):
        raise InvalidArgumentError(f"version is {version!r}; give a `version` that tffs reported")
    return generation_of(version)


def size_in(version: str | None) -> int | None:
    """The size that the version of a zonal bucket's object names."""
    size = version.partition("+")[2] if version else ""
    return int(size) if size.isascii() and size.isdigit() else None


@lru_cache(maxsize=16)
def _only_class(storage_class: str | None) -> tuple[Mapping[str, str], Mapping[str, str]]:
    """One `native` and one `attributes` for all the stats that have nothing else to keep."""
    return ({"storageClass": storage_class}, {"storage_class": storage_class}) if storage_class else ({}, {})


def resource_of(options: CreateOptions, like: Stat | None = None) -> dict[str, Any]:
    """The writable fields of a new object."""
    like = like or options.like
    resource = {key: value for key, value in ((like and like.native) or {}).items() if key in _KEPT}
    resource |= {key: options.attributes[name] for name, key in ATTRIBUTES.items() if name in options.attributes}
    resource["contentType"] = options.content_type or DEFAULT_TYPE
    if "storageClass" in resource:
        resource["storageClass"] = resource["storageClass"].upper()
    resource.pop("kmsKeyName", None)  # it goes in the query
    if options.content_encoding:
        resource["contentEncoding"] = options.content_encoding
    if options.metadata:
        resource["metadata"] = dict(options.metadata)
    return resource


def precondition(options: CreateOptions) -> dict[str, str]:
    if options.if_version is not None and not _VERSION.fullmatch(options.if_version):
        raise InvalidArgumentError(f"if_version is {options.if_version!r}; give a `version` that tffs reported")
    version = "0" if options.if_absent else options.if_version
    return {} if version is None else {"ifGenerationMatch": generation_of(version)}
