"""tffs, at its default settings. It finds the server through STORAGE_EMULATOR_HOST."""

from collections.abc import Iterable
from typing import Any

import tffs
from benchmarks.clients.base import Client, Use

_GS = "gs://"


class Tffs(Client):
    def __init__(self, endpoint: str | None) -> None:
        super().__init__(endpoint)
        self.open_local = tffs.open

    def open(self, path: str) -> Any:
        return tffs.open(_GS + path, "rb")

    def create(self, path: str) -> Any:
        return tffs.open(_GS + path, "wb")

    def read_bytes(self, path: str) -> bytes:
        return tffs.read_bytes(_GS + path)

    def read_many(self, paths: list[str], use: Use) -> None:
        for index, data in enumerate(tffs.read_many(_GS + path for path in paths)):
            use(index, data)

    def listdir(self, directory: str) -> Iterable[str]:
        return (entry.path.removeprefix(_GS) for entry in tffs.scandir(_GS + directory))

    def size(self, path: str) -> int:
        return tffs.stat(_GS + path).size

    def walk(self, directory: str) -> Iterable[str]:
        return [f"{top.removeprefix(_GS)}/{name}" for top, _, names in tffs.walk(_GS + directory) for name in names]

    def glob(self, directory: str, pattern: str) -> Iterable[str]:
        return [path.removeprefix(_GS) for path in tffs.glob(f"{_GS}{directory}/{pattern}")]

    def rmtree(self, directory: str) -> None:
        tffs.rmtree(_GS + directory)

    def upload_tree(self, local: str, directory: str) -> None:
        tffs.sync(local, _GS + directory)

    def download_tree(self, directory: str, local: str) -> None:
        tffs.sync(_GS + directory, local)

    def fsspec_url(self, path: str) -> str:
        return f"tffs+{_GS}{path}"

    def use_composite_uploads(self) -> None:
        tffs.configure("gs", composite_uploads=True)

    def use_disk_cache(self, local: str, immutable: str | None = None) -> None:
        tffs.configure(disk_cache=local, **({"immutable": _GS + immutable} if immutable else {}))

    def fill_disk_cache(self, files: list[tuple[str, Any]]) -> None:
        if len(files) > 1:
            self.read_many([path for path, _ in files], lambda index, data: None)
        else:
            for _ in self.chunks(files[0][0], 1 << 20):
                pass
        tffs.flush_caches()


class TffsWithoutDiskCache(Tffs):
    def use_disk_cache(self, local: str, immutable: str | None = None) -> None:
        pass
