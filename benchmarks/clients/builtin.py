"""Python's own `open`, the yardstick for local files."""

import os
from typing import Any

from benchmarks.clients.base import Client


class BuiltIn(Client):
    open_local = staticmethod(open)


class LocalCopy(Client):
    """Reads copies of the files, as one would who had downloaded them beforehand."""

    _local = ""

    def use_disk_cache(self, local: str, immutable: str | None = None) -> None:
        self._local = local

    def fill_disk_cache(self, files: list[tuple[str, Any]]) -> None:
        for path, blob in files:
            os.makedirs(os.path.dirname(f"{self._local}/{path}"), exist_ok=True)
            with open(f"{self._local}/{path}", "wb") as file:
                file.writelines(blob.pieces())

    def open(self, path: str) -> Any:
        return open(f"{self._local}/{path}", "rb")

    def read_bytes(self, path: str) -> bytes:
        if path.endswith("/warm-up"):  # there is no connection to open
            from benchmarks.datasets import WARM_UP

            return b"".join(WARM_UP.pieces())
        with open(f"{self._local}/{path}", "rb") as file:
            return file.read()
