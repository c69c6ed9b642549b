"""The rows of the growth run: tffs alone, at a usual size and at ten times that."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import disk
from benchmarks import workloads as work
from benchmarks.content import KIB, MIB
from benchmarks.datasets import Dataset, flat, nested
from benchmarks.link import Link
from benchmarks.rows import NEAR, USUAL, Flow, Row

TOLERANCE = 1.25
"""Time may grow this much faster than the work, and still count as linear."""


@dataclass(frozen=True)
class Growth:
    name: str
    unit: str
    counts: tuple[int, int]
    workload: Callable[[work.Job], None]
    dataset: Callable[[str, int], Dataset]
    max_rss: int = 256 * MIB
    flow: Flow = Flow.READ
    link: Link = USUAL
    constant: bool = False
    """The time should not grow at all."""

    def rows(self) -> list[Row]:
        return [
            Row(
                name := f"{self.name}-{count}",
                f"{count:,} {self.unit}",
                self.workload,
                self.dataset(name, count),
                self.flow,
                peers=(),
                link=self.link,
                time_limit=600,
                max_rss=self.max_rss,
            )
            for count in self.counts
        ]


def _tree(name: str, count: int) -> Dataset:
    return nested(name, count // 100, 100, KIB)


_GROWTHS = (
    Growth("stream", "MiB streamed", (512, 5120), work.stream, lambda name, n: flat(name, 1, n * MIB)),
    Growth("many", "small files at once", (1000, 10_000), work.read_many, lambda name, n: flat(name, n, 16 * KIB)),
    Growth("listing", "names listed", (10_000, 100_000), work.listing, lambda name, n: flat(name, n, 1)),
    Growth("readers", "open readers", (6, 64), work.readers, lambda name, n: flat(name, n, 64 * MIB), 400 * MIB),
    Growth("sync-up", "files synced up", (10_000, 100_000), work.upload_tree, _tree, 400 * MIB, Flow.UPLOAD, NEAR),
    Growth("sync-down", "files synced down", (10_000, 100_000), work.download_tree, _tree, 400 * MIB, link=NEAR),
    Growth(
        "disk-entries",
        "entries in the disk cache",
        (1000, 200_000),
        disk.crowded,
        lambda name, n: flat(name, 500, KIB),
        link=Link(delay_ms=0, connect_ms=0),
        constant=True,
    ),
)

GROWTHS = {growth.name: growth for growth in _GROWTHS}
ROWS = {row.name: row for growth in _GROWTHS for row in growth.rows()}
