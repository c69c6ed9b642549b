"""How a wait ends: by an interrupt, by a stall, or by the end of the process."""

import gc
import socket
import sys
import threading
import time

import pytest

from tests.processes.children import forked, run
from tests.support.threads import refuse_threads
from tests.support.wire import Listener, read_head
from tests.transport.rig import DATA, STAT, descriptors, driver_for, honest, ranged, read, until, whole
from tffs.errors import CancelledError, UnavailableError, UnreachableError
from tffs.plugin import ReadOptions
from tffs_gcs._transport.transfer import Watchdog

linux = pytest.mark.skipif(sys.platform != "linux", reason="it rests on Linux's sockets")


def stopping(after, over):
    def handle(request, connection):
        start, body = ranged(request)
        connection.send(start, body[:after])
        over.wait()

    return handle


@pytest.mark.parametrize("buffered", [False, True])
def test_an_interrupt_delivers_what_has_arrived(serve, over, background, buffered):
    driver = serve(stopping(300_000, over), timeout=1000)
    reading = background(read, driver, 0, 2 << 20, into=memoryview(bytearray(2 << 20)) if buffered else None)
    until(lambda: any(transfer.moved() == 300_000 for transfer in driver.context.open.copy()))

    driver.context.transfers[-1].interrupt()

    got, error = reading.result(20)
    assert (got, type(error)) == (DATA[:300_000], CancelledError)


def test_an_interrupt_ends_the_wait_for_headers(serve, over, background):
    arrived = threading.Event()
    driver = serve(lambda request, connection: (arrived.set(), over.wait()), timeout=1000)
    asking = background(driver.stat, "b/f")
    assert arrived.wait(20)

    driver.context.transfers[-1].interrupt()

    assert type(asking.exception(20)) is CancelledError


@linux
@pytest.mark.parametrize("stage", ["connecting", "handshake"])
def test_an_interrupt_ends_the_wait_for_a_connection(transport, background, stage):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener, socket.socket() as filler:
        if stage == "connecting":
            filler.connect(listener.getsockname())
        driver = driver_for(f"https://127.0.0.1:{listener.getsockname()[1]}", timeout=1000)
        asking = background(driver.stat, "b/f")
        until(lambda: any(transfer._socket for transfer in driver.context.transfers))
        time.sleep(0.05)

        driver.context.transfers[-1].interrupt()

        assert type(asking.exception(20)) is CancelledError


def test_a_handshake_that_stalls_never_sent_the_request(transport):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(UnreachableError, match="timed out"):
        driver_for(f"https://127.0.0.1:{listener.getsockname()[1]}", timeout=0.1).stat("b/f")


def test_a_late_interrupt_leaves_the_next_request_alone(serve):
    connections = set()

    def handle(request, connection):
        connections.add(connection.id)
        for transfer in earlier:
            transfer.interrupt()
        honest(request, connection)

    driver, earlier = serve(handle), []
    for _ in range(3):
        assert read(driver, 0, 100_000) == (DATA[:100_000], None)
        earlier = list(driver.context.transfers)

    assert len(connections) == 1
    assert {transfer.moved() for transfer in earlier} == {100_000}


def test_a_stall_delivers_what_has_arrived(serve, over):
    got, error = read(serve(stopping(300_000, over), timeout=0.4), 0, 2 << 20)

    assert (got, type(error)) == (DATA[:300_000], UnavailableError)
    assert "timeout" in str(error)


@pytest.mark.parametrize("part", ["headers", "body"])
def test_a_trickle_is_a_stall(serve, over, part):
    def handle(request, connection):
        start, _ = ranged(request)
        connection.send(start[:-2] + b"X-Slow: " if part == "headers" else start)
        while not over.wait(0.15):
            connection.send(b"x")

    _, error = read(serve(handle, timeout=0.25), 0, 1 << 20)

    assert type(error) is UnavailableError and "timeout" in str(error)


def test_a_thin_link_is_no_stall(serve):
    def handle(request, connection):
        start, body = ranged(request)
        connection.send(start)
        for offset in range(0, len(body), 50):
            time.sleep(0.02)
            connection.send(body[offset : offset + 50])

    assert read(serve(handle, timeout=0.5), 0, 2000) == (DATA[:2000], None)


