"""A directory as a mapping."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from fsspec.mapping import FSMap

from tffs._trees.removal import remove_many
from tffs.fsspec._removing import refuse_working_directory
from tffs.plugin import Stat


class Mapper(FSMap):  # type: ignore[misc]
    """fsspec's own takes a key for a pattern, a failed delete for a missing key, and a failed `clear` for done."""

    def __getitem__(self, key: str) -> Any:
        try:
            return self.fs.cat_file(self._key_to_str(key))
        except self.missing_exceptions as error:
            raise KeyError(key) from error

    def __delitem__(self, key: str) -> None:
        try:
            self.fs.rm_file(self._key_to_str(key))
        except self.missing_exceptions as error:
            raise KeyError(key) from error

    def delitems(self, keys: Iterable[str]) -> None:
        remove_many(self.fs._at(self.root), [Stat(path=self._key_to_str(key)) for key in keys])

    def clear(self) -> None:
        refuse_working_directory(self.fs._at(self.root))
        with suppress(FileNotFoundError):
            self.fs._core.rmtree(self.fs._url(self.root))

    def __reduce__(self) -> tuple[Any, ...]:
        return Mapper, (self.root, self.fs, False, False, self.missing_exceptions)
