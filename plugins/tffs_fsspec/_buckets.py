"""s3fs and gcsfs: object stores that publish in one step, and can refuse to overwrite."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tffs.errors import InvalidArgumentError, NotFoundError, OpError, UnimplementedError
from tffs.plugin import Context, CreateOptions, ListOptions, Stat
from tffs_fsspec._backend import ObjectStore
from tffs_fsspec._details import marker

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# The attributes that a `Stat` has no field for, and that a copy within the store takes along.
_S3_KEPT = ("CacheControl", "ContentDisposition", "ContentLanguage", "StorageClass", "WebsiteRedirectLocation")
_GCS_KEPT = {
    "cache_control": "cacheControl",
    "content_disposition": "contentDisposition",
    "content_language": "contentLanguage",
    "custom_time": "customTime",
}


class _Bucket(ObjectStore):
    exclusive = keeps_metadata = True

    def stat(self, path: str) -> Stat:
        bucket, _, key = path.partition("/")
        if not bucket and key:
            raise InvalidArgumentError("the bucket's name must follow '://' at once")
        if not key:
            raise NotFoundError("no such file")
        return super().stat(path) if path.endswith("/") else self.stat_file(path)

    def stat_file(self, path: str) -> Stat:
        return super().stat(path)

    def attributes(self, options: CreateOptions) -> dict[str, Any]:
        """The arguments with which `put_file` and `pipe_file` store a file's attributes."""
        raise NotImplementedError

    def put(self, path: str, content: bytes | str, size: int, options: CreateOptions) -> Stat:
        arguments = {name: value for name, value in self.attributes(options).items() if value}
        arguments["mode"] = "create" if options.if_absent else "overwrite"
        with self.using(path) as (fs, _):
            if isinstance(content, str):
                fs.put_file(content, path, **arguments)
            else:
                fs.pipe_file(path, content, **arguments)
        if path.endswith("/"):
            return marker(path)
        with suppress(OpError):
            if (stat := self.stat(path)).size == size:
                return stat
        # The store took the whole file. Another writer has replaced it since, or this account may write but not look.
        return Stat(path=path, size=size, version=f"unseen-{os.urandom(6).hex()}")

    def delete(self, path: str) -> None:
        self.stat(path)  # S3 deletes a missing file without complaint, and gcsfs takes a bare bucket for one
        with self.using(path) as (fs, _):
            fs.rm_file(path)

    def check_name(self, path: str) -> None:
        super().check_name(path)
        bucket, _, key = path.partition("/")
        if not (bucket and key):
            raise InvalidArgumentError(f"a file needs a bucket and a name, as in {self.context.scheme}://bucket/name")

    def resolve(self, path: str) -> str:
        return path

    def name_in(self, path: str) -> str:
        """The path unchanged, so that a marker keeps its final slash."""
        return path

    def options_in(self, url: str) -> dict[str, Any]:
        """No options, so that '#1' or '?generation=1' stays part of a name."""
        return {}


class S3(_Bucket):
    def stat_file(self, path: str) -> Stat:
        """s3fs's `info` leaves out the metadata."""
        bucket, _, key = path.partition("/")
        with self.using(path) as (fs, _):
            head = fs.call_s3("head_object", fs.kwargs, Bucket=bucket, Key=key, **fs.req_kw)
        return replace(
            self.describe(path, {**head, "size": head["ContentLength"]}),
            content_type=head.get("ContentType"),
            content_encoding=head.get("ContentEncoding") or None,
            metadata=head.get("Metadata", {}),
            native={name: head[name] for name in _S3_KEPT if name in head},
        )

    def attributes(self, options: CreateOptions) -> dict[str, Any]:
        for name, value in options.metadata.items():
            if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise InvalidArgumentError(f"S3 keeps metadata in HTTP headers, so {name!r} must be one line of ASCII")
        return {
            **((options.like and options.like.native) or {}),
            "ContentType": options.content_type,
            "ContentEncoding": options.content_encoding,
            "Metadata": dict(options.metadata),
        }

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        """Page by page: s3fs's `ls` takes a whole directory at once, and then the parent of a missing one."""
        with self.using(path) as (fs, _):
            if not path:
                yield from [Stat(path=name, is_dir=True) for name in fs.ls("")]
                return
        bucket, _, prefix = path.partition("/")
        request = {"Bucket": bucket, "Prefix": prefix + options.starts_with, "Delimiter": "/", **fs.req_kw}
        request["MaxKeys"] = options.limit or 1000
        while True:
            with self.using(path):
                page = fs.call_s3("list_objects_v2", **request)
            for item in page.get("Contents", ()):
                name = f"{bucket}/{item['Key']}"
                listed = replace(self.describe(name, {**item, "size": item["Size"]}), abridged=True)  # no metadata
                yield marker(path) if name == path else listed
            for item in page.get("CommonPrefixes", ()):
                yield Stat(path=f"{bucket}/{item['Prefix'][:-1]}", is_dir=True)
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def options_in(self, url: str) -> dict[str, Any]:
        if "?versionId=" in url:
            raise InvalidArgumentError("s3fs cuts a name at '?versionId=', and would reach another file")
        return {}


class Gcsfs(_Bucket):
    def __init__(self, kind: Any, context: Context, settings: Mapping[str, Any]) -> None:
        # A zonal bucket's object has no final size or checksum until it is finalized.
        super().__init__(kind, context, {"finalize_on_close": True, **settings})

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        if path.endswith("//"):
            raise UnimplementedError("gcsfs cannot list a path that ends in '//'; use gs://")
        # Only a hint, but the core stops reading at it, and gcsfs would fetch every page first.
        hints = {"max_results": options.limit} if options.limit and not options.starts_with else {}
        try:
            with self.using(path) as (fs, _):
                infos = fs.ls(path, detail=True, **hints)
        except NotFoundError:
            if path.count("/") == 1:  # the bucket itself
                raise
            return
        for info in infos:
            name = info["name"].rstrip("/")
            if info["type"] in ("directory", "bucket"):
                yield marker(path) if f"{name}/" == path else Stat(path=name, is_dir=True)
            elif name.startswith(path):  # of a file, `ls` gives the file
                yield self.describe(name, info)

    def describe(self, path: str, info: Mapping[str, Any]) -> Stat:
        crc = int.from_bytes(base64.b64decode(info["crc32c"])) if info.get("crc32c") else None
        growing = info.get("storageClass") == "RAPID" and not info.get("timeFinalized")
        return replace(
            super().describe(path, info),
            crc32c=None if growing else crc,
            abridged=growing or (crc is None and "kmsKeyName" in info),
            growing=growing,
            content_type=info.get("contentType"),
            content_encoding=info.get("contentEncoding"),
            metadata=info.get("metadata") or {},
            native={name: info[field] for name, field in _GCS_KEPT.items() if info.get(field)},
        )

    def attributes(self, options: CreateOptions) -> dict[str, Any]:
        fixed = dict((options.like and options.like.native) or {})
        if options.content_encoding:
            fixed["content_encoding"] = options.content_encoding
        return {"content_type": options.content_type, "metadata": dict(options.metadata), "fixed_key_metadata": fixed}

    def fetch(self, fs: Any, name: str, stat: Stat, start: int, stop: int) -> bytes:
        if stat.content_encoding == "gzip":
            raise UnimplementedError("gcsfs cannot read ranges of a gzip-encoded object; read it through gs://")
        return super().fetch(fs, name, stat, start, stop)
