"""docs/guarantees.md, "Threads and processes", through every adapter. The model test adds threads and Ctrl-C."""

import pytest

from tests.faults.helpers import BLOCK, contents
from tests.processes.children import forked
from tests.promises.adapters import through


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
