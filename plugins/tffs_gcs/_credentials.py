"""Who the caller is: explicit credentials, Google's default chain, or nobody. Imported only if one may be needed."""

from __future__ import annotations

import json
import logging
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

# Some of these are only what google-auth would import in the middle of a login, where a fork could interrupt it.
import google.auth
import google.auth.aws
import google.auth.compute_engine
import google.auth.credentials
import google.auth.exceptions
import google.auth.external_account_authorized_user
import google.auth.iam
import google.auth.identity_pool
import google.auth.impersonated_credentials
import google.auth.pluggable
import google.auth.transport
import google.auth.transport.requests
import google.oauth2.credentials
import google.oauth2.service_account
from google.auth import _cloud_sdk

from tffs.errors import (
    InvalidArgumentError,
    OpError,
    ThrottledError,
    UnauthenticatedError,
    UnavailableError,
    UnreachableError,
)
from tffs.plugin import Context
from tffs_gcs._messages import one_line
from tffs_gcs._transport import Certificate, Origin, Route, Turn

log = logging.getLogger("tffs")

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_LONGEST_PATH = 256  # that is shown; a key in base64 is longer
_LONGEST_SEARCH_PAUSE = 30.0
_LOGIN = "Log in with `gcloud auth application-default login`, or name a key file in GOOGLE_APPLICATION_CREDENTIALS"
_KINDS = {  # by a part of the name of google-auth's module
    "oauth2.service_account": "a service account's key",
    "oauth2.credentials": "a user's login or a token",
    "compute_engine": "the metadata server",
    "impersonated": "impersonation",
    **dict.fromkeys(("identity_pool", "auth.aws", "pluggable", "external_account"), "identity federation"),
}


_logging_in = ContextVar("logging_in", default=False)


def _through_tffs(record: logging.LogRecord) -> bool:
    """A handler may be waiting for this login, to write to a bucket. The `tffs` logger does not wait for handlers."""
    if not _logging_in.get():
        return True
    log.handle(record)
    return False


for _name in list(logging.root.manager.loggerDict):
    if _name.startswith(("google.auth.", "google.oauth2.")):
        logging.getLogger(_name).addFilter(_through_tffs)


@dataclass(repr=False)
class _Reply:
    status: int
    headers: Mapping[str, str]
    data: bytes


class _Headers(dict[str, str]):
    """google-auth spells header names as it likes."""

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class AuthRequest(google.auth.transport.Request):
    """google-auth's requests, over the driver's own transport, so that proxies and CA bundles apply to them too."""

    def __init__(self, timeout: float, origin: type[Origin], certificate: Certificate | None) -> None:
        self._timeout = timeout
        self._origin = origin
        self._certificate = certificate
        self._last = threading.local()

    def met_outage(self) -> bool:
        """Whether this thread's last reply said to try later. google-auth does not pass that on from STS or IAM."""
        status, self._last.status = getattr(self._last, "status", 0), 0
        return status in (408, 429) or status >= 500

    def __call__(
        self,
        url: str,
        method: str = "GET",
        body: bytes | str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        **kwargs: Any,
    ) -> _Reply:
        parts, data = urlsplit(url), body.encode() if isinstance(body, str) else body
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        # The metadata server is on the machine's own link, where no proxy can reach it.
        direct = any(name.lower() == "metadata-flavor" for name in headers or {})
        try:
            route = Route(url, direct=direct, certificate=self._certificate)
            origin = self._origin(route, min(timeout or self._timeout, self._timeout))
            response = origin.request(method, target, headers or {}, None if data is None else [data])
            self._last.status = response.status
            return _Reply(response.status, _Headers(response.headers), response.read())
        except OpError as error:
            raise google.auth.exceptions.TransportError(error.message) from error  # type: ignore[no-untyped-call]


