"""Links, read-only files and missing permissions in a tree on disk."""

import ctypes
import errno
import os
import subprocess
import sys

import pytest

import tffs
from tests.support.faults import Status
from tests.sync.trees import read, write
from tffs import errors

_DROP_FROM_BOUNDING_SET, _OVERRIDES = 24, (1, 2)  # prctl's option, and the capabilities that ignore permission bits


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    """Run it as a user to whom permission bits apply, even if that is root."""

    def obey():
        for capability in _OVERRIDES if os.geteuid() == 0 else ():
            assert ctypes.CDLL(None).prctl(_DROP_FROM_BOUNDING_SET, capability, 0, 0, 0) == 0

    return subprocess.run([sys.executable, "-m", "tffs", *arguments], preexec_fn=obey, capture_output=True, text=True)


@pytest.fixture
def linked():
    write(".", {"tree/v3/model": b"weights", "tree/plain": b"p", "outside/data": b"kept"})
    links = {"latest": "v3", "best": "latest/model", "shared": "../outside", "v3/up": ".."}
    for name, text in links.items():
        os.symlink(text, f"tree/{name}")
    return links


def test_links_in_a_tree_that_moves_to_a_bucket_become_copies(server, linked):
    tffs.rename("tree", server.url("tree"))
    moved = dict.fromkeys(["v3/model", "latest/model", "best"], b"weights") | {"plain": b"p", "shared/data": b"kept"}
    assert (read(server.url("tree")), os.listdir("."), read("outside")) == (moved, ["outside"], {"data": b"kept"})


def test_nothing_moves_until_what_the_links_lead_to_has_arrived(server, linked):
    server.faults.add(Status(403), kind="upload", where=lambda record: record.name == "tree/latest/model")
    with pytest.raises(errors.PermissionDeniedError, match="nothing was moved"):
        tffs.rename("tree", server.url("tree"))
    assert tffs.read_bytes("tree/best") == b"weights"
    os.symlink("missing", "tree/dangling")
    with pytest.raises(errors.FailedPreconditionError, match="leads nowhere"):
        tffs.rename("tree", server.url("tree"))
    assert (server.get("tree/latest/model"), os.listdir("tree")) == (b"weights", ["dangling"])


@pytest.mark.parametrize("way", ["merged", "to another device"])
def test_links_in_a_tree_that_moves_on_disk_stay_links(linked, monkeypatch, way):
    def across(source, target, replace=os.replace, **options):
        if str(source).startswith("tree"):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target)

    os.mkdir("moved") if way == "merged" else monkeypatch.setattr(os, "replace", across)
    tffs.rename("tree", "moved")
    assert {name: os.readlink(f"moved/{name}") for name in linked} == linked
    assert (tffs.read_bytes("moved/best"), os.path.lexists("tree")) == (b"weights", False)


@pytest.mark.parametrize("source", ["read-only", "writable", "bucket"])
def test_sync_updates_a_read_only_file_and_keeps_its_mode(server, source):
    top = write(server.url("tree") if source == "bucket" else "tree", {"a": b"new"})
    write("out", {"a": b"old"})
    os.chmod("out/a", 0o440)
    if source != "bucket":
        os.chmod("tree/a", 0o440 if source == "read-only" else 0o644)
    assert command("sync", top, "out").returncode == 0
    assert (read("out"), os.stat("out/a").st_mode & 0o777) == ({"a": b"new"}, 0o440)


def test_a_dry_run_fails_where_the_real_run_does():
    bad = ["unreadable", "pipe", "locked/file", "locked/new/file", "onto-pipe"]
    write("tree", dict.fromkeys({*bad, "good"} - {"pipe"}, b"x"))
    os.chmod("tree/unreadable", 0)
    os.makedirs("out/locked", 0o555)
    os.mkfifo("tree/pipe")
    os.mkfifo("out/onto-pipe")
    dry = command("sync", "--dry-run", "tree", "out")
    assert (dry.stdout.splitlines()[:-1], sorted(os.listdir("out"))) == (["would copy good"], ["locked", "onto-pipe"])
    real = command("sync", "tree", "out")
    named = [{line.split("'")[1] for line in each.stderr.splitlines()[:-1]} for each in (dry, real)]
    assert named[0] == named[1] >= {f"tree/{name}" for name in bad}
    assert (dry.returncode, real.returncode, "would not be copied" in dry.stderr) == (1, 1, True)


@pytest.mark.parametrize(
    "arguments", [["sync", "--delete", "tree", "locked"], ["sync", "tree", "locked/new"], ["rm", "locked/old"]]
)
def test_a_dry_run_sees_a_directory_that_cannot_be_changed(arguments):
    write(".", {"locked/old": b""})
    os.mkdir("tree")
    os.chmod("locked", 0o555)
    dry = command(*arguments, "--dry-run")
    assert (dry.returncode, "not writable" in dry.stderr, "would delete" in dry.stdout) == (1, True, False)


def test_a_dry_run_sees_a_bucket_that_may_be_listed_and_not_read(server):
    server.put_many(["tree/a", "tree/b"], b"x")
    assert tffs.sync(server.url("tree"), "out", dry_run=True).copied == ("a", "b")
    assert (len(server.log.of("metadata")), server.log.downloads) == (1, [])
    server.rules.denied = {"objects.get"}
    with pytest.raises(errors.PermissionDeniedError, match="2 paths would not be copied"):
        tffs.sync(server.url("tree"), "out", dry_run=True)
