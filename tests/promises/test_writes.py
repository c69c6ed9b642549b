"""docs/guarantees.md, "Writes", through every adapter."""

import gzip
import os
import time
import warnings

import pytest

from tests.faults.helpers import CHUNK, SMALL, configure, contents, noise
from tests.promises.adapters import through
from tests.support.faults import Call, Flip, Status
from tffs import errors

LARGE = noise(CHUNK + 300)  # takes an upload session
HALVES = {"wb": b"half", "w": "half"}


@pytest.fixture
def url(server):
    server.put("f", b"old")
    return server.url("f")


@through("open")
def test_nothing_is_visible_until_close_and_then_all_of_it(adapter, server, url):
    with adapter.open(url, "wb") as file:
        file.write(LARGE)
        file.write(LARGE)
        assert contents(server) == {"f": b"old"}
    assert contents(server) == {"f": LARGE * 2}


@through("open", "abort")
def test_a_flush_an_exception_or_an_abort_publishes_nothing(adapter, server, url):
    for mode, half in HALVES.items():
        with pytest.raises(KeyError), adapter.open(url, mode) as file:
            file.write(half)
            file.flush()
            raise KeyError
        with adapter.open(url, mode) as file:
            file.write(half)
            adapter.abort(file)
    del file
    assert contents(server) == {"f": b"old"}


@through("open", "abort")
def test_a_dropped_writer_publishes_nothing_and_warns(adapter, server, url):
    for mode, half in HALVES.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            adapter.open(url, mode).write(half)
            deadline = time.monotonic() + 20  # a thread of the pool may be the last to let go of it
            while not any(each.category is RuntimeWarning and url in str(each.message) for each in caught):
                assert time.monotonic() < deadline, "no warning came"
                time.sleep(0.001)
        assert any("dropped unclosed" in str(each.message) for each in caught)
    assert contents(server) == {"f": b"old"}


@through("open", "sync")
def test_sync_publishes_everything_so_far_and_later_writes_are_appended(adapter, server, url):
    with adapter.open(url, "wb") as file:
        file.write(b"one")
        adapter.sync(file)
        assert server.get("f") == b"one"
        file.write(b"two")
    assert contents(server) == {"f": b"onetwo"}


@through("open", "sync", "abort")
def test_an_exception_after_sync_leaves_what_was_synced(adapter, server, url):
    with pytest.raises(KeyError), adapter.open(url, "wb") as file:
        file.write(b"one")
        adapter.sync(file)
        file.write(b"two")
        raise KeyError
    assert contents(server) == {"f": b"one"}


@through("open")
def test_after_a_write_has_raised_close_raises_too(adapter, server, url):
    server.faults.add(Status(403), kind="chunk")
    file = adapter.open(url, "wb")
    with pytest.raises(PermissionError):
        for _ in range(8):  # a chunk goes up in the background, so a later write meets its failure
            file.write(LARGE)
    with pytest.raises(PermissionError):
        file.close()
    assert contents(server) == {"f": b"old"}


@through("write")
def test_a_damaged_upload_raises_and_leaves_the_old_file(adapter, server, url):
    for data in (SMALL, LARGE):
        server.faults.add(Flip("request"), kind=("upload", "chunk"))
        with pytest.raises(errors.DataLossError):
            adapter.write(url, data)
        assert contents(server) == {"f": b"old"}


@through("copy")
def test_a_damaged_copy_from_disk_raises_and_leaves_the_old_file(adapter, server, url, tmp_path):
    (tmp_path / "f").write_bytes(SMALL)
    server.faults.add(Flip("request"), kind="upload")
    with pytest.raises(errors.DataLossError):
        adapter.copy(f"{tmp_path}/f", url)
    assert contents(server) == {"f": b"old"}


@through("write")
def test_of_two_plain_writers_the_last_to_commit_wins(adapter, server, url):
    server.faults.add(Call(lambda: server.put("f", b"theirs")), kind="upload")
    adapter.write(url, b"mine")
    assert contents(server) == {"f": b"mine"}


