"""DuckDB shares one open file among its threads, and drops two writers unclosed."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import tffs
from tests.support.faults import Status

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::pytest.PytestUnraisableExceptionWarning")

ROWS = 30 * 4096


@pytest.fixture
def database(fs):
    with duckdb.connect(config={"threads": 8, "autoinstall_known_extensions": False}) as connection:
        connection.register_filesystem(fs)
        connection.execute(f"create table t as select range a, hash(range) % 1000000007 b from range({ROWS})")
        yield connection


def test_threads_that_share_a_parquet_file_get_the_right_sums(database, top, server):
    database.execute(f"copy t to '{top}/t.parquet' (row_group_size 4096, compression uncompressed)")
    expected = database.execute("select sum(a), sum(b) from t").fetchall()
    tffs.configure(cache_size=0)  # so that each read waits for the server, while other threads seek
    for _ in range(2):
        assert database.execute(f"select sum(a), sum(b) from '{top}/t.parquet'").fetchall() == expected


def test_an_exported_database_is_whole(database, fs, top, server):
    database.execute(f"export database '{top}/db'")
    assert server.names() == ["db/load.sql", "db/schema.sql", "db/t.csv"]
    database.execute(f"drop table t; import database '{top}/db'")
    assert database.execute("select count(*) from t").fetchall() == [(ROWS,)]


def test_an_export_that_is_refused_raises(database, top, server):
    server.faults.add(Status(403), kind="upload", name="db/load.sql")
    with pytest.raises((duckdb.Error, PermissionError), match=r"load\.sql"):
        database.execute(f"export database '{top}/db'")


def test_an_executor_is_not_taken_for_an_export_but_can_run_one(database, fs, top, server):
    with ThreadPoolExecutor(1) as executor:
        with executor.submit(fs.open, f"{top}/schema.sql", "wb").result() as file:
            for piece in b"one", b"two":
                executor.submit(file.write, piece).result()
                assert server.names() == []
        executor.submit(database.execute, f"export database '{top}/db'").result()
    assert server.get("schema.sql") == b"onetwo"
    assert server.names() == ["db/load.sql", "db/schema.sql", "db/t.csv", "schema.sql"]


def test_a_program_that_drops_a_file_of_that_name_publishes_nothing(fs, top, server):
    with pytest.warns(RuntimeWarning, match="dropped unclosed"):
        fs.open(f"{top}/schema.sql", "wb").write(b"half")
    assert server.names() == []


def test_partitions_go_into_a_new_directory(database, fs, top, server):
    database.execute(f"copy (select 1 a, 2 k) to '{top}/d/t' (format parquet, partition_by k)")
    assert server.names() == ["d/t/k=2/data_0.parquet"]
    assert database.execute(f"from '{top}/d/t/**/*.parquet'").fetchall() == [(1, 2)]

    fs.rm(f"{top}/d", recursive=True)
    fs.mkdir(f"{top}/d/t")
    with pytest.raises(FileNotFoundError):  # for a Python program, as fsspec's own tests demand
        fs.ls(f"{top}/d/t")


@pytest.mark.parametrize("threads", [1, 8])
def test_partitions_go_into_a_directory_that_holds_files(database, top, server, threads):
    for name in "t/k=1/deep/old.parquet", "t/old.parquet", "t2/kept":
        server.put(name, b"old")
    copy = f"copy (select 1 a, 2 k) to '{top}/t' (format parquet, partition_by k"
    database.execute(f"set threads = {threads}")
    with pytest.raises(duckdb.IOException, match="not empty"):
        database.execute(f"{copy})")
    database.execute(f"{copy}, overwrite)")
    assert server.names() == ["t/k=2/data_0.parquet", "t2/kept"]


def test_a_program_still_gets_names_from_ls(fs, top, server):
    server.put("t/a", b"a")
    assert fs.isdir(f"{top}/t")
    assert [type(name) for name in fs.ls(f"{top}/t")] == [str]
    _, names = (call(f"{top}/t") for call in (fs.isdir, fs.ls))  # from one site, as DuckDB's calls are
    assert names == pickle.loads(pickle.dumps(names)) == [f"{server.bucket}/t/a"] and names[0][-1] == "a"
