"""The functions, beyond what the recording shows."""

import errno
import inspect
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tests.support.faults import Gate, Status
from tffs import errors, gfile

SIGNATURES = {
    "GFile": "name mode='r'",
    "copy": "src dst overwrite=False",
    "rename": "src dst overwrite=False",
    "walk": "top topdown=True onerror=None",
    "glob": "pattern",
    "join": "path paths",
    "get_registered_schemes": "",
    **dict.fromkeys(("exists", "isdir", "listdir", "makedirs", "mkdir", "remove", "rmtree", "stat"), "path"),
}


def test_the_names_and_arguments_are_tensorflows():
    def signature(function):
        parameters = inspect.signature(function).parameters.values()
        return " ".join(each.name + ("" if each.default is each.empty else f"={each.default!r}") for each in parameters)

    assert {name: signature(value) for name, value in vars(gfile).items() if name[0].isalpha()} == SIGNATURES
    assert sorted(gfile.__all__) == sorted(SIGNATURES)
    assert {"", "file", "gs", "ram"} <= set(gfile.get_registered_schemes())


def test_a_tffs_path_is_accepted(root):
    top = tffs.Path(root) / "a b%41"
    gfile.makedirs(top)
    with gfile.GFile(top / "f", "w") as file:
        file.write("x")
    gfile.copy(top / "f", top / "g")
    gfile.rename(top / "g", top / "h")
    assert gfile.glob(top / "*") == gfile.glob([top / "f", top / "h"]) == [f"{root}/a b%41/{name}" for name in "fh"]
    assert [(path, sorted(files)) for path, _, files in gfile.walk(top)] == [(f"{root}/a b%41", ["f", "h"])]
    assert gfile.join(top, "f") == f"{root}/a b%41/f"
    assert gfile.stat(top / "h").length == 1
    gfile.rmtree(top)
    assert not gfile.exists(top)


def test_a_file_uri_is_not_percent_decoded(tmp_path):
    gfile.GFile(f"file://{tmp_path}/a%20b c", "w").close()
    assert os.listdir(tmp_path) == ["a%20b c"]
    assert gfile.glob(f"file://{tmp_path}/a%*") == [f"file://{tmp_path}/a%20b c"]


def test_relative_paths_come_back_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gfile.makedirs("./ab:/s")
    assert gfile.glob(["*", "./*/*", "m/../a*"]) == ["ab:", "./ab:/s", "m/../ab:"]
    assert [path for path, _, _ in gfile.walk(".")] == [".", "./ab:", "./ab:/s"]
    assert [path for path, _, _ in gfile.walk("m/../ab:/")] == ["m/../ab:/", "m/../ab:/s"]


def test_an_empty_path_is_not_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f").touch()
    for call in (gfile.rmtree, gfile.remove, gfile.listdir, gfile.stat):
        with pytest.raises(errors.NotFoundError):
            call("")
    assert list(gfile.walk("")) == []
    assert os.listdir() == ["f"]


def test_a_uri_that_pathlib_has_folded_is_refused():
    with pytest.raises(errors.InvalidArgumentError, match="two slashes"):
        gfile.exists("gs:/bucket/name")


def test_walk_ends_in_a_loop_of_links(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list(gfile.walk(tmp_path)) == [(str(tmp_path), ["loop"], [])]


def test_walk_reports_a_refusal_and_goes_on(server):
    server.put_many(["d/a/1", "d/b/2"])
    server.faults.add(Status(403), kind="list", name="d/a/")
    seen = []
    assert [files for _, _, files in gfile.walk(server.url("d"), onerror=seen.append)] == [[], ["2"]]
    assert [type(error) for error in seen] == [errors.PermissionDeniedError]


@pytest.mark.parametrize(
    "count", [lambda top: len(gfile.glob(f"{top}/*/*")), lambda top: sum(len(each[2]) for each in gfile.walk(top))]
)
def test_glob_and_walk_list_in_parallel(server, count):
    server.put_many(f"d/{number}/f" for number in range(7))
    gate = server.faults.add(Gate(), kind="list", nth=2, times=None)
    with ThreadPoolExecutor(1) as pool:
        counted = pool.submit(count, server.url("d"))
        try:
            gate.wait(7)
        finally:
            gate.release()
        assert counted.result() == 7
    assert server.log.kinds == ["list"] * 8


def test_rmtree_deletes_in_batches(server):
    server.put_many(f"d/{number % 7}/{number}" for number in range(150))
    gfile.rmtree(server.url("d"))
    assert server.names() == []
    assert [len(server.log.of(kind)) for kind in ("list", "batch", "delete")] == [1, 2, 0]


def test_the_top_of_a_bucket_is_a_directory(server):
    for top in (server.url(), server.url().rstrip("/")):
        gfile.makedirs(top)
        gfile.mkdir(top)
        assert (gfile.exists(top), gfile.isdir(top), gfile.listdir(top)) == (True, True, [])
    assert server.names() == []


@pytest.mark.parametrize("move", [gfile.copy, gfile.rename])
class TestCopyAndRename:
    def test_between_stores(self, move, server, tmp_path):
        (tmp_path / "f").write_text("x")
        move(tmp_path / "f", server.url("f"))
        move(server.url("f"), tmp_path / "g")
        assert (tmp_path / "g").read_text() == "x"

    def test_an_account_that_may_only_create(self, move, server, tmp_path):
        (tmp_path / "f").write_text("x")
        server.rules.denied = {"objects.get", "objects.list"}
        move(tmp_path / "f", server.url("f"))
        assert server.get("f") == b"x"

    def test_a_disk_without_hard_links(self, move, tmp_path, monkeypatch):
        def refuse(*arguments, **options):
            raise OSError(errno.ENOTSUP, "no hard links")

        monkeypatch.setattr(os, "link", refuse)
        monkeypatch.setattr("tffs_local._atomic._NAMELESS", 0)
        (tmp_path / "f").write_text("x")
        move(tmp_path / "f", tmp_path / "g")
        assert (tmp_path / "g").read_text() == "x"

    def test_a_store_without_preconditions(self, move, plain):
        tffs.write_text(f"{plain}/f", "first")
        move(f"{plain}/f", f"{plain}/g")
        tffs.write_text(f"{plain}/f", "second")
        with pytest.raises(errors.AlreadyExistsError):
            move(f"{plain}/f", f"{plain}/g")
        assert tffs.read_text(f"{plain}/g") == "first"
