"""Objects as the rule keeper knows them: their bytes in the emulator, their resources in a sorted index here.

The emulator scans a whole bucket on every call, so the bytes of a large bucket's objects are held here too.
"""

import base64
import bisect
import hashlib
import json
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote

import google_crc32c

from tests.support.proxy.errors import Refusal
from tests.support.rules import Rules
from tests.support.wire import Client, Reply

WRITABLE_FIELDS = (
    "cacheControl",
    "contentDisposition",
    "contentEncoding",
    "contentLanguage",
    "contentType",
    "customTime",
    "metadata",
    "storageClass",
)
_EMULATOR_OBJECTS = 500
_JSON = {"content-type": "application/json"}


@dataclass(slots=True)
class Object:
    """One version. `held` is its data, in pieces, if the emulator does not have it."""

    resource: dict
    held: Sequence[bytes] | None = None

    @property
    def name(self) -> str:
        return self.resource["name"]

    @property
    def size(self) -> int:
        """The true one. The resource of an unfinalized object lags behind it."""
        return int(self.resource["size"]) if self.held is None else sum(map(len, self.held))

    @property
    def generation(self) -> int:
        return int(self.resource["generation"])


def crc32c(pieces: Sequence[bytes]) -> str:
    value = 0
    for piece in pieces:
        value = google_crc32c.extend(value, piece)
    return encode_crc32c(value)


def encode_crc32c(value: int) -> str:
    return base64.b64encode(value.to_bytes(4, "big")).decode()


