"""Objects stored with Content-Encoding: gzip."""

import gzip
import io
import random

import pytest

import tffs
from tests.support.faults import Cut, Flip
from tffs.errors import DataLossError, UnimplementedError

TEXT = b"0123456789 and so on, and on\n" * 1724
STORED = gzip.compress(TEXT)


@pytest.fixture(params=["server", "chunked", "bare"])
def gcs(request):
    gcs = request.getfixturevalue("bare" if request.param == "bare" else "server")
    if request.param == "chunked":
        gcs.rules.chunked_media = True
    gcs.put("z", STORED, contentEncoding="gzip", contentType="text/plain")
    return gcs


def test_whole_reads_decode_all_of_it_once(gcs):
    url = gcs.url("z")
    assert len(STORED) < 250 < 49_000 < len(TEXT)

    assert tffs.read_bytes(url) == TEXT
    assert tffs.read_text(url) == TEXT.decode()
    assert list(tffs.read_many([url, url])) == [TEXT, TEXT]
    assert tffs.mmap(url) == TEXT
    assert len(gcs.log.downloads) == 1


def test_pieces_lines_and_seeks(gcs):
    with tffs.open(gcs.url("z"), "rb") as file:
        assert b"".join(iter(lambda: file.read(777), b"")) == TEXT
        for offset, whence, position in [(40_000, 0, 40_000), (5, 0, 5), (1000, 1, 1015), (-10, 2, len(TEXT) - 10)]:
            assert file.seek(offset, whence) == position
            assert file.read(10) == TEXT[position : position + 10]
        file.seek(len(TEXT) + 5)
        assert file.read() == b""
    with tffs.open(gcs.url("z")) as file:
        assert list(file) == TEXT.decode().splitlines(keepends=True)


def test_stat_and_raw_describe_the_stored_bytes(gcs):
    url = gcs.url("z")

    assert tffs.read_bytes(url, raw=True) == tffs.mmap(url, raw=True) == STORED
    assert tffs.read_ranges(url, [(3, 9)], raw=True) == [STORED[3:9]]
    with tffs.open(url, "rb", raw=True) as file:
        assert file.read() == STORED
    assert (tffs.stat(url).size, tffs.stat(url).content_encoding) == (len(STORED), "gzip")


def test_ranges_and_append_refuse_and_say_why(gcs):
    with pytest.raises(UnimplementedError, match="gzip"):
        tffs.read_ranges(gcs.url("z"), [(0, 10)])
    with pytest.raises(UnimplementedError, match="gzip"):
        tffs.open(gcs.url("z"), "ab")

    assert (gcs.names(), gcs.get("z")) == (["z"], STORED)


def test_copies_keep_the_encoding_or_decode(gcs, tmp_path):
    tffs.copy(gcs.url("z"), gcs.url("copy"))
    tffs.rename(gcs.url("copy"), gcs.url("d/moved"))
    tffs.copy(gcs.url("z"), "ram://gzip/z")
    tffs.rename("ram://gzip/z", gcs.url("d/back"))
    tffs.copy(gcs.url("z"), tmp_path / "z")
    tffs.copytree(gcs.url("d"), tmp_path)

    for name in ("d/moved", "d/back"):
        assert (gcs.get(name), gcs.resource(name)["contentEncoding"]) == (STORED, "gzip")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == dict.fromkeys(["z", "moved", "back"], TEXT)


def test_large_object_in_ranges_survives_a_cut(gcs):
    tffs.configure(block_size=4096, retry_delay=0.001)
    data = random.Random(0).randbytes(100_000).hex().encode()
    gcs.put("big", gzip.compress(data), contentEncoding="gzip")
    cut = gcs.faults.add(Cut(after=1000), kind="download", nth=2)

    with tffs.open(gcs.url("big"), "rb") as file:
        assert file.read() == data

    assert cut.fired


@pytest.mark.parametrize(
    ("stored", "encoding", "content"),
    [
        (gzip.compress(STORED), "gzip", STORED),
        (STORED + STORED, "gzip", TEXT + TEXT),
        (gzip.compress(b""), "gzip", b""),
        (b"", "gzip", b""),
        (STORED, None, STORED),
        (STORED, "br", STORED),
    ],
    ids=["twice compressed", "two members", "empty content", "no bytes", "only named .gz", "another encoding"],
)
def test_exactly_one_declared_gzip_layer_is_decoded(server, stored, encoding, content):
    server.put("a.gz", stored, **({"contentEncoding": encoding} if encoding else {}))

    with tffs.open(server.url("a.gz"), "rb") as file:
        assert file.read() == tffs.read_bytes(server.url("a.gz")) == content


@pytest.mark.parametrize("stored", [b"plain text", STORED[:-20], STORED[:-8] + bytes(8)], ids=["plain", "cut", "crc"])
def test_object_that_does_not_decode_raises_and_names_raw(server, tmp_path, stored):
    server.put("z", stored, contentEncoding="gzip")

    with pytest.raises(DataLossError, match="raw=True"):
        tffs.read_bytes(server.url("z"))
    with tffs.open(server.url("z"), "rb") as file, pytest.raises(DataLossError, match="raw=True"):
        file.read(len(TEXT))
    with pytest.raises(DataLossError):
        tffs.copy(server.url("z"), tmp_path / "z")

    assert not list(tmp_path.iterdir())
    assert tffs.read_bytes(server.url("z"), raw=True) == stored


def test_stored_checksum_covers_what_gzips_own_does_not(server):
    server.put("z", STORED, contentEncoding="gzip")
    server.faults.add(Flip(at=5), kind="download")  # in the header's timestamp

    with pytest.raises(DataLossError, match="CRC32C"), tffs.open(server.url("z"), "rb") as file:
        file.read()


def test_overwrite_drops_the_encoding(server):
    server.put("z", STORED, contentEncoding="gzip")
    tffs.read_bytes(server.url("z"))

    tffs.write_bytes(server.url("z"), b"plain")

    with tffs.open(server.url("z"), "rb") as file:
        assert (file.read(), file.seek(0, io.SEEK_END)) == (b"plain", 5)
