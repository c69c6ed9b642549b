"""A Path's calls on each store."""

import os
import pathlib
import pickle
import stat
import time

import pytest

import tffs
from tffs import Path


def plant(base, *names):
    for name in names:
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(name)
    return base


def under(base, paths):
    return [str(path.relative_to(base)) for path in paths]


def test_reading_and_writing(root):
    path = Path(root) / "a #1?%41[x].txt"
    assert not path.exists()
    assert path.write_text("é\n", "latin-1") == 2
    with path.open("a", -1, "latin-1") as file:
        file.write("more")
    assert path.read_bytes() == tffs.read_bytes(f"{root}/a #1?%41[x].txt") == tffs.read_bytes(path) == b"\xe9\nmore"
    assert path.read_text("latin-1") == "é\nmore"
    assert path.write_bytes(b"xyz", atomic=True) == 3
    with path.open("rb") as file:
        assert file.read() == b"xyz"
    assert (path.is_file(), path.is_dir(), path.parent.is_dir()) == (True, False, True)


def test_stat_serves_code_written_for_os_stat(root):
    path = plant(Path(root), "file") / "file"
    found = pickle.loads(pickle.dumps(path.stat()))
    assert found.st_size == found.size == 4
    assert found.st_mtime_ns == tffs.stat(path).mtime_ns
    assert found.st_mtime == pytest.approx(time.time(), abs=600)
    assert stat.S_ISREG(found.st_mode)
    assert stat.S_ISDIR(path.parent.stat().st_mode)
    with pytest.raises(FileNotFoundError):
        (path.parent / "missing").stat()


def test_directories(root):
    path = Path(root) / "a" / "b"
    path.mkdir(parents=True)
    path.mkdir(exist_ok=True)
    path.mkdir(parents=True, exist_ok=True)
    assert list(path.iterdir()) == []
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(FileExistsError):
        path.mkdir()
    path.rmdir()
    with pytest.raises(FileNotFoundError):
        path.iterdir()
    with pytest.raises(FileExistsError):
        (plant(Path(root), "file") / "file").mkdir(exist_ok=True)


def test_the_parent_of_a_file_at_the_top_of_an_empty_bucket_can_be_made(server):
    Path(server.url("file")).parent.mkdir(parents=True, exist_ok=True)
    assert server.names() == []


def test_touch_rename_and_unlink(root):
    path = plant(Path(root), "old") / "old"
    path.touch()
    with pytest.raises(FileExistsError):
        path.touch(exist_ok=False)
    moved = path.rename(f"{root}/new")
    assert (moved, moved.read_text(), path.exists()) == (path.with_name("new"), "old", False)
    path.touch()
    assert path.replace(moved).read_bytes() == b""
    moved.unlink()
    moved.unlink(missing_ok=True)
    with pytest.raises(FileNotFoundError):
        moved.unlink()


def test_a_directory_replaces_only_an_empty_one(root):
    top = plant(Path(root), "new/file", "old/file")
    with pytest.raises(OSError, match="not empty"):
        (top / "new").rename(top / "old")
    (top / "empty").mkdir()
    (top / "new").rename(top / "empty").rename(top / "fresh")
    assert [(top / name / "file").read_text() for name in ("fresh", "old")] == ["new/file", "old/file"]


def test_rename_across_schemes(server, tmp_path):
    (plant(Path(tmp_path), "file") / "file").rename(Path(server.url("file")))
    assert (server.get("file"), os.listdir(tmp_path)) == (b"file", [])


@pytest.mark.parametrize("name", ["run[1]", "**", "run?"])
def test_glob_characters_in_the_base_are_literal(root, name):
    plant(Path(root) / "run1", "decoy.csv")
    base = plant(Path(root) / name, "a.csv", "b.txt", "sub/c.csv")
    assert under(base, base.glob("*.csv")) == ["a.csv"]
    assert under(base, base.glob("sub/c.csv")) == ["sub/c.csv"]
    assert under(base, base.glob("*/")) == ["sub"]
    assert under(base, base.rglob("*.csv")) == ["a.csv", "sub/c.csv"]
    assert under(base, base.rglob("*")) == ["a.csv", "b.txt", "sub", "sub/c.csv"]
    assert list((base / "missing").glob("*")) == []


@pytest.mark.parametrize("pattern", ["/*", "gs://b/*"])
def test_an_absolute_pattern_is_refused(pattern):
    for search in (Path("ram://x").glob, Path("ram://x").rglob):
        with pytest.raises(ValueError, match="must be relative"):
            search(pattern)


def test_walk_can_be_pruned(root):
    base = plant(Path(root), "a", "keep/b", "skip/c")
    seen = []
    for top, directories, files in base.walk():
        seen += [top / name for name in files]
        directories[:] = [name for name in directories if name != "skip"]
    assert under(base, seen) == ["a", "keep/b"]


def test_odd_object_names_are_reached(server):
    names = ["d/../up", "d/./here", "d//nameless"]
    for name in names:
        Path(server.url(name)).write_text(name)
    assert server.names() == names
    base = Path(server.url("d"))
    walked = [top / name for top, _, files in base.walk() for name in files]
    assert sorted(walked) == [path for path in base.rglob("*") if path.is_file()]
    assert sorted(path.read_text() for path in walked) == names


def test_a_refusal_is_not_reported_as_missing(server):
    server.rules.denied = {"objects.get", "objects.list"}
    path = Path(server.url("x"))
    for call in (path.is_file, lambda: path.unlink(missing_ok=True)):
        with pytest.raises(PermissionError):
            call()


def test_local_links_are_treated_as_pathlib_treats_them(tmp_path):
    plant(Path(tmp_path), "outside/x.tmp", "tree/sub/y.tmp")
    (tmp_path / "tree/link").symlink_to(tmp_path / "outside")
    (tmp_path / "tree/sub/link").symlink_to(tmp_path / "outside")
    for base in ("tree", "tree/link"):
        for pattern in ("**/*.tmp", "**/*", "*/*.tmp", "link/**/*.tmp"):
            expected = sorted(map(Path, (tmp_path / base).glob(pattern)))
            assert list(Path(tmp_path, base).glob(pattern)) == expected
    assert next(Path(tmp_path, "tree").walk())[1:] == (["sub"], ["link"])


def test_local_paths_keep_what_only_a_disk_has(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("private").mkdir(0o700)
    path = Path("private/log")
    with path.open("w+", buffering=1) as file:
        file.write("line\n")
        assert pathlib.Path(path).read_text() == "line\n"
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    assert path.stat().st_ino == os.stat(path).st_ino
    assert list(Path().rglob("log")) == [path]


def test_only_a_part_other_than_two_stars_leads_through_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/f").touch()
    (tmp_path / "link").symlink_to("real")
    top = tffs.Path(tmp_path)
    assert list(top.glob("**/f")) == [top / "real/f"]
    assert list(top.glob("**/*/f")) == [top / "link/f", top / "real/f"]
    assert list(top.glob("**/")) == [top, top / "real"]
