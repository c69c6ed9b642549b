"""A signal handler uses a file that its own thread and a second one are both in a call on."""

import contextlib
import signal
import sys
import threading
import time
import traceback

import pytest

import tffs
import tffs.fsspec
from tests.endurance.stores import until
from tests.faults.helpers import CHUNK, noise
from tests.processes.children import forked
from tests.support.faults import Call, Gate
from tffs.gfile import GFile

DATA = noise(200_000)
PIECE = 3 * CHUNK  # so that a write waits for a request
CALLS = {
    "read": lambda file: file.read(100_000),
    "seek": lambda file: file.seek(150_000),
    "write": lambda file: file.write(bytes(PIECE)),
    "sync": lambda file: file.sync(),
    "flush": lambda file: file.flush(),
    "close": lambda file: file.close(),
}


def is_blocked(thread):
    """Whether it has ended, or has stayed at one instruction for a while."""

    def place():
        frame = sys._current_frames().get(thread.ident)
        return frame and (frame.f_code, frame.f_lasti)

    before = place()
    time.sleep(0.02)
    return place() == before


def is_main_thread_waiting():
    frames = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident])
    return any(frame.f_code.co_qualname == "Task.join" for frame, _ in frames)


def meet(server, opening, calls):
    """Make three calls: one whose request is held, a second thread's, and a handler's. Give what each returned.

    They run in a child, where a deadlock can be ended.
    """
    gate, outcomes = server.faults.add(Gate(), kind=["download", "upload", "chunk"], times=None, where=is_late), {}

    def child():
        def attempt(who):
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                outcomes[who] = CALLS[calls.split()[who]](file)

        def handler(*_):
            threading.Timer(0.02, tffs.exists, [server.url("release")]).start()
            attempt(2)

        def direct():
            tffs.exists(server.url("held"))
            until(is_main_thread_waiting)
            second.start()
            until(lambda: is_blocked(second))
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            handled.wait()

        file, handled = opening(), threading.Event()
        second, director = threading.Thread(target=attempt, args=[1]), threading.Thread(target=direct)
        signal.signal(signal.SIGUSR1, lambda *_: (handler(), handled.set()))
        director.start()
        attempt(0)
        director.join()
        second.join()
        file.close()
        return outcomes

    server.faults.add(Call(gate.wait), name="held")
    server.faults.add(Call(gate.release), name="release")
    return forked(child)


def is_late(record):
    return not str(record.range).startswith("bytes=0-")


@pytest.mark.parametrize("calls", ["read read seek", "read seek read", "read seek seek"])
def test_a_reader(server, calls):
    server.put("f", DATA)
    outcomes = meet(server, lambda: tffs.open(server.url("f"), "rb"), calls)
    assert outcomes[0] == DATA[:100_000]
    assert outcomes[1] == {"read": DATA[100_000:], "seek": 150_000}[calls.split()[1]]


@pytest.mark.parametrize(
    "calls", ["sync write write", "sync write sync", "sync write close", "write close close", "close write sync"]
)
def test_a_writer(server, calls):
    outcomes = meet(server, lambda: tffs.open(server.url("f"), "wb"), calls)
    assert 0 in outcomes
    assert len(server.get("f")) == sum(count or 0 for count in outcomes.values())


@pytest.mark.parametrize("calls", ["write flush flush", "write close close", "flush write write"])
def test_a_gfile(server, calls):
    def opening():
        file = GFile(server.url("f"), "wb")
        file.write(b"x")
        return file

    outcomes = meet(server, opening, calls)
    assert {0, 1} <= outcomes.keys()
    assert len(server.get("f")) == 1 + PIECE * sum(calls.split()[who] == "write" for who in outcomes)


def test_an_fsspec_writer(server):
    outcomes = meet(server, lambda: tffs.fsspec.filesystem("gs").open(server.url("f"), "wb"), "write close close")
    assert (outcomes, len(server.get("f"))) == ({0: PIECE, 1: None}, PIECE)