def md5(pieces: Sequence[bytes]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for piece in pieces:
        digest.update(piece)
    return base64.b64encode(digest.digest()).decode()


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def under(names: list[str], prefix: str) -> slice:
    """Find the names that start with `prefix` in a sorted list."""
    return slice(bisect.bisect_left(names, prefix), bisect.bisect_right(names, prefix, key=lambda n: n[: len(prefix)]))


def _cut(pieces: Sequence[bytes], start: int, stop: int) -> Iterator[memoryview]:
    for piece in pieces:
        yield memoryview(piece)[max(start, 0) : max(stop, 0)]
        start, stop = start - len(piece), stop - len(piece)


class Bucket:
    """Whoever holds `lock` sees no change but their own, so a check and the write after it are one step.

    A `shared` bucket is also changed directly in the emulator, which is therefore asked on every look-up.
    """

    def __init__(
        self,
        name: str,
        upstream: Client,
        *,
        shared: bool = False,
        hold_from: int | None = None,
        rules: Rules | None = None,
    ):
        self.name = name
        self.lock = threading.RLock()
        self.names: list[str] = []
        self.objects: dict[str, Object] = {}
        self.folders: list[str] = []
        self.managed_folders: list[str] = []
        self.old: dict[str, list[Object]] = {}  # noncurrent and soft-deleted generations
        self.rules = rules or Rules()
        self._upstream, self._shared, self._hold_from = upstream, shared, hold_from
        self._url = f"/storage/v1/b/{quote(name, safe='')}/o"
        self._generation = 0

    def find(self, name: str) -> Object | None:
        with self.lock:
            known = self.objects.get(name)
            if self._shared and (known is None or known.held is None):
                reply = self._call("GET", self._object_url(name), allow=404)
                if reply.status == 404:
                    self._forget(name)
                else:
                    self._adopt(reply.json())
            return self.objects.get(name)

    def refresh(self, prefix: str) -> None:
        """Learn what others have done under `prefix`."""
        if not self._shared:
            return
        with self.lock:
            items = self._call("GET", f"{self._url}?prefix={quote(prefix, safe='')}").json().get("items") or []
            for name in set(self.names[under(self.names, prefix)]) - {item["name"] for item in items}:
                if self.objects[name].held is None:
                    self._forget(name)
            for item in items:
                self._adopt(item)

    def read(self, found: Object, start: int = 0, stop: int | None = None) -> bytes | None:
        """Give stored bytes of that version, or None if it has gone. This needs no lock."""
        stop = found.size if stop is None else stop
        if found.held is not None or start == stop:
            return b"".join(_cut(found.held or (), start, stop))
        url = f"/download{self._object_url(found.name)}?alt=media&generation={found.generation}"
        reply = self._call("GET", url, {"accept-encoding": "gzip", "range": f"bytes={start}-{stop - 1}"}, allow=404)
        return None if reply.status == 404 else reply.body

    def write(
        self, name: str, pieces: Sequence[bytes], fields: dict, *, components: int | None = None, hold: bool = False
    ) -> Object:
        """Store a new generation. A composite has `components`, and no MD5."""
        kept = {
            key: fields[key] for key in ("acl", "customerEncryption", "kmsKeyName", "timeFinalized") if fields.get(key)
        }
        fields = {key: fields[key] for key in WRITABLE_FIELDS if fields.get(key)}
        fields.setdefault("contentType", "application/octet-stream")
        size = sum(map(len, pieces))
        crowded = not self._shared and len(self.names) >= _EMULATOR_OBJECTS
        with self.lock:
            self._retire(name, noncurrent=self.rules.versioning)
            if hold or crowded or (self._hold_from is not None and size >= self._hold_from):
                self._remove_upstream(name)
                held = tuple(pieces)
                generation = max(time.time_ns() // 1000, self._generation + 1)
                stored = {"generation": str(generation), "crc32c": crc32c(held), "md5Hash": md5(held)}
            else:
                held, stored = None, self._upload(name, pieces, fields)
            self._generation = int(stored["generation"])
            now = timestamp()
            resource = {
                "kind": "storage#object",
                "id": f"{self.name}/{name}/{self._generation}",
                "name": name,
                "bucket": self.name,
                "generation": stored["generation"],
                "metageneration": "1",
                "size": str(size),
                "crc32c": stored["crc32c"],
                **({"componentCount": components} if components else {"md5Hash": stored["md5Hash"]}),
                "etag": f"C{self._generation:x}",
                "storageClass": "STANDARD",
                "timeCreated": now,
                "updated": now,
                **fields,
                **kept,
            }
            return self.index(Object(resource, held))

    def copy(self, source: "Bucket", found: Object, name: str, fields: dict) -> Object:
        """Store the bytes of `found` under `name`. The caller holds the lock of `source`."""
        components = found.resource.get("componentCount")
        return self.write(name, [source.read(found)], fields, components=components, hold=found.held is not None)

    def append(self, name: str, data: bytes, *, finalize: bool) -> Object:
        """Act as a zonal bucket's gRPC writer. Size and checksum stay an empty object's until it finalizes."""
        with self.lock:
            found = self.find(name) or self.write(name, [], {"storageClass": "RAPID"}, hold=True)
            held = (*found.held, data)
            final = {"size": str(sum(map(len, held))), "crc32c": crc32c(held), "timeFinalized": timestamp()}
            resource = {key: value for key, value in found.resource.items() if key != "md5Hash"}
            return self.index(Object(resource | final if finalize else resource, held))

    def remove(self, name: str, *, versioned: bool = True) -> None:
        with self.lock:
            self._retire(name, noncurrent=versioned and self.rules.versioning)
            self._remove_upstream(name)
            self._forget(name)

    def find_old(self, name: str, generation: int, *, soft_deleted: bool = False) -> Object | None:
        kept = (each for each in self.old.get(name, ()) if ("softDeleteTime" in each.resource) == soft_deleted)
        return next((each for each in kept if each.generation == generation), None)

    def remove_old(self, found: Object) -> None:
        self.old[found.name].remove(found)
        if self.rules.soft_delete:
            self._keep(found, "softDeleteTime")

    def _retire(self, name: str, *, noncurrent: bool) -> None:
        if (noncurrent or self.rules.soft_delete) and (found := self.find(name)) is not None:
            self._keep(found, "timeDeleted" if noncurrent else "softDeleteTime")

    def _keep(self, found: Object, field: str) -> None:
        token = {"restoreToken": secrets.token_hex(8)} if self.rules.has_folders else {}
        kept = Object(found.resource | token | {field: timestamp()}, [self.read(found)])
        bisect.insort(self.old.setdefault(found.name, []), kept, key=lambda each: each.generation)

    def index(self, entry: Object) -> Object:
        if entry.name not in self.objects:
            bisect.insort(self.names, entry.name)
            self.add_folders(entry.name)
        self.objects[entry.name] = entry
        return entry

    def has_folder(self, name: str) -> bool:
        at = bisect.bisect_left(self.folders, name)
        return self.folders[at : at + 1] == [name]

    def add_folders(self, path: str) -> None:
        """Note each folder on the way to `path`. They show only if the bucket is hierarchical."""
        with self.lock:
            while (path := path[: path.rfind("/") + 1]) and not self.has_folder(path):
                bisect.insort(self.folders, path)
                path = path[:-1]

    def _upload(self, name: str, pieces: Sequence[bytes], fields: dict) -> dict:
        url = f"/upload{self._url}?name={quote(name, safe='')}&uploadType="
        # The emulator takes a simple upload in half the time, but with no field besides the type.
        if fields.keys() == {"contentType"}:
            return self._call("POST", url + "media", {"content-type": fields["contentType"]}, *pieces).json()
        boundary = secrets.token_hex(16)
        head = (
            f"--{boundary}\r\nContent-Type: application/json\r\n\r\n{json.dumps({'name': name, **fields})}\r\n"
            f"--{boundary}\r\nContent-Type: {fields['contentType']}\r\n\r\n"
        )
        headers = {"content-type": f"multipart/related; boundary={boundary}"}
        tail = f"\r\n--{boundary}--\r\n"
        return self._call("POST", url + "multipart", headers, head.encode(), *pieces, tail.encode()).json()

    def _remove_upstream(self, name: str) -> None:
        known = self.objects.get(name)
        if self._shared or (known is not None and known.held is None):
            self._call("DELETE", self._object_url(name), allow=404)

    def _adopt(self, resource: dict) -> None:
        known = self.objects.get(resource["name"])
        if known is None or known.resource["generation"] != resource["generation"]:
            self.index(Object({"size": "0", "metageneration": "1", **resource}))

    def _forget(self, name: str) -> None:
        if self.objects.pop(name, None) is not None:
            del self.names[bisect.bisect_left(self.names, name)]

    def _object_url(self, name: str) -> str:
        return f"{self._url}/{quote(name, safe='')}"

    def _call(self, method: str, url: str, headers=(), *body: bytes, allow: int | None = None) -> Reply:
        reply = self._upstream.send(method, url, headers, *body)
        if reply.status >= 300 and reply.status != allow:
            raise RuntimeError(f"the emulator answered {method} {url} with {reply.status}: {reply.body[:200]!r}")
        return reply


class Store:
    """The emulator's buckets."""

    def __init__(self, upstream: Client, *, shared: bool = False, hold_from: int | None = None):
        self.upstream = upstream
        self._options = {"shared": shared, "hold_from": hold_from}
        self._buckets: dict[str, Bucket] = {}
        self._rules: Rules | None = None

    def follow(self, rules: Rules) -> None:
        self._rules = rules
        for bucket in self._buckets.values():
            bucket.rules = rules

    def bucket(self, name: str | None) -> Bucket:
        if (known := self._buckets.get(name)) is not None:
            return known
        if not name or self.upstream.send("GET", f"/storage/v1/b/{quote(name, safe='')}").status != 200:
            raise Refusal(404, "The specified bucket does not exist.")
        return self._buckets.setdefault(name, Bucket(name, self.upstream, rules=self._rules, **self._options))

    def create(self, name: str) -> None:
        reply = self.upstream.send("POST", "/storage/v1/b?project=tffs", _JSON, json.dumps({"name": name}).encode())
        if reply.status != 200:
            raise RuntimeError(f"the emulator did not create the bucket {name}: {reply.body!r}")

    def destroy(self, name: str) -> None:
        """Remove a bucket with all that is in it, which frees the emulator's memory."""
        url = f"/storage/v1/b/{quote(name, safe='')}"
        listing = self.upstream.send("GET", f"{url}/o")
        for item in listing.json().get("items") or []:
            self.upstream.send("DELETE", f"{url}/o/{quote(item['name'], safe='')}")
        self.upstream.send("DELETE", url)
        self._buckets.pop(name, None)
