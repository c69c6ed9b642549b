"""What is copied, and what is not."""

import gzip
import itertools
import os
import subprocess
import sys
from dataclasses import replace

import pytest

import tffs
from tests.support.faults import Call, Status
from tests.sync.trees import TREE, read, write
from tffs import errors
from tffs_ram import RamDriver

PAIRS = list(itertools.product(["local", "ram", "gs"], repeat=2))


@pytest.mark.parametrize(("here", "there"), PAIRS)
def test_sync_copies_only_what_differs(place, here, there):
    source, target = write(place(here), TREE), place(there)
    tffs.makedirs(f"{source}/hollow/inner")

    first = tffs.sync(source, target)
    assert first == tffs.SyncResult(copied=tuple(sorted(TREE)), deleted=(), unchanged=0, bytes_copied=17)
    assert read(target) == TREE
    assert tffs.isdir(f"{target}/hollow/inner")

    edits = {"a": b"ALPHA", "sub/b": b"longer", "new": b"n"}
    write(source, edits)
    write(target, {"extra/gone": b"x"})
    tffs.makedirs(f"{target}/extra/hollow")
    second = tffs.sync(source, target, delete=True)
    assert second == tffs.SyncResult(
        copied=("a", "new", "sub/b"), deleted=("extra/gone",), unchanged=3, bytes_copied=12
    )
    assert read(target) == TREE | edits
    assert not tffs.exists(f"{target}/extra")
    assert tffs.isdir(f"{target}/hollow/inner")


@pytest.mark.parametrize(("here", "there"), [("local", "gs"), ("gs", "local"), ("gs", "gs"), ("ram", "gs")])
def test_second_sync_only_lists(server, place, here, there):
    source, target = write(place(here), TREE), place(there)
    tffs.makedirs(f"{source}/hollow")
    tffs.sync(source, target)
    tffs.flush_caches()
    server.log.clear()

    assert tffs.sync(source, target, delete=True).unchanged == len(TREE)
    assert set(server.log.kinds) == {"list"}


def test_within_gcs_no_bytes_pass_and_attributes_do(server):
    server.put("from/page", gzip.compress(b"hi"), contentEncoding="gzip", contentType="text/html", metadata={"k": "v"})
    tffs.sync(server.url("from"), server.url("to"))
    assert set(server.log.kinds) - {"layout", "list", "managed", "metadata"} == {"rewrite"}
    copied = tffs.stat(server.url("to/page"))
    assert (copied.content_encoding, copied.content_type, copied.metadata) == ("gzip", "text/html", {"k": "v"})


def test_only_empty_directories_get_markers(server, tmp_path):
    write(tmp_path, {"full/file": b"x"})
    (tmp_path / "outer/inner").mkdir(parents=True)
    tffs.sync(tmp_path, server.url())
    assert server.names() == ["full/file", "outer/inner/"]


@pytest.mark.parametrize("there", ["local", "gs"])
def test_dry_run_tells_what_a_run_does_and_changes_nothing(place, there):
    source, target, missing = write(place("local"), TREE), place(there), place(there)
    before = {"a": b"alpha", "sub/b": b"BETA", "extra": b""}
    write(target, before)

    assert len(tffs.sync(source, missing, dry_run=True).copied) == len(TREE)
    assert not tffs.exists(missing)
    planned = tffs.sync(source, target, delete=True, dry_run=True)
    assert read(target) == before
    assert planned == tffs.sync(source, target, delete=True)


@pytest.mark.parametrize("here", ["local", "ram"])
@pytest.mark.parametrize(
    ("pattern", "left_out"),
    [
        ("*.tmp", {"x.tmp", "a/y.tmp"}),
        ("/*.tmp", {"x.tmp"}),
        ("a/*.tmp", {"a/y.tmp"}),
        ("logs", {"logs/1", "a/logs/2", "b/logs"}),
        ("logs/", {"logs/1", "a/logs/2"}),
        ("logs/**", {"logs/1"}),
        ("./a/**/2", {"a/logs/2"}),
    ],
)
def test_exclude(place, here, pattern, left_out):
    files = dict.fromkeys(["x.tmp", "a/y.tmp", "logs/1", "a/logs/2", "b/logs", "keep"], b"")
    result = tffs.sync(write(place(here), files), place("ram"), exclude=[pattern])
    assert files.keys() - set(result.copied) == left_out


@pytest.mark.parametrize("there", ["local", "gs"])
def test_excluded_paths_are_never_deleted(place, there):
    kept = {"old/x.tmp": b"1", "old/cache/y": b"2"}
    source, target = write(place("ram"), {"a": b""}), write(place(there), {**kept, "old/z": b""})
    assert tffs.sync(source, target, delete=True, exclude=["*.tmp", "cache/"]).deleted == ("old/z",)
    assert read(target) == {"a": b"", **kept}


