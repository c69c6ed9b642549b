"""What the common calls cost on the wire."""

import sys
import traceback

import pytest

import tffs
from tests.core.conftest import settled, together, until
from tests.support.faults import Gate
from tffs._base.settings import StoreSettings
from tffs_gcs._driver import GcsDriver

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture(params=["server", "bare"])
def either(request):
    return request.getfixturevalue(request.param)


def read(url):
    with tffs.open(url, "rb") as file:
        return file.read()


@pytest.mark.parametrize("call", [read, tffs.read_bytes])
def test_small_read_is_one_request(either, call):
    data = either.put_random("small", 16 * KIB)
    assert call(either.url("small")) == data
    settled()
    assert either.log.kinds == ["download"]


def test_small_read_reaches_the_driver_in_few_frames(server, threads, monkeypatch):
    """On the main thread, the request is handed to another and the stack would start again."""
    data, stacks, driver_read = server.put_random("small", 16 * KIB), [], GcsDriver.read

    def noting(*args):
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        stacks.append([each.f_code.co_qualname for each in frames if each.f_globals["__name__"].startswith("tffs.")])
        return driver_read(*args)

    monkeypatch.setattr(GcsDriver, "read", noting)
    assert threads.submit(tffs.read_bytes, server.url("small")).result() == data
    (stack,) = stacks
    assert stack[-1] == "FileSystem.read_bytes"
    assert len(stack) <= 14, stack


def test_small_write_is_one_request(either):
    with tffs.open(either.url("a/b/small"), "wb") as file:
        file.write(b"x" * 16 * KIB)
    assert either.log.kinds == ["upload"]
    assert either.get("a/b/small") == b"x" * 16 * KIB


def test_large_write_streams_in_chunks(server):
    tffs.configure(chunk_size=256 * KIB)
    with tffs.open(server.url("large"), "wb") as file:
        for _ in range(10):
            file.write(b"x" * 100 * KIB)
        assert len(server.log.of("chunk")) >= 2
        assert server.get("large") is None
    assert server.log.kinds == ["start", "chunk", "chunk", "chunk", "chunk"]
    assert server.get("large") == b"x" * 1000 * KIB


