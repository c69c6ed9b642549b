"""What each row does. A workload times the block under `job.clock`, and raises if a result is wrong.

Bytes that stream past are compared as they come, at the same cost for every client. The rest is checked afterwards.
"""

import json
import random
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import filter
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks import datasets
from benchmarks.clients.base import Client
from benchmarks.clock import Clock
from benchmarks.content import KIB, MIB, Patterned, expect
from benchmarks.datasets import WARM_UP, Dataset

RANDOM_READ = 64 * KIB
LAPTOP_READ = 12 * MIB
_STEPS_FOR_AN_IMAGE = 13_000
_TWO_COLUMNS = ["c03", "c14"]


@dataclass(frozen=True)
class Job:
    client: Client
    dataset: Dataset
    place: str
    local: str
    """A local directory: it holds the dataset if the row says so, and is absent otherwise."""
    clock: Clock

    @property
    def directory(self) -> str:
        return f"{self.place}/data"

    @property
    def warm_up_path(self) -> str:
        return f"{self.place}/{WARM_UP.name}"

    def files(self) -> list[tuple[str, Patterned]]:
        return [(f"{self.directory}/{blob.name}", blob) for blob in self.dataset.blobs()]


def _scan(client: Client, path: str, blob: Patterned) -> None:
    offset = 0
    for chunk in client.chunks(path, MIB):
        blob.check(chunk, offset)
        offset += len(chunk)
    expect(offset == blob.size, "size")


def _read_at_random(client: Client, path: str, blob: Patterned, *, count: int, seed: int) -> None:
    with client.open_random(path) as file:
        for offset in random.Random(seed).sample(range(blob.size - RANDOM_READ), count):
            file.seek(offset)
            data = file.read(RANDOM_READ)
            expect(len(data) == RANDOM_READ, "size")
            blob.check(data, offset)


def _on_threads(action: Callable[..., None], arguments: list) -> None:
    with ThreadPoolExecutor(len(arguments)) as pool:
        list(pool.map(action, arguments))


def _compute(steps: int) -> None:
    """Pure Python, which holds the GIL."""
    total = 0
    for step in range(steps):
        total += step


def _beside_busy_python(action: Callable[[], Any]) -> Any:
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(action)
        while not future.done():
            _compute(10_000)
    return future.result()


def _write(client: Client, path: str, blob: Patterned) -> None:
    with client.create(path) as file:
        for piece in blob.pieces():
            file.write(bytes(piece))


def _expect_paths(found: Iterable[str], wanted: Iterable[str]) -> None:
    expect(sorted(found) == sorted(wanted), "names")


def stream(job: Job) -> None:
    [(path, blob)] = job.files()
    with job.clock:
        _scan(job.client, path, blob)


def whole(job: Job) -> None:
    [(path, blob)] = job.files()
    with job.clock:
        data = job.client.read_bytes(path)
    blob.check_whole(data)


def read_beside(job: Job) -> None:
    [(path, blob)] = job.files()
    with job.clock:
        data = _beside_busy_python(lambda: job.client.read_bytes(path))
    blob.check_whole(data)


def start_then_small(job: Job) -> None:
    (large_path, large), (small_path, small) = job.files()
    with job.clock:
        with job.client.open(large_path) as file:
            for offset in range(0, LAPTOP_READ, MIB):
                data = file.read(MIB)
                expect(len(data) == MIB, "size")
                large.check(data, offset)
        small.check_whole(job.client.read_bytes(small_path))


def records(job: Job) -> None:
    [(path, blob)] = job.files()
    with job.clock, job.client.open(path) as file:
        read = file.read
        for offset in range(0, blob.size, 64 * KIB):
            fields = [read(size) for size in (12, 2032, 4) * 32]
            batch = b"".join(fields)
            expect(len(batch) == 64 * KIB, "size")
            blob.check(batch, offset)


def _read_lines(job: Job, distinct: list[bytes], total: int, action: Callable[[bytes], object] | None = None) -> None:
    [(path, _)] = job.files()
    count = 0
    with job.clock, job.client.open_lines(path) as file:
        for line, expected in zip(file, cycle(distinct)):
            count += 1 if line == expected else total + 1
            if action:
                action(line)
    expect(count == total, "lines")


def lines(job: Job) -> None:
    _read_lines(job, datasets.distinct_lines(), datasets.LINE_COUNT)


def parse(job: Job) -> None:
    _read_lines(job, datasets.distinct_json_lines(), datasets.JSON_LINE_COUNT, json.loads)


def random_reads(job: Job) -> None:
    [(path, blob)] = job.files()
    with job.clock:
        _read_at_random(job.client, path, blob, count=50, seed=0)


def threaded_random_reads(job: Job) -> None:
    [(path, blob)] = job.files()
    with job.clock:
        _on_threads(lambda seed: _read_at_random(job.client, path, blob, count=250, seed=seed), list(range(8)))


def epochs(job: Job) -> None:
    files = job.files()
    with job.clock:
        for path, blob in files * 5:
            _scan(job.client, path, blob)


