"""docs/guarantees.md, "Threads and processes", through every adapter. The model test adds threads and Ctrl-C."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.helpers import BLOCK, contents
from tests.processes.children import forked
from tests.promises.adapters import Fsspec, through


@through("read", "write")
def test_a_forked_child_can_make_calls(adapter, server):
    data, f, g = server.put_random("f", 20 * BLOCK), server.url("f"), server.url("g")
    assert adapter.size(f) == len(data)
    forked(lambda: adapter.write(g, adapter.read(f)))
    assert server.get("g") == adapter.read(f) == data


@through("open")
def test_a_forked_child_reads_on_and_never_ends_its_parents_writer(adapter, server):
    data = server.put_random("f", 100 * BLOCK)

    def child():
        with pytest.raises(OSError, match="fork"):
            writer.close()
        return reader.read()

    with adapter.open(server.url("f"), "rb") as reader, adapter.open(server.url("g"), "wb") as writer:
        writer.write(reader.read(10))
        assert forked(child) == data[10:]
        assert server.names() == ["f"]
        writer.write(reader.read())
    assert contents(server) == {"f": data, "g": data}


@through("open")
def test_a_reader_that_is_handed_from_thread_to_thread_reads_on_in_order(adapter, server):
    data = server.put_random("f", 40)
    with adapter.open(server.url("f"), "rb") as file, ThreadPoolExecutor(1) as other:
        pieces = [file.read(10), other.submit(file.read, 10).result(), file.read(10), other.submit(file.read).result()]
    assert b"".join(pieces) == data


@pytest.mark.xfail(reason="threads share one position, so each reads where the other has sought", strict=True)
def test_a_threads_seek_and_read_stay_a_pair_in_an_fsspec_file(server):
    """DuckDB shares such a file among its threads. Other adapters' files have one position, as the built-in's do."""
    data = server.put_random("f", 40)
    with Fsspec().open(server.url("f"), "rb") as file, ThreadPoolExecutor(1) as other:
        file.seek(10)
        other.submit(file.seek, 30).result()
        assert (file.read(5), other.submit(file.read, 5).result()) == (data[10:15], data[30:35])
