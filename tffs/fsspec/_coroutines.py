"""fsspec's coroutines (`_cat_file` and the rest), each made from the blocking method of the same name.

Without them zarr would use fsspec's wrapper, which has only the event loop's few threads: six, on two cores.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from fsspec.asyn import get_loop

from tffs.aio import _jobs
from tffs.fsspec._transfers import Transfers

_T = TypeVar("_T")

_MIRRORED = (
    *("cat", "cat_file", "cat_ranges", "copy", "cp_file", "du", "exists", "expand_path", "find", "get", "get_file"),
    *("glob", "info", "isdir", "isfile", "ls", "makedirs", "mkdir", "mv", "mv_file", "pipe", "pipe_file", "put"),
    *("put_file", "rm", "rm_file", "rmdir", "size", "sizes"),
)


class Coroutines(Transfers):
    @property
    def loop(self) -> Any:
        """For wrappers that run the coroutines themselves. Unlike fsspec's, it is good after a fork."""
        return self._loop or (None if self.asynchronous else get_loop())

    async def _walk(self, *args: Any, **kwargs: Any) -> AsyncIterator[tuple[str, Any, Any]]:
        steps = self.walk(*args, **kwargs)
        while (step := await _on_pool(partial(next, steps, None))) is not None:
            yield step


async def _on_pool(call: Callable[[], _T]) -> _T:
    return await _jobs.outcome(_jobs.submit(call))


def _mirror(name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    async def method(self: Coroutines, *args: Any, **kwargs: Any) -> Any:
        return await _on_pool(partial(getattr(self, name), *args, **kwargs))

    return method


for _name in _MIRRORED:
    setattr(Coroutines, f"_{_name}", _mirror(_name))
