"""gcsfs, at its defaults and with its block cache."""

from collections.abc import Iterable
from typing import Any
from unittest import mock

import fsspec
import gcsfs

from benchmarks.clients.base import Client, Use


class Gcsfs(Client):
    def __init__(self, endpoint: str | None) -> None:
        super().__init__(endpoint)
        # Without options, pandas would hand a gs:// URL to pyarrow instead of gcsfs.
        self.storage_options = {"token": "anon", "endpoint_url": endpoint} if endpoint else {"token": "google_default"}
        self._fs = gcsfs.GCSFileSystem(**self.storage_options)

    def open(self, path: str) -> Any:
        return self._fs.open(path, "rb")

    def create(self, path: str) -> Any:
        return self._fs.open(path, "wb")

    def read_bytes(self, path: str) -> bytes:
        return self._fs.cat_file(path)

    def read_many(self, paths: list[str], use: Use) -> None:
        contents = self._fs.cat(paths)
        for index, path in enumerate(paths):
            use(index, contents[path])

    def listdir(self, directory: str) -> Iterable[str]:
        return self._fs.ls(directory)

    def size(self, path: str) -> int:
        return self._fs.info(path)["size"]

    def walk(self, directory: str) -> Iterable[str]:
        return self._fs.find(directory)

    def glob(self, directory: str, pattern: str) -> Iterable[str]:
        return self._fs.glob(f"{directory}/{pattern}")

    def rmtree(self, directory: str) -> None:
        # gcsfs deletes in batches only on Google's own host. Our server can take them too.
        with mock.patch.object(type(self._fs), "on_google", True):
            self._fs.rm(self._fs.find(directory))

    def upload_tree(self, local: str, directory: str) -> None:
        self._fs.put(f"{local}/", f"{directory}/", recursive=True)

    def download_tree(self, directory: str, local: str) -> None:
        self._fs.get(f"{directory}/", f"{local}/", recursive=True)

    def fsspec_url(self, path: str) -> str:
        return f"gs://{path}"


class GcsfsBlockCache(Gcsfs):
    def open(self, path: str) -> Any:
        return self._fs.open(path, "rb", cache_type="blockcache")


class FsspecFileCache(Gcsfs):
    """At its defaults it never asks whether a file has changed."""

    protocol = "filecache"

    def use_disk_cache(self, local: str, immutable: str | None = None) -> None:
        self._fs = fsspec.filesystem(self.protocol, fs=self._fs, cache_storage=local)

    def read_bytes(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def fill_disk_cache(self, files: list[tuple[str, Any]]) -> None:
        if len(files) > 1:
            self._fs.cat([path for path, _ in files])
        else:
            self.open(files[0][0]).close()


class FsspecBlockCache(FsspecFileCache):
    protocol = "blockcache"
