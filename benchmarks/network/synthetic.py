"""A stand-in for GCS whose cost per request does not grow with the data, for the growth run.

The emulator scans a whole bucket on every request and holds each object in memory. Here a bucket that is named
after a dataset holds that dataset, generated on demand, and any other bucket starts empty. It serves metadata,
ranges, listings and multipart uploads, of which it keeps the size and the checksum. It prints its URL, and runs
until standard input closes.
"""

import bisect
import functools
import json
import re
import socket
import sys
import threading
from typing import Any
from urllib.parse import parse_qsl, unquote

from benchmarks.content import Blob, Literal, Patterned, checksum
from benchmarks.datasets import WARM_UP
from benchmarks.growth import DATASETS
from benchmarks.network.wire import Wire, listen, serve

_TARGET = re.compile(r"(?:/download|/upload)?/storage/v1/b/([^/]+)/o/?(.*)")
_RANGE = re.compile(rb"\r\nrange: *bytes=(\d+)-(\d*)", re.IGNORECASE)
_BOUNDARY = re.compile(rb'boundary="?([^"\r]+)')
_AFTER_ANY_NAME = chr(sys.maxunicode)


class Bucket:
    def __init__(self, name: str) -> None:
        dataset = DATASETS.get(name)
        blobs = {f"data/{blob.name}": blob for blob in dataset.blobs()} if dataset else {}
        self.blobs = {WARM_UP.name: WARM_UP, **blobs}
        self.resources = {name: _resource(name, blob) for name, blob in self.blobs.items()}
        self._names = sorted(self.resources)
        self._lock = threading.Lock()

    def add(self, name: str, data: bytes) -> dict[str, str]:
        resource = _resource(name, Literal(name, data))
        with self._lock:
            if name not in self.resources:
                bisect.insort(self._names, name)
            self.resources[name] = resource
        return resource

    def page(self, query: dict[str, str]) -> dict[str, Any]:
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        page: dict[str, Any] = {"items": [], "prefixes": []}
        with self._lock:
            at = bisect.bisect_left(self._names, max(prefix, query.get("pageToken", ""), query.get("startOffset", "")))
            end = bisect.bisect_left(
                self._names, min(prefix + _AFTER_ANY_NAME, query.get("endOffset", _AFTER_ANY_NAME))
            )
            for _ in range(min(int(query.get("maxResults", 1000)), 1000)):
                if at >= end:
                    break
                name = self._names[at]
                if delimiter and (cut := name.find(delimiter, len(prefix))) >= 0:
                    page["prefixes"].append(name[: cut + 1])
                    at = bisect.bisect_left(self._names, name[: cut + 1] + _AFTER_ANY_NAME)
                else:
                    page["items"].append(self.resources[name])
                    at += 1
            if at < end:
                page["nextPageToken"] = self._names[at]
        return page


def _resource(name: str, blob: Blob) -> dict[str, str]:
    return {
        "kind": "storage#object",
        "name": name,
        "size": str(blob.size),
        "crc32c": checksum(blob),
        "generation": "1",
        "metageneration": "1",
        "contentType": "application/octet-stream",
        "updated": "2001-01-01T00:00:00.000Z",
    }


@functools.cache
def _bucket(name: str) -> Bucket:
    return Bucket(name)


def _send_json(sock: socket.socket, status: str, document: object) -> None:
    body = json.dumps(document).encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    sock.sendall(head.encode() + body)


def _send_media(sock: socket.socket, request: bytes, blob: Patterned, crc32c: str) -> None:
    wanted = _RANGE.search(request)
    start = int(wanted[1]) if wanted else 0
    stop = min(int(wanted[2]) + 1, blob.size) if wanted and wanted[2] else blob.size
    if start >= stop:
        _send_json(sock, "416 Range Not Satisfiable", {})
        return
    lines = [
        "HTTP/1.1 206 Partial Content" if wanted else "HTTP/1.1 200 OK",
        f"Content-Length: {stop - start}",
        "Content-Type: application/octet-stream",
        "Last-Modified: Mon, 01 Jan 2001 00:00:00 GMT",
        "x-goog-generation: 1",
        "x-goog-stored-content-encoding: identity",
        f"x-goog-stored-content-length: {blob.size}",
    ]
    if wanted:
        lines.append(f"Content-Range: bytes {start}-{stop - 1}/{blob.size}")
    if stop - start == blob.size:
        lines.append(f"x-goog-hash: crc32c={crc32c}")
    sock.sendall("\r\n".join([*lines, "", ""]).encode())
    for piece in blob.pieces(start, stop):
        sock.sendall(piece)


def _handle(sock: socket.socket) -> None:
    wire = Wire(sock)
    while True:
        head = wire.head()
        body = wire.body(head)
        method, url, _ = head.decode().split(" ", 2)
        path, _, fields = url.partition("?")
        query = dict(parse_qsl(fields))
        target = _TARGET.fullmatch(path)
        if not target or (method != "GET" and query.get("uploadType") != "multipart"):
            _send_json(sock, "400 Bad Request", {"error": {"message": f"the stand-in lacks {method} {path}"}})
            continue
        bucket, name = _bucket(target[1]), unquote(target[2])
        if method == "POST":
            parts = (b"\r\n" + body).split(b"\r\n--" + _BOUNDARY.findall(head)[0])
            metadata, data = (part.partition(b"\r\n\r\n")[2] for part in parts[1:3])
            _send_json(sock, "200 OK", bucket.add(query.get("name") or json.loads(metadata)["name"], data))
        elif not name:
            _send_json(sock, "200 OK", bucket.page(query))
        elif name not in bucket.resources:
            _send_json(sock, "404 Not Found", {"error": {"code": 404, "message": f"No such object: {name}"}})
        elif query.get("alt") == "media":
            _send_media(sock, head, bucket.blobs[name], bucket.resources[name]["crc32c"])
        else:
            _send_json(sock, "200 OK", bucket.resources[name])


def main() -> None:
    listener = listen()
    serve(listener, _handle)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
