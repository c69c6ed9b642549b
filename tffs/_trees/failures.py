"""The failures of a call on many files, raised as one error that says what is left to do."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tffs._mounts import Location
from tffs.errors import (
    FileChangedError,
    NotFoundError,
    OpError,
    OutcomeUnknownError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)

_T = TypeVar("_T")

NAMED = 3  # the most paths that a message names


class Failures:
    """Errors by URL. After a fatal one, which every other file would meet too, no more files are begun."""

    def __init__(self, *, dry_run: bool = False) -> None:
        self._dry_run = dry_run
        self.errors: dict[str, OpError] = {}
        self._fatal = False
        self._stopped = False

    def add(self, error: OpError, url: str | None = None, *, fatal: bool = False) -> None:
        self.errors[url or error.filename] = error
        self._fatal |= fatal or _is_fatal(error)

    def collector(self, top: Location) -> Callable[[OpError], None]:
        """An `onerror` for a walk. An error in listing `top` itself is raised, since the call cannot start."""

        def collect(error: OpError) -> None:
            if error.filename in (top.url, top.store.url(top.path), top.store.url(top.prefix)):
                raise error
            self.add(error)

        return collect

    def until_fatal(self, items: Iterable[_T]) -> Iterator[_T]:
        for item in items:
            if self._fatal:
                self._stopped = True
                return
            yield item

    def check(self, outcome: str, url: str, *, rest: bool = True) -> None:
        """Raise for the tree at `url`, if anything failed: "3 paths were not deleted: ...", with all in `failures`.

        The error has the first failure's class, but FileChangedError for NotFoundError, since the tree itself exists.
        Without `rest`, it does not say that the other paths were dealt with.
        """
        if (first := next(iter(self.errors.values()), None)) is not None:
            kind = FileChangedError if isinstance(first, NotFoundError) else type(first)
            raise self._summary(kind, outcome, url, rest=rest) from first

    def check_named(self, outcome: str, url: str, count: int) -> None:
        """As `check`, for `count` paths that the caller named. These can be missing, and one raises its own error."""
        for path, first in self.errors.items():
            if count > 1:
                raise self._summary(type(first), outcome, url) from first
            first.filename = first.filename or path
            raise first

    def _summary(self, kind: type[OpError], outcome: str, url: str, *, rest: bool = True) -> OpError:
        count = len(self.errors)
        shown = "; ".join(f"{path!r}: {error.message}" for path, error in list(self.errors.items())[:NAMED])
        verb = "would not be" if self._dry_run else "was not" if count == 1 else "were not"
        message = f"{count} {'path' if count == 1 else 'paths'} {verb} {outcome}: {shown}"
        if count > NAMED:
            message += f"; and {count - NAMED} more"
        if self._stopped:
            message += ". The call stopped there, and left the rest untried"
        elif rest and not self._dry_run:
            message += ". The rest were"
        error = kind(f"{message}. Fix the cause and repeat the call", url)
        error.failures = self.errors
        if count > NAMED:  # a traceback shows a note; the command, which lists the paths itself, does not
            error.add_note("This error's `failures` maps each path to its own error.")
        return error


def _is_fatal(error: BaseException | None) -> bool:
    """An outage that has used up the retry deadline, a login that fails, or a full disk."""
    while isinstance(error, OutcomeUnknownError):
        error = error.__cause__
    if isinstance(error, ResourceExhaustedError):
        return error.errno != errno.EFBIG  # a smaller file may still fit
    return isinstance(error, UnavailableError | UnauthenticatedError)
