"""Downloads: ranges, the headers that describe the object, and gzip transcoding."""

import gzip
import re
import zlib
from datetime import datetime
from email.utils import formatdate

from tests.support.proxy.calls import Call
from tests.support.proxy.errors import Refusal
from tests.support.proxy.store import Bucket, Object
from tests.support.rules import Rules
from tests.support.wire import Headers, Reply

_RANGE = re.compile(r"bytes=(\d*)-(\d*)")


def serve(call: Call, bucket: Bucket, found: Object, rules: Rules) -> Reply | None:
    """Answer with that version, or give None if it went away meanwhile."""
    resource, asked = found.resource, call.request.headers
    encoding = resource.get("contentEncoding")
    decode = (
        encoding == "gzip"
        and "gzip" not in asked.get("accept-encoding", "")
        and "no-transform" not in resource.get("cacheControl", "")
    )
    span = None if decode else _span(asked.get("range"), found.size)
    body = bucket.read(found, *span or ())
    if body is None:
        return None

    headers = _describe(resource, public=rules.public_bucket or found.name in rules.public)
    headers["x-goog-stored-content-length"] = str(found.size)
    if span is None:
        hashes = {"crc32c": resource["crc32c"], "md5": resource.get("md5Hash")}
        headers["x-goog-hash"] = ",".join(f"{name}={value}" for name, value in hashes.items() if value)
    else:
        headers["content-range"] = f"bytes {span[0]}-{span[1] - 1}/{found.size}"
        if span == (0, found.size):
            headers["x-goog-hash"] = f"crc32c={resource['crc32c']}"
    if decode:
        headers["x-guploader-response-body-transformations"] = "gunzipped"
        try:
            body = gzip.decompress(body)
        except (OSError, EOFError, zlib.error):
            raise Refusal(400, "The object is marked as gzip, but cannot be decompressed.") from None
    elif encoding:
        headers["content-encoding"] = encoding
    return Reply(206 if span else 200, body, headers, chunked=decode or rules.chunked_media)


def _span(header: str | None, size: int) -> tuple[int, int] | None:
    """Give the bytes [start, stop) that a Range header asks for, or None if it is absent or to be ignored."""
    if header and "," in header:
        raise Refusal(501, "Multiple ranges are not supported.")
    first, last = found.groups() if (found := _RANGE.fullmatch(header or "")) else ("", "")
    if not (first or last) or (first and last and int(last) < int(first)):
        return None
    start = int(first) if first else max(0, size - int(last))
    if start >= size:
        raise Refusal(416, "Request range not satisfiable", headers={"content-range": f"bytes */{size}"})
    return start, min(size, int(last) + 1) if first and last else size


def _describe(resource: dict, *, public: bool) -> Headers:
    default_caching = "public, max-age=3600" if public else "no-cache, no-store, max-age=0, must-revalidate"
    return Headers(
        {
            "content-type": resource.get("contentType", "application/octet-stream"),
            "cache-control": resource.get("cacheControl", default_caching),
            "etag": resource["etag"],
            "last-modified": formatdate(datetime.fromisoformat(resource["updated"]).timestamp(), usegmt=True),
            "x-goog-generation": resource["generation"],
            "x-goog-metageneration": resource["metageneration"],
            "x-goog-storage-class": resource["storageClass"],
            "x-goog-stored-content-encoding": resource.get("contentEncoding", "identity"),
        }
    )
