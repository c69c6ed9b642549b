"""docs/guarantees.md, "Calls on many files" and "Names and directories", through every adapter."""

import threading

import pytest

from tests.faults.helpers import contents
from tests.promises.adapters import through
from tests.support.faults import Call, Gate, Status
from tffs import errors

NEIGHBOURS = ["a/b.txt", "a/bc/x"]


@through("rename")
def test_a_directory_rename_deletes_only_what_has_arrived(adapter, server):
    server.rules.move = False
    server.put_many([*NEIGHBOURS, "a/b/1", "a/b/2", "a/b/3"])
    server.faults.add(Status(403), kind="rewrite", name="a/b/2")
    with pytest.raises(PermissionError) as caught:
        adapter.rename(server.url("a/b"), server.url("m"))
    assert list(caught.value.failures) == [server.url("a/b/2")]
    assert server.names() == ["a/b.txt", "a/b/2", "a/bc/x", "m/1", "m/3"]


@through("rmtree")
def test_rmtree_deletes_only_the_versions_that_it_listed(adapter, server):
    server.put_many([*NEIGHBOURS, "a/b/1", "a/b/2"])
    server.faults.add(Call(lambda: server.put("a/b/2", b"new")), kind="batch")
    with pytest.raises(errors.FileChangedError) as caught:
        adapter.rmtree(server.url("a/b"))
    assert list(caught.value.failures) == [server.url("a/b/2")]
    assert contents(server) == {"a/b.txt": b"", "a/b/2": b"new", "a/bc/x": b""}


@through("copytree")
def test_a_partly_failed_copy_names_each_path_that_failed(adapter, server):
    server.put_many(["d/1", "d/2", "d/3"])
    server.faults.add(Status(403), kind="rewrite", where=lambda record: record.name != "d/2", times=None)
    with pytest.raises(PermissionError) as caught:
        adapter.copytree(server.url("d"), server.url("m"))
    assert sorted(caught.value.failures) == [server.url("d/1"), server.url("d/3")]
    assert server.names() == ["d/1", "d/2", "d/3", "m/2"]


@through("copytree")
def test_nothing_is_written_after_a_call_has_raised(adapter, server, request):
    server.put_many(["d/1", "d/2"])
    slow = server.faults.add(Gate(), kind="rewrite", name="d/2")
    # A sound call waits for the slow copy, which is therefore let go soon.
    timer = threading.Timer(0.05, slow.release)
    request.addfinalizer(timer.cancel)
    server.faults.add(Call(lambda: (slow.wait(), timer.start())), kind="rewrite", name="d/1")
    server.faults.add(Status(403), kind="rewrite", name="d/1")
    with pytest.raises(PermissionError):
        adapter.copytree(server.url("d"), server.url("m"))
    assert [record for record in server.log.of("rewrite") if record.status is None] == []


@through("write", "read", "rename", "remove")
def test_a_name_is_literal(adapter, server):
    name, decoy = "d/a #?%41+[x]//b", "d/a #x%41+x//b"
    server.put(decoy, b"decoy")
    adapter.write(server.url(name), b"data")
    assert contents(server) == {name: b"data", decoy: b"decoy"}
    assert adapter.read(server.url(name)) == b"data"
    adapter.rename(server.url(name), server.url(f"{name}?"))
    assert contents(server) == {f"{name}?": b"data", decoy: b"decoy"}
    adapter.remove(server.url(f"{name}?"))
    assert server.names() == [decoy]


@through("rename")
def test_a_star_in_a_name_is_literal(adapter, server):
    server.put_many(["a*", "ab"])
    adapter.rename(server.url("a*"), server.url("m"))
    assert server.names() == ["ab", "m"]


@through("copytree")
def test_a_download_never_writes_outside_its_destination(adapter, server, tmp_path):
    server.put_many(["d/fine", "d/../escaped", "d/a/../../../escaped", f"d/{tmp_path}/escaped"], b"x")
    with pytest.raises(errors.InvalidArgumentError):
        adapter.copytree(server.url("d"), f"{tmp_path}/one/into")
    assert list(tmp_path.rglob("escaped")) == []


@through("walk", "rename")
def test_what_is_under_a_nameless_directory_is_reached(adapter, server):
    server.put_many(["d//a", "d/b"])
    assert adapter.walk(server.url("d")) == [server.url("d//a"), server.url("d/b")]
    adapter.rename(server.url("d"), server.url("m"))
    assert server.names() == ["m//a", "m/b"]


@through("isdir", "listdir", "walk", "glob")
def test_a_directory_is_a_marker_or_anything_under_it(adapter, server):
    server.put_many(["d/", "d/marked/", "d/implied/f"])
    assert [adapter.isdir(server.url(f"d/{name}")) for name in ("marked", "implied", "impl")] == [True, True, False]
    assert adapter.listdir(server.url("d")) == ["implied", "marked"]
    assert adapter.walk(server.url("d")) == adapter.glob(server.url("d"), "*/f") == [server.url("d/implied/f")]


@through("read", "size", "remove")
def test_a_name_can_be_both_a_file_and_a_directory(adapter, server):
    server.put_many(["both", "both/f"], b"data")
    url = server.url("both")
    assert (adapter.size(url), adapter.read(url), adapter.listdir(f"{url}/")) == (4, b"data", ["f"])
    adapter.remove(url)
    assert server.names() == ["both/f"]


@through("rename")
def test_a_rename_onto_itself_changes_nothing_and_into_its_subtree_raises(adapter, server):
    server.put("d/f", b"data")
    adapter.rename(server.url("d/f"), server.url("d/f"))
    with pytest.raises(errors.InvalidArgumentError):
        adapter.rename(server.url("d"), server.url("d/inner"))
    assert contents(server) == {"d/f": b"data"}


@through("write", "listdir", "read")
def test_no_call_needs_to_get_the_bucket_and_no_read_needs_to_list(adapter, server):
    server.rules.denied = {"buckets.get"}
    adapter.write(server.url("f"), b"data")
    assert (adapter.isdir(f"gs://{server.bucket}"), adapter.listdir(server.url())) == (True, ["f"])
    server.put("g", b"data")
    server.rules.denied = {"buckets.get", "objects.list"}
    assert adapter.read(server.url("g")) == b"data"