@through("create")
def test_a_creator_never_replaces_a_file(adapter, server, url):
    server.faults.add(Call(lambda: server.put("g", b"theirs")), kind="upload", name="g")
    for name in "fg":
        with pytest.raises(errors.AlreadyExistsError):
            adapter.create(server.url(name), b"mine")
    adapter.create(server.url("h"), b"mine")
    assert contents(server) == {"f": b"old", "g": b"theirs", "h": b"mine"}


@through("copy_new", "rename_new")
@pytest.mark.parametrize("call", ["copy_new", "rename_new"])
def test_without_overwrite_a_file_that_appears_meanwhile_is_kept(adapter, server, url, call):
    server.faults.add(Call(lambda: server.put("g", b"theirs")), kind=("rewrite", "move"))
    with pytest.raises(errors.AlreadyExistsError):
        getattr(adapter, call)(url, server.url("g"))
    assert contents(server) == {"f": b"old", "g": b"theirs"}


@through("replace")
def test_a_write_on_a_version_fails_once_that_is_replaced(adapter, server, url):
    adapter.replace(url, b"first", server.resource("f")["generation"])
    assert server.get("f") == b"first"
    server.faults.add(Call(lambda: server.put("f", b"theirs")), kind="upload")
    with pytest.raises(errors.FileChangedError):
        adapter.replace(url, b"second", server.resource("f")["generation"])
    assert contents(server) == {"f": b"theirs"}


@through("open", "sync")
def test_a_synced_writer_does_not_add_to_another_writers_file(adapter, server, url):
    file = adapter.open(url, "wb")
    file.write(b"mine")
    adapter.sync(file)
    server.put("f", b"theirs")
    file.write(b" too")
    with pytest.raises(errors.FileChangedError):
        file.close()
    assert contents(server) == {"f": b"theirs"}


@through("append")
def test_an_append_goes_after_a_competing_writers_bytes(adapter, server, url):
    server.faults.add(Call(lambda: server.put("f", b"theirs")), kind="compose")
    adapter.append(url, b" and mine")
    assert contents(server) == {"f": b"theirs and mine"}


@through("append")
def test_an_append_sends_only_the_new_bytes_and_keeps_the_attributes(adapter, server):
    attributes = {"contentType": "text/csv", "cacheControl": "no-store", "storageClass": "NEARLINE"}
    old = server.put_random("f", 10_000, metadata={"k": "v"}, **attributes)
    adapter.append(server.url("f"), b"new")
    assert contents(server) == {"f": old + b"new"}
    assert sum(record.bytes_in + record.bytes_out for record in server.log) < 10_000
    assert attributes.items() <= server.resource("f").items()
    assert server.resource("f")["metadata"]["k"] == "v"


@through("append")
def test_a_failed_append_leaves_the_file_and_no_part(adapter, server, url):
    server.faults.add(Status(403), kind="compose")
    with pytest.raises(PermissionError):
        adapter.append(url, b"new")
    assert contents(server) == {"f": b"old"}


@through("write")
def test_a_composite_upload_leaves_no_part(adapter, server, url):
    configure(composite_uploads=True)
    refused = server.faults.add(Status(403), kind="compose")
    with pytest.raises(PermissionError):
        adapter.write(url, LARGE)
    assert (refused.fired, contents(server)) == (1, {"f": b"old"})
    adapter.write(url, LARGE)
    assert contents(server) == {"f": LARGE}


@through("copy")
def test_a_source_that_changes_during_a_copy_is_not_mixed(adapter, server, tmp_path):
    source, size = tmp_path / "f", 3 << 20
    source.write_bytes(b"a" * size)
    os.utime(source, (0, 0))  # so that the change shows, however coarse the disk's clock is

    def rewrite():
        with source.open("r+b") as file:
            file.write(b"b" * size)

    changed = server.faults.add(Call(rewrite), kind="chunk")
    try:
        adapter.copy(str(source), server.url("f"))
    except errors.FileChangedError:
        assert server.names() == []
    else:
        assert server.get("f").count(b"a") in (0, size)
    assert changed.fired


@through("append")
@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "gzip, br"])
def test_an_append_to_an_encoded_object_is_refused(adapter, server, encoding):
    stored = gzip.compress(b"old")
    server.put("f", stored, contentEncoding=encoding)
    with pytest.raises(errors.UnimplementedError, match=encoding):
        adapter.append(server.url("f"), b"new")
    assert contents(server) == {"f": stored}
