"""google-cloud-storage, with its transfer manager for bulk work."""

import io
from collections.abc import Iterable, Iterator
from fnmatch import filter
from pathlib import Path
from typing import Any

from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from google.cloud.storage import transfer_manager

from benchmarks.clients.base import THREADS, Client, RangeFile, Use

_BATCH = 100
_SLICED = 8 * transfer_manager.TM_DEFAULT_CHUNK_SIZE
_ON_THREADS = {"worker_type": transfer_manager.THREAD, "max_workers": THREADS, "raise_exception": True}


class Google(Client):
    def __init__(self, endpoint: str | None) -> None:
        super().__init__(endpoint)
        self._client = storage.Client("benchmark", AnonymousCredentials()) if endpoint else storage.Client()

    def open(self, path: str) -> Any:
        return self._blob(path).open("rb")

    def open_random(self, path: str) -> Any:
        blob = self._blob(path)
        return RangeFile(lambda start, stop: blob.download_as_bytes(start=start, end=stop - 1), lambda: self.size(path))

    def create(self, path: str) -> Any:
        return self._blob(path).open("wb")

    def read_bytes(self, path: str) -> bytes:
        return self._blob(path).download_as_bytes()

    def read_many(self, paths: list[str], use: Use) -> None:
        pairs = [(self._blob(path), io.BytesIO()) for path in paths]
        transfer_manager.download_many(pairs, **_ON_THREADS)
        for index, (_, buffer) in enumerate(pairs):
            use(index, buffer.getvalue())

    def listdir(self, directory: str) -> Iterable[str]:
        return map(_path, self._list(directory, delimiter="/"))

    def size(self, path: str) -> int:
        blob = self._blob(path)
        blob.reload()
        return blob.size

    def walk(self, directory: str) -> Iterable[str]:
        return map(_path, self._list(directory, fields="items(name),nextPageToken"))

    def glob(self, directory: str, pattern: str) -> Iterable[str]:
        # Our server ignores `match_glob`, so the names are filtered here as well.
        blobs = self._list(directory, match_glob=f"{directory}/{pattern}".partition("/")[2])
        return filter(map(_path, blobs), f"{directory}/{pattern}")

    def rmtree(self, directory: str) -> None:
        blobs = list(self._list(directory))
        for start in range(0, len(blobs), _BATCH):
            with self._client.batch():
                for blob in blobs[start : start + _BATCH]:
                    blob.delete()

    def upload_tree(self, local: str, directory: str) -> None:
        files = [file for file in Path(local).rglob("*") if file.is_file()]
        sliced = [file for file in files if file.stat().st_size >= _SLICED]
        pairs = {file: (str(file), self._blob(f"{directory}/{file.relative_to(local)}")) for file in sorted(files)}
        for file in sliced:
            transfer_manager.upload_chunks_concurrently(*pairs.pop(file))
        transfer_manager.upload_many(list(pairs.values()), **_ON_THREADS)

    def download_tree(self, directory: str, local: str) -> None:
        pairs = [(blob, local + _path(blob).removeprefix(directory)) for blob in self._list(directory)]
        for parent in {Path(file).parent for _, file in pairs}:
            parent.mkdir(parents=True, exist_ok=True)
        for blob, file in pairs:
            if blob.size >= _SLICED:
                transfer_manager.download_chunks_concurrently(blob, file)
        transfer_manager.download_many([pair for pair in pairs if pair[0].size < _SLICED], **_ON_THREADS)

    def _blob(self, path: str) -> storage.Blob:
        bucket, _, name = path.partition("/")
        return self._client.bucket(bucket).blob(name)

    def _list(self, directory: str, **options: str) -> Iterator[storage.Blob]:
        bucket, _, prefix = f"{directory}/".partition("/")
        return self._client.list_blobs(bucket, prefix=prefix, **options)


def _path(blob: storage.Blob) -> str:
    return f"{blob.bucket.name}/{blob.name}"
