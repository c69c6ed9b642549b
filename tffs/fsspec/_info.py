"""A stat as fsspec's `info`."""

from __future__ import annotations

import base64
from datetime import UTC, datetime
from typing import Any

from tffs._files import attributes, directories
from tffs._files.reader import is_gzipped
from tffs.plugin import Stat

Info = dict[str, Any]


def describe(stat: Stat) -> Info:
    """A driver's stat as fsspec's `info`, with gcsfs's names for the rest."""
    if not directories.is_file(stat):
        return directory(stat.path)
    time = modified(stat)
    optional = {
        "generation": stat.version,
        "etag": stat.version,  # without one, Hugging Face's datasets would keep its copy of a replaced file
        "crc32c": None if stat.crc32c is None else base64.b64encode(stat.crc32c.to_bytes(4)).decode(),
        "contentType": stat.content_type,
        "contentEncoding": stat.content_encoding,
        "storageClass": stat.storage_class,
        "cacheControl": stat.cache_control,
        "contentDisposition": stat.content_disposition,
        "contentLanguage": stat.content_language,
        "customTime": stat.attributes.get("custom_time"),
        "kmsKeyName": stat.kms_key,
        "timeDeleted": stat.deleted_ns and _text(datetime.fromtimestamp(stat.deleted_ns / 1e9, UTC)),
        "metadata": attributes.user_metadata(stat),
    }
    return {
        "name": stat.path,
        # Dask reads `size` bytes and stops, so the stored size of what is decoded on reading would cut it short.
        "size": None if is_gzipped(stat) else stat.size,
        "stored_size": stat.size,
        "type": "file",
        "mtime": time,
        "updated": _text(time),
        **{name: value for name, value in optional.items() if value},
    }


def directory(path: str) -> Info:
    return {"name": path.rstrip("/") or path, "size": 0, "type": "directory"}


def is_directory(info: Info | None) -> bool:
    return info is not None and info["type"] == "directory"


def modified(stat: Stat) -> datetime:
    return datetime.fromtimestamp(stat.mtime_ns / 1e9, UTC)


def _text(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
