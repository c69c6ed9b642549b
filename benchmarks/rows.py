"""The rows of the benchmark: what each runs, against whom, and what tffs has to reach."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks import datasets as data
from benchmarks import workloads as work
from benchmarks.content import KIB, MIB

DELAY = 0.040

_ALL = ("gcsfs", "gcsfs-blockcache", "google-cloud-storage", "obstore", "pyarrow", "blobfile")
# gcsfs's block cache acts on open readers alone.
_NO_READERS = tuple(name for name in _ALL if name != "gcsfs-blockcache")
# The other peers read a large file through one connection, and obstore does that at the limit of the link.
_BULK_READERS = ("gcsfs", "obstore")
_TRANSFER = ("gcsfs", "google-cloud-storage")


def _led_by(leader: str, peers: tuple[str, ...] = _ALL) -> tuple[str, ...]:
    """Run the likely leader first, so that hopeless peers are stopped early."""
    return (leader, *(peer for peer in peers if peer != leader))


class Flow(enum.Enum):
    """Where a row's dataset is before a run, and after it."""

    READ = "in the bucket throughout"
    WRITE = "nowhere, then in the bucket"
    UPLOAD = "on disk, then in the bucket too"
    DELETE = "in the bucket, then nowhere"
    LOCAL = "on disk throughout"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    workload: Callable[[work.Job], None] | None
    """None times an import and one read, from a cold start."""
    dataset: data.Dataset
    flow: Flow = Flow.READ
    peers: tuple[str, ...] = _ALL
    peers_from: str | None = None
    """Another row, whose peers' runs stand for this row's."""
    delay: float = DELAY
    tls: bool = False
    until_compose: bool = False
    time_limit: float = 20

    round_trips: int = 1
    """With `payload`, the least that any client must ask of the link: waits that cannot overlap, and bytes."""
    payload: int = 0

    max_ratio: float | None = None
    """Of the time of tffs to that of `ratio_to`, or else of the fastest peer."""
    ratio_to: str | None = None
    max_rss: int | None = None
    max_bytes_received: int | None = None
    max_import_seconds: float | None = None


_STREAM = Row(
    "stream", "512 MiB in 1 MiB reads", work.stream, data.LARGE,
    payload=512 * MIB, max_ratio=0.4, max_rss=256 * MIB,
)  # fmt: skip
_WHOLE = Row(
    "whole", "512 MiB in one call", work.whole, data.LARGE, peers=_NO_READERS,
    payload=512 * MIB, max_ratio=0.3, max_rss=(512 + 200) * MIB,
)  # fmt: skip
_WRITE = Row(
    "write", "write 256 MiB in 1 MiB calls", work.write, data.UPLOAD, Flow.WRITE, peers=_NO_READERS,
    payload=256 * MIB, max_ratio=1.1, max_rss=256 * MIB,
)  # fmt: skip

