"""What a Path says without asking a store."""

import copy
import os
import pathlib
import pickle
import shutil

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tffs
from tffs import Path

NAMES = st.sampled_from(["a", "b.txt", "c.tar.gz", ".hidden", "", ".", "..", "#1", "?q=1", "%41", "[x]", " ", "gs:"])
LOCAL = st.lists(st.sampled_from(["a", "b.txt", "c.tar.gz", ".rc", "", ".", "..", "%41"]), max_size=4).map("/".join)


def answer(call):
    try:
        return str(call())
    except ValueError:
        return ValueError


def test_parts_of_a_url():
    path = Path("GS://bucket/data") / "train" / "part.tar.gz"
    assert str(path) == path.as_uri() == path.as_posix() == "gs://bucket/data/train/part.tar.gz"
    assert repr(path) == "tffs.Path('gs://bucket/data/train/part.tar.gz')"
    assert path.parts == ("gs://", "bucket", "data", "train", "part.tar.gz")
    assert (path.name, path.stem, path.suffix, path.suffixes) == ("part.tar.gz", "part.tar", ".gz", [".tar", ".gz"])
    assert list(map(str, path.parents)) == ["gs://bucket/data/train", "gs://bucket/data", "gs://bucket", "gs://"]
    assert Path("gs://").parent == Path(path.anchor)
    assert path.with_name("x").with_suffix(".csv").with_stem("y") == Path("gs://bucket/data/train/y.csv")
    assert path.is_absolute()
    assert path.absolute() == path.resolve() == path.expanduser() == path


def test_one_final_slash_is_dropped():
    assert Path("gs://b/dir/") == Path("gs://b/dir") == Path("gs://b") / "dir/" / ""
    assert Path("gs://b/a//x").parent == Path("gs://b/a//") != Path("gs://b/a")


@given(st.lists(NAMES, max_size=5))
@example(["", "gs:", "", "x"])
@example(["gs:", "", "x"])
def test_what_follows_the_scheme_is_literal(names):
    url = "/".join(["gs://bucket", *names, "last"])
    path = Path(url)
    assert str(path) == url
    assert path.parts == ("gs://", "bucket", *names, "last")
    assert path.parent / path.name == path
    for parent in path.parents:
        relative = path.relative_to(parent)
        assert Path(str(parent)) == parent
        assert parent / relative == parent / pickle.loads(pickle.dumps(relative)) == path
        assert not Path(str(relative)).is_absolute()


@given(LOCAL, LOCAL)
@example("/a/b", "/a")
@example("a", "/b")
@example("//a", "b")
def test_local_paths_agree_with_pathlib(first, second):
    def facts(path):
        return [
            *(str(path), path.parts, path.anchor, path.name, path.stem, path.suffix, path.suffixes, os.fspath(path)),
            *(str(path.parent), list(map(str, path.parents)), path.is_absolute(), path.is_relative_to(second)),
            *(str(path / second), str(second / path), path < path.parent / "b", path == type(path)(second)),
            *(str(path.absolute()), str(path.resolve()), answer(path.as_uri), path.match("*.txt"), path.match("/*/b")),
            answer(lambda: path.relative_to(second)),
            *(answer(lambda name=name: path.with_name(name)) for name in ("x", "", ".", "x/y")),
            *(answer(lambda suffix=suffix: path.with_suffix(suffix)) for suffix in (".x", "", "x", ".", ".x/y")),
        ]

    assert facts(Path(first)) == facts(pathlib.Path(first))


def test_file_uris_are_local_paths():
    assert Path("file:///data/a%20b") == Path("/data/a b") == Path(pathlib.Path("/data/a b"))


def test_joining():
    base = Path("gs://b/dir")
    assert str(base / "./x//../y#z") == "gs://b/dir/./x//../y#z"
    assert base / pathlib.Path("x/y") == base.joinpath("x", "y") == Path("gs://b", "dir/x", "y")
    assert base / Path(".") == base / pathlib.Path(".") == base
    assert base / "ram://x" == Path("/local") / "ram://x" == pathlib.Path("local") / Path("ram://x") == Path("ram://x")
    assert "gs://b" / Path("dir") == base
    assert (base / "run:/1").parts[-2:] == ("run:", "1")
    with pytest.raises(TypeError):
        base / 1


@pytest.mark.parametrize("absolute", ["/etc/x", pathlib.Path("/etc/x"), Path("/etc/x")])
def test_an_absolute_segment_does_not_turn_a_url_into_a_local_path(absolute):
    with pytest.raises(ValueError, match=r"gs://b/dir.*Drop its first slash"):
        Path("gs://b/dir") / absolute


def test_a_relative_path_with_a_doubled_slash_stays_under_a_local_directory():
    relative = Path("gs://b/dir//etc/x").relative_to("gs://b/dir")
    assert Path("/out") / relative == Path(pathlib.Path("/out") / relative) == Path("/out/etc/x")


def test_a_url_that_pathlib_has_folded_is_refused():
    with pytest.raises(ValueError, match="two slashes"):
        Path(pathlib.Path("gs://b/x"))


def test_relative_to():
    path = Path("gs://b/dir/x")
    assert path.relative_to("gs://b/") == Path("dir/x")
    assert Path("/a/b").relative_to("/a/c/d", walk_up=True) == Path("../../b")
    for other in ("gs://b/di", "ram://b/dir", "/b/dir", "gs://b/other"):
        assert not path.is_relative_to(other)
        with pytest.raises(ValueError, match="not under"):
            path.relative_to(other, walk_up=True)  # `..` is only a name in a bucket


def test_match():
    path = Path("gs://b/dir/x.csv")
    assert all(map(path.match, ["*.csv", "d*/?.csv", "gs://b/*/*.csv"]))
    assert not any(map(path.match, ["*.txt", "b/*.csv", "gs://b/*.csv", "ram://b/*/*.csv", "*/*/*/*"]))


def test_hashable_ordered_and_picklable():
    paths = [Path(text) for text in ("/a", "a", "gs://b/a", "gs://b/a/z", "gs://b/a-z", "ram://b/a")]
    assert sorted(paths[3:] + paths[:3]) == paths
    assert len({*paths, *map(Path, map(str, paths))}) == len(paths)
    assert pickle.loads(pickle.dumps(paths)) == copy.deepcopy(paths) == paths
    assert paths[2] != "gs://b/a"
    with pytest.raises(TypeError):
        sorted([paths[0], "a"])


@pytest.mark.parametrize("scheme", ["gs", "ram", "s3"])
@pytest.mark.parametrize(
    "call", [open, lambda path: open(path, "w").close(), os.makedirs, os.path.exists, shutil.rmtree]
)
def test_local_calls_refuse_a_url(scheme, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    decoy = tmp_path / f"{scheme}:" / "b" / "x"
    decoy.parent.mkdir(parents=True)
    decoy.write_text("local")
    with pytest.raises(TypeError, match=f"'{scheme}://b/x' is not on local disk"):
        call(Path(f"{scheme}://b/x"))
    assert decoy.read_text() == "local"


def test_pathlib_refuses_a_url():
    with pytest.raises(TypeError):
        pathlib.Path(Path("gs://b/x"))


def test_a_local_directory_named_like_a_scheme_stays_local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("ram:")
    (directory,) = Path().iterdir()
    (directory / "x").write_text("local")
    assert [tffs.read_text(path) for path in directory.glob("*")] == ["local"]
    assert os.listdir("ram:") == ["x"]
