"""A managed folder is a directory even when it is empty, and tffs never deletes one."""

import pytest

import tffs
from tffs import errors


@pytest.fixture(params=["flat", "hierarchical"])
def managed(server, request):
    server.rules.hierarchical = request.param == "hierarchical"
    server.put_many(["top/a", "other/b"], b"data")
    server.put_managed_folder("top/team")
    return server


def test_every_call_takes_it_for_a_directory(managed, tmp_path):
    url = managed.url("top/team")
    assert tffs.listdir(managed.url("top")) == ["a", "team"]
    assert tffs.isdir(url) and tffs.exists(url) and tffs.stat(url).is_dir
    assert tffs.listdir(url) == []
    assert list(tffs.walk(url)) == [(url, [], [])]
    tffs.copytree(url, tmp_path / "copy")
    assert (tmp_path / "copy").is_dir()
    assert not tffs.exists(managed.url("top/tea"))


@pytest.mark.parametrize(
    ("remove", "name", "left"),
    [
        (tffs.rmdir, "top/team", ["other/b", "top/a"]),
        (tffs.rmtree, "top/team", ["other/b", "top/a"]),
        (tffs.rmtree, "top", ["other/b"]),
    ],
)
def test_removal_says_that_it_remains(managed, remove, name, left):
    with pytest.raises(errors.FailedPreconditionError, match="managed folder 'top/team/' remains"):
        remove(managed.url(name))
    assert (managed.names(), managed.managed_folders()) == (left, ["top/team/"])


def test_a_move_says_that_it_remains(managed, tmp_path):
    with pytest.raises(errors.FailedPreconditionError, match="managed folder 'top/team/' remains"):
        tffs.rename(managed.url("top"), tmp_path / "top")
    assert ((tmp_path / "top/a").read_bytes(), managed.managed_folders()) == (b"data", ["top/team/"])


def test_a_tree_beside_it_is_removed(managed):
    tffs.rmtree(managed.url("other"))
    assert not tffs.exists(managed.url("other"))


@pytest.mark.parametrize("denied", [set(), {"managedFolders.list"}])
def test_a_bucket_without_any_is_asked_once(server, denied, monkeypatch):
    monkeypatch.setattr("tffs_gcs._managed._TRUSTED_SECONDS", 3600)
    server.rules.denied = denied
    assert not any(tffs.exists(server.url(f"missing-{number}")) for number in range(5))
    assert len(server.log.of("managed")) == 1
