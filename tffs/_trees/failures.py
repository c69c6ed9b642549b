"""What went wrong in a call on many files, told as one error that says what is left."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeVar

from tffs.errors import (
    FileChangedError,
    NotFoundError,
    OpError,
    OutcomeUnknownError,
    UnauthenticatedError,
    UnavailableError,
)

_T = TypeVar("_T")

NAMED = 3  # the most paths that a message names


class Failures:
    def __init__(self) -> None:
        self.errors: dict[str, OpError] = {}
        self._hopeless = False
        self._stopped = False

    def add(self, error: OpError, url: str | None = None) -> None:
        self.errors[url or error.filename] = error
        # Each of these has used up the retry deadline or would meet every other file too.
        cause: BaseException | None = error
        while isinstance(cause, OutcomeUnknownError):
            cause = cause.__cause__
        self._hopeless |= isinstance(cause, UnavailableError | UnauthenticatedError)

    def until_hopeless(self, items: Iterable[_T]) -> Iterator[_T]:
        for item in items:
            if self._hopeless:
                self._stopped = True
                return
            yield item

    def check(self, outcome: str, url: str) -> None:
        """Raise the first failure's kind of error, such as "3 paths were not deleted: ...", with all in `failures`."""
        if not self.errors:
            return
        first, count = next(iter(self.errors.values())), len(self.errors)
        shown = "; ".join(f"{path!r}: {error.message}" for path, error in list(self.errors.items())[:NAMED])
        message = f"{count} {'path was' if count == 1 else 'paths were'} not {outcome}: {shown}"
        if count > NAMED:
            message += f"; and {count - NAMED} more"
        message += ". The call stopped there, and left the rest untried" if self._stopped else ". The rest were"
        kind = FileChangedError if isinstance(first, NotFoundError) else type(first)  # `url` itself was found
        error = kind(f"{message}. Mend the cause and repeat the call", url)
        error.failures = self.errors
        if count > NAMED:  # a traceback shows a note; the command, which lists the paths itself, does not
            error.add_note("This error's `failures` maps each path to its own error.")
        raise error from first
