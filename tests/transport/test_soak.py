"""A short run of `make soak-transport`, and the guard that its forks depend on."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.core.conftest import until
from tests.processes.children import forked
from tffs_gcs._transport import handshakes


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_and_descriptors_stay_level(transport):
    command = [sys.executable, "-m", "tests.transport.soak", "1000", transport]

    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert (done.returncode, done.stdout.split()[-1:]) == (0, ["level"]), done.stdout + done.stderr


def test_a_fork_waits_for_a_handshake_and_a_handshake_for_a_fork():
    began, order = threading.Event(), []

    def shake():
        with handshakes.handshake():
            began.set()
            until(lambda: handshakes._forks)
            second.start()
            order.append("first ended")

    def shake_later():
        with handshakes.handshake():
            order.append("second began after the fork" if not handshakes._forks else "second began during the fork")

    first, second = threading.Thread(target=shake), threading.Thread(target=shake_later)
    first.start()
    began.wait()
    assert forked(lambda: order) == ["first ended"]
    second.join()
    assert order == ["first ended", "second began after the fork"]
