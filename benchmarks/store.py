"""Puts datasets into a store, checks what clients wrote there, and cleans up. None of it is timed."""

import copy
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

_THREADS = 16


@dataclass(frozen=True)
class _Body:
    """A request body that starts again when the request is retried."""

    blob: Blob

    def __iter__(self) -> Iterator[memoryview]:
        return self.blob.pieces()


class Store:
    """Hands out places: paths `bucket/prefix` that hold the warm-up file, and a dataset under `data/`."""

    def __init__(self, endpoint: str | None) -> None:
        """`endpoint` is None for the real service, which is used with the default credentials."""
        self.endpoint = endpoint
        self._run_name = f"tffs-bench-{secrets.token_hex(4)}"
        self._numbers = itertools.count()
        retries = urllib3.Retry(5, allowed_methods=None, status_forcelist=(408, 429, 500, 502, 503), backoff_factor=1)
        self._http: Any = urllib3.PoolManager(maxsize=_THREADS, retries=retries)
        if endpoint is None:
            import google.auth
            from google.auth.transport.urllib3 import AuthorizedHttp

            credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
            self._http = AuthorizedHttp(credentials, self._http)

    @contextmanager
    def place(self, dataset: Dataset | None) -> Iterator[str]:
        """A new place that holds `dataset`. It is emptied afterwards, whatever happens."""
        place = self._new_place()
        try:
            self._put(place, WARM_UP)
            if dataset:
                self._each(lambda blob: self._put(f"{place}/data", blob), dataset.blobs())
            yield place
        finally:
            self._clear(place)

    def through(self, endpoint: str) -> "Store":
        """The same store, as a proxy shows it."""
        view = copy.copy(self)
        view.endpoint = endpoint
        return view

    def check(self, place: str, dataset: Dataset | None) -> None:
        """Raise unless the place holds exactly `dataset`, by name, size and CRC32C."""
        prefix = f"{place}/data/".partition("/")[2]
        found = {item["name"]: (int(item["size"]), item["crc32c"]) for item in self._list(f"{place}/data")}
        wanted = {prefix + blob.name: (blob.size, checksum(blob)) for blob in dataset.blobs()} if dataset else {}
        expect(found == wanted, "objects in the bucket afterwards")

    def _new_place(self) -> str:
        raise NotImplementedError

    def _clear(self, place: str) -> None:
        objects = f"/storage/v1/b/{place.partition('/')[0]}/o"
        items = list(self._list(place))
        self._each(lambda item: self._call("DELETE", f"{objects}/{quote(item['name'], safe='')}"), items)

    def _put(self, directory: str, blob: Blob) -> None:
        bucket, _, name = f"{directory}/{blob.name}".partition("/")
        url = f"/upload/storage/v1/b/{bucket}/o?{urlencode({'uploadType': 'media', 'name': name})}"
        headers = {"Content-Length": str(blob.size), "Content-Type": "application/octet-stream"}
        self._call("POST", url, body=_Body(blob), headers=headers)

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

    def _each(self, action: Callable[[Any], object], items: Iterable[Any]) -> None:
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(action, items))


class EmulatorStore(Store):
    """Gives each place a bucket, since every request costs the emulator a scan of the bucket."""

    def __init__(self, endpoint: str, create_bucket: Callable[[str], object]) -> None:
        super().__init__(endpoint)
        self._create_bucket = create_bucket

    def _new_place(self) -> str:
        bucket = f"{self._run_name}-{next(self._numbers)}"
        self._create_bucket(bucket)
        return bucket


class BucketStore(Store):
    """Keeps every place under one new prefix in the user's bucket."""

    def __init__(self, endpoint: str | None, url: str) -> None:
        super().__init__(endpoint)
        self.root = f"{url.removeprefix('gs://').rstrip('/')}/{self._run_name}"

    def _new_place(self) -> str:
        return f"{self.root}/{next(self._numbers)}"


class SyntheticStore(Store):
    """The growth run's stand-in, which generates each dataset in the bucket of that name."""

    @contextmanager
    def place(self, dataset: Dataset | None) -> Iterator[str]:
        yield dataset.name if dataset else f"empty-{next(self._numbers)}"
