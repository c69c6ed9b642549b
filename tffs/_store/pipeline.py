"""Sending the first requests of many files from one thread. Each then goes on as if its reader had sent it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from tffs._store.calls import Calls
from tffs._store.hedging import Request
from tffs.plugin import Download, Pipeline, ReadOptions, Transfer


class SentRead:
    """A read of a file's first `stop` bytes.

    Attributes:
        stamp: the cache's note of when it was sent.
        began: the time, and the link's count of bytes, at that moment.
        reply: once it has ended, the download or what gives it.
    """

    __slots__ = ("began", "path", "reply", "request", "stamp", "stop")
    reply: Download | Callable[[], Download]
    request: Request[Any]

    def __init__(self, path: str, stop: int, stamp: Any, began: tuple[float, int]) -> None:
        self.path, self.stop, self.stamp, self.began = path, stop, stamp, began

    @property
    def is_whole(self) -> bool:
        """Whether the whole file has come with its checksum, so that reading it takes no further request."""
        reply = self.reply
        return isinstance(reply, Download) and reply.stat.size <= self.stop and reply.stat.crc32c is not None

    def download(self) -> Download:
        reply = self.reply
        del self.reply, self.request  # the request refers back to this object
        return reply if isinstance(reply, Download) else reply()


class ReadPipeline:
    """For one thread. Its requests are hedged, and count towards their bucket's limit, like any other."""

    def __init__(self, calls: Calls, pipeline: Pipeline, make_request: Callable[[SentRead], Request[Any]]) -> None:
        self._calls, self._pipeline, self._make_request = calls, pipeline, make_request
        self._sent: dict[Transfer, SentRead] = {}

    def __len__(self) -> int:
        return len(self._sent)

    def send(self, path: str, stop: int, stamp: object) -> SentRead | None:
        """None if it would have to wait: for a connection, or for its turn in a bucket that is overloaded."""
        calls = self._calls
        if not calls.may_pipeline(path):
            return None
        transfer = calls.direct(path, self._pipeline.send, path, ReadOptions(start=0, stop=stop))
        if transfer is None:
            return None
        sent = self._sent[transfer] = SentRead(path, stop, stamp, (time.monotonic(), calls.link.down.moved))
        sent.request = self._make_request(sent)
        sent.request.follow(transfer)
        return sent

    def receive(self, seconds: float) -> list[SentRead]:
        """Those that have ended, after waiting at most this long for one."""
        ended, replies = [], self._calls.direct(None, lambda: list(self._pipeline.receive(seconds)))
        now = time.monotonic()
        for transfer, reply in replies:
            sent = self._sent.pop(transfer)
            sent.reply, sent.request.replied = reply, sent.request.replied or now
            self._calls.release(sent.request)
            ended.append(sent)
        return ended

    def close(self) -> None:
        while self._sent:
            self._calls.release(self._sent.popitem()[1].request)
        self._calls.direct(None, self._pipeline.close)
