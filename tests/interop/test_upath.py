import pickle
import subprocess
import sys

import pytest
from upath import UPath

import tffs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = {
    "parts": lambda path: path.parts,
    "anchor": lambda path: (path.drive, path.root, path.anchor),
    "name": lambda path: (path.name, path.suffix, path.path),
    "parents": lambda path: [each.path for each in path.parents],
    "joined": lambda path: (path / "x/y").path,
    "relative": lambda path: str((path / "x").relative_to(path)),
}


@pytest.mark.parametrize("question", NAMES)
@pytest.mark.parametrize("rest", ["b", "b/", "b/d/a.txt", "b/d//a", "b/a b%41"])
def test_names_are_parsed_as_under_gs(rest, question):
    assert NAMES[question](UPath(f"tffs://{rest}")) == NAMES[question](UPath(f"gs://{rest}"))


def test_files_and_directories(server):
    top = UPath(f"tffs://{server.bucket}")
    path = top / "d" / "a #1?.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    top.mkdir(exist_ok=True)
    path.write_text("a")

    assert server.get("d/a #1?.txt") == b"a"
    assert (path.is_file(), path.parent.is_dir(), top.is_dir(), (top / "no").exists()) == (True, True, True, False)
    assert (path.stat().st_size, round(path.stat().st_mtime)) == (1, round(tffs.stat(path).mtime_ns / 1e9))
    assert list(top.iterdir()) == [path.parent]
    assert list(top.rglob("*.txt")) == list(top.glob("d/*")) == list(path.parent.iterdir()) == [path]
    assert path.copy(top / "b").rename(top / "c").read_bytes() == b"a"
    path.parent.copy(top / "e").move(top / "f")
    path.unlink()
    assert server.names() == ["c", "f/a #1?.txt"]
    assert [(each.name, files) for each, _, files in (top / "f").walk()] == [("f", [path.name])]


def test_tffs_takes_one_unless_it_has_options(server):
    server.put("a", b"a")
    url = f"tffs://{server.bucket}/a"
    assert tffs.read_bytes(UPath(url)) == UPath(url, token="anon").read_bytes() == b"a"
    with pytest.raises(TypeError):
        tffs.read_bytes(UPath(url, token="anon"))


def test_a_pickle_works_in_a_new_process(server):
    server.put("a", b"a")
    code = "import pickle, sys; print((pickle.load(sys.stdin.buffer) / 'a').read_text())"
    sent = pickle.dumps(UPath(f"tffs://{server.bucket}"))
    assert subprocess.check_output([sys.executable, "-W", "error::UserWarning", "-c", code], input=sent) == b"a\n"


def test_mkdir_makes_a_bucket(bare):
    bucket = UPath(f"tffs://{bare.bucket}-by-upath", project="mine")
    bucket.mkdir()
    assert bucket.is_dir()
