"""pyarrow.fs, which wraps Google's C++ client."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from pyarrow import fs

from benchmarks.clients.base import Client, RangeFile, UnsupportedError


class Pyarrow(Client):
    def __init__(self, endpoint: str | None) -> None:
        super().__init__(endpoint)
        if endpoint:
            scheme, _, host = endpoint.partition("://")
            self._fs = fs.GcsFileSystem(
                anonymous=True, scheme=scheme, endpoint_override=host, retry_time_limit=timedelta(seconds=3)
            )
        else:
            self._fs = fs.GcsFileSystem()

    def open(self, path: str) -> Any:
        return self._fs.open_input_stream(path, buffer_size=1 << 20)

    def open_random(self, path: str) -> Any:
        # Its own `seek` makes a request, which fails at the end of the file.
        file = self._fs.open_input_file(path)
        return RangeFile(lambda start, stop: file.read_at(stop - start, start), file.size)

    def open_parquet(self, path: str) -> Any:
        return self._fs.open_input_file(path)

    def open_lines(self, path: str) -> Any:
        raise UnsupportedError("its files have no readline")

    def create(self, path: str) -> Any:
        return self._fs.open_output_stream(path)

    def read_bytes(self, path: str) -> bytes:
        with self._fs.open_input_stream(path) as file:
            return file.read()

    def listdir(self, directory: str) -> Iterable[str]:
        return [info.path for info in self._fs.get_file_info(fs.FileSelector(directory))]

    def size(self, path: str) -> int:
        return self._fs.get_file_info(path).size

    def walk(self, directory: str) -> Iterable[str]:
        return [
            info.path for info in self._fs.get_file_info(fs.FileSelector(directory, recursive=True)) if info.is_file
        ]

    def rmtree(self, directory: str) -> None:
        self._fs.delete_dir_contents(directory)
