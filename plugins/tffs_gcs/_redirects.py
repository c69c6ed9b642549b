"""Following the redirects of a GET. Nothing that identifies the caller goes to another server."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import SplitResult, urljoin, urlsplit

from tffs.errors import FailedPreconditionError
from tffs.plugin import Context
from tffs_gcs._transport import Origin, Response, Route, Window

_STATUSES = frozenset((301, 302, 303, 307, 308))
_MOST_HOPS = 5
_HARMLESS = ("user-agent", "range", "accept-encoding")


class Redirects:
    def __init__(self, home: Origin, context: Context) -> None:
        self._home, self._context = home, context
        self._elsewhere: Origin | None = None  # the last other server, whose connections are kept

    def follow(
        self, response: Response, target: str, headers: Mapping[str, str], timeout: float | None, window: Window | None
    ) -> Response:
        """The first reply that is no redirect. No error quotes a `Location`, which may be signed."""
        origin, hops = self._home, 0
        while response.status in _STATUSES and "location" in response.headers:
            response.read()
            if (hops := hops + 1) > _MOST_HOPS:
                raise FailedPreconditionError(f"it was redirected more than {_MOST_HOPS} times. Check the `endpoint`")
            url = _next_url(origin.route, target, response.headers["location"])
            if not _is_on(origin, url):
                origin = self._origin_for(url)
                headers = {name: value for name, value in headers.items() if name.lower() in _HARMLESS}
            target = (url.path or "/") + (f"?{url.query}" if url.query else "")
            response = origin.request("GET", target, headers, None, timeout, window)
        return response

    def _origin_for(self, url: SplitResult) -> Origin:
        origin = self._elsewhere
        if origin is None or not _is_on(origin, url):
            origin = self._elsewhere = type(self._home)(Route(url.geturl()), self._context.timeout, self._context)
        return origin


def _next_url(route: Route, target: str, location: str) -> SplitResult:
    try:
        url = urlsplit(urljoin(route.name + target, location))
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.netloc
    except ValueError:
        usable = False
    if not usable:
        raise FailedPreconditionError(f"{route.name} redirects to a URL that cannot be used. Check the `endpoint`")
    if route.secure and url.scheme == "http":
        raise FailedPreconditionError(f"{route.name} redirects to plain HTTP, which is refused. Check the `endpoint`")
    return url


def _is_on(origin: Origin, url: SplitResult) -> bool:
    secure = url.scheme == "https"
    return (origin.route.secure, origin.route.server) == (secure, (url.hostname, url.port or (443 if secure else 80)))
