"""obstore: `get` for scans, `get_range` for random reads, asyncio for many files, and its file object otherwise."""

import asyncio
import contextlib
import io
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import obstore
from obstore.store import GCSStore

from benchmarks.clients.base import IN_FLIGHT, Client, RangeFile, Use

_RANGES, _RANGE_SIZE = 16, 8 << 20
_RETRIES = {"max_retries": 100}  # With its usual 10, it gives up when it is throttled.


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

    def create(self, path: str) -> Any:
        return obstore.open_writer(*self._locate(path))

    def chunks(self, path: str, size: int) -> Iterator[Any]:
        return obstore.get(*self._locate(path)).stream(min_chunk_size=size)

    def read_bytes(self, path: str) -> Any:
        return obstore.get(*self._locate(path)).bytes()

    def read_many(self, paths: list[str], use: Use) -> None:
        waiting = enumerate(paths)

        async def work() -> None:
            for index, path in waiting:
                use(index, await (await obstore.get_async(*self._locate(path))).bytes_async())

        async def read_all() -> None:
            await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))

        asyncio.run(read_all())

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
            self._stores[bucket] = GCSStore(bucket, retry_config=_RETRIES, **(emulated if self.endpoint else {}))
        return self._stores[bucket], name


class ObstoreRanges(Obstore):
    """Reads a file as its expert users do, with several ranges in flight."""

    def open(self, path: str) -> Any:
        return io.BufferedReader(_Pieces(self.chunks(path, _RANGE_SIZE)), 1 << 20)

    open_lines = open

    def chunks(self, path: str, size: int) -> Iterator[memoryview]:
        for data in self._ranges(path, self.size(path)):
            for start in range(0, len(data), size):
                yield data[start : start + size]

    def read_bytes(self, path: str) -> bytes:
        return b"".join(self._ranges(path, self.size(path)))

    def _ranges(self, path: str, size: int) -> Iterator[memoryview]:
        store, name = self._locate(path)
        window: deque[Future[Any]] = deque()
        with ThreadPoolExecutor(_RANGES) as pool:
            for start in range(0, size, _RANGE_SIZE):
                window.append(pool.submit(store.get_range, name, start=start, end=min(start + _RANGE_SIZE, size)))
                if len(window) > _RANGES:
                    yield memoryview(window.popleft().result())
            while window:
                yield memoryview(window.popleft().result())


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[memoryview]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._rest or next(self._pieces, self._rest)
        size = min(len(buffer), len(piece))
        buffer[:size], self._rest = piece[:size], piece[size:]
        return size


def _paths(directory: str, objects: Iterable[Any]) -> list[str]:
    bucket = directory.partition("/")[0]
    return [f"{bucket}/{entry['path']}" for entry in objects]
