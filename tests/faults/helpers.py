"""What the fault tests share."""

import contextlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import tffs
from tests.support.faults import Stall
from tffs import errors
from tffs_gcs._transport.origin import Origin
from tffs_gcs._transport.transfer import Transfer, watchdog

CHUNK = 256 << 10
BLOCK = 1 << 10  # so a first request, and a range of a parallel read, is 8 KiB


def configure(**settings):
    tffs.configure(**{"chunk_size": CHUNK, "block_size": BLOCK, "retry_delay": 0.001, **settings})


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


SMALL = noise(300, 1)
LARGE = noise(2 * CHUNK + 300, 2)
both_sizes = {"argnames": "data", "argvalues": [SMALL, LARGE], "ids": ["one request", "resumable"]}


def write(url, data, mode="wb", **options):
    with tffs.open(url, mode, **options) as file:
        file.write(data)


def contents(server):
    return {name: server.get(name) for name in server.names()}


@contextlib.contextmanager
def stalling(server, nth):
    """Stall the nth request. It alone gets a short timeout, so that a busy machine cannot time out another."""
    stall = server.faults.add(Stall(100), where=lambda record: "x-stall" in record.headers)
    numbers, request, transfers = itertools.count(1), Origin.request, threading.local()

    def remember(timeout):
        transfer = Transfer(timeout)
        if getattr(transfers, "marked", False):
            transfers.marked, stall.transfer = False, transfer
            threading.Thread(target=hurry, args=(transfer,), daemon=True).start()
        return transfer

    def hurry(transfer):
        with contextlib.suppress(AssertionError, RuntimeError):  # the caller checks that the stall struck
            stall.wait()
            transfer.timeout = 0.01
            watchdog._alarm.release()

    def mark(origin, method, target, headers, *args):
        if next(numbers) != nth:
            return request(origin, method, target, headers, *args)
        transfers.marked = True
        try:
            return request(origin, method, target, {**headers, "X-Stall": "1"}, *args)
        except errors.CancelledError:  # perhaps before it was watched, so that its transfer has not been told
            stall.transfer.cancelled = True
            raise

    with (
        mock.patch.object(Origin, "request", mark),
        mock.patch("tffs_gcs._transport.origin.Transfer", remember),
        mock.patch("tffs._store.calls.Calls.may_pipeline", lambda *_: False),  # a pipeline's requests get no mark
    ):
        yield stall


def together(call, count):
    """Run `call(0)` to `call(count - 1)` in threads that start at once, and give their results."""
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait()
        return call(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
