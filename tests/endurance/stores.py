"""The stores that each kind of fault is tried on, with one way to take a remote one down."""

import os
import threading
import time
from dataclasses import replace

import pytest

from tests.support.faults import Gate, Status
from tffs_ram import RamDriver

REMOTE = ["curl", "http.client", "plugin"]
on_remote_stores = pytest.mark.parametrize("store", REMOTE, indirect=True)
EVERY_LINE = bool(os.environ.get("EVERY_LINE"))  # the suite tries a sample of the lines, and `make test-lines` all


def plain_plugin():
    class Plain(RamDriver):
        """A remote plugin that uses nothing newer than API version 1. Tests set its two hooks."""

        remote = persistent = True
        before = staticmethod(lambda: None)
        body = staticmethod(lambda data: [data])

        def stat(self, path):
            self.before()
            return super().stat(path)

        def read(self, path, options):
            self.before()
            download = super().read(path, options)
            return replace(download, body=self.body(b"".join(download.body)))

        def list(self, path, options):
            self.before()
            return super().list(path, options)

        def create(self, path, options):
            self.before()
            return super().create(path, options)

        def compose(self, parts, path, options):
            self.before()
            return super().compose(parts, path, options)

    return Plain


class Silence(Gate):
    """What it has held is never applied."""

    def before(self, call, connection):
        super().before(call, connection)
        connection.reset()


class Store:
    """`root` is a directory. `server` or `plugin` is what stands behind it, if it is remote."""

    def __init__(self, root, server=None, plugin=None):
        self.root, self.server, self.plugin = root, server, plugin
        self.refused = 0
        self._answering = threading.Event()

    def refuse(self):
        """Every request fails at once."""

        def fail():
            self.refused += 1
            raise ConnectionError("the store is down")

        if self.server:
            self.server.faults.add(Status(500), times=None)
        else:
            self.plugin.before = staticmethod(fail)

    def fall_silent(self):
        """No request gets an answer."""
        if self.server:
            self.server.faults.add(Silence(), times=None)
        else:
            self.plugin.before = staticmethod(self._answering.wait)

    def recover(self):
        if self.server:
            self.server.faults.clear()
        elif self.plugin:
            self.plugin.before = staticmethod(lambda: None)
            self._answering.set()


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
