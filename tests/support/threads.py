"""Control over which threads tffs has."""

import threading

from tffs._base import pool


def refuse_threads(monkeypatch) -> None:
    """Act as a system that allows tffs no more threads. The test's own servers still get theirs."""
    start = threading.Thread.start

    def refuse(thread):
        if thread.name.startswith("tffs"):
            raise RuntimeError("can't start new thread")
        start(thread)

    pool.spare.forget_threads()  # those that earlier tests have left idle
    monkeypatch.setattr(threading.Thread, "start", refuse)
