"""The objects of a zonal bucket, which grow within one generation until they are finalized.

A version must stand for one content, so theirs is the generation and the size, as in `1700000000+4096`. An append
leaves earlier bytes alone, so such a version can be read for as long as its generation lives.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tffs.errors import UnavailableError
from tffs.plugin import Stat
from tffs_gcs._client import Client, error_for
from tffs_gcs._objects import generation_of, object_url, size_in
from tffs_gcs._transport import Window


def sized(client: Client, stat: Stat, version: str | None) -> Stat:
    """`stat` at the size that `version` names, or else at its true size."""
    size = size_in(version)
    if size is None and not stat.growing:
        return stat
    if size is None:
        size = _present_size(client, stat)
    crc = stat.crc32c if size == stat.size else None
    return replace(stat, size=size, version=f"{generation_of(stat.version)}+{size}", crc32c=crc, abridged=False)


def of_download(stat: Stat, version: str | None) -> Stat:
    """Headers do not say whether an object is finalized, so their checksum is left for a stat to confirm."""
    pinned = size_in(version)
    size = stat.size if pinned is None else min(pinned, stat.size)
    return replace(stat, size=size, version=f"{stat.version}+{size}", crc32c=None)


def has_grown(version: str | None, stat: Callable[[], Stat]) -> bool:
    """A precondition sees only the generation. This checks the size in a zonal version too."""
    return size_in(version) is not None and stat().version != version


def _present_size(client: Client, stat: Stat) -> int:
    """The resource of an unfinalized object may say 0, or an old size. The reply to a read has the true one."""
    target = client.target(
        f"/download{object_url(stat.path)}", {"alt": "media", "generation": generation_of(stat.version)}
    )
    response = client.send("GET", target, {"Range": "bytes=0-0", "Accept-Encoding": "gzip"}, window=Window(0, 1))
    headers = response.headers
    if response.status not in (200, 206):
        body = response.read()
        if response.status == 416:
            return 0
        raise error_for(response.status, body, None, headers)
    for _ in response.pieces():
        pass
    total = headers.get("content-range", "").rpartition("/")[2]
    for size in total, headers.get("x-goog-stored-content-length", ""):
        if size.isascii() and size.isdigit():
            return int(size)
    raise UnavailableError("the server's reply to a read lacks the size")
