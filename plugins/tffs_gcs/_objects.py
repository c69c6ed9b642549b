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

# Attributes that tffs has no name for, which an append or a guarded copy must carry over.
_KEPT = ("cacheControl", "contentDisposition", "contentLanguage", "customTime", "kmsKeyName", "storageClass")
_RARELY_KEPT = frozenset(_KEPT) - {"storageClass"}
FIELDS = ",".join(("name,size,generation,updated,crc32c,contentType,contentEncoding,metadata,timeFinalized", *_KEPT))
DEFAULT_TYPE = "application/octet-stream"
ZONAL_CLASS = "RAPID"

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
        stat.is_dir = stat.is_link = stat.abridged = stat.growing = False
        stat.cacheable = True
        stat.version = str(int(resource["generation"]))
        stat.crc32c = decode_crc(crc) if crc else None
        stat.content_type = get("contentType")
        stat.content_encoding = None if encoding in ("", "identity") else encoding
        stat.metadata = get("metadata") or {}
        usual = _RARELY_KEPT.isdisjoint(resource)
        stat.native = _only_class(get("storageClass")) if usual else {key: resource[key] for key in _KEPT if get(key)}
        if not crc or get("storageClass") == ZONAL_CLASS:
            _mark_unknowns(stat, resource)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UnavailableError("the server's description of the object is garbled") from None
    stat.__class__ = Stat
    return cast("Stat", stat)


def _mark_unknowns(draft: Any, resource: Mapping[str, Any]) -> None:
    """A listing has no checksum under a KMS key. For the objects of a zonal bucket, see `_zonal`."""
    draft.abridged = draft.crc32c is None and "kmsKeyName" in resource
    if resource.get("storageClass") == ZONAL_CLASS:
        if resource.get("timeFinalized"):
            draft.version += f"+{draft.size}"
        else:
            draft.abridged, draft.growing, draft.crc32c = True, True, None


def generation_of(version: str | None) -> str:
    return str(version).partition("+")[0]


def size_in(version: str | None) -> int | None:
    """The size that the version of a zonal bucket's object names."""
    size = version.partition("+")[2] if version else ""
    return int(size) if size.isascii() and size.isdigit() else None


def kms_key(like: Stat | None, parameter: str = "kmsKeyName") -> dict[str, str]:
    """The query that gives a new object the key of `like`. Without it, the object would get its bucket's default."""
    key = ((like and like.native) or {}).get("kmsKeyName")
    return {parameter: key.partition("/cryptoKeyVersions/")[0]} if key else {}


@lru_cache(maxsize=16)
def _only_class(storage_class: str | None) -> Mapping[str, str]:
    """One mapping for all the stats that have nothing else to keep."""
    return {"storageClass": storage_class} if storage_class else {}


def resource_of(options: CreateOptions, like: Stat | None = None) -> dict[str, Any]:
    """The writable fields of a new object."""
    like = like or options.like
    resource = {**((like and like.native) or {}), "contentType": options.content_type or DEFAULT_TYPE}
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
