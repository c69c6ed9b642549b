"""Parallelism, memory, progress and interruption within one process."""

import errno
import os
import threading

import pytest

import tffs
from tests.support.faults import Gate, Status
from tests.sync.trees import TREE, read, write
from tffs._base import pool, process, registry
from tffs._trees import scheduler
from tffs._trees.sync import copier

KIB, MIB = 1 << 10, 1 << 20


def test_large_file_starts_first_and_many_small_ones_pass_beside_it(server, place):
    tffs.configure(chunk_size=256 * KIB)
    source = write(place("ram"), {f"{n:03}": b"x" for n in range(120)} | {"zz": bytes(MIB)})
    small = server.faults.add(Gate, kind="upload", times=None)
    large = server.faults.add(Gate, kind="start")
    task = process.current().pool.submit(lambda: tffs.sync(source, server.url("tree")))
    large.wait()
    small.wait(64)
    server.faults.clear()
    assert len(task.result().copied) == 121


def test_large_files_in_flight_stay_within_the_budget(server, place, monkeypatch):
    tffs.configure(chunk_size=256 * KIB)
    monkeypatch.setattr(scheduler, "_BUDGET_FOR_LARGEST", 2 * MIB)
    monkeypatch.setattr(scheduler, "_BUDGET", 2 * MIB)
    running, counts, pair, copy_version = set(), [], threading.Barrier(2, timeout=20), copier.copy_version

    def counted(source, *arguments, **options):
        running.add(source.path)
        counts.append(len(running))
        pair.wait()
        copy_version(source, *arguments, **options)
        running.remove(source.path)

    monkeypatch.setattr(copier, "copy_version", counted)
    tffs.sync(write(place("ram"), {str(n): bytes(300 * KIB) for n in range(8)}), server.url("tree"))
    assert max(counts) == 2


def test_download_leaves_nothing_in_the_cache(server, place):
    server.put_random("tree/a", 300 * KIB)
    tffs.sync(server.url("tree"), place("local"))
    assert tffs.stats()["cached_bytes"] == 0


def test_pool_of_one_even_from_inside_it(server, place):
    tffs.configure(workers=1, chunk_size=256 * KIB)
    files = TREE | {"large": os.urandom(2 * MIB)}
    source, back = write(place("local"), files), place("local")
    tffs.sync(source, server.url("tree"))
    process.current().pool.submit(lambda: tffs.sync(server.url("tree"), back)).result()
    assert read(back) == files


def test_progress_counts_bytes_inside_a_file_on_the_calling_thread(server, place):
    tffs.configure(chunk_size=4 * MIB)
    source, seen = write(place("local"), {"large": bytes(13 * MIB)}), []
    gate = server.faults.add(Gate, kind="chunk")

    def progress(now):
        assert threading.current_thread() is threading.main_thread()
        seen.append(now)
        if now.bytes_done and not now.files_done:
            gate.release()

    tffs.sync(source, server.url("tree"), progress=progress)
    done = [each.bytes_done for each in seen]
    assert done == sorted(done) and any(0 < each < 13 * MIB for each in done)
    assert seen[-1] == tffs.SyncProgress(files_done=1, files_total=1, bytes_done=13 * MIB, bytes_total=13 * MIB)


def test_interrupt_aborts_the_copies_under_way(server, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_INTERRUPTED_SECONDS", 20)
    server.put_random("tree/large", 3 * MIB)
    gate = server.faults.add(Gate, kind="download", times=None)

    def interrupt(now):
        if gate.fired:
            threading.Timer(0.2, gate.release).start()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tffs.sync(server.url("tree"), tmp_path, progress=interrupt)
    assert os.listdir(tmp_path) == []


def test_outage_does_not_try_every_file(server, place):
    tffs.configure(workers=4, retry_deadline=0)
    source = write(place("ram"), {str(n): b"x" for n in range(50)})
    server.faults.add(Status(429), kind="upload", times=None)
    with pytest.raises(ConnectionError, match="left the rest untried"):
        tffs.sync(source, server.url("tree"))
    assert len(server.log.of("upload")) == 3


@pytest.mark.parametrize("call", [tffs.copytree, tffs.rename])
@pytest.mark.parametrize(("number", "tried"), [(errno.ENOSPC, 3), (errno.EFBIG, 20)])
def test_full_disk_stops_the_call_and_a_file_that_is_too_large_does_not(place, monkeypatch, call, number, tried):
    tffs.configure(workers=4)
    source, target = write(place("ram"), {str(n): b"x" for n in range(20)}), place("local")

    def create(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(registry.find("file"), "create", create)
    with pytest.raises(tffs.errors.ResourceExhaustedError) as caught:
        call(source, target)
    assert len(caught.value.failures) == tried


def test_error_in_progress_waits_for_the_commits_under_way(server, place):
    source = write(place("ram"), {"a": b"x", "b": b"x"})
    gate = server.faults.add(Gate, kind="upload", times=None)

    def fail(now):
        if gate.fired:
            threading.Timer(0.7, gate.release).start()  # longer than Ctrl-C would wait
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        tffs.sync(source, server.url("tree"), progress=fail)
    assert {record.status for record in server.log.of("upload")} == {200}
