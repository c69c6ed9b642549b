"""fsspec's names for tffs, in every front."""

import asyncio
import pickle
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest

import tffs
import tffs.aio
import tffs.fsspec
from tffs import gfile
from tffs.errors import InvalidArgumentError


@pytest.fixture(params=["tffs", "tffs+gs"])
def top(request, server):
    return f"{request.param}://{server.bucket}"


def test_every_front_takes_the_url_and_answers_in_its_spelling(server, top):
    url = f"{top}/d/a"
    tffs.write_bytes(url, b"a")
    assert server.get("d/a") == b"a"

    assert tffs.glob(f"{top}/*/*") == gfile.glob(f"{top}/d/*") == [tffs.stat(url).path] == [url]
    assert [str(path) for path in tffs.Path(top).rglob("a")] == [url]
    with fsspec.open(url) as file, gfile.GFile(url, "rb") as other:
        assert file.read() == other.read() == asyncio.run(tffs.aio.read_bytes(url)) == b"a"
    assert tffs.filesystem("gs", anonymous=True).read_bytes(url) == b"a"
    assert tffs.fsspec.filesystem("gs").cat(url) == b"a"
    with pytest.raises(InvalidArgumentError, match="only paths that start with 'ram://'"):
        tffs.filesystem("ram").read_bytes(url)


def test_the_command_takes_it(server, top):
    server.put("a", b"a")
    subprocess.run([sys.executable, "-m", "tffs", "cp", f"{top}/a", f"{top}/b"], check=True)
    assert server.get("b") == b"a"


def test_it_is_the_same_store_as_gs(server, top):
    server.put("d/a", b"a")
    tffs.configure("gs", stat_ttl=0, immutable=[f"{top}/d/"])
    assert tffs.filesystem(top.partition(":")[0]) is tffs.filesystem("gs")

    assert tffs.read_bytes(server.url("d/a")) == tffs.read_bytes(f"{top}/d/a") == b"a"
    assert server.log.kinds == ["download"]
    tffs.rename(f"{top}/d/a", server.url("d/a"))
    with pytest.raises(InvalidArgumentError, match="itself"):
        tffs.rename(f"{top}/d", server.url("d/inside"))
    assert server.names() == ["d/a"]


@pytest.mark.parametrize("name", ["tffs", "tffs+gs"])
def test_fsspec_spells_urls_with_the_name_that_it_was_given(name):
    for fs in fsspec.filesystem(name), tffs.fsspec.filesystem(name):
        assert isinstance(fs, tffs.fsspec.GsFileSystem)
        assert pickle.loads(pickle.dumps(fs)).unstrip_protocol("b/a") == f"{name}://b/a"


PLUGIN_USER = """
import pickle, sys
import fsspec

name, path = sys.argv[1:]
with fsspec.open(f"{name}://{path}", "w") as file:
    file.write("hello")
fs, stripped = fsspec.url_to_fs(f"{name}://{path}")
assert stripped == path, stripped
assert pickle.loads(pickle.dumps(fs)).unstrip_protocol(path) == f"{name}://{path}"

import tffs.fsspec
assert tffs.read_text(f"my-db://{path}") == "hello"
assert tffs.fsspec.filesystem("my-db") is fs
"""


@pytest.mark.parametrize("name", ["tffs+my-db", "chosen", "my-db"])
def test_one_entry_point_brings_a_plugin_to_fsspec(name, tmp_path):
    (tmp_path / "tffs_sqlite.py").symlink_to(Path(__file__).parents[2] / "examples/sqlite-plugin/tffs_sqlite.py")
    (metadata := tmp_path / "my_db-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: my-db\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        f"[tffs.filesystems]\nmy-db = tffs_sqlite:SqliteDriver\n[fsspec.specs]\n{name} = tffs.fsspec:my_db\n"
    )
    subprocess.run([sys.executable, "-c", PLUGIN_USER, name, f"{tmp_path}/files.db/a"], cwd=tmp_path, check=True)


def test_an_entry_point_for_a_missing_plugin_says_so():
    with pytest.raises(AttributeError, match="'nowhere', and no plugin has such a scheme"):
        _ = tffs.fsspec.nowhere
