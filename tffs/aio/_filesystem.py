"""The blocking FileSystem's calls, each wrapped with its own signature and docstring."""

from __future__ import annotations

import functools
import pathlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from functools import partial
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, overload

from tffs import _api
from tffs._base import uri
from tffs._base.cancellation import Scope
from tffs._base.uri import PathArg
from tffs._filesystem import FileSystem as Blocking
from tffs.aio import _jobs
from tffs.aio._files import Opening
from tffs.aio._iteration import Items
from tffs.errors import OpError

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _coroutine(
    method: Callable[Concatenate[Blocking, _P], _T], *, finishes: bool = False
) -> Callable[Concatenate[FileSystem, _P], Coroutine[Any, Any, _T]]:
    @functools.wraps(method)
    async def call(self: FileSystem, /, *args: _P.args, **options: _P.kwargs) -> _T:
        return await _jobs.run(partial(method, self._blocking, *args, **options), finishes=finishes)

    return call


def _iterator(
    method: Callable[Concatenate[Blocking, _P], Iterator[_T]], *, batch: int
) -> Callable[Concatenate[FileSystem, _P], Items[_T]]:
    @functools.wraps(method)
    def call(self: FileSystem, /, *args: _P.args, **options: _P.kwargs) -> Items[_T]:
        return Items(partial(method, self._blocking, *args, **options), batch)

    return call


def _block(
    method: Callable[[Blocking, PathArg], AbstractContextManager[pathlib.Path]],
) -> Callable[[FileSystem, PathArg], AbstractAsyncContextManager[pathlib.Path]]:
    """For `async with`. Once the block has ended, its upload and its cleaning up go on after a cancellation."""

    @functools.wraps(method)
    @asynccontextmanager
    async def call(self: FileSystem, path: PathArg) -> AsyncIterator[pathlib.Path]:
        def enter() -> tuple[AbstractContextManager[pathlib.Path], pathlib.Path]:
            block = method(self._blocking, path)
            return block, block.__enter__()

        scope = Scope()
        block, local = await _jobs.outcome(_jobs.submit(enter, scope=scope), scope.interrupt)
        try:
            yield local
        except BaseException as error:
            await _jobs.finished(_jobs.submit(partial(block.__exit__, type(error), error, error.__traceback__)))
            raise
        await _jobs.finished(job := _jobs.submit(partial(block.__exit__, None, None, None)))
        job.result()

    return call


class FileSystem:
    """The calls of a `tffs.FileSystem` as coroutines. Wrap one, or get one from `tffs.aio.filesystem`."""

    def __init__(self, blocking: Blocking) -> None:
        if not isinstance(blocking, Blocking):
            raise TypeError("pass a tffs.FileSystem, or call `await tffs.aio.filesystem(scheme, **settings)`")
        self._blocking = blocking

    def __repr__(self) -> str:
        return f"tffs.aio.FileSystem({self._blocking!r})"

    @overload
    def open(
        self, path: PathArg, mode: Literal["r", "rt", "w", "wt", "a", "at", "x", "xt"] = "r", *args: Any, **options: Any
    ) -> Opening[str]: ...
    @overload
    def open(
        self, path: PathArg, mode: Literal["rb", "wb", "ab", "xb"], *args: Any, **options: Any
    ) -> Opening[bytes]: ...
    @overload
    def open(self, path: PathArg, mode: str, *args: Any, **options: Any) -> Opening[Any]: ...
    def open(self, path: PathArg, mode: str = "r", *args: Any, **options: Any) -> Opening[Any]:
        """Open a file with the arguments of `tffs.open`, for `async with` or for `await`."""
        return Opening(partial(self._blocking.open, path, mode, *args, **options), uri.text(path), mode)

    @overload
    def read_many(self, paths: Iterable[PathArg], *, return_exceptions: Literal[False] = ...) -> Items[bytes]: ...
    @overload
    def read_many(self, paths: Iterable[PathArg], *, return_exceptions: bool) -> Items[bytes | OpError]: ...
    def read_many(self, paths: Iterable[PathArg], *, return_exceptions: bool = False) -> Items[Any]:
        """As `tffs.read_many`, for `async for`."""
        # One at a time, since a batch would add to the memory that the core bounds.
        return Items(partial(self._blocking.read_many, paths, return_exceptions=return_exceptions), batch=1)

    scandir = _iterator(Blocking.scandir, batch=100)
    walk = _iterator(Blocking.walk, batch=1)  # the caller may prune each step before the next

    local_path = _block(Blocking.local_path)
    staged = _block(Blocking.staged)

    write_bytes = _coroutine(Blocking.write_bytes)
    write_text = _coroutine(Blocking.write_text)
    copy = _coroutine(Blocking.copy)

    read_bytes = _coroutine(Blocking.read_bytes)
    read_text = _coroutine(Blocking.read_text)
    read_ranges = _coroutine(Blocking.read_ranges)
    mmap = _coroutine(Blocking.mmap)
    stat = _coroutine(Blocking.stat)
    exists = _coroutine(Blocking.exists)
    isfile = _coroutine(Blocking.isfile)
    isdir = _coroutine(Blocking.isdir)
    listdir = _coroutine(Blocking.listdir)
    glob = _coroutine(Blocking.glob)
    mkdir = _coroutine(Blocking.mkdir, finishes=True)
    makedirs = _coroutine(Blocking.makedirs, finishes=True)
    remove = _coroutine(Blocking.remove, finishes=True)
    rmdir = _coroutine(Blocking.rmdir, finishes=True)
    rmtree = _coroutine(Blocking.rmtree, finishes=True)
    rename = _coroutine(Blocking.rename, finishes=True)
    copytree = _coroutine(Blocking.copytree, finishes=True)
    sync = _coroutine(Blocking.sync, finishes=True)
    signed_url = _coroutine(Blocking.signed_url)
    versions = _coroutine(Blocking.versions)
    restore = _coroutine(Blocking.restore, finishes=True)
    set_attributes = _coroutine(Blocking.set_attributes, finishes=True)


async def filesystem(scheme: str, **settings: Any) -> FileSystem:
    """As `tffs.filesystem`. It is a coroutine because it may import a plugin, and builds a driver."""
    return FileSystem(await _jobs.run(partial(_api.filesystem, scheme, **settings)))
