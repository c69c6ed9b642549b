"""Calls on a whole tree fail safely, and say what is left."""

import pytest

import tffs
from tests.faults.helpers import configure, contents
from tests.support.faults import Call, Flip, Status
from tffs import errors

NEIGHBOURS = ["a/b", "a/b.txt", "a/bc/x"]


def test_a_directory_never_takes_its_neighbours_with_it(either):
    either.put_many([*NEIGHBOURS, "a/b/1", "a/b/2"])
    tffs.rename(either.url("a/b/"), either.url("m"))
    assert either.names() == [*NEIGHBOURS, "m/1", "m/2"]
    either.put_many(["a/b/1", "a/b/2"])
    tffs.rmtree(either.url("a/b"))
    assert either.names() == [*NEIGHBOURS, "m/1", "m/2"]


@pytest.mark.parametrize("move", [True, False])
def test_a_directory_rename_deletes_only_what_has_arrived_and_can_be_repeated(server, move):
    server.rules.move = move
    server.put_many(["d/", "d/1", "d/2", "d/3"])
    server.faults.add(Status(403), kind="move" if move else "rewrite", name="d/2")
    with pytest.raises(PermissionError, match="1 path was not moved") as caught:
        tffs.rename(server.url("d"), server.url("m"))
    assert list(caught.value.failures) == [server.url("d/2")]
    assert server.names() == ["d/", "d/2", "m/", "m/1", "m/3"]
    tffs.rename(server.url("d"), server.url("m"))
    assert server.names() == ["m/", "m/1", "m/2", "m/3"]


def test_a_file_replaced_after_its_copy_is_not_deleted(server):
    server.rules.move = False
    server.put("d/1", b"old")
    server.faults.add(Call(lambda: server.put("d/1", b"new")), kind="delete")
    with pytest.raises(errors.FileChangedError, match="but not deleted"):
        tffs.rename(server.url("d"), server.url("m"))
    assert contents(server) == {"d/1": b"new", "m/1": b"old"}


def test_a_damaged_file_stays_at_its_source(server, tmp_path):
    for name in "12":
        (tmp_path / name).write_text("data")
    server.faults.add(Flip("request"), kind="upload", name="m/2")
    with pytest.raises(errors.DataLossError):
        tffs.rename(tmp_path, server.url("m"))
    assert [path.name for path in tmp_path.iterdir()] == ["2"]
    assert [name for name in server.names() if name != "m/"] == ["m/1"]


def test_only_the_failed_parts_of_a_batch_are_sent_again(server):
    server.put_many(f"d/{number}" for number in range(5))
    server.rules.batch_failures = {"d/1": [503, 429], "d/2": [500]}
    tffs.rmtree(server.url("d"))
    assert [len(batch.parts) for batch in server.log.of("batch")] == [5, 2, 1]
    assert server.names() == []


def test_rmtree_names_what_it_could_not_delete(server):
    server.put_many(["d/", "d/e/", *(f"d/{number}" for number in range(150))])
    refused = [f"d/{number}" for number in (1, 2, 3, 98, 99)]
    server.rules.batch_failures = {name: [403] for name in refused}
    with pytest.raises(PermissionError, match=r"5 paths were not deleted.*2 more") as caught:
        tffs.rmtree(server.url("d"))
    assert sorted(caught.value.failures) == [server.url(name) for name in refused]
    assert server.names() == ["d/", *refused]


def test_rmtree_spares_a_file_written_since_it_was_listed(server):
    server.put_many(["d/1", "d/2"])
    server.faults.add(Call(lambda: server.put("d/2", b"new")), kind="batch")
    with pytest.raises(errors.FileChangedError):
        tffs.rmtree(server.url("d"))
    assert contents(server) == {"d/2": b"new"}


def test_rmtree_says_that_its_listing_broke_off(server):
    server.rules.page_size = 100
    server.put_many(f"d/{number}" for number in range(150))
    server.faults.add(Status(403), kind="list", nth=2)
    with pytest.raises(PermissionError, match="partly deleted"):
        tffs.rmtree(server.url("d"))
    assert len(server.names()) == 50


def test_an_outage_stops_a_directory_rename_early(server):
    configure(retry_deadline=0)
    server.put_many(f"d/{number}" for number in range(200))
    server.faults.add(Status(503), kind="move", times=None)
    with pytest.raises(errors.OutcomeUnknownError, match="left the rest untried"):
        tffs.rename(server.url("d"), server.url("m"))
    assert len(server.log.of("move")) < 100
    assert len(server.names()) == 200
