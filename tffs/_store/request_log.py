"""The lines of the request log. They hold no header and no error's text, so nothing that a server could echo."""

from __future__ import annotations

import re

from tffs._base.log import log

_LOGIN = re.compile(r"(?<=://)[^/]*@")
_WEB_QUERY = re.compile(r"^(https?://[^?]*)\?.*", re.DOTALL)
_SECRET_QUERY = re.compile(r"\?(?=.*(?:sig|token|key|credential|secret|password|upload_id)[\w-]*=).*", re.I | re.DOTALL)

Span = tuple[int, int]


class Trace:
    """One try at a driver's call while the log is on.

    Attributes:
        retries: how often this call, or the step of it that the driver is at, has been tried before.
        received: the bytes of the body so far.
        reported: the driver has described a request of this call itself.
        failure: the name of the error's class, if the call has failed.
    """

    def __init__(self, operation: str, url: str, span: Span | None, retries: int, *, is_hedge: bool) -> None:
        self.span, self.retries = span, retries
        self.received = 0
        self.reported = False
        self.failure: str | None = None
        self._operation, self._url, self._is_hedge = operation, url, is_hedge

    def write(self, status: object, seconds: float, size: int, span: Span | None, step: str | None = None) -> None:
        words = [self._operation, repr(without_secrets(self._url))]
        if step is not None:
            words.append(f"({_plain(step)})")
        if span is not None and span[0] < span[1]:
            words.append(f"range={span[0]}-{span[1] - 1}")
        words.append(f"status={_plain(status)} bytes={size} time={1000 * seconds:.1f}ms")
        if self.retries:
            words.append(f"retry={self.retries}")
        if self._is_hedge:
            words.append("hedge")
        log.debug("%s", " ".join(words))


def without_secrets(url: str) -> str:
    """Some schemes carry a login before the host, or a signature in the query."""
    return _SECRET_QUERY.sub("?...", _WEB_QUERY.sub(r"\1?...", _LOGIN.sub("...@", url, 1)))


def _plain(value: object) -> str:
    return repr(str(value))[1:-1]
