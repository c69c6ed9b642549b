"""A short run of `make soak-transport`."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_and_descriptors_stay_level(transport):
    command = [sys.executable, "-m", "tests.transport.soak", "1000", transport]

    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert (done.returncode, done.stdout.split()[-1:]) == (0, ["level"]), done.stdout + done.stderr
