"""fsspec's coroutines (`_cat_file` and the rest), each made from the blocking method of the same name.

Without them zarr would use fsspec's wrapper, which has only the event loop's few threads: six, on two cores.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from tffs.aio import _jobs

_T = TypeVar("_T")

_MIRRORED = (
    *("cat", "cat_file", "cat_ranges", "copy", "cp_file", "du", "exists", "expand_path", "find", "get", "get_file"),
    *("glob", "info", "isdir", "isfile", "ls", "makedirs", "mkdir", "mv", "mv_file", "pipe", "pipe_file", "put"),
    *("put_file", "rm", "rm_file", "rmdir", "size", "sizes", "getxattr", "setxattrs"),
)
_OF_SEVERAL_STEPS = frozenset({"makedirs", "mkdir", "mv", "mv_file", "rm", "rm_file", "rmdir"})


def mirrored(cls: type[_T]) -> type[_T]:
    """Give a class the coroutines."""
    coroutines = {"walk": _walk, **{name: _mirror(name) for name in _MIRRORED}}
    for name, coroutine in coroutines.items():
        setattr(cls, f"_{name}", coroutine)
    return cls


async def _walk(self: Any, *args: Any, **kwargs: Any) -> AsyncIterator[tuple[str, Any, Any]]:
    steps = self.walk(*args, **kwargs)
    while (step := await _jobs.run(partial(next, steps, None))) is not None:
        yield step


def _mirror(name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    async def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return await _jobs.run(partial(getattr(self, name), *args, **kwargs), finishes=name in _OF_SEVERAL_STEPS)

    return method