class Identity:
    """Gives each request its headers. One thread finds or refreshes the credentials while the others wait."""

    def __init__(
        self, given: Any, universe: str, context: Context, origin: type[Origin], certificate: Certificate | None
    ) -> None:
        self.request = AuthRequest(context.timeout, origin, certificate)
        self._universe = universe
        self._lock = Turn(context)
        self._failure: tuple[type[OpError], str] | None = None
        self._project: str | None = None
        self._credentials: Any = None if given is None else self._checked(_explicit(given))
        # A new pod's metadata server is slow to start, so a search that found nothing is repeated, ever more rarely.
        self._next_search = 0.0 if given is None else math.inf
        self._search_pause = 0.0

    def credentials(self, *, to_sign: bool = False) -> Any:
        """Valid credentials, which may be anonymous. A private key needs no token `to_sign`."""
        credentials = self._credentials
        if credentials is None or not credentials.valid:
            with self._turn():
                if self._credentials is None:
                    self._credentials = self._discover()
                    if _is_anonymous(self._credentials):
                        log.warning("no Google credentials were found, so only public data can be read. %s", _LOGIN)
                if not (self._credentials.valid or (to_sign and _has_key(self._credentials))):
                    self._refresh()
                credentials = self._credentials
        return credentials

    def project(self) -> str | None:
        """The project that the credentials came with."""
        own: str | None = getattr(self.credentials(), "project_id", None)
        return own or self._project

    def signer(self) -> Any:
        """Credentials that can sign, or None. A service account whose key is not at hand has IAM sign for it."""
        credentials = self.credentials(to_sign=True)
        if isinstance(credentials, google.auth.credentials.Signing):
            return credentials
        if not (email := getattr(credentials, "service_account_email", None)):
            return None
        bearer = google.oauth2.credentials.Credentials(credentials.token, universe_domain=self._universe)  # type: ignore[no-untyped-call]
        remote = google.auth.iam.Signer(self.request, bearer, email)  # type: ignore[no-untyped-call]
        return google.oauth2.service_account.Credentials(remote, email, token_uri=None)  # type: ignore[no-untyped-call]

    def apply(self, headers: dict[str, str]) -> None:
        self.credentials().apply(headers)

    def renew(self, refused: Mapping[str, str]) -> bool:
        """After a 401 to a request with these headers: whether there is now something else to try."""
        with self._turn():
            if _is_anonymous(self._credentials):
                if time.monotonic() >= self._next_search:
                    self._credentials = self._discover()
                return not _is_anonymous(self._credentials)
            if refused.get("authorization") == f"Bearer {self._credentials.token}":
                self._refresh()
            return True

    def describe(self) -> str:
        """Whose login this is; before the first request, where it will be looked for."""
        if self._credentials is not None:
            return _in_words(self._credentials)
        if named := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            shown = repr(named) if os.path.exists(named) else "missing"  # the variable may hold a key by mistake
            return f"the file in GOOGLE_APPLICATION_CREDENTIALS ({shown})"
        if os.path.exists(path := _cloud_sdk.get_application_default_credentials_path()):  # type: ignore[no-untyped-call]
            return f"gcloud's login ({path!r})"
        return "the metadata server's if there is one, and else anonymous"

    def advice(self) -> str:
        if _is_anonymous(self._credentials):
            return f"No credentials were found, and it is not public. {_LOGIN}"
        return f"The credentials were refused, even when refreshed. {_LOGIN}"

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Those who waited for a login that failed share its failure. A hundred tries in turn would take minutes."""
        earlier = self._failure
        with self._lock:
            if self._failure is not None and self._failure is not earlier:
                kind, message = self._failure
                raise kind(message)
            token = _logging_in.set(True)
            try:
                yield
            except OpError as error:
                self._failure = type(error), error.message
                raise
            finally:
                _logging_in.reset(token)

    def _discover(self) -> Any:
        named = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
        if named and not os.path.exists(named):
            # google-auth would quote the value, and a common mistake is to put the key itself there.
            shown = f" ({named!r})" if len(named) < _LONGEST_PATH and "{" not in named else ""
            raise UnauthenticatedError(
                f"GOOGLE_APPLICATION_CREDENTIALS names no file{shown}. Set it to the path of a key file, or unset it"
            )
        path = named or _cloud_sdk.get_application_default_credentials_path()  # type: ignore[no-untyped-call]
        try:
            credentials, self._project = google.auth.default(scopes=_SCOPES, request=self.request)
        except Exception as error:
            if os.path.exists(path):
                failure = failure_of(error, f"the credentials in {path!r} cannot be used", _LOGIN, self.request)
            elif isinstance(error, google.auth.exceptions.DefaultCredentialsError):
                self._next_search = time.monotonic() + self._search_pause
                self._search_pause = min(2 * self._search_pause or 1.0, _LONGEST_SEARCH_PAUSE)
                return google.auth.credentials.AnonymousCredentials()  # type: ignore[no-untyped-call]
            else:
                failure = failure_of(error, "the search for credentials failed", _LOGIN, self.request)
        else:
            return self._checked(credentials)
        raise failure

    def _checked(self, credentials: Any) -> Any:
        # A metadata server's credentials would make a request of their own to name their universe.
        if _is_anonymous(credentials) or isinstance(credentials, google.auth.compute_engine.Credentials):
            return credentials
        if credentials.universe_domain != self._universe:
            raise UnauthenticatedError(
                f"the credentials are for {credentials.universe_domain}, not {self._universe}. "
                "Set GOOGLE_CLOUD_UNIVERSE_DOMAIN to match"
            )
        return credentials

    def _refresh(self) -> None:
        try:
            self._credentials.refresh(self.request)
        except Exception as error:
            failure = failure_of(
                error, "could not get an access token", f"{_LOGIN}; for public data, set anonymous=True", self.request
            )
        else:
            return
        raise failure


def failure_of(error: BaseException, what: str, remedy: str, request: AuthRequest) -> OpError:
    """What google-auth raised, as an error to retry or to give up on. Raise it unchained: `error` may hold a token.

    Whatever the class, it never passes for an answer about the object, as a key file's FileNotFoundError would.
    """
    outage = request.met_outage()
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, OpError):
        cause = cause.__cause__
    if isinstance(cause, UnavailableError):
        return UnreachableError(f"{what}: {cause.message}")
    while error.args and isinstance(error.args[0], BaseException):
        error = error.args[0]
    if not isinstance(error, google.auth.exceptions.GoogleAuthError):
        if outage:  # such as a gateway's page where JSON is due
            return ThrottledError(f"{what}: the login service is unavailable")
        return UnauthenticatedError(f"{what}: {getattr(error, 'strerror', None) or type(error).__name__}. {remedy}")
    # Only the first argument: a second one is the server's whole reply.
    message = f"{what}: {one_line(str(error.args[0]) if error.args else '')}"
    if outage or error.retryable or "Metadata server unavailable" in message:
        return ThrottledError(message)
    return UnauthenticatedError(f"{message}. {remedy}")


def _in_words(credentials: Any) -> str:
    if _is_anonymous(credentials):
        return "anonymous"
    module = type(credentials).__module__
    kind = next((words for part, words in _KINDS.items() if part in module), "credentials of the caller's own")
    account = getattr(credentials, "service_account_email", None) or getattr(credentials, "account", None)
    return f"{kind}, as {one_line(str(account))}" if account else kind


def _has_key(credentials: object) -> bool:
    remote = isinstance(credentials, google.auth.impersonated_credentials.Credentials)
    return isinstance(credentials, google.auth.credentials.Signing) and not remote


def _is_anonymous(credentials: object) -> bool:
    return isinstance(credentials, google.auth.credentials.AnonymousCredentials)


def _explicit(given: Any) -> Any:
    if isinstance(given, google.auth.credentials.Credentials):
        return google.auth.credentials.with_scopes_if_required(given, _SCOPES)  # type: ignore[no-untyped-call]
    try:
        if isinstance(given, Mapping):
            info = dict(given)
        elif isinstance(given, str | os.PathLike):
            with open(given, encoding="utf-8-sig") as file:
                info = json.load(file)
        else:
            raise TypeError
        if info.get("type") == "service_account":
            return google.oauth2.service_account.Credentials.from_service_account_info(info, scopes=_SCOPES)  # type: ignore[no-untyped-call]
        if info.get("type") == "authorized_user":
            return google.oauth2.credentials.Credentials.from_authorized_user_info(info)  # type: ignore[no-untyped-call]
        raise ValueError
    except (OSError, TypeError, ValueError, AttributeError) as error:
        # The value itself stays out of the message: it may be a token, or a key's text.
        reason = error.strerror if isinstance(error, OSError) else f"it is not a valid key ({type(error).__name__})"
    raise InvalidArgumentError(
        f"the `credentials` setting cannot be used: {reason}. Give a google.auth credentials object, "
        "or a service account's or user's key as a file's path or a dict"
    )