@linux
def test_an_upload_that_drains_from_the_send_buffer_is_no_stall(transport, background):
    def sip():
        with listener.accept()[0] as sock, sock.makefile("rb", 2048) as stream:
            left = int(read_head(stream)[1]["content-length"])
            while left:
                time.sleep(0.02)
                left -= len(stream.read(min(left, 4096)))
            sock.sendall(whole(200, STAT))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        background(sip)
        driver = driver_for(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=0.5)

        assert driver._client.send("PUT", "/", None, [DATA[:200_000]]).read() == STAT


def test_a_stall_ends_where_no_thread_can_be_started(transport, over, monkeypatch):
    refuse_threads(monkeypatch)
    for module in "curl", "stdlib":
        monkeypatch.setattr(f"tffs_gcs._transport.{module}.watchdog", Watchdog())

    with Listener(stopping(10, over)) as server:
        got, error = read(driver_for(server.endpoint, timeout=0.3), 0, 100)

    assert got == DATA[:10] and "timeout" in str(error)


def test_after_one_silent_connection_the_next_request_takes_a_new_one(serve, over, background):
    together, seen, dead = threading.Barrier(8), set(), set()

    def handle(request, connection):
        seen.add(connection.id)
        if connection.id in dead:
            over.wait()
        elif not dead:
            together.wait(20)
        honest(request, connection)

    driver = serve(handle)
    for each in [background(driver.stat, "b/f") for _ in range(8)]:
        each.result(20)
    dead.update(seen)

    with pytest.raises(UnavailableError, match="silent"):
        driver._client.origin.request("GET", "/", {}, timeout=0.05)

    assert driver.stat("b/f").version == "7"


def test_a_dropped_driver_frees_its_descriptors(transport, secure):
    with Listener(honest, tls=secure) as server:
        gc.collect()
        before = descriptors()
        for _ in range(20):
            driver = driver_for(server.endpoint)
            driver.stat("b/f")
            driver.read("b/f", ReadOptions(start=0, stop=200_000))  # and never read
        del driver

        until(lambda: descriptors() <= before)


def test_a_forked_child_leaves_its_parents_connection_alone(serve):
    connections = []
    driver = serve(lambda request, connection: (connections.append(connection.id), honest(request, connection)))
    driver.stat("b/f")

    assert forked(lambda: (read(driver, 0, 9), gc.collect())[0]) == (DATA[:9], None)
    driver.stat("b/f")

    assert connections[0] == connections[2] != connections[1]


BUSY_AT_EXIT = """
import contextlib, sys, threading, types
from tffs_gcs import GcsDriver

context = types.SimpleNamespace(timeout=20, count_request=int, logs_requests=False, watch=contextlib.nullcontext)
busy = threading.Semaphore(0)

def work():
    while True:
        GcsDriver(context, endpoint=sys.argv[1], anonymous=True).stat("b/f")
        busy.release()

for _ in range(8):
    threading.Thread(target=work, daemon=True).start()
for _ in range(20):
    busy.acquire()
print("done")
"""


def test_exit_with_threads_in_the_middle_of_requests(transport, secure):
    with Listener(honest, tls=secure) as server:
        assert run(BUSY_AT_EXIT, server.endpoint).strip() == "done"


HANDSHAKE_AT_EXIT = """
import os, sys, threading, time
time.sleep = lambda seconds, write=os.write: write(1, b"paused")
from tffs_gcs._transport.handshakes import handshake
begun = threading.Event()

def work():
    with handshake():
        begun.set()
        threading.Event().wait(None if sys.argv[1] == "running" else 0)

thread = threading.Thread(target=work, daemon=True)
thread.start()
begun.wait() if sys.argv[1] == "running" else thread.join()
"""


@pytest.mark.parametrize(("state", "output"), [("running", "paused"), ("ended", "")])
def test_exit_gives_a_handshake_time_to_leave_openssl(state, output):
    assert run(HANDSHAKE_AT_EXIT, state) == output


LEFT_OPEN = """
import gc, sys, warnings, tffs
warnings.simplefilter("always", ResourceWarning)
fs = tffs.filesystem("gs", endpoint=sys.argv[1], anonymous=True, stat_ttl=0)
fs.stat("gs://b/f")
cycle = [fs._mount.store._driver._client.origin.take()]
cycle.append(cycle)
del cycle
gc.collect()
fs.stat("gs://b/f")
"""


def test_a_connection_that_is_collected_or_idle_at_exit_causes_no_warning(transport, secure):
    with Listener(honest, tls=secure) as server:
        run(LEFT_OPEN, server.endpoint)
