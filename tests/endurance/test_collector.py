"""Python 3.11 collects garbage inside any allocation, so a finalizer can call tffs in the middle of its C code."""

import pytest

from tests.processes.children import run

SOURCE = """
import contextvars, gc, sys
import tffs
from tffs._base.pool import Task

class Finalizer:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        with tffs.open("ram://log", "ab") as file:
            file.write(b"x")

def copy_contexts(allocations):
    variable.set(object())
    Finalizer()
    gc.set_threshold(gc.get_count()[0] + allocations)
    copies = [contextvars.copy_context() for _ in range(8)]
    gc.set_threshold(100_000)
    gc.collect()
    return copies

variable, copies = contextvars.ContextVar("variable"), []
kept = [contextvars.Context() for _ in range(1000)]  # so that each copy is a new allocation
tffs.write_bytes("ram://log", b"")
for allocations in range(1, 17):
    task = Task(lambda: copy_contexts(allocations), shared=sys.argv[1] == "inside a request")
    task.run()
    copies += task.result()
    kept += [contextvars.Context() for _ in range(300)]
print(sum(variable in each for each in copies), len(tffs.read_bytes("ram://log")))
"""


@pytest.mark.parametrize("where", ["inside a request", "in the program"])
def test_a_finalizers_call_leaves_the_context_that_it_has_interrupted_whole(monkeypatch, where):
    monkeypatch.setenv("PYTHONMALLOC", "debug")  # so that a use of freed memory is sure to crash
    assert run(SOURCE, where) == "128 16"
