"""Where tokens come from: an OAuth endpoint with its credential files, and a GCE metadata server."""

import base64
import functools
import json
import secrets
from pathlib import Path
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.wire import Connection, Headers, Listener, Reply, Request, json_reply

PROJECT = "tffs-project"
ACCOUNT = f"tester@{PROJECT}.iam.gserviceaccount.com"
_REFRESH_TOKEN = "mock-refresh-token"


@functools.cache
def _private_key() -> str:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, form, serialization.NoEncryption()).decode()


class TokenServer(Listener):
    """Issues tokens and adds them to `valid`, which is meant to be the proxy's `rules.tokens` too.

    `issued` lists them, and `requests` what was asked. Each status in `failures` answers one request instead.
    `lifetime` is the seconds that a token is said to last; google-auth refreshes within the last 225.
    With `honoured` false, new tokens do not become valid.
    """

    def __init__(self, directory: Path):
        self.valid: set[str] = set()
        self.issued: list[str] = []
        self.requests: list[Request] = []
        self.failures: list[int] = []
        self.lifetime = 3600
        self.honoured = True
        self._directory = directory
        super().__init__(self._exchange)
        self.token_uri = f"{self.endpoint}/token"

    @property
    def refreshes(self) -> int:
        return len(self.issued)

    def revoke(self) -> None:
        """Make every token issued so far get 401, as when it expires."""
        self.valid.clear()

    def service_account_file(self, **fields) -> str:
        key = {"client_email": ACCOUNT, "project_id": PROJECT, "private_key_id": "1", "private_key": _private_key()}
        return self._write("service_account", key | fields)

    def authorized_user_file(self, **fields) -> str:
        """google-auth ignores this file's `token_uri`, so it works only in the process that has the `oauth` fixture."""
        user = {"client_id": "mock-client", "client_secret": "mock-secret", "refresh_token": _REFRESH_TOKEN}
        return self._write("authorized_user", user | fields)

    def issue(self, request: Request, *, granted: bool = True) -> Reply:
        self.requests.append(request)
        status = self.failures.pop(0) if self.failures else 200 if granted else 400
        if status != 200:
            error = "invalid_grant" if status < 500 else "temporarily_unavailable"
            return json_reply({"error": error, "error_description": "The mock issued no token."}, status)
        token = f"mock-token-{secrets.token_hex(8)}"
        self.issued.append(token)
        if self.honoured:
            self.valid.add(token)
        return json_reply({"access_token": token, "expires_in": self.lifetime, "token_type": "Bearer"})

    def _write(self, kind: str, fields: dict) -> str:
        path = self._directory / f"{kind}-{secrets.token_hex(4)}.json"
        path.write_text(json.dumps({"type": kind, "token_uri": self.token_uri} | fields))
        return str(path)

    def _exchange(self, request: Request, connection: Connection) -> None:
        form = dict(parse_qsl(request.body.decode()))
        if "assertion" in form:
            claims = json.loads(base64.urlsafe_b64decode(form["assertion"].split(".")[1] + "=="))
            granted = claims.get("iss") == ACCOUNT and bool(claims.get("scope"))
        else:
            granted = form.get("refresh_token") == _REFRESH_TOKEN
        connection.reply(self.issue(request, granted=granted))


class MetadataServer(Listener):
    """What a VM sees, with tokens from `tokens`. While `available` is false, it is not recognised as Google's."""

    def __init__(self, tokens: TokenServer):
        self.requests: list[Request] = []
        self.available = True
        self._tokens = tokens
        super().__init__(self._exchange)

    def _exchange(self, request: Request, connection: Connection) -> None:
        self.requests.append(request)
        if not self.available:
            connection.reply(Reply(404))
            return
        reply = self._answer(request) if request.headers.get("metadata-flavor") == "Google" else Reply(403)
        reply.headers["metadata-flavor"] = "Google"
        connection.reply(reply)

    def _answer(self, request: Request) -> Reply:
        match request.path.removeprefix("/computeMetadata/v1").strip("/").split("/"):
            case [""]:
                return _text("computeMetadata/")
            case ["project", "project-id"]:
                return _text(PROJECT)
            case ["universe", "universe-domain" | "universe_domain"]:
                return _text("googleapis.com")
            case ["instance", "service-accounts", _]:
                scopes = ["https://www.googleapis.com/auth/cloud-platform"]
                return json_reply({"email": ACCOUNT, "aliases": ["default"], "scopes": scopes})
            case ["instance", "service-accounts", _, "email"]:
                return _text(ACCOUNT)
            case ["instance", "service-accounts", _, "token"]:
                return self._tokens.issue(request)
        return Reply(404)


def _text(value: str) -> Reply:
    return Reply(200, value.encode(), Headers({"content-type": "application/text"}))
