"""Pages of a listing, at a cost that depends on the page and not on the bucket."""

import base64
import bisect
import heapq
import itertools
import json
from collections.abc import Iterator

from tests.support.proxy.calls import Call
from tests.support.proxy.errors import Refusal, integer
from tests.support.proxy.keys import as_listed
from tests.support.proxy.store import Bucket, under
from tests.support.rules import Rules


def page(call: Call, bucket: Bucket, rules: Rules) -> dict:
    query = call.query
    limit = min(integer(query.get("maxResults", 1000), "maxResults") or 1000, rules.page_size, 1000)
    if call.flag("includeFoldersAsPrefixes") and query.get("delimiter") != "/":
        raise Refusal(400, "includeFoldersAsPrefixes is only supported with the delimiter '/'.")
    if token := query.get("pageToken"):
        resume, empties = _read_token(token)
    else:
        resume, empties = "", 0
        bucket.refresh(call.name)
    reply = {"kind": "storage#objects"}
    if empties < rules.empty_pages:
        return reply | {"nextPageToken": _token(resume, empties + 1)}

    with bucket.lock:
        sources = [bucket.names]
        if rules.has_folders and call.flag("includeFoldersAsPrefixes"):
            sources.append(bucket.folders)
        if call.flag("includeFoldersAsPrefixes"):
            sources.append(bucket.managed_folders)
        merged = heapq.merge(*(_entries(call, names, resume, folders=names is not bucket.names) for names in sources))
        entries = [entry for entry, _ in itertools.islice(itertools.groupby(merged), limit + 1)]
        if len(entries) > limit:
            reply["nextPageToken"] = _token(entries.pop()[0], 0)
        markers = call.flag("includeTrailingDelimiter")
        prefixes = [name for name, folded in entries if folded]
        items = [
            as_listed(bucket.objects[name].resource)
            for name, folded in entries
            if not folded or (markers and name in bucket.objects)
        ]
    return reply | {key: found for key, found in (("prefixes", prefixes), ("items", items)) if found}


def _entries(call: Call, names: list[str], resume: str, *, folders: bool) -> Iterator[tuple[str, bool]]:
    """Yield each entry in order, and whether it is a prefix that deeper names fold into."""
    prefix, delimiter, end = call.name, call.query.get("delimiter"), call.query.get("endOffset")
    at = bisect.bisect_left(names, max(prefix, resume, call.query.get("startOffset", "")))
    while at < len(names) and (name := names[at]).startswith(prefix) and not (end and name >= end):
        cut = name.find(delimiter, len(prefix)) if delimiter else -1
        if cut >= 0:
            folded = name[: cut + len(delimiter)]
            yield folded, True
            at = under(names, folded).stop
        else:
            if not folders:
                yield name, False
            at += 1


def _token(resume: str, empties: int) -> str:
    # Standard base64, as in real tokens, which a client has to quote.
    return base64.b64encode(json.dumps([resume, empties]).encode()).decode()


def _read_token(token: str) -> tuple[str, int]:
    try:
        resume, empties = json.loads(base64.b64decode(token, validate=True))
    except (ValueError, TypeError):
        raise Refusal(400, f"Next page token not valid: {token}") from None
    return resume, empties
