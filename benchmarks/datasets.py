"""The files that the workloads read and write. The libraries that build some of them load only when asked."""

import hashlib
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.content import KIB, MIB, Blob, Patterned, Repeated, literal

LINE_COUNT = 500_000
JSON_LINE_COUNT = 300_000
PARQUET_ROWS = 500_000
PARQUET_COLUMNS = [f"c{index:02}" for index in range(20)]
ZIP_MEMBERS = [Patterned(f"member{index:03}", MIB) for index in range(256)]


@dataclass(frozen=True)
class Dataset:
    name: str
    blobs: Callable[[], Iterator[Any]]
    """Yields each file as a `Blob`, named relative to the dataset's directory."""


def flat(name: str, count: int, size: int) -> Dataset:
    return Dataset(name, lambda: (Patterned(f"f{index:06}.bin", size) for index in range(count)))


def nested(name: str, directories: int, files: int, size: int) -> Dataset:
    return Dataset(
        name, lambda: (Patterned(f"d{d:02}/f{f:02}.bin", size) for d in range(directories) for f in range(files))
    )


def distinct_lines() -> list[bytes]:
    """The lines of 128 bytes through which the text file cycles."""
    return [b"%0127d\n" % index for index in range(1009)]


def distinct_json_lines() -> list[bytes]:
    """The records of 1,000 bytes through which the JSON Lines file cycles."""

    def line(index: int) -> bytes:
        record = {
            "id": index,
            "source": f"shard-{index % 7}",
            "score": index / 8,
            "tokens": [*range(index, index + 20)],
        }
        room = 999 - len(json.dumps(record | {"text": ""}))
        return json.dumps(record | {"text": ("some words " * 100)[:room]}).encode() + b"\n"

    return [line(index) for index in range(1009)]


def parquet_column(name: str) -> Any:
    import numpy

    return numpy.random.default_rng(PARQUET_COLUMNS.index(name)).random(PARQUET_ROWS)


def zarr_values() -> Any:
    import numpy

    return numpy.random.default_rng(0).random((4096, 4096), dtype="float32")


def _lines() -> Iterator[Blob]:
    yield Repeated("lines.txt", b"".join(distinct_lines()), 128 * LINE_COUNT)


def _json_lines() -> Iterator[Blob]:
    yield Repeated("lines.jsonl", b"".join(distinct_json_lines()), 1000 * JSON_LINE_COUNT)


def _names() -> Iterator[Blob]:
    for index in range(100_000):
        yield Patterned(f"hashed/{hashlib.sha1(b'%d' % index).hexdigest()}.bin", 1)
        yield Patterned(f"numbered/f{index:06}.bin", 1)
        yield Patterned(f"nested/d{index % 44:02}/f{index:06}.bin", 1)


def _parquet() -> Iterator[Blob]:
    import pyarrow.parquet

    table = pyarrow.table({name: parquet_column(name) for name in PARQUET_COLUMNS})
    for name, part in (("table.parquet", table), ("warm.parquet", table.slice(0, 1))):
        buffer = io.BytesIO()
        pyarrow.parquet.write_table(part, buffer, row_group_size=PARQUET_ROWS // 4, use_dictionary=False)
        yield literal(name, buffer.getvalue())


def _zip() -> Iterator[Blob]:
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member in ZIP_MEMBERS:
            archive.writestr(member.name, b"".join(member.pieces()))
    yield literal("archive.zip", buffer.getvalue())


def _zarr() -> Iterator[Blob]:
    import zarr

    values = zarr_values()
    for name, part in (("array.zarr", values), ("warm.zarr", values[:1, :1])):
        files: dict[str, Any] = {}
        zarr.create_array(zarr.storage.MemoryStore(files), data=part, chunks=(256, 256))
        yield from (literal(f"{name}/{key}", buffer.to_bytes()) for key, buffer in files.items())


def _mixed() -> Iterator[Blob]:
    yield Patterned("big.bin", 1024 * MIB)
    yield from nested("", 20, 100, 16 * KIB).blobs()


WARM_UP = Patterned("warm-up", KIB)
"""Lies beside each dataset's directory. Reading it opens a client's first connection."""

HUGE = flat("huge", 1, 1024 * MIB)
LARGE = flat("large", 1, 512 * MIB)
READ_BESIDE = flat("read-beside", 1, 256 * MIB)
WRITE_BESIDE = flat("write-beside", 1, 128 * MIB)
MEDIUM = flat("medium", 1, 64 * MIB)
SHARDS = flat("shards", 8, 16 * MIB)
SIXTEEN = flat("sixteen", 16, 64 * MIB)
ONE_SMALL = flat("one-small", 1, 16 * KIB)
FEW_SMALL = flat("few-small", 50, 16 * KIB)
SOME_SMALL = flat("some-small", 3000, 16 * KIB)
MANY_SMALL = flat("many-small", 5000, 16 * KIB)
CACHED_SMALL = flat("cached-small", 10_000, 16 * KIB)
IMAGES = flat("images", 3000, 110_000)
HUGE_AND_SMALL = Dataset(
    "huge-and-small", lambda: iter([Patterned("huge.bin", 1024 * MIB), Patterned("small.bin", 500_000)])
)
NAMES = Dataset("names", _names)
TREE = nested("tree", 60, 50, 16)
DOOMED = nested("doomed", 10, 50, 16)
MIXED = Dataset("mixed", _mixed)
LINES = Dataset("lines", _lines)
JSON_LINES = Dataset("json-lines", _json_lines)
PARQUET = Dataset("parquet", _parquet)
ZIP = Dataset("zip", _zip)
ZARR = Dataset("zarr", _zarr)
