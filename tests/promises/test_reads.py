"""docs/guarantees.md, "Reads" and "Freshness", through every adapter."""

import gzip

import pytest

import tffs
from tests.faults.helpers import BLOCK, configure
from tests.promises.adapters import through
from tests.support.faults import Call, Cut, Flip, Status
from tffs import errors

SIZE = 20 * BLOCK  # more than the first request of a whole read
LONG = 1536 << 10  # more than an open file holds, and than it reads ahead with a small cache


@through("open")
@pytest.mark.parametrize("change", ["put", "delete"])
def test_an_open_file_sees_one_version(adapter, server, change):
    configure(cache_size=64 * BLOCK)
    data = server.put_random("f", LONG)
    with adapter.open(server.url("f"), "rb") as file:
        assert file.read(10) == data[:10]
        server.put("f", bytes(LONG)) if change == "put" else server.delete("f")
        with pytest.raises(errors.FileChangedError) as caught:
            file.read()
    assert not isinstance(caught.value, FileNotFoundError)


@through("read")
def test_a_whole_read_gives_one_version_or_raises(adapter, server):
    server.put_random("f", SIZE)
    replaced = server.faults.add(Call(lambda: server.put("f", bytes(SIZE))), kind="download", nth=2)
    old = server.get("f")
    try:
        assert adapter.read(server.url("f")) == (bytes(SIZE) if replaced.fired else old)
    except errors.FileChangedError:
        assert adapter.name in ("gfile", "command")  # they read from an open file, which cannot start again


@through("read")
def test_a_damaged_read_raises_and_is_not_cached(adapter, server):
    for name, size in ("small", 100), ("large", SIZE):
        data = server.put_random(name, size)
        server.faults.add(Flip("reply"), kind="download", name=name)
        with pytest.raises(errors.DataLossError):
            adapter.read(server.url(name))
        assert adapter.read(server.url(name)) == data


@through("read_many")
def test_one_damaged_file_fails_a_read_of_many(adapter, server):
    server.put_many("abc", b"data")
    server.faults.add(Flip("reply"), kind="download", name="b")
    with pytest.raises(errors.DataLossError):
        adapter.read_many([server.url(name) for name in "abc"])


@through("open")
def test_a_damaged_stream_never_gives_its_last_byte_and_keeps_raising(adapter, server):
    server.put_random("f", SIZE)
    server.faults.add(Flip("reply"), kind="download")
    with adapter.open(server.url("f"), "rb") as file:
        with pytest.raises(errors.DataLossError):
            for _ in range(SIZE // BLOCK):
                file.read(BLOCK)
        with pytest.raises(errors.DataLossError):
            file.seek(0)
            file.read()


@through("copy")
def test_a_damaged_download_leaves_the_old_file(adapter, server, tmp_path):
    server.put_random("f", SIZE)
    (tmp_path / "f").write_bytes(b"old")
    server.faults.add(Flip("reply"), kind="download")
    with pytest.raises(errors.DataLossError):
        adapter.copy(server.url("f"), f"{tmp_path}/f")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"f": b"old"}


@through("copy")
def test_a_download_that_breaks_off_leaves_the_old_file(adapter, server, tmp_path):
    configure(retry_deadline=0, block_size=64 * BLOCK)
    server.put_random("f", 3 << 20)
    (tmp_path / "f").write_bytes(b"old")
    server.faults.add(Cut(), kind="download", nth=2, times=None)
    with pytest.raises(ConnectionError):
        adapter.copy(server.url("f"), f"{tmp_path}/f")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"f": b"old"}


@through("open")
def test_after_a_failed_read_the_file_raises_until_a_seek(adapter, server):
    configure(cache_size=512 * BLOCK, block_size=16 * BLOCK)
    data = server.put_random("f", LONG)
    with adapter.open(server.url("f"), "rb") as file:
        file.read(10)
        server.faults.add(Status(403), kind="download", times=None)
        with pytest.raises(PermissionError):
            file.read()
        server.faults.clear()
        with pytest.raises(PermissionError):
            file.read(10)
        file.seek(5)
        assert file.read(10) == data[5:15]


