"""Client certificates, by the two variables that all of Google's clients read (https://google.aip.dev/auth/4114)."""

from __future__ import annotations

import os

from tffs.errors import InvalidArgumentError, UnauthenticatedError
from tffs.plugin import Context
from tffs_gcs._transport import Certificate

_USE, _ENDPOINT = "GOOGLE_API_USE_CLIENT_CERTIFICATE", "GOOGLE_API_USE_MTLS_ENDPOINT"


def find_certificate(context: Context) -> Certificate | None:
    """The machine's own, if it is asked for and there is one."""
    if _choice(_USE, "false", "true") == "false":
        return None
    mtls, ssl = context.import_module("google.auth.transport.mtls"), context.import_module("ssl")
    try:
        if not mtls.has_default_client_cert_source():
            return None
        certificate = Certificate(*mtls.default_client_cert_source()())
        certificate.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))  # here, so that both transports fail alike
    except Exception as error:
        while error.args and isinstance(error.args[0], Exception):
            error = error.args[0]
        reason = getattr(error, "strerror", None) or type(error).__name__  # a provider's output may hold the key
    else:
        return certificate
    raise UnauthenticatedError(
        f"the client certificate cannot be used ({reason}). Check the file that GOOGLE_API_CERTIFICATE_CONFIG names, "
        f"or gcloud's certificate_config.json, or unset {_USE}"
    )


def default_host(universe: str, certificate: Certificate | None) -> str:
    mode = _choice(_ENDPOINT, "auto", "always", "never")
    if mode == "never" or (mode == "auto" and certificate is None):
        return f"storage.{universe}"
    if universe != "googleapis.com":
        raise InvalidArgumentError(f"{universe} has no mTLS endpoint. Set {_ENDPOINT}=never, or name an `endpoint`")
    return "storage.mtls.googleapis.com"


def _choice(variable: str, *allowed: str) -> str:
    """The first is the default."""
    value = os.environ.get(variable, "").strip().lower() or allowed[0]
    if value not in allowed:
        raise InvalidArgumentError(f"{variable} is {value!r}; it must be {' or '.join(map(repr, allowed))}")
    return value
