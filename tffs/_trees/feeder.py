"""The thread that reads the small files of `read_many` through a driver's pipeline."""

from __future__ import annotations

import queue
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from tffs._base.pool import Pool, Task, spare
from tffs._cache.store import CachedStore
from tffs._store.pipeline import ReadPipeline, SentRead
from tffs.errors import OpError

_POLL_SECONDS = 0.002
_FILES_PER_TURN = 32


class Order(NamedTuple):
    """One file. `task` reads it in the ordinary way, and `go_on` does the same from a first request that was sent."""

    path: str
    task: Task[Any]
    go_on: Callable[[SentRead], object]


class Feeder:
    """It finishes a file that has come whole. Every other file, and whatever goes wrong, it leaves to the pool."""

    def __init__(self, store: CachedStore, pool: Pool) -> None:
        self.store = store
        self._pool = pool
        self._orders: deque[Order] = deque()
        self._news: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._sent: dict[str, list[Order]] = {}  # by path; all but the first find the file in the cache afterwards
        self._on_pool: list[Task[Any]] = []
        self._open = True
        if not spare.submit(self._run).assigned:
            self._open = False

    def add(self, order: Order) -> None:
        order.task.assigned = True
        self._orders.append(order)
        if not self._open:
            self._hand_over()
        elif self._news.empty():
            self._news.put(None)

    def close(self) -> None:
        self._open = False
        self._news.put(None)

    def _run(self) -> None:
        pipeline, ended = None, deque[SentRead]()
        try:
            pipeline = self.store.open_pipeline()
            while self._open and pipeline is not None:
                self._send(pipeline)
                if len(pipeline) or ended:
                    waiting = len(ended)  # those that end now wait a turn, so that their connections are used first
                    ended.extend(pipeline.receive(0 if ended else _POLL_SECONDS))
                    for _ in range(min(waiting, _FILES_PER_TURN)):
                        self._finish(ended.popleft())
                else:
                    with suppress(queue.Empty):
                        self._news.get(timeout=_POLL_SECONDS if self._orders else None)
        finally:
            self._open = False
            for orders in self._sent.values():
                self._orders.extendleft(orders)
            self._hand_over()
            if pipeline is not None:
                pipeline.close()

    def _send(self, pipeline: ReadPipeline) -> None:
        self._on_pool = [task for task in self._on_pool if not task.done]
        while self._orders and self._open:
            order = self._orders.popleft()
            if order.path in self._sent:
                self._sent[order.path].append(order)
                continue
            self._sent[order.path] = [order]
            is_wanted, sent = self.store.needs_first_request(order.path), None
            with suppress(OpError):  # the ordinary read meets it again, and reports it
                sent = self.store.send_first_request(pipeline, order.path) if is_wanted else None
            if sent is None:
                del self._sent[order.path]
                # An ordinary read opens a connection, which the pipeline can use afterwards.
                if is_wanted and len(pipeline) + len(self._on_pool) >= self._pool.limit:
                    self._orders.appendleft(order)
                    return
                self._start(order.task)

    def _finish(self, sent: SentRead) -> None:
        first, *others = self._sent.pop(sent.path)
        go_on = partial(first.go_on, sent)
        if sent.is_whole:
            first.task.run(go_on)
        else:
            self._start(Task(partial(first.task.run, go_on)))
        for order in others:
            self._start(order.task)

    def _start(self, task: Task[Any]) -> None:
        self._on_pool.append(task)
        if not self._pool.start(task).queued:
            task.run()

    def _hand_over(self) -> None:
        with suppress(IndexError):
            while True:
                self._pool.start(self._orders.popleft().task)
