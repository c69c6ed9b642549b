import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tffs._base import process
from tffs._cache.store import _Caches


def caches():
    return process.current().attached(_Caches)


class Clock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    """The stat cache's time, which stands still until the test moves it."""
    caches().log.clock = clock = Clock()
    return clock


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(32)
    yield pool
    pool.shutdown(wait=False)  # after a failure, some are waiting at a gate that only the server's teardown opens


def until(condition):
    """Wait for something that another thread is about to do."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def settled():
    """Wait until nothing runs in the background."""
    until(lambda: not process.current().pool.busy)


def together(threads, count, call):
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait()
        return call(number)

    return [threads.submit(run, number) for number in range(count)]


def spans(server):
    """The [start, stop) of each download."""
    ends = (record.headers["range"].removeprefix("bytes=").split("-") for record in server.log.downloads)
    return sorted((int(first), int(last) + 1) for first, last in ends)


def fetched(server):
    return sum(stop - start for start, stop in spans(server))
