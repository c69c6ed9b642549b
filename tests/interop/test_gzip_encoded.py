"""A gzip-encoded object reads as its name says, in libraries that decompress by the name."""

import gzip
import pickle

import duckdb
import fsspec
import pandas
import pyarrow.dataset
import pytest

TEXT = b"n\n" + b"".join(b"%d\n" % n for n in range(50_000))
ONCE = gzip.compress(TEXT)
# The name, the stored bytes, and what fsspec gives.
CASES = {
    "csv": ("t.csv", ONCE, TEXT),
    "gz": ("t.csv.gz", ONCE, ONCE),
    "gz twice": ("t.csv.gz", gzip.compress(ONCE), ONCE),
}


@pytest.fixture(params=CASES)
def case(request, server, top):
    name, stored, given = CASES[request.param]
    server.put(name, stored, contentEncoding="gzip")
    return f"{top}/{name}", given


def test_libraries(case, fs):
    url, expected = case[0], sum(range(50_000))
    assert pandas.read_csv(url)["n"].sum() == expected
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.register_filesystem(fs)
        assert database.sql(f"select sum(n) from '{url}'").fetchall() == [(expected,)]
    table = pyarrow.dataset.dataset(url.partition("://")[2], filesystem=fs, format="csv").to_table()
    assert sum(table["n"].to_pylist()) == expected
    with fsspec.open(url, compression="infer") as file, fs.open(url, "r", compression="infer") as text:
        assert file.read() == text.read().encode() == TEXT


def test_every_read_gives_the_same_bytes(case, fs, tmp_path):
    url, given = case
    fs.get(url, str(tmp_path / "copy"))
    with fs.open(url) as file:
        start = file.read(5)
        with pickle.loads(pickle.dumps(file)) as resumed:
            opened = start + resumed.read()
    pinned = fs.cat_file(url, generation=fs.info(url)["generation"])

    reads = [opened, pinned, fs.cat(url), *fs.cat([url]).values(), *fs.cat_ranges([url], 0, None)]
    assert [*reads, (tmp_path / "copy").read_bytes()] == [given] * 6
    assert fs.sizes([url]) == [len(given)]


def test_raw_overrides_the_name(server, fs):
    server.put("t.csv.gz", ONCE, contentEncoding="gzip")
    with fs.open(server.url("t.csv.gz"), raw=False) as file:
        assert file.read() == fs.cat_file(server.url("t.csv.gz"), raw=False) == TEXT
