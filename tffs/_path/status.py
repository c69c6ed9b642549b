"""What `Path.stat` and `Path.info` give."""

from __future__ import annotations

from stat import S_IFDIR, S_IFREG
from typing import Any

from tffs._api import default as _fs
from tffs._files import paths
from tffs.errors import NotDirectoryError
from tffs.plugin import Stat


class PathStat(Stat):
    """A `Stat` that also answers to the names of `os.stat_result`; for a local path, to all of them."""

    __slots__ = ()

    @property
    def st_size(self) -> int:
        return self.size

    @property
    def st_mtime(self) -> float:
        return self.mtime_ns / 10**9

    @property
    def st_mtime_ns(self) -> int:
        return self.mtime_ns

    @property
    def st_mode(self) -> int:
        """Only a local path has permission bits."""
        return int(self.native.st_mode) if self.native else S_IFDIR if self.is_dir else S_IFREG

    def __getattr__(self, name: str) -> Any:
        if name.startswith("st_") and self.native:
            return getattr(self.native, name)
        raise AttributeError(f"this stat has no {name!r}")


class PathInfo:
    """A path's type. Each question is put to the store once, or not at all if a listing has answered it."""

    __slots__ = ("_answers", "_url")

    def __init__(self, url: str, **answers: bool) -> None:
        self._url, self._answers = url, answers

    def __repr__(self) -> str:
        return f"<tffs.Path.info of {self._url!r}>"

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return (not follow_symlinks and self.is_symlink()) or self._ask("exists")

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return (follow_symlinks or not self.is_symlink()) and self._ask("isdir")

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return (follow_symlinks or not self.is_symlink()) and self._ask("isfile")

    def is_symlink(self) -> bool:
        return self._ask("islink")

    def _ask(self, question: str) -> bool:
        if question not in self._answers:
            self._answers[question] = (_islink if question == "islink" else getattr(_fs, question))(self._url)
        return self._answers[question]


def _islink(url: str) -> bool:
    try:
        return paths.is_link(_fs._locate(url))
    except NotDirectoryError:
        return False
