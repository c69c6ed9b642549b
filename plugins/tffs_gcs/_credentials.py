"""Who the caller is: explicit credentials, Google's default chain, or nobody. Imported only if one may be needed."""

from __future__ import annotations

import json
import logging
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import google.auth
import google.auth.compute_engine
import google.auth.credentials
import google.auth.exceptions
import google.auth.transport
import google.oauth2.credentials
import google.oauth2.service_account
from google.auth import _cloud_sdk

from tffs.errors import InvalidArgumentError, OpError, ThrottledError, UnauthenticatedError, UnreachableError
from tffs_gcs._transport import Origin

log = logging.getLogger("tffs")

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_LOGIN = "Log in with `gcloud auth application-default login`, or name a key file in GOOGLE_APPLICATION_CREDENTIALS"


@dataclass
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

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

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
            origin = Origin(url, min(timeout or self._timeout, self._timeout), direct=direct)
            response = origin.request(method, target, headers or {}, None if data is None else [data])
            return _Reply(response.status, _Headers(response.headers), response.read())
        except OpError as error:
            raise google.auth.exceptions.TransportError(error.message) from error  # type: ignore[no-untyped-call]


class Identity:
    """Gives each request its headers. One thread finds or refreshes the credentials while the others wait."""

    def __init__(self, given: Any, universe: str, timeout: float) -> None:
        self.request = AuthRequest(timeout)
        self._universe = universe
        self._lock = threading.Lock()
        self._project: str | None = None
        self._credentials: Any = None if given is None else self._checked(_explicit(given))
        self._searches = 0 if given is None else 2  # the second is for a metadata server that was slow to start

    def credentials(self) -> Any:
        """Valid credentials, which may be anonymous."""
        credentials = self._credentials
        if credentials is None or not credentials.valid:
            with self._lock:
                if self._credentials is None:
                    self._credentials = self._discover()
                if not self._credentials.valid:
                    self._refresh()
                credentials = self._credentials
        return credentials

    def project(self) -> str | None:
        """The project that the credentials came with."""
        own: str | None = getattr(self.credentials(), "project_id", None)
        return own or self._project

    def apply(self, headers: dict[str, str]) -> None:
        self.credentials().apply(headers)

    def renew(self, refused: Mapping[str, str]) -> bool:
        """After a 401 to a request with these headers: whether there is now something else to try."""
        with self._lock:
            if _is_anonymous(self._credentials):
                if self._searches < 2:
                    self._credentials = self._discover()
                return not _is_anonymous(self._credentials)
            if refused.get("authorization") == f"Bearer {self._credentials.token}":
                self._refresh()
            return True

    def advice(self) -> str:
        if _is_anonymous(self._credentials):
            return f"No credentials were found, and it is not public. {_LOGIN}"
        return f"The credentials were refused, even when refreshed. {_LOGIN}"

    def _discover(self) -> Any:
        self._searches += 1
        try:
            credentials, self._project = google.auth.default(scopes=_SCOPES, request=self.request)
        except google.auth.exceptions.GoogleAuthError as error:
            named = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
            path = named or _cloud_sdk.get_application_default_credentials_path()  # type: ignore[no-untyped-call]
            if named or os.path.exists(path):
                raise UnauthenticatedError(f"the credentials in {path!r} cannot be used: {_reason(error)}") from None
            log.warning("no Google credentials were found, so only public data can be read. %s", _LOGIN)
            return google.auth.credentials.AnonymousCredentials()  # type: ignore[no-untyped-call]
        return self._checked(credentials)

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
        except (google.auth.exceptions.GoogleAuthError, ValueError) as error:
            message = f"could not get an access token: {_reason(error)}"
            cause: BaseException | None = error
            while cause is not None and not isinstance(cause, google.auth.exceptions.TransportError):
                cause = cause.__cause__
            if cause is not None and isinstance(cause.__cause__, ConnectionError | None):
                raise UnreachableError(message) from None
            if getattr(error, "retryable", False):
                raise ThrottledError(message) from None
            raise UnauthenticatedError(f"{message}. {_LOGIN}") from None


def _is_anonymous(credentials: object) -> bool:
    return isinstance(credentials, google.auth.credentials.AnonymousCredentials)


def _reason(error: Exception) -> str:
    """The first argument alone: a second one is the server's whole reply."""
    return " ".join(str(error.args[0] if error.args else type(error).__name__).split()).rstrip(".")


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
