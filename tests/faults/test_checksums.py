"""A damaged byte raises DataLossError: before a commit, and no later than a read's last byte."""

import pytest

import tffs
from tests.faults.helpers import BLOCK, both_sizes, contents, write
from tests.support.faults import Flip
from tffs import errors


@pytest.mark.parametrize(**both_sizes)
@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_a_damaged_upload_is_refused_before_the_commit(server, data, mode):
    server.put("f", b"old")
    server.faults.add(Flip("request"), kind=("upload", "chunk"))
    with pytest.raises(errors.DataLossError):
        write(server.url("f"), data, mode)
    assert contents(server) == {"f": b"old"}


@pytest.mark.parametrize(**both_sizes)
def test_a_server_that_ignores_the_checksum_is_found_out_afterwards(bare, data):
    bare.faults.add(Flip("request"), kind=("upload", "chunk"))
    with pytest.raises(errors.DataLossError, match="write it again"):
        write(bare.url("f"), data)


@pytest.mark.parametrize("size", [100, 100 * BLOCK])
def test_a_damaged_whole_read_raises_and_is_not_kept(either, size):
    data = either.put_random("f", size)
    either.faults.add(Flip("reply"), kind="download")
    with pytest.raises(errors.DataLossError):
        tffs.read_bytes(either.url("f"))
    assert tffs.read_bytes(either.url("f")) == data


def test_a_damaged_stream_never_gives_its_last_byte(server):
    data = server.put_random("f", 100 * BLOCK)
    server.faults.add(Flip("reply"), kind="download", nth=2)
    with tffs.open(server.url("f"), "rb") as file:
        with pytest.raises(errors.DataLossError):
            for _ in range(len(data) // BLOCK):
                file.read(BLOCK)
        file.seek(0)
        with pytest.raises(errors.DataLossError):
            file.read()


def test_a_damaged_download_leaves_no_copy(server, tmp_path):
    server.put_random("f", 100 * BLOCK)
    server.faults.add(Flip("reply"), kind="download", nth=2)
    with pytest.raises(errors.DataLossError):
        tffs.rename(server.url("f"), tmp_path / "f")
    assert list(tmp_path.iterdir()) == []
    assert server.names() == ["f"]
