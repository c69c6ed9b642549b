"""The members of `pathlib.Path` that are about local disk. Elsewhere a question gives False, and a request raises."""

from __future__ import annotations

import os
import pathlib
from typing import Self

from tffs._base.uri import PathArg
from tffs._path.lexical import Lexical
from tffs.errors import UnimplementedError


class LocalMembers(Lexical):
    __slots__ = ()

    @classmethod
    def cwd(cls) -> Self:
        return cls(os.getcwd())

    @classmethod
    def home(cls) -> Self:
        return cls(pathlib.Path.home())

    def absolute(self) -> Self:
        return self.with_segments(pathlib.Path(self).absolute()) if self._local else self

    def expanduser(self) -> Self:
        return self.with_segments(os.path.expanduser(self)) if self._local else self

    def is_mount(self) -> bool:
        return self._local and os.path.ismount(self)

    def is_junction(self) -> bool:
        return self._local and hasattr(os.path, "isjunction") and os.path.isjunction(self)

    def is_block_device(self) -> bool:
        return self._local and pathlib.Path(self).is_block_device()

    def is_char_device(self) -> bool:
        return self._local and pathlib.Path(self).is_char_device()

    def is_fifo(self) -> bool:
        return self._local and pathlib.Path(self).is_fifo()

    def is_socket(self) -> bool:
        return self._local and pathlib.Path(self).is_socket()

    def readlink(self) -> Self:
        return self.with_segments(self._on_disk("links").readlink())

    def symlink_to(self, target: PathArg, target_is_directory: bool = False) -> None:
        self._on_disk("links").symlink_to(target, target_is_directory)

    def hardlink_to(self, target: PathArg) -> None:
        self._on_disk("links").hardlink_to(target)

    def chmod(self, mode: int, *, follow_symlinks: bool = True) -> None:
        self._on_disk("permission bits").chmod(mode, follow_symlinks=follow_symlinks)

    def lchmod(self, mode: int) -> None:
        self.chmod(mode, follow_symlinks=False)

    def owner(self, *, follow_symlinks: bool = True) -> str:
        found = self._on_disk("an owner").stat(follow_symlinks=follow_symlinks)
        import pwd  # not on Windows

        return pwd.getpwuid(found.st_uid).pw_name

    def group(self, *, follow_symlinks: bool = True) -> str:
        found = self._on_disk("a group").stat(follow_symlinks=follow_symlinks)
        import grp  # not on Windows

        return grp.getgrgid(found.st_gid).gr_name

    def _on_disk(self, needed: str) -> pathlib.Path:
        if not self._local:
            raise UnimplementedError(f"only a local path has {needed}", str(self))
        return pathlib.Path(self)
