"""A zonal bucket's objects grow within one generation, and their metadata lags until they are finalized."""

import fsspec
import pytest

import tffs
from tests.support.faults import Call, Flip
from tffs import errors

MIB = 1 << 20


@pytest.fixture
def zonal(server):
    tffs.configure(retry_delay=0.001, stat_ttl=0)
    server.rules.zonal = True
    server.append("tree/log", b"0123456789")
    return server


def test_size_comes_from_a_read(zonal, witness, transport):
    url = zonal.url("tree/log")

    stat = tffs.stat(url)

    assert (stat.size, stat.crc32c, stat.growing) == (10, None, True)
    assert tffs.read_bytes(url) == b"0123456789"
    assert tffs.read_ranges(url, [(-3, None), (8, 99), (20, 30)]) == [b"789", b"89", b""]
    assert witness.get_blob("tree/log").size == 0
    assert witness.blob("tree/log").download_as_bytes(checksum=None) == b"0123456789"


def test_empty_unfinalized_object(zonal):
    zonal.append("empty", b"")
    assert (tffs.stat(zonal.url("empty")).size, tffs.read_bytes(zonal.url("empty"))) == (0, b"")


def test_a_listing_does_not_empty_the_next_read(zonal):
    tffs.configure(stat_ttl=60)
    assert tffs.listdir(zonal.url("tree")) == ["log"]
    assert tffs.read_bytes(zonal.url("tree/log")) == b"0123456789"
    assert tffs.listdir(zonal.url("tree")) == ["log"]
    assert tffs.stat(zonal.url("tree/log")).size == 10


@pytest.mark.parametrize("finalize", [False, True])
def test_growth_is_a_new_version_and_passes_the_cache(zonal, finalize):
    url = zonal.url("tree/log")
    before, _ = tffs.stat(url), tffs.read_bytes(url)

    zonal.append("tree/log", b"more", finalize=finalize)

    after = tffs.stat(url)
    assert after.version != before.version
    assert (after.size, after.growing, after.crc32c is None) == (14, not finalize, not finalize)
    assert tffs.read_bytes(url) == b"0123456789more"


@pytest.mark.parametrize("finalize", [False, True])
def test_an_open_file_keeps_the_size_that_it_had(zonal, transport, finalize):
    data = bytes(range(256)) * (3 * MIB // 256) + b"odd"
    zonal.append("big", data)
    with tffs.open(zonal.url("big"), "rb") as file:
        zonal.append("big", b"later" * 1000, finalize=finalize)
        assert file.read() == data


def test_a_finalized_object_is_checked(zonal):
    zonal.append("tree/log", b"", finalize=True)
    zonal.faults.add(Flip(), kind="download")
    with pytest.raises(errors.DataLossError):
        tffs.read_bytes(zonal.url("tree/log"))


def test_replaced_while_its_size_is_asked_for(zonal):
    def replace():
        zonal.delete("tree/log")
        zonal.append("tree/log", b"new")

    zonal.faults.add(Call(replace), kind="download")
    assert tffs.stat(zonal.url("tree/log")).size == 3


def test_rename_within_the_bucket_and_removal(zonal):
    tffs.rename(zonal.url("tree/log"), zonal.url("moved"))
    assert (zonal.names(), tffs.read_bytes(zonal.url("moved"))) == (["moved"], b"0123456789")
    tffs.remove(zonal.url("moved"))
    zonal.append("tree/a", b"a")
    zonal.append("tree/b", b"b", finalize=True)
    tffs.rmtree(zonal.url("tree"))
    assert zonal.names() == []


def test_listings_that_show_sizes_show_the_true_ones(zonal):
    zonal.append("tree/done", b"abc", finalize=True)
    assert tffs.listdir(zonal.url("tree")) == ["done", "log"] and not zonal.log.downloads
    fs, top = fsspec.filesystem("tffs+gs"), f"{zonal.bucket}/tree"

    assert [stat.size for stat in tffs.scandir(zonal.url("tree"))] == [3, 10]
    assert [info["size"] for info in fs.ls(top, detail=True)] == [3, 10]
    assert [info["size"] for info in fs.find(top, detail=True).values()] == [3, 10]
    assert [info["size"] for info in fs.glob(f"{top}/*", detail=True).values()] == [3, 10]
    assert next(fs.walk(top, detail=True))[2]["log"]["size"] == 10
    assert fs.du(top) == 13


def test_sync_follows_growth_and_takes_nothing_for_empty(zonal, tmp_path):
    (tmp_path / "log").touch()
    assert tffs.sync(zonal.url("tree"), tmp_path).copied == ("log",)
    assert tffs.sync(zonal.url("tree"), tmp_path).copied == ()
    zonal.append("tree/log", b"more")
    assert tffs.sync(zonal.url("tree"), tmp_path).copied == ("log",)
    assert (tmp_path / "log").read_bytes() == b"0123456789more"


@pytest.mark.parametrize("name", ["tree", "tree/log"])
def test_a_move_out_keeps_an_unfinalized_source(zonal, tmp_path, name):
    (tmp_path / "tree").mkdir()

    with pytest.raises(errors.FailedPreconditionError, match="but not deleted: it is not finalized"):
        tffs.rename(zonal.url(name), tmp_path / name)

    assert (tmp_path / "tree/log").read_bytes() == zonal.get("tree/log") == b"0123456789"
    zonal.append("tree/log", b"more", finalize=True)
    tffs.rename(zonal.url(name), tmp_path / name)
    assert ((tmp_path / "tree/log").read_bytes(), zonal.names()) == (b"0123456789more", [])


def test_the_disk_cache_does_not_hide_growth(zonal, tmp_path):
    tffs.configure(disk_cache=tmp_path)
    for more, content in (b"", b"0123456789"), (b"more", b"0123456789more"):
        zonal.append("tree/log", more)
        tffs.flush_caches()
        assert tffs.read_bytes(zonal.url("tree/log")) == content
