"""obstore: `get` for scans, `get_range` for random reads, asyncio for many files, and its file object otherwise."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import obstore
from obstore.store import GCSStore

from benchmarks.clients.base import Client, RangeFile, UnsupportedError

_IN_FLIGHT = 256


class Obstore(Client):
    def __init__(self, endpoint: str | None) -> None:
        super().__init__(endpoint)
        self._stores: dict[str, GCSStore] = {}

    def open(self, path: str) -> Any:
        return contextlib.closing(obstore.open_reader(*self._locate(path)))

    @contextlib.contextmanager
    def open_lines(self, path: str) -> Iterator[Iterable[Any]]:
        with self.open(path) as file:
            yield iter(file.readline, b"")

    def open_random(self, path: str) -> Any:
        store, name = self._locate(path)
        return RangeFile(lambda start, stop: store.get_range(name, start=start, end=stop), lambda: self.size(path))

    def require_uploads(self) -> None:
        if self.endpoint:
            raise UnsupportedError("the emulator lacks the XML API's uploads")

    def create(self, path: str) -> Any:
        return obstore.open_writer(*self._locate(path))

    def chunks(self, path: str, size: int) -> Iterator[Any]:
        return obstore.get(*self._locate(path)).stream(min_chunk_size=size)

    def read_bytes(self, path: str) -> Any:
        return obstore.get(*self._locate(path)).bytes()

    def read_many(self, paths: list[str]) -> Iterable[Any]:
        slots = asyncio.Semaphore(_IN_FLIGHT)

        async def read(path: str) -> Any:
            async with slots:
                return await (await obstore.get_async(*self._locate(path))).bytes_async()

        async def read_all() -> list[Any]:
            return await asyncio.gather(*map(read, paths))

        return asyncio.run(read_all())

    def listdir(self, directory: str) -> Iterable[str]:
        return _paths(directory, obstore.list_with_delimiter(*self._locate(directory))["objects"])

    def size(self, path: str) -> int:
        return obstore.head(*self._locate(path))["size"]

    def walk(self, directory: str) -> Iterable[str]:
        return _paths(directory, obstore.list(*self._locate(directory)).collect())

    def rmtree(self, directory: str) -> None:
        store, _ = self._locate(directory)
        store.delete([path.partition("/")[2] for path in self.walk(directory)])

    def _locate(self, path: str) -> tuple[GCSStore, str]:
        bucket, _, name = path.partition("/")
        if bucket not in self._stores:
            # `skip_signature` is not enough: a delete would still ask the metadata server for a token.
            emulated = {"base_url": self.endpoint, "bearer_token": "none", "client_options": {"allow_http": True}}
            self._stores[bucket] = GCSStore(bucket, **(emulated if self.endpoint else {}))
        return self._stores[bucket], name


def _paths(directory: str, objects: Iterable[Any]) -> list[str]:
    bucket = directory.partition("/")[0]
    return [f"{bucket}/{entry['path']}" for entry in objects]
