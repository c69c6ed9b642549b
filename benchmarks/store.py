"""Puts datasets into a store, checks what clients wrote there, and cleans up. None of it is timed."""

import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from benchmarks.content import Blob, checksum, expect
from benchmarks.datasets import WARM_UP, Dataset
from benchmarks.server import Server

_THREADS = 16


@dataclass(frozen=True)
class _Body:
    """A request body that starts again when the request is retried."""

    blob: Blob

    def __iter__(self) -> Iterator[memoryview]:
        return self.blob.pieces()


class Store:
    """Hands out places: paths `bucket/prefix` that hold the warm-up file, and a dataset under `data/`."""

    server: Server | None = None
    """The benchmark's own, if that is where the places are."""

    def __init__(self, endpoint: str | None, http: Any) -> None:
        self.endpoint = endpoint
        self._http = http
        self._numbers = itertools.count()

    @contextmanager
    def place(self, dataset: Dataset | None) -> Iterator[str]:
        """A new place that holds `dataset`. It is emptied afterwards, whatever happens."""
        place = self._new_place()
        try:
            self._add(place, [WARM_UP])
            if dataset:
                self._add(f"{place}/data", dataset.blobs())
            yield place
        finally:
            self._clear(place)

    def check(self, place: str, dataset: Dataset | None) -> None:
        """Raise unless the place holds exactly `dataset`, by name, size and CRC32C."""
        prefix = f"{place}/data/".partition("/")[2]
        found = {item["name"]: (int(item["size"]), item["crc32c"]) for item in self._list(f"{place}/data")}
        wanted = {prefix + blob.name: (blob.size, checksum(blob)) for blob in dataset.blobs()} if dataset else {}
        expect(found == wanted, "objects in the bucket afterwards")

    def _new_place(self) -> str:
        raise NotImplementedError

    def _add(self, directory: str, blobs: Iterable[Blob]) -> None:
        raise NotImplementedError

    def _clear(self, place: str) -> None:
        raise NotImplementedError

    def _list(self, directory: str) -> Iterator[dict[str, str]]:
        bucket, _, prefix = f"{directory}/".partition("/")
        query = {"prefix": prefix}
        while True:
            page = self._call("GET", f"/storage/v1/b/{bucket}/o?{urlencode(query)}").json()
            yield from page.get("items", ())
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def _call(self, method: str, path: str, **request: Any) -> Any:
        reply = self._http.urlopen(method, (self.endpoint or "https://storage.googleapis.com") + path, **request)
        if reply.status >= 300 and (method, reply.status) != ("DELETE", 404):
            raise OSError(f"{method} {path} gave {reply.status}: {reply.data[:300].decode(errors='replace')}")
        return reply


class ServerStore(Store):
    """Gives each place a bucket on the benchmark's server."""

    def __init__(self, server: Server) -> None:
        super().__init__(server.endpoint, server.http)
        self.server = server

    def _new_place(self) -> str:
        return f"bench-{next(self._numbers)}"

    def _add(self, directory: str, blobs: Iterable[Blob]) -> None:
        self.server.add(directory, blobs)

    def _clear(self, place: str) -> None:
        self.server.clear(place)


class BucketStore(Store):
    """Keeps every place under one new prefix in the user's bucket."""

    def __init__(self, endpoint: str | None, url: str) -> None:
        """`endpoint` is None for the real service, which is used with the default credentials."""
        retries = urllib3.Retry(5, allowed_methods=None, status_forcelist=(408, 429, 500, 502, 503), backoff_factor=1)
        http: Any = urllib3.PoolManager(maxsize=_THREADS, retries=retries)
        if endpoint is None:
            import google.auth
            from google.auth.transport.urllib3 import AuthorizedHttp

            credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
            http = AuthorizedHttp(credentials, http)
        super().__init__(endpoint, http)
        self.root = f"{url.removeprefix('gs://').rstrip('/')}/tffs-bench-{secrets.token_hex(4)}"

    def _new_place(self) -> str:
        return f"{self.root}/{next(self._numbers)}"

    def _add(self, directory: str, blobs: Iterable[Blob]) -> None:
        _on_threads(lambda blob: self._put(directory, blob), blobs)

    def _clear(self, place: str) -> None:
        objects = f"/storage/v1/b/{place.partition('/')[0]}/o"
        items = list(self._list(place))
        _on_threads(lambda item: self._call("DELETE", f"{objects}/{quote(item['name'], safe='')}"), items)

    def _put(self, directory: str, blob: Blob) -> None:
        bucket, _, name = f"{directory}/{blob.name}".partition("/")
        url = f"/upload/storage/v1/b/{bucket}/o?{urlencode({'uploadType': 'media', 'name': name})}"
        headers = {"Content-Length": str(blob.size), "Content-Type": "application/octet-stream"}
        self._call("POST", url, body=_Body(blob), headers=headers)


def _on_threads(action: Callable[[Any], object], items: Iterable[Any]) -> None:
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(action, items))
