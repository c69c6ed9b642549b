"""blobfile."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import blobfile
from blobfile import _gcp

from benchmarks.clients.base import THREADS, Client

_GS = "gs://"


class Blobfile(Client):
    def __init__(self, endpoint: str | None) -> None:
        super().__init__(endpoint)
        if endpoint:
            # It has no setting for the endpoint. A process that it spawned would not see this one, so use threads.
            assert _gcp.GCP_BASE_URL
            _gcp.GCP_BASE_URL = endpoint
            os.environ["BLOBFILE_FORCE_GOOGLE_ANONYMOUS_AUTH"] = "1"
        blobfile.configure(save_access_token_to_disk=False)

    def open(self, path: str) -> Any:
        return blobfile.BlobFile(_GS + path, "rb")

    def open_random(self, path: str) -> Any:
        return blobfile.BlobFile(_GS + path, "rb", buffer_size=1 << 16)

    def create(self, path: str) -> Any:
        return blobfile.BlobFile(_GS + path, "wb", streaming=True)

    def read_bytes(self, path: str) -> bytes:
        return blobfile.read_bytes(_GS + path)

    def listdir(self, directory: str) -> Iterable[str]:
        return [f"{directory}/{name}" for name in blobfile.listdir(_GS + directory)]

    def size(self, path: str) -> int:
        return blobfile.stat(_GS + path).size

    def walk(self, directory: str) -> Iterable[str]:
        return [entry.path.removeprefix(_GS) for entry in blobfile.scanglob(f"{_GS}{directory}/**") if entry.is_file]

    def rmtree(self, directory: str) -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            blobfile.rmtree(_GS + directory, parallel=True, parallel_executor=pool)
