"""The GCS driver on its own, before a server that sends whatever a test likes."""

import contextlib
import os
import random
import re
import time

from tffs.plugin import ReadOptions
from tffs_gcs import GcsDriver

DATA = random.Random(0).randbytes(3 << 20)
STAT = b'{"name": "f", "size": "1", "generation": "7", "updated": "2020-01-01T00:00:00Z"}'


class Context:
    """Stands in for the core. `transfers` are all that were watched, and `open` those that are now."""

    scheme = "gs"
    logs_requests = False

    def __init__(self, timeout):
        self.timeout, self.requests, self.transfers, self.open = timeout, 0, [], set()

    def count_request(self):
        self.requests += 1

    def retry(self, call):
        return call()

    @contextlib.contextmanager
    def watch(self, transfer):
        self.transfers.append(transfer)
        self.open.add(transfer)
        try:
            yield
        finally:
            self.open.discard(transfer)


def driver_for(endpoint, timeout=20):
    return GcsDriver(Context(timeout), endpoint=endpoint, anonymous=True)


def head(status, *lines):
    return "\r\n".join([f"HTTP/1.1 {status} Status", "X-Goog-Generation: 7", *lines, "", ""]).encode()


def whole(status, body, *lines):
    return head(status, f"Content-Length: {len(body)}", *lines) + body


def ranged(request, data=DATA):
    """The head and body of the right reply to a read."""
    first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["range"]).groups())
    body = data[first : last + 1]
    span = f"Content-Range: bytes {first}-{first + len(body) - 1}/{len(data)}"
    return head(206, span, f"Content-Length: {len(body)}"), body


def honest(request, connection):
    connection.send(*ranged(request) if "range" in request.headers else [whole(200, STAT)])


def read(driver, start, stop, **options):
    """The bytes that were delivered, and the error that followed them."""
    got = bytearray()
    try:
        download = driver.read("b/f", ReadOptions(start=start, stop=stop, **options))
        try:
            for piece in download.body:
                got += piece
        finally:
            if download.close:
                download.close()
    except OSError as error:
        return bytes(got), error
    return bytes(got), None


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def descriptors():
    return len(os.listdir("/dev/fd"))
