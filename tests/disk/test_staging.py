"""`local_path` and `staged`."""

import ast
import asyncio
import gzip
import os
import pathlib
import sqlite3
import tempfile
from contextlib import closing

import numpy
import pytest
import safetensors.numpy

import tffs
from tests.disk.conftest import MIB, downloaded
from tests.processes.children import forked
from tests.support.faults import Flip, Status
from tffs.errors import DataLossError, InvalidArgumentError, NotFoundError, OpError, PermissionDeniedError

FRONTS = {
    "function": lambda name, url: getattr(tffs, name)(url),
    "filesystem": lambda name, url: getattr(tffs.filesystem("gs"), name)(url),
    "path": lambda name, url: getattr(tffs.Path(url), name)(),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    return scratch


def tree(folder):
    return {str(path.relative_to(folder)): path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("front", FRONTS.values(), ids=FRONTS)
def test_a_directory_goes_up_and_comes_back(server, scratch, front):
    server.put("run/7/earlier", b"kept")
    with front("staged", server.url("run/7/")) as folder:
        assert (folder.name, tree(folder)) == ("7", {})
        (folder / "a" / "empty").mkdir(parents=True)
        (folder / "a" / "f").write_bytes(b"x")
        assert server.names() == ["run/7/earlier"]
    with front("local_path", server.url("run/7")) as folder:
        assert isinstance(folder, pathlib.Path)
        assert (folder.name, tree(folder)) == ("7", {"earlier": b"kept", "a": True, "a/empty": True, "a/f": b"x"})
        (folder / "a").chmod(0o500)
    assert tree(scratch) == {}


def test_h5py(server):
    h5py = pytest.importorskip("h5py", reason="h5py has no wheel for Python 3.15")
    values = numpy.arange(400_000, dtype="float32")
    with tffs.staged(server.url("a.h5")) as path, h5py.File(path, "w") as file:
        file["values"] = values
    assert server.names() == ["a.h5"]
    with tffs.local_path(server.url("a.h5")) as path, h5py.File(path) as file:
        assert (file["values"][:] == values).all()


def test_sqlite_and_safetensors(server):
    values = numpy.arange(400_000, dtype="float32")
    with tffs.staged(server.url("a.db")) as path, closing(sqlite3.connect(path)) as database, database:
        database.execute("create table t as select 7")
    with tffs.staged(server.url("model/")) as folder:
        safetensors.numpy.save_file({"values": values}, folder / "model.safetensors")
    assert server.names() == ["a.db", "model/model.safetensors"]
    with tffs.local_path(server.url("a.db")) as path, closing(sqlite3.connect(path)) as database:
        assert database.execute("select * from t").fetchall() == [(7,)]
    with tffs.local_path(server.url("model")) as folder:
        assert (safetensors.numpy.load_file(folder / "model.safetensors")["values"] == values).all()


@pytest.mark.parametrize("name", ["d/f", "d"])
def test_a_second_use_downloads_nothing_whatever_was_done_to_the_first_copy(server, cache, anew, name):
    data = server.put_random("d/f", 2 * MIB + 1)
    for variables in {}, {}, {"immutable": server.url()}, {}:
        first = not cache.exists()
        anew(**variables)
        with tffs.local_path(server.url(name)) as path:
            file = path / "f" if path.is_dir() else path
            assert file.read_bytes() == data
            with file.open("r+b") as spoiled:
                spoiled.write(b"spoiled")
        assert downloaded(server) == (len(data) if first else 0)
    assert server.log.kinds == [] or name == "d"


def test_a_copy_is_checked_and_decoded_and_a_failed_one_leaves_nothing(server, scratch):
    server.put("f", gzip.compress(b"text"), contentEncoding="gzip")
    server.put_random("g", 1000)
    with tffs.local_path(server.url("f")) as path:
        server.put("f", b"other")
        assert path.read_bytes() == b"text"
    server.faults.add(Flip(), kind="download")
    for name, error in ("g", DataLossError), ("missing", NotFoundError):
        with pytest.raises(error), tffs.local_path(server.url(name)):
            pass
    assert tree(scratch) == {}


def test_a_file_replaced_since_its_stat_is_copied_as_it_is_now(server):
    server.put("f", b"old")
    tffs.stat(server.url("f"))
    server.put("f", b"newer")
    with tffs.local_path(server.url("f")) as path:
        assert path.read_bytes() == b"newer"


@pytest.mark.parametrize(
    ("name", "last"), [("a/..", "unnamed"), ("é" * 300 + ".h5", "é" * 126 + ".h5"), ("a b#", "a b#")]
)
def test_names_that_a_disk_cannot_take(scratch, name, last):
    with tffs.staged(f"ram://staging/{name}") as path:
        path.write_text("x")
    with tffs.local_path(f"ram://staging/{name}") as path:
        assert (path.name, path.parent.parent, path.read_text()) == (last, scratch, "x")
    tffs.remove(f"ram://staging/{name}")


def test_a_local_path_is_handed_through_and_staged_all_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tffs.staged("f") as path:
        path.write_text("x")
        monkeypatch.chdir(path.parent)
        assert not (tmp_path / "f").exists()
    for spelled in tmp_path / "f", (tmp_path / "f").as_uri():
        with tffs.local_path(spelled) as path:
            assert path == tmp_path / "f"
    assert path.read_text() == "x"


@pytest.mark.parametrize("name", ["f", "d/"])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_block_that_raises_publishes_nothing(server, scratch, name, error):
    with pytest.raises(error), tffs.staged(server.url(name)) as path:
        (path / "f" if path.is_dir() else path).write_text("half")
        raise error
    assert (server.log, tree(scratch)) == ([], {})


@pytest.mark.parametrize("name", ["f", "d/"])
def test_a_failed_upload_keeps_the_copy_and_names_it(server, name):
    server.faults.add(Status(403), kind="upload", times=None)
    with pytest.raises(PermissionDeniedError) as raised, tffs.staged(server.url(name)) as path:
        (file := path / "f" if path.is_dir() else path).write_text("hours of work")
    assert str(path) in str(raised.value)
    assert (file.read_text(), server.names()) == ("hours of work", [])


def test_a_block_that_writes_another_name_or_nothing_is_told_so(server, scratch):
    with pytest.raises(NotFoundError, match="nothing was written"), tffs.staged(server.url("f")):
        pass
    assert tree(scratch) == {}
    with pytest.raises(OpError, match="other names") as raised, tffs.staged(server.url("array")) as path:
        numpy.save(path, [1])  # adds a suffix
    assert os.listdir(ast.literal_eval(raised.value.message.rpartition(" at ")[2])) == ["array.npy"]


def test_files_written_beside_the_staged_one_are_not_lost_quietly(server):
    with pytest.warns(RuntimeWarning, match="model.data"), tffs.staged(server.url("model")) as path:
        path.write_text("x")
        path.with_suffix(".data").write_text("weights")
    assert (server.names(), path.with_suffix(".data").read_text()) == (["model"], "weights")


@pytest.mark.parametrize(("url", "error"), [("gs://b/a\nb", InvalidArgumentError), ("no/such/f", NotFoundError)])
def test_a_hopeless_destination_is_refused_before_the_block(server, url, error):
    with pytest.raises(error), tffs.staged(url):
        pytest.fail("the block ran")


def test_both_take_async_with(server, scratch):
    async def main():
        async with tffs.aio.staged(server.url("f")) as path:
            path.write_text("x")
        with pytest.raises(KeyError):
            async with tffs.aio.staged(server.url("f")) as path:
                path.write_text("half")
                raise KeyError
        with pytest.raises(NotFoundError):
            async with tffs.aio.staged(server.url("f")):
                pass
        async with tffs.aio.local_path(server.url("f")) as path:
            return path.read_text()

    assert (asyncio.run(main()), tree(scratch)) == ("x", {})


def test_a_forked_child_that_leaves_the_block_neither_uploads_nor_deletes(server):
    block = tffs.staged(server.url("f"))
    with block as path:
        path.write_text("x")
        forked(lambda: block.__exit__(None, None, None))
        assert (server.names(), path.exists()) == ([], True)
    assert server.get("f") == b"x"
