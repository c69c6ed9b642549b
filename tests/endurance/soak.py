"""The soak: `python -m tests.endurance.soak [seconds] [transport]`.

This process runs the server and its faults. A child makes the calls, so that its memory and threads are tffs's alone.
"""

import itertools
import os
import random
import subprocess
import sys
import time

from tests.support import environment
from tests.support.faults import Cut, Flip, LostReply, Reset, Stall, Status
from tests.support.server import Server
from tffs import _emulator

OUTAGE_EVERY = 12  # rounds of a second


def strike(server, chance, outage):
    """Faults for one round. The next round releases what they hold."""
    server.faults.clear()
    server.log.clear()

    def sometimes(fault, share, **conditions):
        server.faults.add(fault, times=None, where=lambda _: chance.random() < share, **conditions)

    for fault in Status(503), Status(500, applied=True), Status(429), Reset(), LostReply():
        sometimes(fault, 0.005)
    sometimes(Cut(chance.randrange(20_000)), 0.02, kind="download")
    sometimes(Stall(chance.choice([None, 100, 5000])), 0.005, kind=["download", "metadata", "list"])
    sometimes(Flip(), 0.003, kind="download")
    if outage:
        sometimes(chance.choice([Status(503), Reset(), Stall(None)]), 1)


def run(server, seconds, transport):
    """The child's exit status."""
    command = [sys.executable, "-m", "tests.endurance.workload", server.url(), str(seconds)]
    variables = {**os.environ, "STORAGE_EMULATOR_HOST": server.endpoint, "TFFS_TRANSPORT": transport}
    chance = random.Random(0)
    with subprocess.Popen(command, env=variables) as child:
        try:
            for number in itertools.count(1):
                strike(server, chance, outage=not number % OUTAGE_EVERY)
                time.sleep(1)
                if child.poll() is not None:
                    return child.returncode
        finally:
            child.kill()


def main(seconds="600", transport="both"):
    with environment.isolated(), _emulator.running() as emulator, Server(emulator.endpoint) as server:
        return run(server, float(seconds), transport)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
