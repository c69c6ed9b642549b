import gzip

import dask.dataframe
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import tffs


def test_parquet_through_two_processes(server, top, frame, bare):
    # The environment now names `bare`, so the workers can learn of `server` only from the pickled filesystem.
    tffs.configure("gs", endpoint=server.endpoint, anonymous=True)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        writer, reader = client.nthreads()
        writing = dask.dataframe.from_pandas(frame, npartitions=4).to_parquet(f"{top}/data", compute=False)
        client.compute(writing, workers=[writer], sync=True)
        result = client.compute(dask.dataframe.read_parquet(f"{top}/data"), workers=[reader], sync=True)
        counts = client.run(lambda: __import__("tffs").stats()["requests"])

    assert_frame_equal(result, frame, check_dtype=False)
    assert server.names() == [f"data/part.{index}.parquet" for index in range(4)]
    assert bare.log == []
    assert len(counts) == 2
    assert all(counts.values())


def test_csv_in_blocks(server, top, frame):
    server.put("a.csv", frame.to_csv(index=False))
    result = dask.dataframe.read_csv(f"{top}/*.csv", blocksize=1000).compute(scheduler="threads")
    assert result["n"].tolist() == frame["n"].tolist()


def test_a_gzip_encoded_csv_is_never_cut_short(server, top, frame):
    server.put("a.csv", gzip.compress(frame.to_csv(index=False).encode()), contentEncoding="gzip")
    with pytest.raises(ValueError, match="blocksize=None"):
        dask.dataframe.read_csv(f"{top}/a.csv")
    assert len(dask.dataframe.read_csv(f"{top}/a.csv", blocksize=None).compute(scheduler="sync")) == len(frame)
