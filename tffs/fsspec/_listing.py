"""Listing, finding and matching. A directory that cannot be listed raises, where fsspec would leave it out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from glob import has_magic
from typing import Any, Literal

from tffs._base import uri
from tffs._base.uri import PathArg
from tffs._files import directories
from tffs._files.paths import is_link
from tffs._mounts import Location
from tffs._trees import walking
from tffs._trees.listings import Listing
from tffs.errors import InvalidArgumentError, NotDirectoryError, NotFoundError
from tffs.fsspec._base import Base, Info, describe, directory, is_directory

Paths = PathArg | Iterable[PathArg]
# Which links to directories are entered: all, those that were named or matched, or none, as by `rm` and `mv`.
Links = Literal["all", "named", "none"]


class Searching(Base):
    def ls(self, path: PathArg, detail: bool = False, *, prefix: str = "", **kwargs: Any) -> list[Any]:
        at = self._at(path)
        try:
            stats = [stat for stat in directories.children(at) if stat.path.startswith(at.prefix + prefix)]
        except NotDirectoryError:
            stats = [directories.stat(at)]
        stats.sort(key=lambda stat: stat.path)
        return [describe(stat) for stat in stats] if detail else list(dict.fromkeys(stat.path for stat in stats))

    def walk(
        self,
        path: PathArg,
        maxdepth: int | None = None,
        topdown: bool = True,
        on_error: str | Callable[[OSError], object] = "omit",
        *,
        detail: bool = False,
        **kwargs: Any,
    ) -> Iterator[tuple[str, Any, Any]]:
        """As fsspec's, except that "omit" passes over nothing but a top that is missing."""
        _check_depth(maxdepth)

        def present(_: Location, listing: Listing) -> tuple[str, Any, Any]:
            start = len(listing.prefix)
            dirs, files = (
                {stat.path[start:]: describe(stat) for stat in stats if stat.path[start:]}
                for stats in (listing.dirs, listing.files)
            )
            top = listing.prefix[:-1] or listing.prefix
            return (top, dirs, files) if detail else (top, list(dirs), list(files))

        onerror = on_error if callable(on_error) else None
        with suppress(*(NotFoundError, NotDirectoryError) if on_error == "omit" else ()):
            yield from walking.walk(
                self._at(path), present, topdown=topdown, follow_links=False, onerror=onerror, max_depth=maxdepth
            )

    def find(
        self,
        path: PathArg,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        *,
        prefix: str = "",
        follow_links: bool = False,
        **kwargs: Any,
    ) -> Any:
        at = self._at(path)
        _check_depth(maxdepth)
        try:
            stats = list(walking.entries(at, follow_links=follow_links, max_depth=maxdepth))
        except NotDirectoryError:
            stats = [directories.stat(at)] if directories.isfile(at) else []
        except NotFoundError:
            if at.store.is_object_store:
                directories.has_directory(at.store, at.prefix)  # raises if it is the bucket that is missing
            stats = []
        found: dict[str, Info] = {}
        for stat in stats:
            if prefix and not stat.path.startswith(at.prefix + prefix):
                continue
            info = describe(stat)
            if not is_directory(info):
                found[stat.path] = info
            if withdirs:
                _add_directories(found, at.prefix, uri.as_directory(stat.path) if stat.is_dir else stat.path)
        return dict(sorted(found.items())) if detail else sorted(found)

    def glob(self, path: PathArg, maxdepth: int | None = None, **kwargs: Any) -> Any:
        at = self._at(path)
        if kwargs or maxdepth is not None or "**" in at.path:
            return super().glob(at.path, maxdepth, **kwargs)
        # Without `**` the two dialects agree, and tffs lists only what can match.
        return sorted({self._strip_protocol(url) for url in self._core.glob(at.url)}) if at.path else []

    def du(
        self, path: PathArg, total: bool = True, maxdepth: int | None = None, withdirs: bool = False, **kwargs: Any
    ) -> Any:
        found = self.find(path, maxdepth, withdirs, detail=True)
        sizes = {name: info.get("stored_size", 0) for name, info in found.items()}
        return sum(sizes.values()) if total else sizes

    def sizes(self, paths: Iterable[PathArg], **kwargs: Any) -> list[int | None]:
        return list(self._at("").store.map(self.size, paths, walking.LISTINGS_AHEAD))

    def _is_pattern(self, path: str) -> bool:
        """`a[1].txt` is a name if something has it. As a pattern it would miss that file, and match another."""
        return has_magic(path) and ("*" in path or not self.exists(path))

    def _expand(self, paths: Paths, recursive: bool, maxdepth: int | None, links: Links) -> dict[str, Info | None]:
        """fsspec's `expand_path` with what the listings told of each name, so that nothing needs to be asked again."""
        _check_depth(maxdepth)
        follow_links = links == "all"

        def expand(path: str) -> dict[str, Info | None]:
            found: dict[str, Info | None]
            if not self._is_pattern(path):
                found = below(path, maxdepth) if recursive and not is_bare_link(path) else {}
                return found or {path: None}
            found = with_bare_links(self.glob(path, maxdepth, detail=True, follow_links=follow_links))
            if recursive and maxdepth != 1:
                matched = [name for name in found if is_directory(found[name])]
                tops = [f"{name}/" for name in (topmost(matched) if maxdepth is None else matched)]
                deeper = None if maxdepth is None else maxdepth - 1
                for more in store.map(lambda top: below(top, deeper), tops, walking.LISTINGS_AHEAD):
                    found |= more
            return found

        def below(top: str, depth: int | None) -> dict[str, Info | None]:
            return with_bare_links(self.find(top, depth, withdirs=True, detail=True, follow_links=follow_links))

        def is_bare_link(path: str) -> bool:
            return links == "none" and is_link(self._at(path))

        def with_bare_links(found: dict[str, Info]) -> dict[str, Info | None]:
            return {name: None if is_directory(info) and is_bare_link(name) else info for name, info in found.items()}

        store, spelled = self._at("").store, [self._spelled(path) for path in as_list(paths)]
        parallel = len(spelled) > 1 and (recursive or any(map(has_magic, spelled)))
        parts = store.map(expand, spelled, walking.LISTINGS_AHEAD) if parallel else map(expand, spelled)
        found = {name: info for part in parts for name, info in part.items()}
        if spelled and not found:
            raise NotFoundError("nothing matches this pattern", self._url(spelled[0]))
        return found


def is_single(paths: Paths) -> bool:
    return not isinstance(paths, Iterable) or isinstance(paths, str) or hasattr(paths, "__fspath__")


def as_list(paths: Any) -> list[PathArg]:
    return [paths] if is_single(paths) else list(paths)


def topmost(directories: Iterable[str]) -> Iterator[str]:
    """Those that are not inside one of the others."""
    last = None
    for prefix in sorted(f"{name}/" for name in directories):
        if last is None or not prefix.startswith(last):
            last = prefix
            yield prefix[:-1]


def _check_depth(maxdepth: int | None) -> None:
    if maxdepth is not None and maxdepth < 1:
        raise InvalidArgumentError(f"maxdepth is {maxdepth}; it must be at least 1")


def _add_directories(found: dict[str, Info], top: str, path: str) -> None:
    """Add each directory from `top` down to `path`. A file of the same name goes first."""
    while (end := path.rfind("/")) >= max(1, len(top) - 1):
        path = path[:end]
        if not path.endswith("/"):
            if is_directory(found.get(path)):
                return
            found.setdefault(path, directory(path))
