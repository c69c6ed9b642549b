"""The temporary files that an append or a composite upload makes, and has the store join."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial

from tffs._base.cancellation import shielded
from tffs._base.log import log
from tffs._base.pool import Task, after_grace, stop_and_join
from tffs._store.store import DELETE_BATCH, Store
from tffs.errors import InvalidArgumentError, OpError, OutcomeUnknownError, UnavailableError
from tffs.plugin import CreateOptions, Stat

_PART = ".tffs-part-"


class Part(Task[Stat]):
    """The making of one part.

    A request that is stopped may still be applied, and its part would then appear after it had been deleted. So a part
    that is under way gets a moment to arrive, whoever stops it.
    """

    __slots__ = ("path",)

    def __init__(self, path: str, make: Callable[[], Stat]) -> None:
        super().__init__(partial(_temporary, make))
        self.path = path

    def interrupt(self) -> None:
        after_grace(self, Task.interrupt)


def delete_parts(store: Store, parts: Sequence[Part]) -> None:
    shielded(partial(stop_and_join, parts))
    files = [Stat(path=part.path) if part.failed else part.result() for part in parts]
    for start in range(0, len(files), DELETE_BATCH):
        for path, error in shielded(partial(store.delete_many, files[start : start + DELETE_BATCH])).items():
            log.warning("could not delete the temporary part %r: %s", store.url(path), error.message)


def part_beside(store: Store, path: str) -> str:
    """In the file's directory, or if the name would be too long there, in the nearest above it where it is not."""
    name, end = f"{_PART}{os.urandom(12).hex()}", path.rfind("/")
    while (above := path.rfind("/", 0, max(0, end))) >= 0:
        try:
            store.check_name(path[: end + 1] + name)
        except InvalidArgumentError:
            end = above
        else:
            break
    return path[: end + 1] + name


def is_part(path: str) -> bool:
    return path.rpartition("/")[2].startswith(_PART)


def part_options(options: CreateOptions, like: Stat | None = None) -> CreateOptions:
    """A part holds the file's bytes, so it gets the file's key. A colder class would only bill it for months."""
    key = options.attributes.get("kms_key")
    return CreateOptions(like=like, attributes={} if key is None else {"kms_key": key})


def _temporary(make: Callable[[], Stat]) -> Stat:
    """Make a part. If its outcome is unknown, the target file is still unchanged."""
    try:
        return make()
    except OutcomeUnknownError as error:
        cause = error.__cause__ if isinstance(error.__cause__, OpError) else error
        raise UnavailableError(f"a temporary part failed, so the file is as it was: {cause.message}") from None
