"""Fails every connection, datagram and name lookup that would leave this machine.

Subprocesses load this file at start-up, so it imports nothing that a test of import costs could notice.
Sockets opened by C libraries raise no audit event; `scripts/offline` covers those. libcurl opens none:
the GCS driver connects each socket in Python and hands it over.
"""

import sys

ALLOWED_VARIABLE = "TEST_GUARD_ALLOWED_HOSTS"

_SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
_WATCHED = _SENDS | _LOOKUPS | {"socket.getnameinfo"}
_LOCAL = {"", "localhost", "0.0.0.0", "::", "::1"}

allowed: set[str] = set()
violations: list[str] = []
_installed = False


class NetworkAccessError(RuntimeError):
    """Not an OSError, which retry loops would take for a passing fault."""


def is_loopback(host: str) -> bool:
    """Tell from its spelling alone whether `host` is this machine."""
    host = host.lower().removeprefix("::ffff:")
    parts = host.split(".")
    numeric = len(parts) == 4 and all(part.isdecimal() and int(part) < 256 for part in parts)
    return host in _LOCAL or (numeric and parts[0] == "127")


def check(event: str, arguments: tuple) -> None:
    """The audit hook. It notes each refusal in `violations`, in case the caller swallows the exception."""
    if event not in _WATCHED:
        return
    if event in _LOOKUPS:
        host = arguments[0]
    else:
        address = arguments[-1]
        host = address[0] if isinstance(address, tuple) else None
    if isinstance(host, bytes):
        host = host.decode(errors="replace")
    if isinstance(host, str) and not is_loopback(host) and host not in allowed:
        violations.append(f"{event} {host}")
        raise NetworkAccessError(f"tests may use loopback only, but this one tried {event} with {host!r}")


def install(hosts: list[str]) -> None:
    """Guard this process from now on, letting `hosts` through besides loopback."""
    global _installed
    allowed.update(hosts)
    if not _installed:
        _installed = True
        sys.addaudithook(check)
