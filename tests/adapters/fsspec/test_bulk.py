"""Calls on many files: what they do, what they cost, and that they overlap."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from fsspec.callbacks import Callback

import tffs
from tests.support.faults import Gate
from tests.sync.trees import read, write

NAMES = [f"top/{index % 3}/{index}" for index in range(12)]


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        ("download", lambda fs, top, paths, local: fs.cat(paths)),
        ("download", lambda fs, top, paths, local: fs.cat_ranges(paths, 0, 1)),
        ("download", lambda fs, top, paths, local: fs.get(top, f"{local}/down", recursive=True)),
        ("upload", lambda fs, top, paths, local: fs.put(local, f"{top}/up", recursive=True)),
        ("upload", lambda fs, top, paths, local: fs.pipe(dict.fromkeys(paths, b"y"))),
        ("rewrite", lambda fs, top, paths, local: fs.copy(top, f"{top}-copy", recursive=True)),
        ("move", lambda fs, top, paths, local: fs.mv(f"{top}/*/*", f"{top}-moved/")),
    ],
    ids=["cat", "cat_ranges", "get", "put", "pipe", "copy", "mv"],
)
def test_requests_overlap(gs, server, tmp_path, kind, call):
    server.put_many(NAMES, b"x")
    for index in range(len(NAMES)):
        (tmp_path / str(index)).write_bytes(b"x")
    gate = server.faults.add(Gate(), kind=kind, times=None)
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(call, gs, f"{server.bucket}/top", [f"{server.bucket}/{name}" for name in NAMES], tmp_path)
        try:
            gate.wait(len(NAMES))
        finally:
            gate.release()
        done.result()
    assert len(server.log.of(kind)) == len(NAMES)


def test_coroutines_overlap_beyond_the_loops_own_threads(server):
    names = [str(index) for index in range(40)]
    server.put_many(names, b"x")
    gate = server.faults.add(Gate(), kind="download", times=None)

    async def main():
        fs = fsspec.filesystem("tffs+gs", asynchronous=True)
        reads = asyncio.gather(*(fs._cat_file(f"{server.bucket}/{name}") for name in names))
        await asyncio.to_thread(gate.wait, len(names))
        gate.release()
        return await reads, [files async for _, _, files in fs._walk(server.bucket)]

    assert asyncio.run(main()) == ([b"x"] * len(names), [sorted(names)])


def test_a_missing_key_costs_one_request(gs, server):
    with pytest.raises(FileNotFoundError):
        gs.cat_file(f"{server.bucket}/missing")
    assert server.log.kinds == ["download"]


def test_ranges_of_one_file_share_a_request(gs, server):
    data, path = server.put_random("a", 1000), f"{server.bucket}/a"
    starts, ends = [0, 500, -10, 20, 990], [10, 600, None, 10, 2000]
    assert gs.cat_ranges([path] * 5, starts, ends) == [data[a:b] for a, b in zip(starts, ends, strict=True)]
    assert server.log.kinds == ["download"]


def test_find_is_one_listing_and_shows_markers_as_directories(gs, server):
    server.put_many(["top/", "top/empty/", "top/a/b/c", "top/a//d", "top-other"], b"")
    top = f"{server.bucket}/top"
    assert gs.find(top) == [f"{top}/a//d", f"{top}/a/b/c"]
    assert len(server.log.of("list")) == 1
    found = gs.find(top, withdirs=True, detail=True)
    assert [name for name in found if found[name]["type"] == "directory"] == [
        top,
        f"{top}/a",
        f"{top}/a/b",
        f"{top}/empty",
    ]
    assert gs.find(top, maxdepth=1, withdirs=True) == [top, f"{top}/a", f"{top}/empty"]
    assert gs.find(f"{top}-other") == gs.ls(f"{top}-other") == [f"{top}-other"]


@pytest.mark.parametrize("pattern", ["*", "*/", "*/*", "a*", "?/x", "**", "**/x", "a/**", "[ab]/[!y]", "a", "none"])
def test_listings_agree_with_fsspecs_memory_filesystem(place, pattern):
    fs, top = place
    memory = fsspec.filesystem("memory")
    for name in ("a/x", "a/y", "a/b/x", "ab", "b/x", ".hidden"):
        fs.pipe(f"{top}/d/{name}", b"12")
        memory.pipe(f"/{top}/d/{name}", b"12")
    assert fs.glob(f"{top}/d/{pattern}") == [name[1:] for name in memory.glob(f"/{top}/d/{pattern}")]
    memory.rm(f"/{top}", recursive=True)


def test_walk_can_be_pruned_limited_and_reversed(place):
    fs, top = place
    fs.pipe({f"{top}/{name}": b"12" for name in ("a/b/x", "c/y", "z")})
    seen = []
    for path, dirs, files in fs.walk(top):
        seen.append((path, files))
        dirs[:] = [name for name in dirs if name != "a"]
    assert seen == [(top, ["z"]), (f"{top}/c", ["y"])]
    assert [path for path, _, _ in fs.walk(top, maxdepth=2, topdown=False)] == [f"{top}/a", f"{top}/c", top]
    assert fs.du(top) == 6


@pytest.mark.parametrize("spell", [lambda top, paths: paths, lambda top, paths: f"{top}/*/*", lambda top, paths: top])
def test_rm_deletes_in_batches(gs, server, spell):
    server.put_many([*NAMES, "top-other"])
    path = spell(f"{server.bucket}/top", [f"{server.bucket}/{name}" for name in NAMES])
    gs.rm(path, recursive=path == f"{server.bucket}/top")
    assert server.names() == ["top-other"]
    assert server.log.of("batch", "delete") == server.log.of("batch")[:1]


def test_rm_takes_only_what_it_is_told(place):
    fs, top = place
    fs.pipe({f"{top}/{name}": b"" for name in ("both", "both/a", "x[1]", "x1", "d/e/f")})
    with pytest.raises(IsADirectoryError):
        fs.rm(f"{top}/d")
    for recursive in (False, True):
        with pytest.raises(FileNotFoundError):
            fs.rm(f"{top}/missing", recursive=recursive)
    fs.rm(f"{top}/both/", recursive=True)
    fs.rm(f"{top}/x[1]")
    assert fs.find(top) == [f"{top}/both", f"{top}/d/e/f", f"{top}/x1"]
    fs.rm(f"{top}/*", recursive=True)
    assert fs.find(top) == []


def test_directories_leave_no_marker_and_the_bucket_stays(gs, server):
    gs.mkdir(f"{server.bucket}/a/b")
    gs.makedirs(f"{server.bucket}/c/d")
    assert server.log == []
    gs.rmdir(f"{server.bucket}/a/b")
    gs.touch(f"{server.bucket}/e/")
    assert server.names() == ["e/"]
    gs.rm(server.bucket, recursive=True)
    assert gs.ls(server.bucket) == []
    with pytest.raises(FileExistsError):
        gs.mkdir(server.bucket)


def test_mkdir_of_a_bare_name_makes_a_bucket(bare):
    fs, name = fsspec.filesystem("tffs+gs", project="mine"), f"{bare.bucket}-new"
    fs.mkdir(name)
    assert fs.ls(name) == []
    assert [record.query["project"] for record in bare.log if record.method == "POST"] == ["mine"]


def test_mv(place):
    fs, top = place
    fs.pipe({f"{top}/d/a": b"a", f"{top}/d/e/b": b"b"})
    with pytest.raises(IsADirectoryError, match="recursive"):
        fs.mv(f"{top}/d", f"{top}/n")
    with pytest.raises(ValueError, match="into itself"):
        fs.mv(f"{top}/d", f"{top}/d/inner", recursive=True)
    fs.mv(f"{top}/d", f"{top}/n", recursive=True)
    fs.mv(f"{top}/n/a", f"{top}/n/e")
    fs.mv(f"{top}/n/e/a", f"{top}/n/e/a")
    assert fs.cat(top, recursive=True) == {f"{top}/n/e/a": b"a", f"{top}/n/e/b": b"b"}


def test_two_files_never_land_on_one_name(place):
    fs, top = place
    files = {f"{top}/a/x": b"a", f"{top}/b/x": b"b"}
    fs.pipe(files)
    with pytest.raises(ValueError, match="two calls"):
        fs.mv(list(files), f"{top}/c/")
    assert fs.cat(top, recursive=True) == files


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "/escaped", "a/../b"])
@pytest.mark.parametrize("source", ["top/", "top/**"])
def test_a_download_stays_inside_its_destination(gs, server, tmp_path, name, source):
    server.put_many(["top/fine", f"top/{name}"], b"x")
    with pytest.raises(ValueError, match="stay inside"):
        gs.get(f"{server.bucket}/{source}", tmp_path / "into", recursive=True)
    assert list(tmp_path.iterdir()) == []


def test_progress_is_reported(place, tmp_path):
    fs, top = place
    (tmp_path / "a").write_bytes(b"12345")
    sent, fetched, files = Callback(), Callback(), Callback()
    fs.put_file(tmp_path / "a", f"{top}/a", callback=sent)
    fs.get_file(f"{top}/a", tmp_path / "b", callback=fetched)
    fs.put(tmp_path, f"{top}/all", recursive=True, callback=files)
    assert [(each.size, each.value) for each in (sent, fetched, files)] == [(5, 5), (5, 5), (2, 2)]


def test_local_disk_has_real_directories(tmp_path):
    fs = tffs.fsspec.filesystem("file")
    fs.makedirs(tmp_path / "d/empty")
    fs.pipe(tmp_path / "d/a", b"a")
    with fs.open(tmp_path / "d/a", "a") as file:
        file.write("b")
    fs.copy(tmp_path / "d", tmp_path / "e", recursive=True)
    fs.rm(tmp_path / "d", recursive=True)
    assert fs.find(tmp_path, withdirs=True) == [f"{tmp_path}{name}" for name in ("", "/e", "/e/a", "/e/empty")]
    assert fs.cat(tmp_path / "e/a") == b"ab"


def test_no_file_lands_in_a_directory_that_the_same_call_moves(place):
    fs, top = place
    files = {f"{top}/a/x": b"a", f"{top}/b": b"b"}
    fs.pipe(files)
    with pytest.raises(ValueError, match="two calls"):
        fs.mv([f"{top}/a", f"{top}/b"], [f"{top}/c", f"{top}/c/x"])
    assert fs.cat(top, recursive=True) == files


def test_a_mapper_deletes_keys_and_not_patterns(place):
    fs, top = place
    mapper = fs.get_mapper(top)
    mapper.setitems(dict.fromkeys(["x1", "y*", "yz"], b""))
    mapper.delitems(["x[1]", "y*"])
    assert sorted(mapper) == ["x1", "yz"]


@pytest.fixture
def linked(tmp_path, monkeypatch):
    """The local filesystem, in a directory where `tree/link` leads to `kept`."""
    monkeypatch.chdir(tmp_path)
    write(".", {"kept/file": b"old", "tree/other": b""})
    os.symlink(tmp_path / "kept", "tree/link")
    return tffs.fsspec.filesystem("file")


@pytest.mark.parametrize("maxdepth", [None, 3])
@pytest.mark.parametrize("path", ["tree/*", "tree/link", "tree"])
def test_rm_takes_a_link_and_not_what_it_leads_to(linked, path, maxdepth):
    linked.rm(path, recursive=True, maxdepth=maxdepth)
    assert (read("kept"), os.path.lexists("tree/link")) == ({"file": b"old"}, False)


@pytest.mark.parametrize("path", ["tree/*", "tree/link", ["tree/link"]])
def test_mv_takes_a_link_and_not_what_it_leads_to(linked, path):
    linked.mv(path, "moved/", recursive=True)
    assert (read("kept"), os.path.islink("moved/link")) == ({"file": b"old"}, True)


def test_a_download_goes_through_no_link(linked, place):
    fs, top = place
    fs.pipe(f"{top}/link/file", b"new")
    with pytest.raises(ValueError, match="symbolic link"):
        fs.get(f"{top}/", "tree", recursive=True)
    assert read("kept") == {"file": b"old"}
    fs.get(f"{top}/link/", "tree/link", recursive=True)  # the destination itself may be one
    assert read("kept") == {"file": b"new"}


@pytest.mark.parametrize("path", ["", "."])
def test_the_working_directory_is_not_removed(linked, path):
    for call in (lambda: linked.rm(path, recursive=True), linked.get_mapper(path).clear):
        with pytest.raises(ValueError, match="working directory"):
            call()
    assert read("kept") == {"file": b"old"}
