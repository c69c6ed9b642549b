"""HTTP for the driver, by libcurl or by `http.client`. No file outside this package knows which.

Neither is urllib3, which costs more for each request and logs the URLs of upload sessions, which are credentials.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from tffs.errors import FailedPreconditionError, InvalidArgumentError
from tffs_gcs._transport.origin import Body, Origin, Response, Window
from tffs_gcs._transport.route import Certificate, Route
from tffs_gcs._transport.turn import Turn

__all__ = ["Body", "Certificate", "Origin", "Response", "Route", "Transport", "Turn", "Window", "choose"]


class Transport(NamedTuple):
    origin: type[Origin]
    words: str  # which it is, and why


def choose(setting: object) -> Transport:
    """From the `transport` setting, else from TFFS_TRANSPORT, else libcurl if it loads."""
    source = "the setting transport"
    if setting is None:
        source, setting = "TFFS_TRANSPORT", os.environ.get("TFFS_TRANSPORT", "").strip() or "auto"
    if setting not in ("auto", "curl", "http.client"):
        raise InvalidArgumentError(f"{source} is {setting!r}; it must be 'auto', 'curl' or 'http.client'")
    reason = f"as {source} asks"
    if setting != "http.client":
        try:
            from tffs_gcs._transport import curl, libcurl
        except ImportError as error:
            reason = f"since libcurl cannot be used: {error}"
            if setting == "curl":
                raise FailedPreconditionError(f"{source} is 'curl', but {error}. Set it to 'auto'") from None
        else:
            return Transport(
                curl.CurlOrigin, f"curl ({libcurl.WORDS}), {reason if setting == 'curl' else 'the default'}"
            )
    from tffs_gcs._transport import stdlib

    return Transport(stdlib.StdlibOrigin, f"http.client, {reason}")
