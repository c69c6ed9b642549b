import pyarrow
import pyarrow.dataset
import pyarrow.parquet
import pytest

import tffs
from tests.support.faults import Status

PARTS = [f"data/kind=k{index}/part-0.parquet" for index in range(3)]


@pytest.fixture
def table(server, fs, frame):
    table = pyarrow.table({name: frame[name].tolist() for name in frame})
    write(table, server, fs)
    return table


def write(table, server, fs, **options):
    pyarrow.dataset.write_dataset(
        table,
        f"{server.bucket}/data",
        filesystem=fs,
        format="parquet",
        partitioning=["kind"],
        partitioning_flavor="hive",
        **options,
    )


def read(server, fs):
    return pyarrow.dataset.dataset(f"{server.bucket}/data", filesystem=fs, partitioning="hive")


def test_partitioned_dataset_with_markers(server, fs, table):
    assert server.names() == PARTS
    server.put_many(["data/", "data/kind=k0/", "data/kind=empty/"])

    dataset = read(server, fs)
    assert dataset.files == [f"{server.bucket}/{name}" for name in PARTS]
    assert dataset.to_table().sort_by("n").equals(table)
    assert dataset.count_rows(filter=pyarrow.dataset.field("kind") == "k1") == 100


def test_rewriting_a_partition(server, fs, table):
    server.put("data/kind=k0/stale.parquet", b"stale")
    write(table.slice(0, 1), server, fs, existing_data_behavior="delete_matching")
    assert server.names() == PARTS
    assert read(server, fs).count_rows() == 201


def test_a_refused_listing_is_not_an_empty_dataset(server, fs, table):
    tffs.flush_caches()
    server.faults.add(Status(403), kind="list", times=None)
    with pytest.raises(PermissionError):
        read(server, fs)


def test_a_writer_whose_block_fails_publishes_nothing(server, fs, table):
    with pytest.raises(KeyError), pyarrow.parquet.ParquetWriter(f"{server.bucket}/a", table.schema, fs) as writer:
        writer.write_table(table)
        raise KeyError
    assert server.get("a") is None
