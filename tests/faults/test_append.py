"""Mode `a` and `sync()`."""

import csv
import threading

import pytest

import tffs
from tests.faults.helpers import LARGE, SMALL, both_sizes, contents, write
from tests.support.faults import Call, Gate, Status
from tffs import errors


def test_rows_are_appended_in_order_and_the_first_creates_the_file(either):
    for number, row in enumerate((["id", "name"], ["1", "é"], ["2", "b"]), 1):
        with tffs.open(either.url("t.csv"), "a", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerow(row)
        assert len(tffs.read_text(either.url("t.csv")).splitlines()) == number
    assert contents(either) == {"t.csv": "id,name\r\n1,é\r\n2,b\r\n".encode("utf-8-sig")}


@pytest.mark.parametrize(**both_sizes)
@pytest.mark.parametrize("old", [None, b"", b"old"])
def test_any_amount_goes_onto_any_file(either, old, data):
    if old is not None:
        either.put("f", old)
    write(either.url("f"), data, "ab")
    assert contents(either) == {"f": (old or b"") + data}


def test_only_the_new_bytes_travel_as_a_dot_named_part_beside_the_file(server):
    server.put("d/f", LARGE)
    write(server.url("d/f"), SMALL, "ab")
    assert server.log.kinds == ["metadata", "upload", "compose", "delete"]
    assert server.log[1].name.startswith("d/.")
    assert sum(record.bytes_in + record.bytes_out for record in server.log) < 10_000
    assert contents(server) == {"d/f": LARGE + SMALL}


def test_appending_nothing_changes_nothing_but_creates(server):
    write(server.url("f"), b"", "ab")
    created = server.resource("f")
    write(server.url("f"), b"", "ab")
    assert (server.get("f"), server.resource("f")) == (b"", created)


def test_content_type_and_metadata_survive(either):
    either.put("f", b"a", contentType="text/csv", metadata={"k": "v"})
    write(either.url("f"), b"b", "ab", metadata={"added": "1"})
    tffs.flush_caches()
    stat = tffs.stat(either.url("f"))
    assert (stat.content_type, stat.metadata) == ("text/csv", {"k": "v", "added": "1"})


def test_other_attributes_survive(server):
    kept = {"cacheControl": "no-store", "contentLanguage": "es", "storageClass": "NEARLINE"}
    server.put("f", b"a", **kept)
    write(server.url("f"), b"b", "ab")
    assert kept.items() <= server.resource("f").items()


@pytest.mark.parametrize(**both_sizes)
@pytest.mark.parametrize(("old", "then"), [(None, b"theirs"), (b"old", b"theirs"), (b"old", None)])
def test_an_append_goes_onto_the_file_as_it_is_at_close(server, old, then, data):
    if old is not None:
        server.put("f", old)
    with tffs.open(server.url("f"), "ab") as file:
        file.write(data)
        server.delete("f") if then is None else server.put("f", then)
    assert contents(server) == {"f": (then or b"") + data}


def test_two_open_appenders_take_turns(either):
    with tffs.open(either.url("f"), "a") as first, tffs.open(either.url("f"), "a") as second:
        for file, text in (first, "1"), (second, "2"), (first, "3"), (second, "4"):
            file.write(text)
            file.sync()
    assert contents(either) == {"f": b"1234"}


def test_an_append_that_keeps_losing_raises_and_cleans_up(server):
    server.put("f", b"old")
    server.faults.add(Call(lambda: server.put("f", b"theirs")), kind="compose", times=None)
    with pytest.raises(errors.FileChangedError, match="nothing was appended"):
        write(server.url("f"), SMALL, "ab")
    assert contents(server) == {"f": b"theirs"}


def test_a_part_that_cannot_be_deleted_is_named_in_a_warning(server, caplog):
    server.put("f", b"a")
    server.faults.add(Status(403), kind="delete")
    write(server.url("f"), b"b", "ab")
    part, _ = server.names()
    assert server.get("f") == b"ab"
    assert [(record.levelname, part in record.message) for record in caplog.records] == [("WARNING", True)]


@pytest.mark.parametrize("mode", ["w", "a", "x"])
def test_sync_publishes_and_an_exception_keeps_only_that(either, mode):
    with pytest.raises(KeyError), tffs.open(either.url("f"), mode) as file:
        for text, expected in ("one,", b"one,"), ("", b"one,"), ("two,", b"one,two,"):
            file.write(text)
            file.sync()
            assert either.get("f") == tffs.read_bytes(either.url("f")) == expected
            assert file.version == either.resource("f")["generation"]
        file.write("three")
        raise KeyError
    assert contents(either) == {"f": b"one,two,"}


def test_a_synced_writer_does_not_add_to_another_writers_file(server):
    with pytest.raises(errors.FileChangedError), tffs.open(server.url("f"), "wb") as file:
        file.write(b"mine")
        file.sync()
        server.put("f", b"theirs")
        file.write(b"more")
    assert contents(server) == {"f": b"theirs"}


def test_bytes_written_by_another_thread_during_a_sync_are_kept(server):
    gate = server.faults.add(Gate, kind="upload")
    with tffs.open(server.url("f"), "wb") as file:
        file.write(b"one,")
        syncing = threading.Thread(target=file.sync)
        writing = threading.Thread(target=lambda: (file.write(b"two"), file.flush()))
        syncing.start()
        gate.wait()
        writing.start()
        writing.join(0.1)  # it has to wait for its turn; this is only its chance not to
        gate.release()
        syncing.join()
        writing.join()
    assert server.get("f") == b"one,two"


def test_a_write_by_another_thread_during_close_raises(server):
    gate = server.faults.add(Gate, kind="upload")
    file = tffs.open(server.url("f"), "wb")
    closing = threading.Thread(target=file.close)
    closing.start()
    gate.wait()
    with pytest.raises(ValueError, match="closed"):
        file.write(b"late")
    gate.release()
    closing.join()
