"""The store under test, reached in two ways: through the core, and straight through its driver.

The core hides some of a driver's faults by resuming or caching, so what a store holds is always asked of the driver.
"""

from __future__ import annotations

import copy
import inspect
import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any, TypeVar

import pytest

from tffs import _api
from tffs._base.registry import implements
from tffs._base.settings import KIB
from tffs._base.uri import PathArg
from tffs._mounts import Mount
from tffs._store.calls import Call
from tffs.errors import NotFoundError, UnimplementedError
from tffs.plugin import (
    CreateOptions,
    DeleteOptions,
    Download,
    Driver,
    ListOptions,
    RangeOptions,
    ReadOptions,
    Stat,
    Upload,
)
from tffs.testing._expect import check

_T = TypeVar("_T")

CHUNK = 256 * KIB  # the least that `chunk_size` can be
Tree = dict[str, bytes]  # by name under the root; a name that ends in `/` is a real directory or a marker

METHODS = [name for name, value in vars(Driver).items() if inspect.isfunction(value) and name != "__init__"]
_DECLARATIONS = [name for name in Driver.__annotations__ if name != "api_version"]

_drivers: list[Driver] = []  # a driver has no `close`, and one that is freed may warn of its open connections


def noise(size: int, seed: int = 0) -> bytes:
    """Bytes in which a shifted or repeated range shows."""
    return random.Random(seed).randbytes(size)


