"""What the kit cannot know of: links, owners, devices and the errors of a real disk."""

import errno
import glob
import os

import pytest

import tffs
from tffs import errors


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def failing(number):
    def call(*args, **options):
        raise OSError(number, os.strerror(number))

    return call


@pytest.mark.parametrize(
    ("target", "error"),
    [("d", errors.IsDirectoryError), ("none/file", errors.NotFoundError), ("other/file", errors.NotDirectoryError)],
)
def test_a_failed_rename_names_the_target_that_is_at_fault(target, error):
    os.mkdir("d")
    tffs.write_bytes("d/file", b"bytes")
    tffs.write_bytes("other", b"")

    with pytest.raises(error) as caught:
        tffs.rename("d/file", target)

    assert caught.value.filename == target
    assert tffs.read_bytes("d/file") == b"bytes"


def test_a_rename_that_cannot_remove_its_source_leaves_no_second_name(monkeypatch):
    tffs.write_bytes("source", b"bytes")
    unlink = os.unlink
    monkeypatch.setattr(os, "unlink", lambda path: failing(errno.EACCES)() if path == "source" else unlink(path))

    with pytest.raises(PermissionError):
        tffs.rename("source", "target", overwrite=False)

    assert os.listdir() == ["source"]


def test_a_rename_across_devices_copies_then_deletes(monkeypatch):
    tffs.write_bytes("source", b"bytes")
    os.chmod("source", 0o750)
    replace = os.replace
    monkeypatch.setattr(os, "replace", lambda a, b: failing(errno.EXDEV)() if a == "source" else replace(a, b))

    tffs.rename("source", "target")

    assert (os.listdir(), tffs.read_bytes("target")) == (["target"], b"bytes")
    assert os.stat("target").st_mode & 0o777 == 0o750


def test_a_disk_without_hard_links_says_what_it_cannot_guarantee(monkeypatch):
    monkeypatch.setattr("tffs_local._atomic._NAMELESS", 0)
    monkeypatch.setattr(os, "link", failing(errno.EPERM))
    tffs.write_bytes("source", b"bytes", atomic=True)

    with pytest.raises(errors.UnimplementedError, match="no hard link"):
        tffs.rename("source", "target", overwrite=False)

    assert os.listdir() == ["source"]


def test_an_atomic_write_keeps_the_link_the_bits_and_the_owner():
    tffs.write_bytes("file", b"old")
    os.symlink("file", "link")
    os.chmod("file", 0o640)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown("file", *owner)

    tffs.write_bytes("link", b"new", atomic=True)

    found = os.stat("file")
    assert (os.readlink("link"), tffs.read_bytes("file")) == ("file", b"new")
    assert (found.st_mode & 0o777, found.st_uid, found.st_gid) == (0o640, *owner)


def test_an_atomic_write_never_replaces_a_pipe():
    os.mkfifo("pipe")
    with pytest.raises(errors.FailedPreconditionError, match="pipe"):
        tffs.write_bytes("pipe", b"bytes", atomic=True)


@pytest.mark.parametrize("name", ["a\0b", "a\ud800b"], ids=["nul", "surrogate"])
def test_a_name_that_no_disk_can_hold_is_refused(name):
    tffs.write_bytes("a", b"bytes")
    for call in (tffs.remove, tffs.read_bytes, tffs.mkdir, lambda path: tffs.write_bytes(path, b"")):
        with pytest.raises(errors.InvalidArgumentError, match="cannot hold"):
            call(name)
    assert (os.listdir(), tffs.read_bytes("a")) == (["a"], b"bytes")


def test_rmtree_removes_links_and_not_what_they_lead_to():
    os.makedirs("tree/sub")
    os.mkdir("outside")
    tffs.write_bytes("outside/file", b"bytes")
    os.symlink("../../outside", "tree/sub/link")
    os.symlink("nowhere", "tree/broken")

    with pytest.raises(NotADirectoryError, match="link"):
        tffs.rmtree("tree/sub/link/")
    tffs.rmtree("tree")

    assert (os.listdir(), os.listdir("outside")) == (["outside"], ["file"])


@pytest.mark.parametrize("followlinks", [False, True])
def test_walk_and_glob_treat_links_as_python_does(followlinks):
    os.makedirs("top/real")
    tffs.write_bytes("top/real/file", b"")
    for name, target in {"to_dir": "real", "to_file": "real/file", "broken": "nowhere"}.items():
        os.symlink(target, f"top/{name}")

    def tidy(walk):
        return sorted((top, sorted(dirs), sorted(files)) for top, dirs, files in walk)

    assert tidy(tffs.walk("top", followlinks=followlinks)) == tidy(os.walk("top", followlinks=followlinks))
    for pattern in ("**", "top/*/", "*/*/file", "*/broken", "top/broken", "./top/*/../to_*", "top//real/*"):
        assert tffs.glob(pattern) == sorted(glob.glob(pattern, recursive=True, include_hidden=True)), pattern


def test_a_loop_of_links_ends():
    os.makedirs("top/sub")
    os.symlink("..", "top/sub/up")

    assert [top for top, _, _ in tffs.walk("top", followlinks=True)] == ["top", "top/sub"]
    assert tffs.glob("top/**") == ["top/", "top/sub", "top/sub/up"]
