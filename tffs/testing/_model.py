"""The same operations twice: on a dict, which says what is right, and on the store."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterator

from tffs.errors import (
    AlreadyExistsError,
    InvalidArgumentError,
    IsDirectoryError,
    NotDirectoryError,
    NotEmptyError,
    NotFoundError,
    OpError,
    UnimplementedError,
)
from tffs.testing._kit import Kit, Tree


def ancestors(name: str) -> Iterator[str]:
    """From the outermost inwards, without final slashes."""
    return (name[:end] for end, letter in enumerate(name) if letter == "/")


class Model:
    """What a store of this kind holds after each operation. An operation that raises has changed nothing."""

    def __init__(self, kit: Kit, tree: Tree) -> None:
        self.tree = dict(tree)
        self._kit = kit

    def isfile(self, name: str) -> bool:
        return name in self.tree

    def isdir(self, name: str) -> bool:
        return bool(self.under(name))

    def exists(self, name: str) -> bool:
        return self.isfile(name) or self.isdir(name)

    def under(self, name: str) -> Tree:
        """A directory's content, by the rest of each name from the slash on."""
        return {key[len(name) :]: data for key, data in self.tree.items() if key.startswith(f"{name}/")}

    def stat(self, name: str) -> int | None:
        return None if self.isdir(name) and not self.isfile(name) else len(self.read(name))

    def read(self, name: str) -> bytes:
        if not self.isfile(name):
            self._refuse(name, IsDirectoryError if self.isdir(name) else NotFoundError)
        return self.tree[name]

    def read_range(self, name: str, start: int, stop: int) -> bytes:
        return self.read(name)[start:stop]

    def mmap(self, name: str) -> bytes:
        if not self.read(name):
            self._refuse(name, InvalidArgumentError)
        return self.read(name)

    def listdir(self, name: str) -> list[str]:
        if not self.isdir(name):
            self._refuse(name, NotDirectoryError if self.isfile(name) else NotFoundError)
        return sorted({rest.split("/")[1] for rest in self.under(name)} - {""})

    def walk(self, name: str) -> list[str]:
        self.listdir(name)
        return sorted(name + rest for rest in self.under(name) if not rest.endswith("/"))

    def write(self, name: str, data: bytes) -> None:
        self._check_parents(name)
        if not self._kit.is_object_store and self.isdir(name):
            self._refuse(name, IsDirectoryError)
        self.tree[name] = data

    write_atomically = write

    def create(self, name: str, data: bytes) -> None:
        if not self._kit.can_create:
            raise UnimplementedError(name)
        if self.isfile(name) or (self.isdir(name) and not self._kit.is_object_store):
            self._refuse(name, AlreadyExistsError)
        self.write(name, data)

    def append(self, name: str, data: bytes) -> None:
        if not self._kit.can_append:
            raise UnimplementedError(name)
        self.write(name, self.tree.get(name, b"") + data)

    def abort(self, name: str, data: bytes) -> None:
        """Nothing changes."""

    def mkdir(self, name: str) -> None:
        self._check_parents(name)
        if self.exists(name):
            self._refuse(name, AlreadyExistsError)
        self.tree[f"{name}/"] = b""

    def makedirs(self, name: str) -> None:
        if not self.isdir(name):
            for parent in () if self._kit.is_object_store else ancestors(name):
                if not self.exists(parent):
                    self.mkdir(parent)
            self.mkdir(name)

    def remove(self, name: str) -> None:
        self.read(name)
        del self.tree[name]

    def rmdir(self, name: str) -> None:
        if self.listdir(name):
            self._refuse(name, NotEmptyError)
        del self.tree[f"{name}/"]

    def rmtree(self, name: str) -> None:
        self.listdir(name)
        for rest in self.under(name):
            del self.tree[name + rest]

    def copy(self, source: str, target: str) -> None:
        self.write(target, self.read(source))

    def rename(self, source: str, target: str) -> None:
        if self.stat(source) is not None:
            self.copy(source, target)
            if source != target:
                del self.tree[source]
        elif target.startswith(f"{source}/"):
            raise InvalidArgumentError(source)
        else:
            self._check_parents(target)
            if not self._kit.is_object_store and self.isfile(target):
                self._refuse(target, NotDirectoryError)
            moved = self.under(source)
            self.rmtree(source)
            self.tree.update({target + rest: data for rest, data in moved.items()})

    def _check_parents(self, name: str) -> None:
        for parent in () if self._kit.is_object_store else ancestors(name):
            if not self.isdir(parent):
                raise (NotDirectoryError if self.isfile(parent) else NotFoundError)(name)

    def _refuse(self, name: str, error: Callable[[str], OpError]) -> None:
        self._check_parents(name)
        raise error(name)


class _Abandoned(Exception):
    """What a program raises in the middle of a write."""


class Calls:
    """The model's operations, made through the core."""

    def __init__(self, kit: Kit) -> None:
        self._kit, self._fs, self._url = kit, kit.fs, kit.url

    def __getattr__(self, operation: str) -> Callable[..., object]:
        """Those that take only paths, and have the name and the result that they have in `tffs`."""
        return lambda *names: getattr(self._fs, operation)(*map(self._url, names))

    def stat(self, name: str) -> int | None:
        """The size, or None for a directory."""
        stat = self._fs.stat(self._url(name))
        return None if stat.is_dir else stat.size

    def read(self, name: str) -> bytes:
        return self._fs.read_bytes(self._url(name))

    def read_range(self, name: str, start: int, stop: int) -> bytes:
        with self._fs.open(self._url(name), "rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def mmap(self, name: str) -> bytes:
        with self._fs.mmap(self._url(name)) as view:
            assert view.readonly
            return bytes(view)

    def walk(self, name: str) -> list[str]:
        start = len(self._kit.path(""))
        found = self._fs.walk(self._url(name))
        return sorted(f"{self._fs._locate(top).path[start:]}/{file}" for top, _, files in found for file in files)

    def glob(self, pattern: str) -> list[str]:
        found = self._fs.glob(self._kit.at.to(glob.escape(self._kit.path("")) + pattern).url)
        return [url.removeprefix(self._url("")) for url in found]

    def write(self, name: str, data: bytes) -> None:
        self._write(name, "wb", data)

    def write_atomically(self, name: str, data: bytes) -> None:
        self._fs.write_bytes(self._url(name), data, atomic=True)

    def create(self, name: str, data: bytes) -> None:
        try:
            self._write(name, "xb", data)
        except IsDirectoryError as error:  # as true of a directory as that it exists
            raise AlreadyExistsError(error.message, error.filename) from error

    def append(self, name: str, data: bytes) -> None:
        self._write(name, "ab", data)

    def abort(self, name: str, data: bytes) -> None:
        try:
            with self._kit.open(name, "wb", atomic=True) as file:
                file.write(data)
                file.flush()
                raise _Abandoned
        except (_Abandoned, NotFoundError, NotDirectoryError, IsDirectoryError):  # a driver may refuse this early
            pass

    def makedirs(self, name: str) -> None:
        self._fs.makedirs(self._url(name), exist_ok=True)

    def _write(self, name: str, mode: str, data: bytes) -> None:
        with self._kit.open(name, mode) as file:
            file.write(data)