_ROWS = (
    _STREAM,
    _WHOLE,
    Row("records", "64 MiB in reads of 12, 2,032 and 4 bytes", work.records, data.MEDIUM, peers=_led_by("pyarrow"),
        payload=64 * MIB, max_ratio=0.5),
    Row("lines", "500,000 lines of 128 bytes", work.lines, data.LINES, peers=_led_by("blobfile"),
        payload=128 * data.LINE_COUNT, max_ratio=0.4),
    Row("random", "50 random 64 KiB reads in 512 MiB", work.random_reads, data.LARGE,
        round_trips=50, payload=50 * work.RANDOM_READ, max_ratio=1.05, max_bytes_received=8 * 50 * work.RANDOM_READ),
    Row("random-threads", "8 threads, each 250 random 64 KiB reads in 64 MiB", work.threaded_random_reads, data.MEDIUM,
        peers=_led_by("gcsfs-blockcache"),
        payload=64 * MIB, max_ratio=0.4, max_rss=256 * MIB, max_bytes_received=int(1.1 * 64 * MIB)),
    Row("epochs", "5 epochs over 8 shards of 16 MiB", work.epochs, data.SHARDS, peers=_led_by("obstore"),
        round_trips=8, payload=128 * MIB, max_ratio=0.2),
    Row("readers", "16 readers at once, 64 MiB each", work.readers, data.SIXTEEN,
        payload=1024 * MIB, max_rss=400 * MIB),
    Row("small", "50 files of 16 KiB, one by one", work.one_by_one, data.FEW_SMALL, peers=_NO_READERS,
        round_trips=50, payload=50 * 16 * KIB, max_ratio=1.02),
    Row("many", "1,000 files of 16 KiB at once", work.read_many, data.MANY_SMALL, peers=_NO_READERS,
        payload=1000 * 16 * KIB, max_ratio=1.9),
    _WRITE,
    replace(_WRITE, name="write-composite", title="write 256 MiB as a composite upload (opt-in)",
            workload=work.write_composite, peers=(), peers_from="write", until_compose=True,
            max_ratio=0.5, max_rss=None),
    Row("write-small", "write 50 files of 16 KiB, one by one", work.write, data.FEW_SMALL, Flow.WRITE,
        peers=_NO_READERS, round_trips=50, payload=50 * 16 * KIB, max_ratio=0.55),
    Row("list-stat", "list 50 files and stat each", work.list_and_stat, data.FEW_SMALL, peers=_NO_READERS,
        max_ratio=1.0),
    Row("walk", "walk 3,000 objects in 60 directories", work.walk, data.TREE, peers=_NO_READERS, max_ratio=1.0),
    Row("glob", "glob d*/f1?.bin among 3,000 objects", work.glob, data.TREE, peers=_NO_READERS, max_ratio=1.0),
    Row("delete", "delete a tree of 500", work.delete, data.DOOMED, Flow.DELETE, peers=_NO_READERS,
        round_trips=2, max_ratio=0.2),
    Row("import", "import, and read one small file", None, data.ONE_SMALL, peers=_NO_READERS,
        max_ratio=0.3, ratio_to="gcsfs", max_import_seconds=0.030),
    Row("parquet", "2 of 20 Parquet columns, through pyarrow", work.parquet_columns, data.PARQUET,
        round_trips=2, payload=2 * 8 * data.PARQUET_ROWS, max_ratio=1.0),
    Row("zip", "one 1 MiB member of a 256 MiB zip", work.zip_member, data.ZIP,
        round_trips=2, payload=MIB, max_ratio=1.0),
    Row("pandas", "pandas.read_parquet of 80 MB", work.pandas_parquet, data.PARQUET, peers=("gcsfs",),
        payload=20 * 8 * data.PARQUET_ROWS, max_ratio=1.0),
    Row("zarr", "a zarr slice over 81 chunks", work.zarr_slice, data.ZARR, peers=("gcsfs",),
        round_trips=2, payload=81 * 256 * KIB, max_ratio=1.0),
    Row("tree-up", "upload 2,000 small files and one of 1 GiB", work.upload_tree, data.MIXED, Flow.UPLOAD,
        peers=_TRANSFER, time_limit=90, payload=1024 * MIB + 2000 * 16 * KIB, max_ratio=1.0, max_rss=400 * MIB),
    Row("tree-down", "download 2,000 small files and one of 1 GiB", work.download_tree, data.MIXED,
        peers=_TRANSFER, time_limit=90, round_trips=2, payload=1024 * MIB + 2000 * 16 * KIB,
        max_ratio=1.0, max_rss=400 * MIB),
    *(replace(row, name=f"{row.name}-5ms", title=f"{row.title}, at 5 ms", peers=_BULK_READERS,
              delay=0.005, max_ratio=1.0)
      for row in (_STREAM, _WHOLE)),
    *(replace(row, name=f"{row.name}-tls", title=f"{row.title}, over TLS", peers=_BULK_READERS, tls=True, max_ratio=1.0)
      for row in (_STREAM, _WHOLE)),
    Row("local", "open and read a local 16 KiB file, 50,000 times", work.local_file, data.ONE_SMALL, Flow.LOCAL,
        peers=("built-in",), round_trips=0, max_ratio=1.3),
)  # fmt: skip

ROWS = {row.name: row for row in _ROWS}
