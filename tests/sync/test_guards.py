"""What a sync refuses, and what it never touches."""

import os

import pytest

import tffs
from tests.support.faults import Status
from tests.sync.trees import TREE, read, write
from tffs import errors

KINDS = ["local", "ram", "gs"]


@pytest.mark.parametrize("here", KINDS)
def test_missing_source_deletes_nothing(place, here):
    target = write(place("local"), TREE)
    with pytest.raises(FileNotFoundError):
        tffs.sync(place(here), target, delete=True)
    assert read(target) == TREE


@pytest.mark.parametrize("here", KINDS)
def test_a_file_is_no_source_and_no_target(place, here):
    tree, target = write(place(here), {"file": b"x"}), place("local")
    with pytest.raises(NotADirectoryError, match="single file with copy"):
        tffs.sync(f"{tree}/file", target)
    assert not os.path.exists(target)
    with pytest.raises(NotADirectoryError, match="it is a file"):
        tffs.sync(write(place("ram"), TREE), f"{tree}/file")
    assert read(tree) == {"file": b"x"}


def test_missing_bucket_is_one_error(server, place):
    with pytest.raises(FileNotFoundError, match="bucket"):
        tffs.sync(write(place("ram"), TREE), "gs://no-such-bucket/tree")
    assert not server.log.of("upload")


def test_listing_that_fails_midway_deletes_nothing(server, place):
    server.put_many(f"tree/{n}" for n in range(5))
    server.rules.page_size = 2
    server.faults.add(Status(403), kind="list", nth=2)
    target = write(place("local"), {"4": b""})
    with pytest.raises(PermissionError):
        tffs.sync(server.url("tree"), target, delete=True)
    assert read(target) == {"4": b""}