def readers(job: Job) -> None:
    files = job.files()
    with job.clock:
        _on_threads(lambda file: _scan(job.client, *file), files)


def one_by_one(job: Job) -> None:
    files = job.files()
    with job.clock:
        for path, blob in files:
            blob.check_whole(job.client.read_bytes(path))


def read_many(job: Job, steps_for_each: int = 0) -> None:
    paths, blobs = zip(*job.files(), strict=True)
    seen = []

    def use(index: int, data: Any) -> None:
        blobs[index].check_whole(data)
        seen.append(index)
        _compute(steps_for_each)

    with job.clock:
        job.client.read_many(list(paths), use)
    expect(sorted(seen) == list(range(len(paths))), "files")


def images(job: Job) -> None:
    read_many(job, _STEPS_FOR_AN_IMAGE)


def write(job: Job) -> None:
    files = job.files()
    with job.clock:
        for path, blob in files:
            _write(job.client, path, blob)


def write_beside(job: Job) -> None:
    [(path, blob)] = job.files()
    with job.clock:
        _beside_busy_python(lambda: _write(job.client, path, blob))


def write_composite(job: Job) -> None:
    job.client.use_composite_uploads()
    job.client.read_bytes(job.warm_up_path)  # New settings can bring a new pool of connections.
    write(job)


def list_and_stat(job: Job) -> None:
    with job.clock:
        sizes = {path: job.client.size(path) for path in list(job.client.listdir(job.directory))}
    expect(sizes == {path: blob.size for path, blob in job.files()}, "sizes")


def listing(job: Job) -> None:
    with job.clock:
        digest = sum(map(hash, job.client.listdir(job.directory)))
    expect(digest == sum(hash(path) for path, _ in job.files()), "names")


def walk(job: Job) -> None:
    with job.clock:
        found = list(job.client.walk(job.directory))
    _expect_paths(found, dict(job.files()))


def glob(job: Job) -> None:
    pattern = "d*/f1?.bin"
    with job.clock:
        found = list(job.client.glob(job.directory, pattern))
    _expect_paths(found, filter(dict(job.files()), f"{job.directory}/{pattern}"))


def delete(job: Job) -> None:
    with job.clock:
        job.client.rmtree(job.directory)


def parquet_columns(job: Job) -> None:
    import pyarrow.parquet

    def read(name: str) -> pyarrow.Table:
        with job.client.open_parquet(f"{job.directory}/{name}") as file:
            return pyarrow.parquet.ParquetFile(file, pre_buffer=True).read(_TWO_COLUMNS)

    read("warm.parquet")
    with job.clock:
        table = read("table.parquet")
    expect(all((table[name].to_numpy() == datasets.parquet_column(name)).all() for name in _TWO_COLUMNS), "values")


def zip_member(job: Job) -> None:
    import zipfile

    member = datasets.ZIP_MEMBERS[100]
    with job.clock, job.client.open_random(f"{job.directory}/archive.zip") as file, zipfile.ZipFile(file) as archive:
        data = archive.read(member.name)
    member.check_whole(data)


def pandas_parquet(job: Job) -> None:
    import pandas

    def read(name: str) -> pandas.DataFrame:
        url = job.client.fsspec_url(f"{job.directory}/{name}")
        return pandas.read_parquet(url, storage_options=job.client.storage_options)

    read("warm.parquet")
    with job.clock:
        frame = read("table.parquet")
    expect(all((frame[name] == datasets.parquet_column(name)).all() for name in datasets.PARQUET_COLUMNS), "values")


def zarr_slice(job: Job) -> None:
    import zarr

    def open_array(name: str) -> zarr.Array:
        url = job.client.fsspec_url(f"{job.directory}/{name}")
        return zarr.open_array(url, mode="r", storage_options=job.client.storage_options)

    open_array("warm.zarr")[:]
    with job.clock:
        values = open_array("array.zarr")[1000:3000, 1000:3000]
    expect((values == datasets.zarr_values()[1000:3000, 1000:3000]).all(), "values")


def local_file(job: Job) -> None:
    [blob] = job.dataset.blobs()
    path, open_local = f"{job.local}/{blob.name}", job.client.open_local
    open_local(path, "rb").close()
    with job.clock:
        for _ in range(50_000):
            with open_local(path, "rb") as file:
                data = file.read()
    blob.check_whole(data)


def upload_tree(job: Job) -> None:
    with job.clock:
        job.client.upload_tree(job.local, job.directory)


def download_tree(job: Job) -> None:
    with job.clock:
        job.client.download_tree(job.directory, job.local)
    blobs = {f"{job.local}/{blob.name}": blob for blob in job.dataset.blobs()}
    _expect_paths((str(path) for path in Path(job.local).rglob("*") if path.is_file()), blobs)
    for path, blob in blobs.items():
        with open(path, "rb") as file:
            for offset in range(0, blob.size, MIB):
                blob.check(file.read(MIB), offset)
        expect(Path(path).stat().st_size == blob.size, "size")
