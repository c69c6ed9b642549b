"""The calls of `Store` on a file's old versions, and on its attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tffs._store import commit, listing
from tffs._store.calls import Call, Calls
from tffs.errors import FileChangedError, NotFoundError
from tffs.plugin import CreateOptions, DeleteOptions, Driver, RangeOptions, Stat, UpdateOptions, VersionOptions


class VersionCalls:
    """The part of `Store` that needs `supports_versions` or `supported_attributes`, which the caller has checked."""

    _driver: Driver
    _calls: Calls
    _change: Callable[..., Any]
    stat_version: Callable[..., Stat]
    _new_key: Callable[..., str | None]
    _peek: Callable[..., Stat | None]
    _publish: Callable[..., Stat]

    def list_versions(self, path: str, *, soft_deleted: bool) -> Iterator[Stat]:
        begin = partial(self._driver.list_versions, path, VersionOptions(soft_deleted=soft_deleted))
        return listing.entries(self._calls, path, RangeOptions(recursive=True), begin, None)

    def named_version(self, path: str, version: str) -> Stat:
        """As `stat_version`, but it may come from the cache."""
        return self.stat_version(path, version)

    def delete_version(self, path: str, version: str) -> None:
        options = DeleteOptions(idempotency_key=self._new_key())

        def attempt() -> bool:
            self._driver.delete_version(path, version, options)
            return True

        def was_applied() -> bool | None:
            try:
                self._calls.once(Call(path, partial(self._driver.stat_version, path, version), "stat"))
            except (FileChangedError, NotFoundError):
                return True
            return None

        self._change(Call(path, attempt, "delete"), was_applied)

    def undelete(self, file: Stat, options: CreateOptions) -> Stat:
        """It cannot be given a token, so after a lost reply the result is known by its content and metadata."""
        attempt = partial(self._driver.undelete, file, replace(options, idempotency_key=self._new_key()))
        expected = CreateOptions(metadata=commit.without_token(file.metadata))
        return self._publish(Call(file.path, attempt, "write"), expected, file.size, file.crc32c)

    def update_attributes(self, file: Stat, options: UpdateOptions) -> Stat:
        attempt = partial(self._driver.update_attributes, file, replace(options, idempotency_key=self._new_key()))

        def find_result() -> Stat | None:
            now = self._peek(file.path)
            return (
                now if now is not None and now != file and now.version == file.version and _has(now, options) else None
            )

        return self._calls.errors.checked(self._change(Call(file.path, attempt), find_result), file.path)


def _has(stat: Stat, options: UpdateOptions) -> bool:
    return commit.has_attributes(stat, options.attributes) and _includes(stat.metadata, options.metadata)


def _includes(mapping: Mapping[str, str], wanted: Mapping[str, str | None]) -> bool:
    return all(mapping.get(key) == value for key, value in wanted.items())
