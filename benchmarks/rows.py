"""The rows of the benchmark: what each runs, against whom, and what tffs has to reach."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from benchmarks import datasets as data
from benchmarks import disk
from benchmarks import workloads as work
from benchmarks.content import KIB, MIB
from benchmarks.link import Link

USUAL = Link()
NEAR = Link(delay_ms=5)

LINK = "the link's limit"
"""Stands for a peer in `Row.ratio_to`."""

_GOOGLE, _RANGES = "google-cloud-storage", "obstore-ranges"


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
    peers: tuple[str, ...] = ()
    """Those that may be fastest, and the one that the target names. The likely leader comes first, so that hopeless
    ones are stopped early."""
    peers_from: str | None = None
    """Another row, whose peers' runs stand for this row's."""
    link: Link = USUAL
    environment: Mapping[str, str] = field(default_factory=dict)
    """More variables for the worker. `{local}` in a value stands for `Job.local`."""
    time_limit: float = 20

    round_trips: int = 1
    """With `payload` and `requests`, the least that any client must ask of the link: waits that cannot overlap."""
    payload: int = 0
    requests: int = 0

    max_ratio: float | None = None
    """Of the time of tffs to that of `ratio_to`, or else of the fastest peer."""
    ratio_to: str | None = None
    max_rss: int | None = None
    max_bytes_received: int | None = None
    max_requests: int | None = None
    max_refused: int | None = None
    max_import_seconds: float | None = None

    @property
    def link_seconds(self) -> float:
        """The least time that the link allows."""
        link = self.link
        admitted = self.requests / link.requests_per_second if link.requests_per_second else 0
        return max(admitted, self.round_trips * link.delay_ms / 1e3 + self.payload / (link.total_rate * 1e6))

    @property
    def runs_in_bucket(self) -> bool:
        """A real bucket has one link, and 300,000 objects would take long to put there."""
        return self.link == USUAL and self.dataset is not data.NAMES


_STREAM = Row(
    "stream", "read 1 GiB in 1 MiB calls", work.stream, data.HUGE, peers=(_RANGES,),
    payload=1024 * MIB, max_ratio=1.05, ratio_to=_RANGES, max_rss=300 * MIB,
)  # fmt: skip
_WHOLE = Row(
    "whole", "read 512 MiB in one call", work.whole, data.LARGE, peers=(_RANGES,),
    payload=512 * MIB, max_ratio=0.8, ratio_to=_RANGES, max_rss=750 * MIB,
)  # fmt: skip
_WRITE = Row(
    "write", "write 512 MiB in 1 MiB calls", work.write, data.LARGE, Flow.WRITE, peers=("obstore", _GOOGLE),
    payload=512 * MIB, max_ratio=1.0, ratio_to=_GOOGLE, max_rss=300 * MIB,
)  # fmt: skip
_TREE_BYTES = 1024 * MIB + 2000 * 16 * KIB

GROUPS = {
    "Large files": (
        _STREAM,
        _WHOLE,
        Row("parse", "parse 300,000 JSON lines of 1,000 bytes", work.parse, data.JSON_LINES, peers=(_RANGES,),
            payload=1000 * data.JSON_LINE_COUNT, max_ratio=1.15, ratio_to=_RANGES, max_rss=300 * MIB),
        Row("readers", "16 threads each stream 64 MiB", work.readers, data.SIXTEEN, peers=("pyarrow", "obstore"),
            payload=1024 * MIB, max_ratio=1.15, ratio_to="pyarrow", max_rss=400 * MIB),
        Row("read_beside", "read 256 MiB beside a busy Python thread", work.read_beside, data.READ_BESIDE,
            peers=(_RANGES,), payload=256 * MIB, max_ratio=1.0, ratio_to=_RANGES),
        Row("records", "read 64 MiB in calls of 12, 2,032 and 4 bytes", work.records, data.MEDIUM,
            peers=(_RANGES, "pyarrow"), payload=64 * MIB, max_ratio=0.5, ratio_to="pyarrow"),
        Row("lines", "read 500,000 lines of 128 bytes", work.lines, data.LINES, peers=(_RANGES, "blobfile"),
            payload=128 * data.LINE_COUNT, max_ratio=0.4, ratio_to="blobfile"),
        Row("epochs", "5 epochs over 8 shards of 16 MiB", work.epochs, data.SHARDS, peers=(_RANGES,),
            round_trips=8, payload=128 * MIB, max_ratio=0.2),
        Row("random", "50 random 64 KiB reads in 512 MiB", work.random_reads, data.LARGE, peers=("obstore",),
            round_trips=50, payload=50 * work.RANDOM_READ, max_ratio=1.05,
            max_bytes_received=8 * 50 * work.RANDOM_READ),
        Row("random-threads", "8 threads, each 250 random 64 KiB reads in 64 MiB", work.threaded_random_reads,
            data.MEDIUM, peers=("gcsfs-blockcache",),
            payload=64 * MIB, max_ratio=0.4, max_rss=256 * MIB, max_bytes_received=int(1.1 * 64 * MIB)),
    ),
    "Small files": (
        Row("many", "read 5,000 files of 16 KiB", work.read_many, data.MANY_SMALL, peers=("tensorstore", "obstore"),
            payload=5000 * 16 * KIB, max_ratio=1.3, ratio_to="obstore"),
        Row("images", "read 3,000 files of 110 kB, with Python work on each", work.images, data.IMAGES,
            peers=("tensorstore", "obstore"), payload=3000 * 110_000, max_ratio=1.3, ratio_to="obstore"),
        Row("small", "read 50 files of 16 KiB, one by one", work.one_by_one, data.FEW_SMALL, peers=("obstore",),
            round_trips=50, payload=50 * 16 * KIB, max_ratio=1.02),
        Row("import", "import, and read one small file", None, data.ONE_SMALL, peers=("obstore", "gcsfs"),
            max_ratio=0.3, ratio_to="gcsfs", max_import_seconds=0.030),
        Row("local", "open and read a local 16 KiB file, 50,000 times", work.local_file, data.ONE_SMALL, Flow.LOCAL,
            peers=("built-in",), round_trips=0, max_ratio=1.3),
    ),
    "Writes": (
        _WRITE,
        replace(_WRITE, name="write-composite", title="write 512 MiB as a composite upload (opt-in)",
                workload=work.write_composite, peers=(), peers_from="write", max_ratio=0.5, max_rss=None),
        Row("write_beside", "write 128 MiB beside a busy Python thread", work.write_beside, data.WRITE_BESIDE,
            Flow.WRITE, peers=("obstore", _GOOGLE), payload=128 * MIB, max_ratio=1.0, ratio_to=_GOOGLE),
        Row("write-small", "write 50 files of 16 KiB, one by one", work.write, data.FEW_SMALL, Flow.WRITE,
            peers=("obstore", "pyarrow"), round_trips=50, payload=50 * 16 * KIB, max_ratio=0.55, ratio_to="pyarrow"),
    ),
    "Listings and trees": (
        Row("listing", "walk 300,000 names", work.walk, data.NAMES, peers=(_GOOGLE,),
            max_ratio=0.25, ratio_to=_GOOGLE, max_requests=600),
        Row("list-stat", "list 50 files and stat each", work.list_and_stat, data.FEW_SMALL, peers=("gcsfs",),
            max_ratio=1.0),
        Row("walk", "walk 3,000 objects in 60 directories", work.walk, data.TREE, peers=("obstore",), max_ratio=1.0),
        Row("glob", "glob d*/f1?.bin among 3,000 objects", work.glob, data.TREE, peers=("obstore",), max_ratio=1.0),
        Row("delete", "delete a tree of 500", work.delete, data.DOOMED, Flow.DELETE, peers=("gcsfs",),
            round_trips=2, max_ratio=0.2),
        Row("tree-up", "upload 2,000 small files and one of 1 GiB", work.upload_tree, data.MIXED, Flow.UPLOAD,
            peers=(_GOOGLE,), time_limit=90, payload=_TREE_BYTES, max_ratio=1.0, max_rss=400 * MIB),
        Row("tree-down", "download 2,000 small files and one of 1 GiB", work.download_tree, data.MIXED,
            peers=("gcsfs",), time_limit=90, round_trips=2, payload=_TREE_BYTES, max_ratio=1.0, max_rss=400 * MIB),
    ),
    "Formats": (
        Row("parquet", "2 of 20 Parquet columns, through pyarrow", work.parquet_columns, data.PARQUET,
            peers=("pyarrow",), round_trips=2, payload=2 * 8 * data.PARQUET_ROWS, max_ratio=1.0),
        Row("zip", "one 1 MiB member of a 256 MiB zip", work.zip_member, data.ZIP, peers=("gcsfs-blockcache",),
            round_trips=2, payload=MIB, max_ratio=1.0),
        Row("pandas", "pandas.read_parquet of 80 MB", work.pandas_parquet, data.PARQUET, peers=("gcsfs",),
            payload=20 * 8 * data.PARQUET_ROWS, max_ratio=1.0),
        Row("zarr", "a zarr slice over 81 chunks", work.zarr_slice, data.ZARR, peers=("gcsfs",),
            round_trips=2, payload=81 * 256 * KIB, max_ratio=1.0),
    ),
    "Disk cache": (
        Row("disk-epochs", "3 epochs over 16 shards of 64 MiB in 4 processes", disk.epochs, data.SIXTEEN,
            peers=("filecache", "blockcache"), payload=1024 * MIB, max_ratio=0.3,
            max_bytes_received=int(1.1 * 1024 * MIB)),
        Row("disk-cold", "stream 512 MiB into an empty disk cache", disk.cold_stream, data.LARGE,
            peers=("no-disk-cache",), payload=512 * MIB, max_ratio=1.2),
        Row("disk-warm", "stream 1 GiB from the disk cache", disk.warm_stream, data.HUGE, peers=("local-copy",),
            max_ratio=3.0, max_requests=1),
        Row("disk-small", "read 10,000 cached immutable files of 16 KiB", disk.warm_small_files, data.CACHED_SMALL,
            peers=("local-copy",), round_trips=0, max_ratio=6.0),
    ),
    "Other links": (
        Row("stragglers", "stream 1 GiB; 2% of replies 3 s late, 3% at 2 MB/s", work.stream, data.HUGE,
            peers=("pyarrow",), link=Link(late_share=0.02, slow_share=0.03), payload=1024 * MIB,
            max_ratio=0.5, ratio_to="pyarrow", max_bytes_received=int(1.15 * 1024 * MIB)),
        Row("many_stragglers", "read 3,000 small files; 0.4% of replies 3 s late", work.read_many, data.SOME_SMALL,
            peers=("tensorstore", "obstore"), link=Link(late_share=0.004), payload=3000 * 16 * KIB,
            max_ratio=1.0, ratio_to="tensorstore", max_requests=3150),
        Row("throttled", "read 3,000 small files; 429 above 500 requests a second", work.read_many, data.SOME_SMALL,
            peers=("tensorstore", "obstore"), link=Link(requests_per_second=500), requests=3000,
            max_ratio=1.25, ratio_to=LINK, max_refused=300),
        Row("laptop", "read 12 MiB of 1 GiB, then 500 kB, at 5 MB/s", work.start_then_small, data.HUGE_AND_SMALL,
            peers=("pyarrow",), link=Link(total_rate=5, connect_ms=60), round_trips=2,
            payload=work.LAPTOP_READ + 500_000, max_ratio=1.35, ratio_to="pyarrow"),
        *(replace(row, name=f"{row.name}-5ms", title=f"{row.title}, 5 ms away", link=NEAR, max_ratio=1.0)
          for row in (_STREAM, _WHOLE)),
    ),
}  # fmt: skip

ROWS = {row.name: row for group in GROUPS.values() for row in group}
