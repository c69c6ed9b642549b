"""The errors that tffs raises: TensorFlow's names, each also the built-in that a Python programmer would catch."""

from __future__ import annotations

import errno as _errno
import io as _io
from collections.abc import Mapping
from typing import Any, ClassVar, overload

__all__ = [
    "ABORTED",
    "ALREADY_EXISTS",
    "CANCELLED",
    "DATA_LOSS",
    "DEADLINE_EXCEEDED",
    "FAILED_PRECONDITION",
    "INTERNAL",
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "OK",
    "OUT_OF_RANGE",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "UNAUTHENTICATED",
    "UNAVAILABLE",
    "UNIMPLEMENTED",
    "UNKNOWN",
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "DataLossError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "FileChangedError",
    "InternalError",
    "InvalidArgumentError",
    "IsDirectoryError",
    "NotDirectoryError",
    "NotEmptyError",
    "NotFoundError",
    "OpError",
    "OutOfRangeError",
    "OutcomeUnknownError",
    "PermissionDeniedError",
    "PluginError",
    "ResourceExhaustedError",
    "ThrottledError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "UnreachableError",
]

# The values of `error_code`.
OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16


class OpError(OSError):
    """The base of them all. A driver leaves `path` out, and the core fills it in.

    Each class takes `(message, path=None)`, or TensorFlow's `(node_def, op, message)` and `error_code`.

    Attributes:
        message: the cause, and what to do next.
        filename: the full path.
        error_code: TensorFlow's status code.
        failures: after a call on many files, the error of each path that was not dealt with.
    """

    error_code: int = UNKNOWN
    node_def = op = None  # TensorFlow's, and None there too for a file's error
    _number: ClassVar[int] = _errno.EIO
    _final = False  # set once a retry loop has given up, so that no outer loop starts over

    @overload
    def __init__(self, message: str, path: str | None = None) -> None: ...
    @overload
    def __init__(self, node_def: object, op: object, message: str, error_code: int = ...) -> None: ...
    def __init__(self, *args: Any, **named: Any) -> None:
        as_tensorflow = len(args) > 2 or "op" in named or (len(args) == 2 and "message" in named)
        if as_tensorflow:
            self._set_as_tensorflow(*args, **named)
        else:
            self._set(*args, **named)

    def _set_as_tensorflow(self, node_def: object, op: object, message: str, error_code: object = None) -> None:
        self._set(str(message))
        if isinstance(error_code, int):  # TensorFlow's subclasses take a dict of payloads in this place
            self.error_code = error_code

    def _set(self, message: str, path: str | None = None) -> None:
        super().__init__(self._number, message)
        self.message = message
        self.filename = path
        self.failures: Mapping[str, OpError] = {}

    def __str__(self) -> str:
        return self.message if self.filename is None else f"{self.filename!r}: {self.message}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.message!r}, {self.filename!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self.filename), {**vars(self), "errno": self.errno}


class CancelledError(OpError):
    """The caller gave up on the call."""

    error_code, _number = CANCELLED, _errno.ECANCELED


class UnknownError(OpError):
    """A failure that fits no other class."""


class OutcomeUnknownError(UnknownError):
    """A change may or may not have been applied: its reply was lost, and the store cannot tell."""


class InvalidArgumentError(OpError, ValueError):
    """A path, an argument or a setting is wrong."""

    error_code, _number = INVALID_ARGUMENT, _errno.EINVAL


class DeadlineExceededError(OpError, TimeoutError):
    """A local operation timed out."""

    error_code, _number = DEADLINE_EXCEEDED, _errno.ETIMEDOUT


class NotFoundError(OpError, FileNotFoundError):
    """The store said that the path does not exist."""

    error_code, _number = NOT_FOUND, _errno.ENOENT


class AlreadyExistsError(OpError, FileExistsError):
    """The path exists, and the call needs it not to."""

    error_code, _number = ALREADY_EXISTS, _errno.EEXIST


class PermissionDeniedError(OpError, PermissionError):
    """The caller is known, and may not do this."""

    error_code, _number = PERMISSION_DENIED, _errno.EACCES


class ResourceExhaustedError(OpError):
    """Space, a quota or file descriptors ran out."""

    error_code, _number = RESOURCE_EXHAUSTED, _errno.ENOSPC


class FailedPreconditionError(OpError):
    """The path is not in the state that the call needs."""

    error_code = FAILED_PRECONDITION


class IsDirectoryError(FailedPreconditionError, IsADirectoryError):
    """The call needs a file."""

    _number = _errno.EISDIR


class NotDirectoryError(FailedPreconditionError, NotADirectoryError):
    """The call needs a directory."""

    _number = _errno.ENOTDIR


class NotEmptyError(FailedPreconditionError):
    """The call needs an empty directory."""

    _number = _errno.ENOTEMPTY


class FileChangedError(FailedPreconditionError):
    """The version that a read or a conditional write depends on was replaced or deleted."""

    _number = _errno.ESTALE


class AbortedError(OpError):
    """The call was broken off, and changed nothing."""

    error_code = ABORTED


class OutOfRangeError(OpError, EOFError):
    """An offset lies past the end of the file."""

    error_code, _number = OUT_OF_RANGE, _errno.EINVAL


class UnimplementedError(OpError, _io.UnsupportedOperation):
    """The scheme is unknown, or its store cannot do this."""

    error_code, _number = UNIMPLEMENTED, _errno.ENOTSUP


class InternalError(OpError):
    """The store contradicted itself."""

    error_code = INTERNAL


class PluginError(InternalError):
    """A plugin cannot be loaded, or its driver broke the contract."""


class UnavailableError(OpError, ConnectionError):
    """The same call may succeed later. A driver raises it to have the core retry.

    Attributes:
        overloaded: the store has too much to do, so the core sends fewer requests at once to this bucket.
        retry_after: the seconds that the store asked to wait.
    """

    error_code = UNAVAILABLE
    overloaded = False
    retry_after: float | None = None


class ThrottledError(UnavailableError):
    """The store asked for a slower pace, and did not apply the request."""

    overloaded = True


class UnreachableError(UnavailableError):
    """No connection could be made, so the request was never sent."""

    _number = _errno.EHOSTUNREACH


class DataLossError(OpError):
    """Bytes do not match their checksum."""

    error_code = DATA_LOSS


class UnauthenticatedError(OpError, PermissionError):
    """There are no credentials, or the store does not accept them."""

    error_code, _number = UNAUTHENTICATED, _errno.EACCES
