"""The way to one server, for both transports: its proxy, the authorities to trust, and the words for what fails."""

from __future__ import annotations

import binascii
import errno
import os
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from tffs.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    OpError,
    ResourceExhaustedError,
    UnavailableError,
    UnreachableError,
)

if TYPE_CHECKING:
    import ssl


class Trust(NamedTuple):
    """Where the certificate authorities are. Both transports parse each one once."""

    file: str | None
    folder: str | None
    source: str  # the variable that names them, "the system's" or "certifi's"
    exclusive: bool = False  # the operating system's own store is not to be added
    stamp: int = 0  # a file that was rewritten is another one

    def __str__(self) -> str:
        return f"{' and '.join(filter(None, (self.file, self.folder))) or 'none'} ({self.source})"

    def unusable(self, reason: str) -> OpError:
        return InvalidArgumentError(f"{self} is no CA bundle ({reason}). Name a file of PEM certificates")


class Certificate(NamedTuple):
    """What the client presents, as PEM."""

    chain: bytes
    key: bytes

    def __repr__(self) -> str:
        return "Certificate(...)"

    def load_into(self, context: ssl.SSLContext) -> None:
        """`ssl` reads only files. This one lasts a moment, in a directory that no other user can enter."""
        import tempfile  # loaded with google-auth, which found the certificate

        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "client.pem"), "wb") as file:
                file.write(self.chain + b"\n" + self.key)
            context.load_cert_chain(path, password=b"")  # with None, OpenSSL would ask at the terminal


class Route:
    def __init__(self, url: str, *, direct: bool = False, certificate: Certificate | None = None) -> None:
        parts = urlsplit(url)
        self.name = f"{parts.scheme}://{parts.netloc}"
        self.secure = parts.scheme == "https"
        self.server = parts.hostname or "", parts.port or (443 if self.secure else 80)
        self.trust = _trust() if self.secure else None
        self.certificate = certificate if self.secure else None
        proxy = None if direct else _proxy_for(parts)
        self.proxy = None if proxy is None else (proxy.hostname or "", proxy.port or 80)
        self.proxy_headers = {}
        if proxy is not None and proxy.username is not None:
            login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode()
            self.proxy_headers["Proxy-Authorization"] = f"Basic {binascii.b2a_base64(login, newline=False).decode()}"

    def unreachable(self, reason: str | Exception) -> OpError:
        if isinstance(reason, OSError) and reason.errno in (errno.EMFILE, errno.ENFILE):
            return ResourceExhaustedError(f"cannot connect to {self.name} ({reason.strerror}). Raise `ulimit -n`")
        through = "" if self.proxy is None else f" through the proxy {self.proxy[0]}:{self.proxy[1]}"
        return UnreachableError(
            f"cannot connect to {self.name}{through} ({reason}). "
            "Check the network, the `endpoint` setting and STORAGE_EMULATOR_HOST"
        )

    def no_tunnel(self, status: int) -> OpError:
        return self.unreachable(f"the proxy answered {status}")

    def untrusted(self, reason: str) -> OpError:
        return FailedPreconditionError(
            f"the TLS certificate of {self.name} is not trusted ({reason}). The CA bundle in use is {self.trust}. "
            "Name yours in REQUESTS_CA_BUNDLE or SSL_CERT_FILE"
        )

    def broken(self, reason: str) -> OpError:
        return UnavailableError(f"the connection to {self.name} broke ({reason})")

    def stalled(self) -> OpError:
        return UnavailableError(f"{self.name} went silent, or nearly; the `timeout` setting says for how long it may")

    def oversized(self, part: str) -> OpError:
        return UnavailableError(f"{self.name} sent a reply whose {part} is longer than it can be")


def _proxy_for(url: SplitResult) -> SplitResult | None:
    """From the environment alone: asking macOS for its own settings crashes a forked child."""
    if not any(name.lower() in (f"{url.scheme}_proxy", "all_proxy") for name in os.environ):
        return None
    import urllib.request  # slow, and first done here while the driver is built

    proxies = urllib.request.getproxies_environment()
    kind = url.scheme if url.scheme in proxies else "all"
    if kind not in proxies or urllib.request.proxy_bypass_environment(url.netloc, proxies):  # type: ignore[attr-defined]
        return None
    with suppress(ValueError):
        proxy = urlsplit(proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}")
        if (
            proxy.scheme == "http"
            and proxy.hostname
            and proxy.port != 0
            and proxies[kind].count("@") == proxy.netloc.count("@")
        ):
            return proxy
    raise InvalidArgumentError(  # without the value, which may hold a password
        f"{kind.upper()}_PROXY cannot be used. Write it as http://host:port or http://user:password@host:port, "
        f"with the login percent-encoded, or put {url.hostname} in NO_PROXY"
    )


def _trust() -> Trust:
    """The bundle that requests would use, if one is named; else SSL_CERT_*'s or the system's; else certifi's."""
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        if bundle := os.environ.get(variable):
            if os.path.isdir(bundle):
                return Trust(None, bundle, variable, exclusive=True)
            return Trust(bundle, None, variable, exclusive=True, stamp=_stamp(bundle))
    import _ssl  # where this Python's OpenSSL looks; `ssl` takes several times as long to import

    _, file, _, folder = _ssl.get_default_verify_paths()
    named = [variable for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR") if os.environ.get(variable)]
    file, folder = os.environ.get("SSL_CERT_FILE") or file, os.environ.get("SSL_CERT_DIR") or folder
    source = " and ".join(named) or "the system's"
    if not named and not _stamp(file):
        import certifi

        file, source = certifi.where(), "certifi's"
    stamp = _stamp(file)
    # As in OpenSSL, a place that does not exist is passed over. SSL_CERT_DIR may be a list.
    has_folder = any(map(os.path.isdir, folder.split(os.pathsep)))
    return Trust(file if stamp else None, folder if has_folder else None, source, stamp=stamp)


def _stamp(file: str) -> int:
    """0 for a file that is missing or empty."""
    try:
        found = os.stat(file)
    except OSError:
        return 0
    return found.st_size and hash((found.st_ino, found.st_size, found.st_mtime_ns))
