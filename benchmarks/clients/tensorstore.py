"""tensorstore's key-value store, for whole files."""

import os
from typing import Any

import tensorstore

from benchmarks.clients.base import IN_FLIGHT, Client, Use


class Tensorstore(Client):
    def __init__(self, endpoint: str | None) -> None:
        super().__init__(endpoint)
        if endpoint:
            # Without a token, it would ask the metadata server for one.
            os.environ.update(TENSORSTORE_GCS_HTTP_URL=endpoint, GOOGLE_AUTH_TOKEN_FOR_TESTING="none")
        self._context = tensorstore.Context({"gcs_request_concurrency": {"limit": IN_FLIGHT}})
        self._stores: dict[str, tensorstore.KvStore] = {}

    def read_bytes(self, path: str) -> bytes:
        return self._start(path).result().value

    def read_many(self, paths: list[str], use: Use) -> None:
        for index, future in enumerate([self._start(path) for path in paths]):
            use(index, future.result().value)

    def _start(self, path: str) -> Any:
        bucket, _, name = path.partition("/")
        if bucket not in self._stores:
            self._stores[bucket] = tensorstore.KvStore.open(f"gs://{bucket}/", context=self._context).result()
        return self._stores[bucket].read(name)