@through("read")
def test_a_gzip_encoded_object_is_decoded(adapter, server):
    server.put("f", gzip.compress(b"x" * 1000), contentEncoding="gzip")
    assert adapter.read(server.url("f")) == b"x" * 1000


@through("copy")
def test_a_copy_keeps_the_encoding_or_decodes(adapter, server, tmp_path):
    stored = gzip.compress(b"x" * 1000)
    server.put("f", stored, contentEncoding="gzip")
    adapter.copy(server.url("f"), server.url("g"))
    adapter.copy(server.url("f"), f"{tmp_path}/f")
    assert (server.get("g"), server.resource("g")["contentEncoding"]) == (stored, "gzip")
    assert (tmp_path / "f").read_bytes() == b"x" * 1000


@through("write", "read", "rename", "remove")
def test_a_process_sees_its_own_changes_at_once_through_any_filesystem(adapter, server):
    other, f, g = tffs.filesystem("gs", timeout=19), server.url("f"), server.url("g")
    server.put_many("fg", b"old")
    assert [adapter.read(f), other.read_bytes(f), other.read_bytes(g)] == [b"old"] * 3
    adapter.write(f, b"second")
    assert other.read_bytes(f) == b"second"
    other.write_bytes(f, b"third")
    assert adapter.read(f) == b"third"
    adapter.rename(f, g)
    assert (other.exists(f), other.read_bytes(g)) == (False, b"third")
    adapter.remove(g)
    assert not other.exists(g)


@through("read")
def test_without_a_stat_ttl_every_open_asks(adapter, server):
    configure(stat_ttl=0)
    for data in (b"old", b"new"):
        server.put("f", data)
        assert adapter.read(server.url("f")) == data


@through("exists", "listdir")
def test_missing_and_listings_are_never_cached(adapter, server):
    server.put("d/a")
    assert (adapter.exists(server.url("d/b")), adapter.listdir(server.url("d"))) == (False, ["a"])
    server.put("d/b")
    assert (adapter.exists(server.url("d/b")), adapter.listdir(server.url("d"))) == (True, ["a", "b"])


@through("read", "rename")
def test_a_change_never_decides_from_the_cache(adapter, server):
    server.put("f", b"old")
    assert adapter.read(server.url("f")) == b"old"
    server.put("f", b"newer")
    adapter.rename(server.url("f"), server.url("g"))
    assert (server.names(), server.get("g")) == (["g"], b"newer")


@through("copy_new", "rename_new")
def test_a_file_that_is_only_in_the_cache_stops_no_copy_or_rename(adapter, server):
    server.put("f", b"new")
    for call, name in (adapter.copy_new, "g"), (adapter.rename_new, "h"):
        server.put(name, b"old")
        assert adapter.exists(server.url(name))
        server.delete(name)
        call(server.url("f"), server.url(name))
        assert server.get(name) == b"new"


@through("exists")
@pytest.mark.parametrize(("status", "error"), [(403, errors.PermissionDeniedError), (503, errors.UnavailableError)])
def test_no_failure_is_reported_as_missing_or_empty(adapter, server, status, error):
    configure(retry_deadline=0)
    server.put("d/f", b"data")
    server.faults.add(Status(status), times=None)
    file, directory = server.url("d/f"), server.url("d")
    calls = [(name, file) for name in ("exists", "size", "read", "remove")]
    calls += [(name, directory) for name in ("exists", "isdir", "listdir", "walk", "rmtree")]
    for name, *arguments in [*calls, ("glob", directory, "*"), ("glob", directory, "f")]:
        if name not in adapter.lacks:
            with pytest.raises(error):
                getattr(adapter, name)(*arguments)


@through("walk")
def test_a_listing_that_breaks_off_raises(adapter, server):
    server.rules.page_size = 2
    server.put_many(["d/a", "d/b", "d/c"])
    server.faults.add(Status(403), kind="list", where=lambda record: "pageToken" in record.query, times=None)
    for call in (adapter.listdir, adapter.walk):
        with pytest.raises(PermissionError):
            call(server.url("d"))
