"""What fsspec's filesystems raise, as tffs errors without secrets."""

from __future__ import annotations

import errno
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from tffs import errors
from tffs.errors import OpError

_SECRET_NAME = re.compile(r"key|secret|token|pass|auth|cred|cookie|header|sas|connection_string", re.IGNORECASE)
_USERINFO = re.compile(r"(?<=://)[^/\s]+(?=@)")
_QUERY = re.compile(r"(https?://[^\s?]*\?)[^\s'\"]+")
_SHORTEST_SECRET = 4  # hiding anything shorter would garble the message

_BY_STATUS: dict[int, type[OpError]] = {
    400: errors.InvalidArgumentError,
    401: errors.UnauthenticatedError,
    403: errors.PermissionDeniedError,
    404: errors.NotFoundError,
    410: errors.NotFoundError,
    429: errors.ThrottledError,
    **dict.fromkeys((408, 500, 502, 503, 504), errors.UnavailableError),
}
# By name, since the libraries that define them are optional. The first that matches wins.
_BY_CLASS_NAME: dict[type[OpError], set[str]] = {
    errors.FailedPreconditionError: {"SSLCertVerificationError"},
    errors.UnreachableError: {"ConnectionRefusedError", "ClientConnectorError", "EndpointConnectionError", "gaierror"},
    errors.UnavailableError: {
        "ConnectionError",
        "TimeoutError",
        "ClientConnectionError",
        "ClientPayloadError",
        "HTTPClientError",
        "ProxyError",
        "error_temp",  # FTP's
    },
    errors.UnauthenticatedError: {"NoCredentialsError", "GoogleAuthError", "AuthenticationException"},
    errors.PermissionDeniedError: {"PermissionError"},
    errors.AlreadyExistsError: {"FileExistsError"},
    errors.IsDirectoryError: {"IsADirectoryError"},
    errors.NotDirectoryError: {"NotADirectoryError"},
    errors.UnimplementedError: {"NotImplementedError", "UnsupportedOperation"},
}
_BY_NUMBER: dict[object, type[OpError]] = {
    errno.ENOTEMPTY: errors.NotEmptyError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
}


class Translator:
    """A context manager for each call on a path, which raises what happens inside as an error of tffs."""

    def __init__(self, scheme: str, library: str, settings: Mapping[str, Any]) -> None:
        self._scheme = scheme
        self._library = library
        self._secrets = set(_secrets_in(settings, secret=False))

    @contextmanager
    def __call__(self, path: str) -> Iterator[None]:
        handled = sys.exception()  # the caller's own, which Python chains to whatever is raised in here
        try:
            yield
        except Exception as error:
            chain = list(_chain(error, handled))
            result = error if isinstance(error, OpError) else self._translate(chain)
            url = f"{self._scheme}://{path}"
            result.filename = _hide(url, set())
            userinfo = _USERINFO.search(url)
            password = userinfo[0].rpartition(":")[2] if userinfo else ""
            secrets = self._secrets | {password, unquote(password)}
            result.message = _hide(result.message, secrets)
            result.args, result.strerror = (result.errno, result.message), result.message
            # A traceback prints the causes too, so they are dropped if they hold a secret.
            printed = " ".join(map(str, chain))
            cause = error.__cause__ if result is error else error
            raise result from (cause if _hide(printed, secrets) == printed else None)

    def _translate(self, chain: list[BaseException]) -> OpError:
        # Some filesystems answer any failure with FileNotFoundError, so whatever led to one counts first.
        for link in chain:
            kind = _kind(link)
            if kind is errors.NotFoundError or (kind is errors.NotDirectoryError and link is not chain[0]):
                return errors.NotFoundError("no such file, directory or bucket")
            if kind is not None:
                return kind(self._describe(link))
        if isinstance(chain[0], FileNotFoundError):
            return errors.NotFoundError("no such file, directory or bucket")
        return errors.UnknownError(self._describe(chain[0]))

    def _describe(self, error: BaseException) -> str:
        return f"{self._library} raised {type(error).__name__}: {error}".removesuffix(": ")


def _kind(error: BaseException) -> type[OpError] | None:
    if (status := _status(error)) is not None:
        return errors.AlreadyExistsError if status == 412 else _BY_STATUS.get(status, errors.UnknownError)
    names = {base.__name__ for base in type(error).__mro__}
    for kind, theirs in _BY_CLASS_NAME.items():
        if names & theirs:
            return kind
    if isinstance(error, OSError) and str(error).startswith("Forbidden"):  # gcsfs's 403
        return errors.PermissionDeniedError
    return _BY_NUMBER.get(getattr(error, "errno", None))


def _status(error: BaseException) -> int | None:
    """The HTTP status, from where aiohttp, Azure, gcsfs, requests and botocore keep it."""
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")  # type: ignore[no-any-return]
    for holder, name in ((error, "status"), (error, "status_code"), (error, "code"), (response, "status_code")):
        if isinstance(status := getattr(holder, name, None), int):
            return status if 400 <= status < 600 else None
    return None


def _chain(error: BaseException | None, stop: BaseException | None) -> Iterator[BaseException]:
    seen = {id(stop), id(None)}
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _secrets_in(value: Any, *, secret: bool) -> Iterator[str]:
    if isinstance(value, str):
        if secret:
            yield from (value, value.rpartition(" ")[2])  # also what follows "Bearer"
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secrets_in(item, secret=secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item, secret=secret)


def _hide(text: str, secrets: set[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    # A name without a password is no secret, and Azure spells a container so; in an http URL it is often a token.
    text = _USERINFO.sub(
        lambda found: (
            "***" if ":" in found[0] or text.endswith(("http://", "https://"), 0, found.start()) else found[0]
        ),
        text,
    )
    return _QUERY.sub(r"\1***", text)
