"""Blocking iterators as asynchronous ones."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

from tffs.aio import _jobs

_T = TypeVar("_T")


class Items(AsyncIterator[_T]):
    """Takes up to `batch` items on each trip to a thread.

    After a cancelled step an async generator would end as if it were complete. This one goes on where it was.
    """

    def __init__(self, make: Callable[[], Iterator[_T]], batch: int) -> None:
        self._make = make
        self._batch = batch
        self._source: Iterator[_T] | None = None
        self._ready: deque[_T] = deque()
        self._job: Future[None] | None = None
        self._ended = False
        self._turn = asyncio.Lock()

    async def __anext__(self) -> _T:
        async with self._turn:
            if not self._ready and self._job is None and not self._ended:
                self._job = _jobs.submit(self._fill)
            if self._job is not None and not self._job.done():
                await _jobs.finished(self._job)
            if self._ready:
                item = self._ready.popleft()
                if self._job is not None and self._job.exception() is None:
                    self._job = None
                return item
            job, self._job, self._ended = self._job, None, True
            if job is not None:
                job.result()  # an error comes after the items that preceded it
            raise StopAsyncIteration

    async def aclose(self) -> None:
        """Stop, and let go of what was fetched ahead. Dropping the iterator does the same."""
        async with self._turn:
            self._ended, self._job, self._source, self._ready = True, None, iter(()), deque()

    def _fill(self) -> None:
        ready = self._ready
        if self._source is None:
            self._source = self._make()
        ready.extend(islice(self._source, self._batch))
