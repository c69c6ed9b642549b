"""Blocking iterators as asynchronous ones."""

from __future__ import annotations

import asyncio
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from tffs._base.cancellation import Scope
from tffs.aio import _jobs

_T = TypeVar("_T")


class _Source(Generic[_T]):
    """What the threads use. It has no reference to its `Items`, so that dropping those stops a step under way."""

    def __init__(self, make: Callable[[], Iterator[_T]], batch: int) -> None:
        self._make = make
        self._batch = batch
        self._items: Iterator[_T] | None = None
        self.ready: deque[_T] = deque()

    def fill(self) -> None:
        if self._items is None:
            self._items = self._make()
        self.ready.extend(islice(self._items, self._batch))


class Items(AsyncIterator[_T]):
    """Takes up to `batch` items on each trip to a thread.

    After a cancelled step an async generator would end as if it were complete. This one goes on where it was.
    """

    def __init__(self, make: Callable[[], Iterator[_T]], batch: int) -> None:
        self._source: _Source[_T] | None = _Source(make, batch)
        self._job: _jobs.Job[None] | None = None
        self._scope = Scope()
        self._turn = asyncio.Lock()
        weakref.finalize(self, self._scope.interrupt).atexit = False

    async def __anext__(self) -> _T:
        async with self._turn:
            if self._source is None:
                raise StopAsyncIteration
            ready = self._source.ready
            if not ready and (self._job is None or self._job.cancelled()):
                self._job = _jobs.submit(self._source.fill, scope=self._scope)
            if self._job is not None and not self._job.done():
                try:
                    await _jobs.finished(self._job)
                except BaseException:
                    self._job.leave()
                    raise
            if ready:
                item = ready.popleft()
                if self._job is not None and self._job.exception() is None:
                    self._job = None
                return item
            job, self._job, self._source = self._job, None, None
            if job is not None:
                job.result()  # an error comes after the items that preceded it
            raise StopAsyncIteration

    async def aclose(self) -> None:
        """Stop, and let go of what was fetched ahead. Dropping the iterator does the same."""
        async with self._turn:
            self._scope.interrupt()
            self._job = self._source = None