def test_unreadable_directory_deletes_nothing_unless_it_is_excluded(place, monkeypatch):
    source, target = write(place("local"), TREE), write(place("ram"), {"sub/b": b"beta", "extra": b""})
    scandir = os.scandir

    def refusing(path):
        if path.endswith("/sub/"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(PermissionError, match="nothing was deleted"):
        tffs.sync(source, target, delete=True)
    assert read(target).keys() >= {"a", "sub/b", "extra"}
    assert tffs.sync(source, target, delete=True, exclude=["sub"]).deleted == ("extra",)


def test_failed_copy_deletes_nothing(server, place):
    server.put("tree/extra")
    server.faults.add(Status(403), kind="upload")
    with pytest.raises(PermissionError, match="nothing was deleted"):
        tffs.sync(write(place("ram"), TREE), server.url("tree"), delete=True)
    assert "tree/extra" in server.names()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", [tffs.sync, tffs.copytree])
def test_onto_or_into_itself_is_refused(place, kind, call):
    tree = write(place(kind), {"a": b"1"})
    for target in tree, f"{tree}/", f"{tree}/inner", tree.replace("gs://", "gcs://"):
        with pytest.raises(errors.InvalidArgumentError, match="itself"):
            call(tree, target)
    call(tree, f"{tree}-sibling")
    assert read(tree) == read(f"{tree}-sibling") == {"a": b"1"}


def test_into_itself_through_a_link_is_refused(place):
    tree, link = write(place("local"), TREE), place("local")
    os.symlink(f"{tree}/sub", link)
    with pytest.raises(errors.InvalidArgumentError, match="itself"):
        tffs.sync(tree, link)


@pytest.mark.parametrize("kind", ["local", "ram"])
def test_source_inside_the_target_is_never_changed(place, kind):
    tree = write(place(kind), {"in/a": b"1"})
    with pytest.raises(errors.InvalidArgumentError, match="deleted itself"):
        tffs.sync(f"{tree}/in", tree, delete=True)
    assert tffs.sync(f"{tree}/in", tree).copied == ("a",)
    write(tree, {"in/in/a": b"2"})
    with pytest.raises(errors.InvalidArgumentError, match="part of it would be copied into itself"):
        tffs.sync(f"{tree}/in", tree)
    assert read(f"{tree}/in") == {"a": b"1", "in/a": b"2"}


def test_names_that_escape_or_clash_are_reported_and_the_rest_copied(server, tmp_path):
    bad = ["../up", "x/../../up", "/rooted", "x//y", "./dot", "both", "taken", "blocked/x", "data/", "n" * 300]
    server.put_many([f"tree/{name}" for name in (*bad, "both/inner", "good")], b"new")
    target = write(tmp_path / "target", {"taken/mine": b"old", "blocked": b"old"})
    with pytest.raises(errors.OpError) as raised:
        tffs.sync(server.url("tree"), target, delete=True)
    assert raised.value.failures.keys() == {server.url(f"tree/{name}") for name in bad}
    assert read(target) == {"taken/mine": b"old", "blocked": b"old", "both/inner": b"new", "good": b"new"}
    assert os.listdir(tmp_path) == ["target"]


def test_odd_names_stay_literal_between_buckets(server):
    names = ["../up", "both", "both/inner", "x//y"]
    server.put_many(f"from/{name}" for name in names)
    tffs.sync(server.url("from"), server.url("to"))
    assert server.names()[4:] == [f"to/{name}" for name in names]


@pytest.mark.parametrize("call", [tffs.sync, tffs.copytree, tffs.rename])
def test_link_at_the_destination_leads_nothing_outside(place, call):
    source = write(place("ram"), dict.fromkeys(["dir/x", "dir/deep/y", "file", "dangling", "good"], b"new"))
    outside, target = write(place("local"), {"file": b"old"}), place("local")
    os.mkdir(target)
    for name, to in ("dir", outside), ("file", f"{outside}/file"), ("dangling", f"{outside}/missing"):
        os.symlink(to, f"{target}/{name}")
    with pytest.raises(errors.OpError, match="symbolic link") as raised:
        call(source, target)
    assert len(raised.value.failures) == 4
    assert os.listdir(outside) == ["file"]
    assert read(outside) == {"file": b"old"}
    assert tffs.read_bytes(f"{target}/good") == b"new"


def test_delete_takes_a_link_and_not_what_it_leads_to(place):
    outside, target, link = write(place("local"), TREE), write(place("local"), {"a": b""}), place("local")
    os.symlink(outside, f"{target}/link")
    os.symlink(target, link)  # the destination itself may be a link
    assert tffs.sync(write(place("ram"), {"a": b""}), link, delete=True).deleted == ("link",)
    assert read(outside) == TREE


def test_links_in_the_source_are_followed_and_a_loop_ends(place):
    source, target = write(place("local"), {"sub/a": b"1"}), place("ram")
    for name, to in ("sub/loop", ".."), ("alias", "sub"), ("file", "sub/a"):
        os.symlink(to, f"{source}/{name}")
    tffs.sync(source, target)
    assert read(target) == {"sub/a": b"1", "alias/a": b"1", "file": b"1"}


def test_link_into_the_destination_is_not_deleted_from_under_the_source(place):
    source, target = write(place("local"), {"a": b""}), write(place("local"), {"data/x": b"1"})
    os.symlink(f"{target}/data", f"{source}/link")
    with pytest.raises(errors.OpError, match="into the destination"):
        tffs.sync(source, target, delete=True)
    assert read(source)["a"] == b"" and tffs.read_bytes(f"{source}/link/x") == b"1"


@pytest.mark.parametrize("there", ["local", "ram"])
def test_what_has_no_content_is_reported(place, there):
    source, target = write(place("local"), {"good": b"1"}), place(there)
    os.symlink("missing", f"{source}/dangling")
    os.symlink("self", f"{source}/self")
    os.mkfifo(f"{source}/pipe")
    with pytest.raises(errors.OpError) as raised:
        tffs.sync(source, target)
    assert raised.value.failures.keys() == {f"{source}/{name}" for name in ("dangling", "self", "pipe")}
    assert read(target) == {"good": b"1"}


def test_a_moved_link_does_not_replace_what_it_leads_to(place):
    source, target = write(place("local"), {"other": b"x"}), write(place("local"), {"file": b"only"})
    os.symlink(f"{target}/file", f"{source}/file")
    with pytest.raises(ValueError, match="which it would replace"):
        tffs.rename(source, target)
    assert read(target) == {"file": b"only", "other": b"x"}


@pytest.mark.parametrize("here", ["local", "ram"])
@pytest.mark.parametrize("leads_to", ["../outside", "beside"])
def test_a_move_goes_through_no_link_at_the_destination(place, here, leads_to):
    top = write(place("local"), {"outside/file": b"old", "target/beside/file": b"old"})
    os.symlink(leads_to, f"{top}/target/link")
    source = write(place(here), {"link/file": b"new"})
    with pytest.raises(ValueError, match="symbolic link"):
        tffs.rename(source, f"{top}/target")
    assert (read(source), set(read(top).values())) == ({"link/file": b"new"}, {b"old"})
