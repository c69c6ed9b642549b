"""Requests from threads, with broken replies, interrupts and forks, after which memory and descriptors must be level.

python -m tests.transport.soak [REQUESTS [TRANSPORT ...]]
"""

import collections
import contextlib
import faulthandler
import gc
import itertools
import os
import queue
import random
import signal
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.tls import Authority
from tests.support.wire import Listener
from tests.transport.rig import DATA, STAT, descriptors, driver_for, honest, ranged, read
from tffs.errors import CancelledError, UnavailableError

THREADS, ROUNDS = 8, 10
MOST_GROWTH = 16  # MiB
PATIENCE = 60


@contextlib.contextmanager
def server(authority):
    """In a process of its own, so that its memory and descriptors do not count. It spoils one reply in a hundred."""
    generator = random.Random(0)

    def handle(request, connection):
        if "range" not in request.headers or generator.random() > 0.01:
            return honest(request, connection)
        reply = b"".join(ranged(request))
        connection.send(reply[: generator.randrange(len(reply))])
        return generator.choice([connection.close, connection.reset])()

    told, tell = os.pipe()
    if not (pid := os.fork()):
        parent = os.getppid()
        os.write(tell, Listener(handle, tls=authority.context).endpoint.encode())
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(0)
    try:
        yield os.read(told, 100).decode()
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def one_request(driver, generator):
    start, kind = generator.randrange(1000), generator.random()
    try:
        if kind < 0.1:
            assert driver.stat("b/f").version == "7"
        elif kind < 0.2:
            assert driver._client.send("PUT", "/", None, [DATA[: start * 50]]).read() == STAT
        else:
            size = generator.randint(1, 1_500_000 if kind > 0.995 else 100_000 if kind > 0.9 else 4000)
            options = generator.choice([{}, {"version": "7"}, {"into": memoryview(bytearray(size))}])
            got, error = read(driver, start, start + size, **options)
            assert got == DATA[start : start + (len(got) if error else size)]
            if error:
                raise error
    except (CancelledError, UnavailableError) as error:
        return type(error).__name__
    return "ok"


def fork(driver):
    if not (pid := os.fork()):
        status = 1
        try:
            signal.alarm(PATIENCE)
            status = 0 if any(read(driver, 0, 999) == (DATA[:999], None) for _ in range(9)) else 2
        finally:
            os._exit(status)
    status = os.waitpid(pid, 0)[1]
    assert status == 0, f"a forked child ended with {os.waitstatus_to_exitcode(status)}"


def one_round(endpoint, requests, seed, tally):
    driver, numbers, generator = driver_for(endpoint), itertools.count(), random.Random(seed)
    driver.context.transfers = recent = collections.deque(maxlen=2 * THREADS)  # half of them have ended already

    turns = queue.SimpleQueue()

    def work(thread):
        own = random.Random(f"{seed} {thread}")
        outcomes = collections.Counter()
        try:
            while (number := next(numbers)) < requests:
                if number % 20 == 0:
                    turns.put(number)
                outcomes[one_request(driver, own)] += 1
        finally:
            turns.put(None)
        return outcomes

    with ThreadPoolExecutor(THREADS) as pool:
        workers = [pool.submit(work, thread) for thread in range(THREADS)]
        for _ in workers:
            for number in iter(turns.get, None):
                for transfer in generator.sample(list(recent), min(len(recent), 1)):
                    transfer.moved()
                    transfer.interrupt()
                    tally["interrupts"] += 1
                if number % 200 == 0:
                    fork(driver)
                    tally["forks"] += 1
    for worker in workers:
        tally.update(worker.result())


def levels():
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") >> 20, descriptors(), threading.active_count()


def soak(endpoint, requests):
    tally, seen = collections.Counter(), []
    for seed in range(ROUNDS):
        one_round(endpoint, requests // ROUNDS, seed, tally)
        seen.append(levels())
    memory, files, threads = zip(*seen, strict=True)
    print(f"  {dict(tally)}\n  MiB {memory}\n  descriptors {files}\n  threads {threads}", flush=True)
    assert tally["ok"] > requests // 2
    assert min(memory[-3:]) - max(memory[:3]) <= MOST_GROWTH and len(set(files)) == 1 and max(threads) <= 2


def main(requests="100000", *transports):
    faulthandler.enable()
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    with tempfile.TemporaryDirectory() as folder:
        authority = Authority(Path(folder))
        os.environ["REQUESTS_CA_BUNDLE"] = authority.ca_file
        with server(authority) as endpoint:
            for transport in transports or ("curl", "http.client"):
                print(transport)
                os.environ["TFFS_TRANSPORT"] = transport
                soak(endpoint, int(requests))
    print("level")


if __name__ == "__main__":
    main(*sys.argv[1:])
