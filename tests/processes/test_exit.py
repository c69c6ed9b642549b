"""Ctrl-C, exit and a kill. Each process ends while the server still holds its request, and long before any timeout."""

import os
import signal

import pytest

from tests.processes.children import PATIENCE, run, started
from tests.support.faults import Gate, Hold, Stall

CHUNK = 256 << 10
PRELUDE = f"""
import atexit, signal, sys, threading, tffs
signal.signal(signal.SIGINT, signal.default_int_handler)
tffs.configure(timeout=3600, retry_deadline=3600, block_size=4096, chunk_size={CHUNK})
url = sys.argv[1]
"""


class Swallow(Gate):
    """Holds a request until the test ends, and then drops it, since its bucket is going away."""

    def before(self, call, connection):
        super().before(call, connection)
        connection.reset()


STALLED = {
    "read": ("tffs.read_bytes(url + 'd/old')", "download", lambda: Stall(after=100)),
    "read_many": ("list(tffs.read_many([url + 'd/old'] * 20))", "download", Swallow),
    "stat": ("tffs.stat(url + 'd/old')", "metadata", Swallow),
    "upload": (f"with tffs.open(url + 'd/old', 'wb') as file: file.write(bytes({4 * CHUNK}))", "chunk", Swallow),
    "small upload": ("tffs.write_bytes(url + 'd/old', b'new')", "upload", Swallow),
    "append": ("with tffs.open(url + 'd/old', 'ab') as file: file.write(b'new')", "compose", Swallow),
    "rename": ("tffs.rename(url + 'd', url + 'e')", "move", Swallow),
    "copytree": ("tffs.copytree(url + 'd', 'ram://copy')", "download", Swallow),
}


@pytest.mark.parametrize("call", STALLED)
def test_ctrl_c_ends_a_stalled_call(server, call):
    statement, kind, fault = STALLED[call]
    old = server.put_random("d/old", 100_000)
    held = server.faults.add(fault(), kind=kind, times=None)
    server.faults.add(Swallow(), kind={"cancel", "delete", "batch"}, times=None)  # cleaning up stalls too

    with started(PRELUDE + statement, server.url()) as process:
        held.wait()
        process.send_signal(signal.SIGINT)
        _, complaints = process.communicate(timeout=PATIENCE)

    assert complaints.splitlines()[-1] == "KeyboardInterrupt"
    assert process.returncode == -signal.SIGINT
    assert server.get("d/old") == old


def test_calls_work_again_after_ctrl_c(server):
    source = """
try:
    tffs.read_text(url)
except KeyboardInterrupt:
    print(tffs.read_text(url))
"""
    server.put("a", "text")
    gate = server.faults.add(Swallow(), kind="download")

    with started(PRELUDE + source, server.url("a")) as process:
        gate.wait()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE) == ("text\n", "")


def test_exit_waits_for_nothing_in_flight_and_commits_nothing(server):
    source = f"""
reader = tffs.open(url + 'big', 'rb')
reader.read(20_000)
many = tffs.read_many([url + 'small', url + 'held'])
next(many)
writer = tffs.open(url + 'small', 'wb')
writer.write(bytes({CHUNK + 100_000}))
input()
"""
    server.put_random("big", 1 << 20)
    server.put_many(["small", "held"], b"old")
    faults = [
        server.faults.add(Stall(after=100), kind="download", name="big", nth=2, times=None),
        server.faults.add(Swallow(), kind="download", name="held"),
        server.faults.add(Swallow(), kind={"chunk", "cancel"}, times=None),
    ]

    with started(PRELUDE + source, server.url()) as process:
        for fault in faults:
            fault.wait()
        _, complaints = process.communicate("\n", timeout=PATIENCE)

    assert process.returncode == 0
    assert "was not written" in complaints
    assert "Traceback" not in complaints
    assert server.get("small") == b"old"


def test_forked_child_exits_normally_with_its_parents_files_open(server, tmp_path):
    source = f"""
import os, warnings
warnings.filterwarnings("ignore", ".*multi-threaded")
reader = tffs.open(url + 'big', 'rb')
reader.read(20_000)
with tffs.open(url + 'out', 'wb') as remote, tffs.open(sys.argv[2], 'w', atomic=True) as local:
    remote.write(bytes({CHUNK + 100_000}))
    local.write('text')
    input()
    if (child := os.fork()) == 0:
        sys.exit()
    print(os.waitpid(child, 0)[1])
"""
    server.put_random("big", 1 << 20)
    stall = server.faults.add(Stall(after=100), kind="download", nth=2, times=None)
    chunk = server.faults.add(Stall(after=None), kind="chunk")
    chunk.release()

    with started(PRELUDE + source, server.url(), tmp_path / "out") as process:
        stall.wait()
        chunk.wait()
        assert process.communicate("\n", timeout=PATIENCE) == ("0\n", "")

    assert server.get("out") == bytes(CHUNK + 100_000)
    assert (tmp_path / "out").read_text() == "text"


def test_atexit_can_be_the_first_use(server):
    source = """
import atexit, sys

@atexit.register
def last_words():
    import tffs
    tffs.configure(block_size=4096, chunk_size=256 << 10)
    tffs.write_bytes(sys.argv[1], b'x' * 600_000)
    print(*map(len, tffs.read_many([sys.argv[1]] * 2)))
"""
    assert run(source, server.url("out")) == "600000 600000"


def test_atexit_can_close_writers(server, tmp_path):
    source = f"""
atexit.register(lambda: (remote.close(), local.close()))
remote, local = tffs.open(url, 'wb'), tffs.open(sys.argv[2], 'wb', atomic=True)
remote.write(bytes({3 * CHUNK}))
local.write(b'data')
"""
    run(PRELUDE + source, server.url("out"), tmp_path / "out")

    assert server.get("out") == bytes(3 * CHUNK)
    assert (tmp_path / "out").read_bytes() == b"data"


def test_finalizer_at_shutdown_does_not_wait_for_stopped_threads(server):
    source = f"""
class Log:
    def __del__(self, write=tffs.write_bytes, url=url):
        write(url + 'last', bytes({3 * CHUNK}))
        try:
            self.file.close()
        except OSError as error:
            print(type(error).__name__)

sys.ps1 = Log()  # dropped at shutdown for certain, unlike a global
sys.ps1.file = tffs.open(url + 'held', 'wb')
sys.ps1.file.write(bytes({CHUNK + 100_000}))
input()
"""
    gate = server.faults.add(Swallow(), kind="chunk")

    with started(PRELUDE + source, server.url()) as process:
        gate.wait()
        assert process.communicate("\n", timeout=PATIENCE) == ("CancelledError\n", "")

    assert server.names() == ["last"]
    assert server.get("last") == bytes(3 * CHUNK)


def test_killed_writer_leaves_the_old_files(server, tmp_path):
    source = f"""
with tffs.open(sys.argv[2], 'wb', atomic=True) as local, tffs.open(url, 'wb') as remote:
    local.write(bytes({CHUNK}))
    local.flush()
    remote.write(bytes({4 * CHUNK}))
"""
    server.put("out", b"old")
    (tmp_path / "out").write_bytes(b"old")
    second_chunk = server.faults.add(Hold(), kind="chunk", nth=2)

    with started(PRELUDE + source, server.url("out"), tmp_path / "out") as process:
        second_chunk.wait()
        process.kill()
        process.wait()

    assert (server.names(), server.get("out")) == (["out"], b"old")
    assert (tmp_path / "out").read_bytes() == b"old"
    assert [name for name in os.listdir(tmp_path) if not name.startswith(".tffs-part-")] == ["out"]