def test_one_pattern_may_be_a_string_and_an_empty_one_is_refused(place):
    source = write(place("ram"), {"a.tmp": b"", "b": b""})
    assert tffs.sync(source, place("ram"), exclude="*.tmp").copied == ("b",)
    with pytest.raises(errors.InvalidArgumentError, match="glob pattern"):
        tffs.sync(source, place("ram"), exclude=[""])


def test_leftover_parts_are_never_copied(place):
    source, target = write(place("local"), {"a": b"", "sub/.tffs-part-1": b"half"}), place("local")
    write(target, {".tffs-part-2": b"half"})
    tffs.sync(source, target, delete=True)
    assert read(target) == {"a": b""}


def test_gzip_encoded_object_is_decoded_once_and_edits_are_seen(server, tmp_path):
    def put(data):
        server.put("tree/page", data, contentEncoding="gzip")

    def copied():
        server.log.clear()
        return tffs.sync(server.url("tree"), tmp_path).copied

    put(gzip.compress(b"first " * 100))
    assert copied() == ("page",)
    assert copied() == ()
    assert sum(each.bytes_out for each in server.log.downloads) == 8
    (tmp_path / "page").write_bytes(b"FIRST " * 100)
    assert copied() == ("page",)
    put(gzip.compress(b"zeroth ") + gzip.compress(b"first " * 100))  # it ends as before
    assert copied() == ("page",)
    assert (tmp_path / "page").read_bytes() == b"zeroth " + b"first " * 100


def test_stored_bytes_of_a_gzip_encoded_object_are_not_its_copy(server, tmp_path):
    stored = gzip.compress(b"content")
    server.put("tree/page", stored, contentEncoding="gzip")
    (tmp_path / "page").write_bytes(stored)
    tffs.sync(server.url("tree"), tmp_path)
    assert (tmp_path / "page").read_bytes() == b"content"


@pytest.mark.parametrize("tick", [1, 10**9])
def test_same_size_edit_is_seen_on_a_remote_store_without_checksums(place, tick):
    class Coarse(RamDriver):
        remote = True

        def list(self, path, options):
            return [replace(each, mtime_ns=each.mtime_ns // tick * tick) for each in super().list(path, options)]

    tffs.register("coarse", Coarse, replace=True)
    source, target = write(place("ram"), {"a": b"one", "b": b"two"}), place("ram").replace("ram", "coarse")
    tffs.sync(source, target)
    write(source, {"a": b"ONE"})
    assert tffs.sync(source, target).copied == ("a",)
    assert read(target) == {"a": b"ONE", "b": b"two"}


def test_file_replaced_after_the_listing_is_copied_as_it_now_is(server, tmp_path):
    server.put("tree/a", "old")
    server.faults.add(Call(lambda: server.put("tree/a", "newer")), kind="download")
    tffs.sync(server.url("tree"), tmp_path)
    assert read(tmp_path) == {"a": b"newer"}


def test_second_run_finishes_what_the_first_could_not(server, place):
    source = write(place("local"), TREE)
    server.faults.add(Status(403), kind="upload", name="tree/sub/b")
    with pytest.raises(errors.PermissionDeniedError) as raised:
        tffs.sync(source, server.url("tree"))
    assert list(raised.value.failures) == [f"{source}/sub/b"]
    assert tffs.sync(source, server.url("tree")).copied == ("sub/b",)


@pytest.mark.parametrize(("here", "there"), [("local", "gs"), ("gs", "local"), ("local", "local"), ("ram", "ram")])
def test_copytree_merges_and_without_overwrite_keeps(place, here, there):
    source, target = write(place(here), TREE), write(place(there), {"a": b"mine", "extra": b"x"})
    with pytest.raises(FileExistsError) as raised:
        tffs.copytree(source, target, overwrite=False)
    assert list(raised.value.failures) == [f"{source}/a"]
    assert read(target) == TREE | {"a": b"mine", "extra": b"x"}
    tffs.copytree(source, target)
    assert read(target) == TREE | {"extra": b"x"}


def test_copytree_needs_no_right_to_list_the_target(server, place):
    server.rules.denied = {"objects.list"}
    tffs.copytree(write(place("local"), {"a": b"1"}), server.url("tree"))
    assert server.get("tree/a") == b"1"


def test_hierarchical_bucket(server, place):
    server.rules.hierarchical = True
    source, back = write(place("local"), TREE), place("local")
    os.mkdir(f"{source}/hollow")
    server.put("tree/extra/gone")
    tffs.sync(source, server.url("tree"), delete=True)
    assert "tree/extra/" not in server.folders()
    tffs.sync(server.url("tree"), back)
    assert read(back) == TREE
    assert os.path.isdir(f"{back}/hollow")


def test_local_sync_imports_nothing_of_googles_or_the_commands(place):
    source, target = write(place("local"), {"a": b"one"}), write(place("local"), {"a": b"two"})
    program = (
        "import sys, tffs; assert tffs.sync(*sys.argv[1:]).copied;"
        "print(*[n for n in sys.modules if n.startswith(('google_crc32c', 'google.auth', 'rich', 'typer'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, source, target], text=True) == "\n"
