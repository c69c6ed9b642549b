import gzip

import pandas
import pytest
from pandas.testing import assert_frame_equal

from tests.support.faults import Status


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_csv_appended_in_chunks(server, top, frame, name):
    for start in range(0, len(frame), 100):
        frame[start : start + 100].to_csv(f"{top}/{name}", mode="a", header=not start, index=False)

    assert_frame_equal(pandas.read_csv(f"{top}/{name}"), frame)
    assert_frame_equal(pandas.concat(pandas.read_csv(f"{top}/{name}", chunksize=70)), frame)
    assert server.names() == [name]


@pytest.mark.parametrize(("name", "decode"), [("a.csv", bytes), ("a.csv.gz", gzip.decompress)])
def test_csv_is_one_request_each_way(server, top, frame, name, decode):
    frame.to_csv(f"{top}/{name}", index=False)
    assert_frame_equal(pandas.read_csv(f"{top}/{name}"), frame)
    assert server.log.kinds == ["upload", "download"]
    assert decode(server.get(name)).decode() == frame.to_csv(index=False)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_csv_that_fails_halfway_leaves_the_old_file(server, top, name):
    server.put(name, b"old")
    with pytest.raises(UnicodeEncodeError):
        pandas.DataFrame({"text": ["plain"] * 5 + ["é"]}).to_csv(f"{top}/{name}", encoding="ascii", chunksize=2)
    assert server.get(name) == b"old"


def test_a_refusal_is_raised_as_it_is(server, top):
    server.faults.add(Status(403), times=None)
    with pytest.raises(PermissionError, match=r"a\.csv"):
        pandas.read_csv(f"{top}/a.csv")


def test_parquet(server, fs, top, frame):
    options = {"token": "anon", "endpoint_url": server.endpoint}
    frame.to_parquet(f"{top}/a.parquet", storage_options=options)
    server.log.clear()

    assert_frame_equal(pandas.read_parquet(f"{top}/a.parquet"), frame)
    assert server.log.kinds == ["metadata", "download"]
    assert_frame_equal(pandas.read_parquet(f"{server.bucket}/a.parquet", filesystem=fs, columns=["n"]), frame[["n"]])
