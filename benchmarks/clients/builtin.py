"""Python's own `open`, the yardstick for local files."""

from benchmarks.clients.base import Client


class BuiltIn(Client):
    open_local = staticmethod(open)
