"""gcsfs's options, as tffs's settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from tffs._base.settings import StoreSettings
from tffs.errors import InvalidArgumentError, UnimplementedError

# These tune what tffs does in its own way. pandas adds `anon` by itself when it tries again after a refusal.
_IGNORED = frozenset(
    {
        *("access", "anon", "block_size", "cache_type", "check_connection", "consistency", "default_block_size"),
        *("default_cache_type", "default_location", "project", "secure_serialize", "session_kwargs"),
    }
)
_BEARER = re.compile(r"[A-Za-z0-9][A-Za-z0-9._~+/-]*=*")


def settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """The GCS driver's settings. A name that neither library knows is left for the core to refuse."""
    rest = {name: value for name, value in options.items() if value is not None and name not in _IGNORED}
    meant = _identity(rest.pop("token", "google_default"))
    if payer := rest.pop("requester_pays", False):
        project = options.get("project") or os.environ.get("GCSFS_DEFAULT_PROJECT")
        meant["user_project"] = payer if isinstance(payer, str) else project
        if not meant["user_project"]:
            raise InvalidArgumentError("requester_pays=True needs a project to bill; pass project= too")
    if endpoint := rest.pop("endpoint_url", None):
        meant["endpoint"] = endpoint
    if twice := sorted(meant.keys() & rest.keys()):
        raise InvalidArgumentError(f"{twice[0]} is given twice, as itself and by one of gcsfs's options; drop one")
    if timeout := rest.pop("requests_timeout", None):
        meant["timeout"] = timeout
    if (age := rest.pop("cache_timeout", StoreSettings.stat_ttl)) < StoreSettings.stat_ttl:
        meant["stat_ttl"] = max(0, age)
    return meant | rest


def _identity(token: Any) -> dict[str, Any]:
    if isinstance(token, Mapping):
        return {"credentials": {"type": "service_account" if "private_key" in token else "authorized_user", **token}}
    if not isinstance(token, str):
        return {"credentials": token}
    if token in ("browser", "cache"):
        raise UnimplementedError(
            f"token={token!r} is gcsfs's own login. Run `gcloud auth application-default login`, and leave token out"
        )
    if token == "google_default":
        return {}
    if token == "anon":
        return {"anonymous": True}
    if token == "cloud":
        return {"credentials": _machine_credentials()}
    # A mistyped path, or a key's text, is not sent to the server as if it were a token.
    is_raw = _BEARER.fullmatch(token) and not token.endswith(".json") and not os.path.exists(token)
    return {"credentials": _raw_credentials(token) if is_raw else os.path.expanduser(token)}


@cache  # credentials compare by identity, and equal options should give the same FileSystem
def _machine_credentials() -> object:
    from google.auth.compute_engine import Credentials

    return Credentials()  # type: ignore[no-untyped-call]


@lru_cache(maxsize=16)
def _raw_credentials(token: str) -> object:
    from google.oauth2.credentials import Credentials

    return Credentials(token)  # type: ignore[no-untyped-call]
