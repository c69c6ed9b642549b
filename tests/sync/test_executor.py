"""Copying on other people's workers."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import tffs
from tests.support.faults import Call, Status
from tests.sync.trees import read, write
from tffs import errors

FILES = {f"{n % 3}/{n:02}": b"%d" % n for n in range(64)}


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        executor.submit(int).result()  # started before any test changes the environment or the directory
        yield executor


def test_tasks_are_batches_and_failures_come_back(server, place):
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, *arguments):
            self.tasks += 1
            return super().submit(*arguments)

    source = write(place("local"), FILES)
    server.faults.add(Status(403), kind="upload", name="tree/1/01")
    with Counting(2) as executor:
        with pytest.raises(PermissionError) as raised:
            tffs.sync(source, server.url("tree"), executor=executor)
        assert executor.tasks == 4
        assert list(raised.value.failures) == [f"{source}/1/01"]
        assert tffs.sync(source, server.url("tree"), executor=executor).copied == ("1/01",)


def test_settings_and_relative_paths_travel(processes, server, tmp_path, monkeypatch):
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.chdir(tmp_path)
    gcs = tffs.filesystem("gs", endpoint=server.endpoint, anonymous=True)
    write("up", {"a": b"new"})
    gcs.write_bytes(server.url("tree/a"), b"old")
    assert gcs.read_bytes(server.url("tree/a")) == b"old"

    gcs.sync("up", server.url("tree"), executor=processes)
    assert gcs.read_bytes(server.url("tree/a")) == b"new"  # this process's caches know of the worker's write
    gcs.sync(server.url("tree"), "down", executor=processes)
    assert read("down") == {"a": b"new"}


def test_destination_that_workers_do_not_share_is_an_error(processes, place):
    with pytest.raises(errors.FailedPreconditionError, match="not where this process sees it"):
        tffs.sync(write(place("local"), {"a": b"1"}), place("ram"), executor=processes)


def test_executor_that_fails_deletes_nothing(place):
    executor, target = ThreadPoolExecutor(), write(place("ram"), {"extra": b""})
    executor.shutdown()
    with pytest.raises(errors.AbortedError, match="after shutdown"):
        tffs.sync(write(place("ram"), {"a": b"1"}), target, delete=True, executor=executor)
    assert read(target) == {"extra": b""}


def test_dask_cluster_with_a_worker_killed_midway(server, place, tmp_path, capsys):
    from distributed import Client, LocalCluster

    from tffs._cli import main

    source = write(place("local"), FILES)
    server.put("tree/extra")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path / "dask")}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        victim, pid = next(iter(client.run(os.getpid).items()))
        kill = server.faults.add(Call(lambda: os.kill(pid, signal.SIGKILL)), kind="upload", nth=8)
        executor = client.get_executor(workers=[victim], allow_other_workers=True)
        result = tffs.sync(source, server.url("tree"), delete=True, executor=executor)
        assert kill.fired
        assert (len(result.copied), result.deleted) == (64, ("extra",))
        assert read(server.url("tree")) == FILES

        server.delete("tree/0/00")
        assert main(["sync", "--scheduler", cluster.scheduler_address, source, server.url("tree")]) == 0
        assert capsys.readouterr().out == "1 copied (1 B), 0 deleted, 63 unchanged\n"
