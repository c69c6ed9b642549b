"""`get`, `put`, `copy` and `mv`: fsspec's rules for where each file goes, carried out in parallel."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.utils import isfilelike, other_paths

from tffs._base import process
from tffs._base.settings import MIB
from tffs._base.uri import PathArg
from tffs._files.paths import strictly_inside
from tffs._files.writer import Writer
from tffs.errors import InvalidArgumentError, IsDirectoryError, NotEmptyError, NotFoundError
from tffs.fsspec._base import Info, is_directory
from tffs.fsspec._content import FILES_AHEAD, Content, write_mode
from tffs.fsspec._listing import Links, Paths, as_list, is_single
from tffs.plugin import CreateOptions

_PIECE = MIB
_LARGE = 2 * MIB
_LARGE_AHEAD = 6  # each may hold two chunks of an upload


class _Pair(NamedTuple):
    source: str
    target: str
    info: Info | None  # None if no listing has shown the source


class Transfers(Content):
    @staticmethod
    def _disk() -> Transfers:
        raise NotImplementedError

    def get_file(
        self, rpath: PathArg, lpath: Any = None, callback: Any = DEFAULT_CALLBACK, outfile: Any = None, **options: Any
    ) -> None:
        """The local file appears whole or not at all."""
        disk, outfile = self._disk(), lpath if outfile is None and isfilelike(lpath) else outfile
        try:
            source = self.open(rpath, "rb", **options)
        except IsDirectoryError:
            if outfile is not None:
                raise
            disk.makedirs(lpath, exist_ok=True)
            return
        with source:
            if outfile is not None:
                _pour(source, outfile.write, callback)
                return
            disk._make_parent(lpath)
            with Writer(disk._at(lpath), CreateOptions(durable=False)) as target:
                _pour(source, lambda data: target.write(memoryview(data)), callback)

    def put_file(
        self, lpath: PathArg, rpath: PathArg, callback: Any = DEFAULT_CALLBACK, mode: str = "overwrite", **options: Any
    ) -> None:
        disk = self._disk()
        if disk.isdir(lpath):
            self.makedirs(rpath, exist_ok=True)
            return
        with disk._core.open(disk._url(lpath), "rb") as source:
            self._make_parent(rpath)
            with self.open(rpath, write_mode(mode), **options) as target:
                _pour(source, target.write, callback)

    def cp_file(self, path1: PathArg, path2: PathArg, **options: Any) -> None:
        self._make_parent(path2)
        try:
            self._core.copy(self._url(path1), self._url(path2))
        except IsDirectoryError:
            if self.isfile(path1):
                raise
            self.makedirs(path2, exist_ok=True)

    def mv_file(self, path1: PathArg, path2: PathArg, **options: Any) -> None:
        self._make_parent(path2)
        self._core.rename(self._url(path1), self._url(path2))

    def get(
        self,
        rpath: Paths,
        lpath: Paths,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        **options: Any,
    ) -> None:
        disk = self._disk()
        files = disk._make_directories(self._plan(rpath, disk, lpath, recursive, maxdepth))
        callback.set_size(len(files))
        _run(self.get_file, files, FILES_AHEAD, callback, options)

    def put(
        self,
        lpath: Paths,
        rpath: Paths,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        **options: Any,
    ) -> None:
        disk = self._disk()
        files = self._make_directories(disk._plan(lpath, self, rpath, recursive, maxdepth))
        by_size: dict[int, list[_Pair]] = {FILES_AHEAD: [], _LARGE_AHEAD: []}
        for pair in files:
            by_size[_LARGE_AHEAD if (pair.info or disk.info(pair.source))["size"] > _LARGE else FILES_AHEAD].append(
                pair
            )
        callback.set_size(len(files))
        for ahead, pairs in by_size.items():
            _run(self.put_file, pairs, ahead, callback, options)

    def copy(
        self,
        path1: Paths,
        path2: Paths,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        **options: Any,
    ) -> None:
        """`on_error="ignore"` passes over a source that is missing, and nothing else."""

        def copy_file(source: str, target: str, **_: Any) -> None:
            try:
                self.cp_file(source, target)
            except NotFoundError:
                if on_error != "ignore" or self.exists(source):
                    raise

        files = self._make_directories(self._plan(path1, self, path2, recursive, maxdepth))
        _run(copy_file, files, FILES_AHEAD, DEFAULT_CALLBACK, {})

    def mv(
        self, path1: Paths, path2: Paths, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> None:
        if is_single(path1) and is_single(path2):
            source, target = (self._spelled(as_list(path)[0]) for path in (path1, path2))
            if source.rstrip("/") == target.rstrip("/") and self.exists(source):
                return
            if not recursive and not self._is_pattern(source) and is_directory(self.info(source)):
                raise IsDirectoryError("it is a directory; pass recursive=True to move it", self._url(source))
        pairs = self._plan(path1, self, path2, recursive, maxdepth, links="none")
        if (
            is_single(path1)
            and pairs
            and is_directory(pairs[0].info)
            and pairs[0].source == self._strip_protocol(path1)
        ):
            self.mv_file(f"{pairs[0].source}/", pairs[0].target)  # the whole tree, markers too
            return
        _refuse_nesting(self, pairs)
        _run(self.mv_file, self._make_directories(pairs), FILES_AHEAD, DEFAULT_CALLBACK, {})
        for pair in reversed(pairs):
            if is_directory(pair.info):
                with suppress(NotEmptyError):
                    self.rmdir(pair.source)

    def _make_parent(self, path: PathArg) -> None:
        if parent := self._parent(path):
            self.makedirs(parent, exist_ok=True)

    def _make_directories(self, pairs: list[_Pair]) -> list[_Pair]:
        """Return the files."""
        for pair in pairs:
            if is_directory(pair.info):
                self.makedirs(pair.target, exist_ok=True)
        return [pair for pair in pairs if not is_directory(pair.info)]

    def _plan(
        self,
        source: Paths,
        other: Transfers,
        target: Paths,
        recursive: bool,
        maxdepth: int | None,
        *,
        links: Links = "all",
    ) -> list[_Pair]:
        """What goes where. Whatever is wrong with that is raised here, before anything is written."""
        single = is_single(source)
        sources, targets = [self._spelled(path) for path in as_list(source)], list(map(other._spelled, as_list(target)))
        if single or is_single(target):
            found = self._expand(sources, recursive, maxdepth, links)
            if single and (not recursive or maxdepth is not None):
                found = {name: info for name in found if not is_directory(info := found[name] or self.info(name))}
            listed = sorted(found.items())
        else:
            listed = [(name, None) for name in sources]
        if listed and is_single(target):
            root = targets[0]
            if not single or self._is_pattern(sources[0]):
                into = len(listed) == 1
            else:
                into = not sources[0].endswith("/") and (root.endswith("/") or other.isdir(root))
            # With a slash before each name, one at the top of a store has a parent like any other.
            targets = other_paths([f"/{name.rstrip('/')}" for name, _ in listed], root, into, flatten=not single)
            for (name, _), path in zip(listed, targets, strict=True):
                _require_inside(other, root, path, self._url(name))
        elif listed and len(listed) != len(targets):
            raise InvalidArgumentError(f"there are {len(listed)} sources and {len(targets)} targets; give one for each")
        pairs = [_Pair(name, path, info) for (name, info), path in zip(listed, targets, strict=False)]
        _refuse_clashes(other, [pair for pair in pairs if not is_directory(pair.info)], same_store=other is self)
        return pairs


def _require_inside(fs: Transfers, root: str, path: str, url: str) -> None:
    try:
        strictly_inside(fs._at(root), path[len(root.rstrip("/")) + 1 :])
    except InvalidArgumentError as error:
        error.filename = url
        raise


def _refuse_clashes(fs: Transfers, files: list[_Pair], *, same_store: bool) -> None:
    """In parallel, which of two writes to one name wins, or whether a source is read before it is replaced, is luck."""
    uses = Counter(target for _, target in {pair[:2] for pair in files})
    sources = {pair.source for pair in files} if same_store else set()
    for source, target, _ in files:
        if uses[target] > 1 or (target != source and target in sources):
            raise _clash(source, fs._url(target))


def _refuse_nesting(fs: Transfers, pairs: list[_Pair]) -> None:
    """A source that no listing has shown may be a directory, which moves whole: nothing else may land in it."""
    unlisted = {name.rstrip("/"): pair.source for pair in pairs if pair.info is None for name in pair[:2]}
    for source, target, _ in pairs:
        above = f"{target.rstrip('/')}/"
        while above := above.rpartition("/")[0]:
            if unlisted.get(above, source) != source and fs.isdir(unlisted[above]):
                raise _clash(source, fs._url(target))


def _clash(source: str, url: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{source!r} would replace another file of the same call here; do it in two calls", url)


def _run(call: Callable[..., None], files: list[_Pair], ahead: int, callback: Any, options: dict[str, Any]) -> None:
    def one(pair: _Pair) -> None:
        with callback.branched(pair.source, pair.target) as child:
            call(pair.source, pair.target, callback=child, **options)

    for _ in process.current().pool.map(one, files, ahead) if len(files) > 1 else map(one, files):
        callback.relative_update(1)


def _pour(source: IO[bytes], write: Callable[[bytes], object], callback: Any) -> None:
    if callback is not DEFAULT_CALLBACK:  # for a gzip-encoded object, the size costs a pass over it
        callback.set_size(getattr(source, "size", None) if hasattr(source, "fs") else os.fstat(source.fileno()).st_size)
    while data := source.read(_PIECE):
        write(data)
        callback.relative_update(len(data))