class Kit:
    """Every method takes names relative to the root.

    The kit's own settings are on its own `FileSystem`, so nothing that a program has configured changes.
    """

    def __init__(self, root: PathArg, put: Callable[[str, bytes], None] | None = None, *, chunks: int = 1) -> None:
        self.fs = _api.filesystem(_api.default._locate(root).mount.scheme, chunk_size=chunks * CHUNK)
        self.at = self.fs._locate(root)
        self.store = self.at.store
        self.driver, self._calls = self.store._driver, self.store._calls  # the kit exists to call the driver itself
        self.is_object_store = self.store.is_object_store
        self.chunk = self.store.settings.chunk_size  # larger than CHUNK for a driver that states a least size
        self.writable = "create" in self.store.capabilities
        self.can_create = self.driver.supports_if_absent or "open" in self.store.capabilities
        self.can_append = (
            self.driver.supports_if_absent and self.driver.supports_if_version
        ) or "open" in self.store.capabilities
        self._put = put
        _api.flush_caches(root)  # a fixture may empty one place by its own means, and give it to every test

    def url(self, name: str) -> str:
        return self.at.to(self.path(name)).url

    def path(self, name: str) -> str:
        """The name as the driver gets it."""
        return self.at.prefix + name

    def under(self, name: str) -> Kit:
        """A kit whose root is a new directory in this one's."""
        if self.writable and not self.is_object_store:
            self.fs.mkdir(self.url(name))
        return Kit(self.url(name), self._put)

    def twin(self) -> Kit:
        """The same place through a second driver, which other settings bring about."""
        return Kit(self.at.url, self._put, chunks=2)

    def with_new_driver(self, **settings: Any) -> Kit:
        """A kit whose calls of the driver go to one that has just been built. Its `fs` is still this one's."""
        old, other = self.at.mount, copy.copy(self)
        other.store = Mount(old.scheme, old.driver_class, {**old.settings, **settings}, os.urandom(16)).store
        other.driver, other._calls = other.store._driver, other.store._calls
        _drivers.append(other.driver)
        return other

    def has(self, name: str) -> bool:
        """Whether the driver declares this attribute or implements this method.

        An older driver may have a helper of its own under a newer method's name, which its arguments tell.
        """
        kind = type(self.driver)
        if name in _DECLARATIONS:
            return bool(getattr(self.driver, name))
        if not implements(kind, name):
            return False
        try:
            inspect.signature(getattr(kind, name)).bind(*inspect.signature(getattr(Driver, name)).parameters)
        except TypeError:
            return False
        return True

    def capabilities(self) -> Sequence[str]:
        """Its methods, and the declarations that are not the default."""
        declared = {name: getattr(self.driver, name) for name in _DECLARATIONS}
        changed = {name: value for name, value in declared.items() if value != getattr(Driver, name)}
        shown = {
            name: sorted(value) if isinstance(value, frozenset | set) else value for name, value in changed.items()
        }
        words = [name if value is True else f"{name}={value!r}" for name, value in shown.items()]
        return [*words, *filter(self.has, METHODS)]

    def require(self, *names: str) -> None:
        for name in names:
            if not self.has(name):
                pytest.skip(f"the driver has no {name}")

    def require_writable(self) -> None:
        if not self.writable:
            pytest.skip("the driver is read-only")

    @contextmanager
    def without_fast_paths(self) -> Iterator[None]:
        """Make the core use its defaults."""
        before, self.store.capabilities = self.store.capabilities, self.store.capabilities & {"create"}
        try:
            yield
        finally:
            self.store.capabilities = before

    def open(self, name: str, mode: str, **options: Any) -> IO[Any]:
        return self.fs.open(self.url(name), mode, **options)

    def put(self, name: str, data: bytes = b"") -> None:
        """Make or replace a file, with the parents that it needs."""
        if self._put is not None:
            self._put(self.url(name), data)
            self.store.invalidate(self.path(name))
            return
        if not self.is_object_store and "/" in name:
            self.fs.makedirs(self.url(name.rpartition("/")[0]), exist_ok=True)
        self.fs.write_bytes(self.url(name), data, atomic=True)

    def plant(self, tree: Tree) -> None:
        for name, data in tree.items():
            if name.endswith("/"):
                self.require_writable()
                self.fs.makedirs(self.url(name), exist_ok=True)
            else:
                self.put(name, data)

    # The driver's own methods. Its errors are translated and an outage is retried; nothing else is done for it.

    def call(self, method: Callable[..., _T], *args: Any) -> _T:
        return self._calls.retry(Call(self.at.path, partial(method, *args)))

    def once(self, method: Callable[..., _T], *args: Any) -> _T:
        return self._calls.once(Call(self.at.path, partial(method, *args)))

    def direct(self, call: Callable[[], _T]) -> _T:
        """One try on this thread, which the core neither counts nor learns from."""
        return self._calls.direct(self.at.path, call)

    def close(self, download: Download) -> None:
        if download.close is not None:
            self._calls.direct(None, download.close)

    def fast_path(self, operation: str, *args: Any) -> Any:
        """An optional method's result, or NotImplemented if the driver leaves this call to the core."""
        try:
            return self.call(getattr(self.driver, operation), *args) if self.has(operation) else NotImplemented
        except UnimplementedError:
            return NotImplemented

    def stat(self, name: str) -> Stat:
        return self._calls.errors.checked(self.call(self.driver.stat, self.path(name)), self.path(name))

    def in_full(self, entry: Stat) -> Stat:
        """A listed file, with what an `abridged` listing left out."""
        return self.call(self.driver.stat_version, entry.path, entry.version) if entry.abridged else entry

    def read(self, name: str, start: int = 0, stop: int = 1 << 30, version: str | None = None) -> tuple[Stat, bytes]:
        def attempt() -> tuple[Stat, bytes]:
            download = self.driver.read(self.path(name), ReadOptions(start=start, stop=stop, version=version))
            try:
                return download.stat, b"".join(map(bytes, download.body))
            finally:
                self.close(download)

        return self.call(attempt)

    def content(self, name: str) -> bytes | None:
        try:
            return self.read(name)[1]
        except NotFoundError:
            return None

    def list(self, prefix: str, **hints: Any) -> tuple[Stat, ...]:
        return self.call(lambda: tuple(self.driver.list(self.path(prefix), ListOptions(**hints))))

    def pages(self, prefix: str, options: RangeOptions) -> Sequence[Sequence[Stat]] | None:
        """All that `list_range` gives, or None if the driver leaves this listing to the core."""
        pages, tokens = [], set()
        while (page := self.fast_path("list_range", self.path(prefix), options)) is not NotImplemented:
            pages.append(page.entries)
            if page.token is None:
                return pages
            check(page.token not in tokens, "a token that is new, or None", page.token)
            tokens.add(page.token)
            options = replace(options, token=page.token)
        return None

    def begin(self, name: str, data: bytes, *, chunk: int = 0, **options: Any) -> Upload:
        """An upload that has been given `data`, in the pieces that the core would give it."""
        upload = self.call(self.driver.create, self.path(name), CreateOptions(**options))
        step = max(len(data), 1) if "size" in options else chunk or self.chunk
        with self.aborting(upload):
            for start in range(0, len(data), step):
                self.once(upload.write, data[start : start + step])
        return upload

    def commit(self, upload: Upload) -> Stat:
        with self.aborting(upload):
            return self.once(upload.commit)

    def write(self, name: str, data: bytes, **options: Any) -> Stat:
        return self.commit(self.begin(name, data, size=len(data), **options))

    def delete(self, name: str, if_version: str | None = None) -> None:
        self.call(self.driver.delete, self.path(name), DeleteOptions(if_version=if_version))

    def tree(self, prefix: str = "") -> Tree:
        """All that the store holds under the root."""
        entries, start = self.list(prefix), len(self.at.prefix)
        found = {prefix: b""} if not (self.is_object_store and entries) else {}
        for entry in entries:
            name = entry.path[start:]
            check(name.startswith(prefix), f"an entry of {self.path(prefix)!r}", entry.path)
            if entry.is_dir:
                found.update(self.tree(f"{name}/"))
            else:
                found[name] = b"" if name == prefix else self.read(name)[1]
        found.pop("", None)
        return found

    def files(self) -> Tree:
        return {name: data for name, data in self.tree().items() if not name.endswith("/")}

    @contextmanager
    def aborting(self, upload: Upload) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.once(upload.abort)
            raise
