"""What the workloads ask of a library."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any

THREADS = 64
"""For a library that has no bulk call, or leaves the size of its pool to the caller."""

IN_FLIGHT = 128
"""For a library that reads many files without a thread for each."""

Use = Callable[[int, Any], None]
"""Takes a file's place in the list, and its bytes. Files may come in any order."""


class UnsupportedError(Exception):
    """The library cannot run this workload here. The message is the reason that the report shows."""


class Client:
    """Paths are `bucket/name`. Directories have no trailing slash."""

    storage_options: dict[str, Any] | None = None
    """Goes with `fsspec_url`."""

    def __init__(self, endpoint: str | None) -> None:
        self.endpoint = endpoint

    def open(self, path: str) -> Any:
        """Open a binary file for reading from start to end."""
        raise NotImplementedError

    def open_random(self, path: str) -> Any:
        """Open a binary file for seeking and reading."""
        return self.open(path)

    def open_parquet(self, path: str) -> Any:
        """Open a file for pyarrow's Parquet reader."""
        return self.open_random(path)

    def open_lines(self, path: str) -> Any:
        """Open a binary file for iteration over its lines."""
        return self.open(path)

    def open_local(self, path: str, mode: str) -> Any:
        raise NotImplementedError

    def create(self, path: str) -> Any:
        """Open a binary file for writing. It is durable once closed."""
        raise NotImplementedError

    def chunks(self, path: str, size: int) -> Iterator[Any]:
        with self.open(path) as file:
            while chunk := file.read(size):
                yield chunk

    def read_bytes(self, path: str) -> Any:
        raise NotImplementedError

    def read_many(self, paths: list[str], use: Use) -> None:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(THREADS) as pool:
            for index, data in enumerate(pool.map(self.read_bytes, paths)):
                use(index, data)

    def listdir(self, directory: str) -> Iterable[str]:
        """The paths of the files in a directory."""
        raise NotImplementedError

    def size(self, path: str) -> int:
        raise NotImplementedError

    def walk(self, directory: str) -> Iterable[str]:
        """The paths of all files under a directory."""
        raise NotImplementedError

    def glob(self, directory: str, pattern: str) -> Iterable[str]:
        from fnmatch import filter

        return filter(self.walk(directory), f"{directory}/{pattern}")

    def rmtree(self, directory: str) -> None:
        raise NotImplementedError

    def upload_tree(self, local: str, directory: str) -> None:
        raise NotImplementedError

    def download_tree(self, directory: str, local: str) -> None:
        raise NotImplementedError

    def fsspec_url(self, path: str) -> str:
        raise NotImplementedError

    def use_composite_uploads(self) -> None:
        raise NotImplementedError

    def use_disk_cache(self, local: str, immutable: str | None = None) -> None:
        """Cache in the directory `local` from here on. The files in the directory `immutable` never change."""
        raise NotImplementedError

    def fill_disk_cache(self, files: list[tuple[str, Any]]) -> None:
        """Put these files in the cache on disk, and leave nothing of them in the client's memory."""
        raise NotImplementedError


class RangeFile(io.RawIOBase):
    """A file that makes one ranged request for each read, and asks for its size only if it has to."""

    def __init__(self, read_range: Callable[[int, int], Any], find_size: Callable[[], int]) -> None:
        self._read_range = read_range
        self._find_size = find_size
        self._size: int | None = None
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base = self._end() if whence == io.SEEK_END else self._position if whence == io.SEEK_CUR else 0
        self._position = base + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        stop = self._end() if size < 0 else self._position + size
        data = bytes(self._read_range(self._position, stop)) if stop > self._position else b""
        self._position += len(data)
        return data

    def _end(self) -> int:
        if self._size is None:
            self._size = self._find_size()
        return self._size
