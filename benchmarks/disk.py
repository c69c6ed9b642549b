"""The workloads of the disk cache. Each client keeps its cache in `Job.local`."""

import multiprocessing
import os
import random
from contextlib import suppress
from typing import Any

from benchmarks.content import Patterned
from benchmarks.datasets import WARM_UP
from benchmarks.workloads import Job, _scan, one_by_one, stream

_WORKERS, _EPOCHS = 4, 3

_client: Any = None


def _start_worker(kind: type, local: str, warm_up_path: str, ready: Any) -> None:
    global _client
    _client = kind(os.environ.get("STORAGE_EMULATOR_HOST"))
    _client.use_disk_cache(local)
    WARM_UP.check_whole(_client.read_bytes(warm_up_path))
    ready.wait()


def _scan_in_worker(file: tuple[str, Patterned]) -> None:
    _scan(_client, *file)


def epochs(job: Job) -> None:
    """The shards go to the workers in a new order in each epoch, as a data loader deals them."""
    context, files = multiprocessing.get_context("spawn"), job.files()
    ready = context.Barrier(_WORKERS + 1)
    with context.Pool(_WORKERS, _start_worker, (type(job.client), job.local, job.warm_up_path, ready)) as pool:
        ready.wait()
        with job.clock:
            for epoch in range(_EPOCHS):
                pool.map(_scan_in_worker, random.Random(epoch).sample(files, len(files)), chunksize=1)
            pool.close()
            pool.join()  # so that their CPU time is counted


def cold_stream(job: Job) -> None:
    job.client.use_disk_cache(job.local)
    stream(job)


def warm_stream(job: Job) -> None:
    job.client.use_disk_cache(job.local)
    job.client.fill_disk_cache(job.files())
    stream(job)


def warm_small_files(job: Job) -> None:
    job.client.use_disk_cache(job.local, immutable=job.directory)
    job.client.read_bytes(job.warm_up_path)  # New settings can bring a new pool of connections.
    job.client.fill_disk_cache(job.files())
    one_by_one(job)


def crowded(job: Job) -> None:
    """Open a full cache of as many entries as the dataset's name ends in, then miss and hit each file."""
    import tffs
    from tffs._cache.disk import layout, tier  # noqa: F401 - imported before the clock starts
    from tffs._cache.disk.directory import Directory
    from tffs._cache.disk.eviction import Evictor

    count, files, generator = int(job.dataset.name.rpartition("-")[2]), job.files(), random.Random(0)
    directory = Directory(job.local)
    for _ in range(count):
        name = layout.file_name(generator.randbytes(16))
        with suppress(FileExistsError):
            os.mkdir(name[:2], dir_fd=directory.descriptor)
        file = directory.open(name, os.O_WRONLY | os.O_CREAT)
        os.ftruncate(file, 1)
        os.close(file)
    directory.open_ledger()
    limit = used = directory.used()
    while (short := used - Evictor(directory, limit).bound) > 0:
        limit += short
    with job.clock:
        tffs.configure(disk_cache=job.local, disk_cache_size=limit)
        for _ in range(2):
            tffs.flush_caches()
            for path, blob in files:
                blob.check_whole(job.client.read_bytes(path))