@pytest.mark.parametrize(("writers", "sizes"), [(1, [1, 1, 1, 2, 3, 4, 4, 2]), (2, [1] * 36)])
def test_the_chunks_of_a_lone_long_upload_grow(server, monkeypatch, writers, sizes):
    monkeypatch.setattr(StoreSettings, "chunk_size", 256 * KIB)
    tffs.configure(chunk_size=256 * KIB)
    files = [tffs.open(server.url(str(number)), "wb") for number in range(writers)]
    for number in range(18):
        for file in files:
            file.write(bytes([number]) * 256 * KIB)
    for file in files:
        file.close()
    assert [record.bytes_in // (256 * KIB) for record in server.log.of("chunk") if record.bytes_in] == sizes
    assert server.get("0") == b"".join(bytes([number]) * 256 * KIB for number in range(18))


def test_second_handle_makes_no_request(either, clock):
    data = either.put_random("shard", 5 * MIB)
    assert read(either.url("shard")) == data
    settled()
    either.log.clear()
    assert read(either.url("shard")) == data
    assert either.log.kinds == []


def test_after_the_ttl_one_request_revalidates_the_blocks(either, clock):
    data = either.put_random("shard", 5 * MIB)
    read(either.url("shard"))
    settled()
    either.log.clear()
    clock.now += 6
    assert read(either.url("shard")) == data
    assert either.log.kinds == ["metadata"]


def test_threads_share_one_stat(server, threads, clock):
    server.put("f", b"abc")
    gate = server.faults.add(Gate(), times=None)
    results = together(threads, 16, lambda _: tffs.stat(server.url("f")).size)
    until(lambda: tffs.stats()["stat_misses"] == 16)
    gate.release()
    assert [result.result() for result in results] == [3] * 16
    assert server.log.kinds == ["metadata"]


def test_threads_share_one_missing_block(server, threads, clock):
    data = server.put_random("f", 4 * MIB)
    tffs.stat(server.url("f"))
    server.log.clear()
    gate = server.faults.add(Gate(), times=None)

    def read_block(_):
        with tffs.open(server.url("f"), "rb") as file:
            file.seek(2 * MIB)
            return file.read(100)

    results = together(threads, 16, read_block)
    until(lambda: tffs.stats()["misses"] == 16)
    gate.release()
    assert {result.result() for result in results} == {data[2 * MIB : 2 * MIB + 100]}
    assert server.log.kinds == ["download"]


def test_threads_share_the_first_request(server, threads, clock):
    data = server.put_random("f", 16 * KIB)
    gate = server.faults.add(Gate(), times=None)
    results = together(threads, 16, lambda _: read(server.url("f")))
    gate.wait()
    gate.release()
    assert {result.result() for result in results} == {data}
    assert server.log.kinds == ["download"]


def test_stats_of_different_names_overlap(server, threads):
    server.put_many(f"f{number}" for number in range(16))
    gate = server.faults.add(Gate(), times=None)
    results = together(threads, 16, lambda number: tffs.isfile(server.url(f"f{number}")))
    gate.wait(16)
    gate.release()
    assert all(result.result() for result in results)


def test_a_listing_answers_the_stats(either, clock):
    either.put_many((f"d/{number}" for number in range(50)), b"abc")
    sizes = [tffs.stat(either.url(f"d/{name}")).size for name in tffs.listdir(either.url("d"))]
    assert sizes == [3] * 50
    assert either.log.kinds == ["list"]


def test_recursive_glob_lists_by_the_thousand(server):
    names = [f"data/{a}/{b}/{c}/f{d}.bin" for a in range(5) for b in range(5) for c in range(10) for d in range(10)]
    server.put_many([*names, *(f"other/{number}" for number in range(3000))])
    assert tffs.glob(server.url("data/**/f1.bin")) == sorted(server.url(name) for name in names if "f1" in name)
    assert len(server.log.of("list")) == 3
    assert len(server.log) <= 4


def test_a_huge_directory_beside_is_not_listed(server):
    server.put_many([*(f"huge/{number:05}" for number in range(20_000)), "model/config.json", "huge/config.json"])
    walk = tffs.walk(server.url())
    assert next(walk) == (server.url(), ["huge", "model"], [])
    settled()
    assert server.log.kinds == ["list"]
    server.log.clear()
    assert tffs.glob(server.url("*/config.json")) == [server.url("huge/config.json"), server.url("model/config.json")]
    assert server.log.kinds == ["list"] * 3


@pytest.mark.parametrize(("directories", "requests"), [(7, 7), (60, 6)])
def test_walk_lists_ahead_in_parallel(server, threads, directories, requests):
    server.put_many(f"d{number:02}/f" for number in range(directories))
    gate = server.faults.add(Gate(), kind="list", nth=2, times=None)
    result = threads.submit(lambda: [files for _, _, files in tffs.walk(server.url())])
    gate.wait(requests)
    gate.release()
    assert result.result() == [[]] + [["f"]] * directories
    assert len(server.log.of("list")) == 1 + requests


@pytest.mark.parametrize("rules", [{}, {"page_size": 7}, {"page_size": 7, "empty_pages": True}, {"hierarchical": True}])
def test_directories_listed_together_are_those_listed_alone(server, rules):
    tops = ["a", "a b", "a.b", "a0", "b", *(f"d{number:02}" for number in range(20))]
    names = [f"t/{top}/{rest}" for top in tops for rest in ("f", "m/", "s/t/g", "s/t.h")] + ["t/a-", "t/d05.txt"]
    names += [] if "hierarchical" in rules else ["t/b//x", "t//y", "t/d01/", "t/b/s"]
    for name, value in rules.items():
        setattr(server.rules, name, value)
    server.put_many(names)
    if "hierarchical" in rules:
        server.put_folder("t/d03/empty")

    def walked():
        found = {}
        for top, dirs, files in tffs.walk(server.url("t")):
            dirs[:] = [name for name in dirs if name != "d02"]
            found[top] = sorted(dirs), sorted(files)
        return found

    together = walked()
    assert any("startOffset" in record.query for record in server.log)
    tffs._mounts.default("gs").store.capabilities -= {"list_siblings"}
    assert together == walked()
    assert together[server.url("t/a/s")] == (["t"], ["t.h"])


def test_scandir_streams(server):
    server.put_many(f"d/{number:04}" for number in range(3000))
    assert next(tffs.scandir(server.url("d"))).path == server.url("d/0000")
    assert server.log.kinds == ["list"]


def test_rmtree_deletes_in_parallel_batches(server, threads):
    server.put_many([*(f"d/{number}" for number in range(500)), "dd/kept"])
    gate = server.faults.add(Gate(), kind="batch", times=None)
    result = threads.submit(tffs.rmtree, server.url("d"))
    gate.wait(5)
    gate.release()
    result.result()
    assert server.names() == ["dd/kept"]
    assert len(server.log.of("batch", "delete")) == 5


def test_copy_and_rename_move_no_bytes(either):
    data = either.put_random("d/a", 100 * KIB)
    tffs.copy(either.url("d/a"), either.url("d/b"))
    tffs.rename(either.url("d"), either.url("e"))
    assert either.log.of("download", "upload", "start") == []
    assert either.names() == ["e/a", "e/b"]
    assert either.get("e/b") == data


def test_connections_are_reused(server):
    server.put_many(map(str, range(20)), b"x")
    for number in range(20):
        tffs.read_bytes(server.url(str(number)))
    assert len({record.connection for record in server.log}) == 1


def test_counters_agree_with_the_wire(server, clock):
    tffs.write_bytes(server.url("f"), b"x" * 1000)
    assert read(server.url("f")) == read(server.url("f"))
    counts = tffs.stats()
    assert counts["requests"] == len(server.log) == 2
    assert (counts["bytes_written"], counts["bytes_read"], counts["hits"], counts["misses"]) == (1000, 1000, 1, 1)
