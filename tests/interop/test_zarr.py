import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import zarr

import tffs
from tests.support.faults import Flip, Gate, Status

VALUES = numpy.arange(1, 1601).reshape(40, 40)


@pytest.fixture
def array(server, top):
    zarr.create_array(f"{top}/a.zarr", data=VALUES, chunks=(10, 10), compressors=None)
    tffs.flush_caches()
    array = zarr.open_array(f"{top}/a.zarr", mode="r", storage_options={"retry_deadline": 0})
    server.log.clear()
    return array


def test_a_slice_is_one_request_a_chunk_and_ten_overlap(server, array):
    gate = server.faults.add(Gate(), kind="download", times=None)
    with ThreadPoolExecutor(1) as thread:
        values = thread.submit(array.__getitem__, numpy.s_[5:25, 5:35])
        try:
            gate.wait(zarr.config.get("async.concurrency"))
        finally:
            gate.release()
        assert (values.result() == VALUES[5:25, 5:35]).all()
    assert server.log.kinds == ["download"] * 12


@pytest.mark.parametrize(
    ("fault", "error"),
    [(lambda: Status(403), PermissionError), (lambda: Status(503), ConnectionError), (Flip, tffs.errors.DataLossError)],
    ids=["refused", "unavailable", "corrupt"],
)
def test_a_chunk_that_fails_to_load_raises(server, array, fault, error):
    server.faults.add(fault(), kind="download", name="a.zarr/c/1/1", times=None)
    with pytest.raises(error, match="c/1/1"):
        array[10:20, 10:20]


def test_only_an_absent_chunk_is_fill(server, array):
    server.delete("a.zarr/c/0/0")
    assert pickle.loads(pickle.dumps(array))[0, 9:11].tolist() == [0, 11]


def test_a_sharded_array_in_a_group_is_overwritten_and_read(server, fs):
    store = zarr.storage.FsspecStore.from_mapper(fs.get_mapper(f"{server.bucket}/g.zarr"))
    zarr.open_group(store, mode="w").create_array("old", data=VALUES)
    zarr.open_group(store, mode="w").create_array("new", data=VALUES, chunks=(10, 10), shards=(20, 40))

    group = zarr.open_group(store, mode="r")
    assert list(group.keys()) == ["new"]
    assert (group["new"][15:25, 3] == VALUES[15:25, 3]).all()
