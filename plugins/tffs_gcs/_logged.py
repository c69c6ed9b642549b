"""Describing each request to the core's log. Nothing of a request's URL or headers goes there but its range."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping

from tffs.plugin import Context
from tffs_gcs._transport import Body, Origin, Window

_SPAN = re.compile(r"bytes[= ](\d+)-(\d+)")


class LoggedResponse:
    """Sends a request, and logs it once its body has ended or is given up."""

    def __init__(
        self,
        context: Context,
        origin: Origin,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Body | None,
        timeout: float | None,
        window: Window | None,
    ) -> None:
        span = _SPAN.match(headers.get("Range") or headers.get("Content-Range") or "")
        self._context, self._step = context, _step(method, target)
        self._span = (int(span[1]), int(span[2]) + 1) if span else None
        self._sent, self._received = sum(map(len, body or ())), 0
        self._began, self._logged = time.monotonic(), False
        try:
            self._response = origin.request(method, target, headers, body, timeout, window)
        except Exception as error:
            self._log(type(error).__name__)
            raise
        self.status, self.headers = self._response.status, self._response.headers

    def pieces(self) -> Iterator[bytes | memoryview]:
        try:
            for piece in self._response.pieces():
                self._received += len(piece)
                yield piece
                del piece  # an error's traceback would keep it
        except Exception as error:
            self._log(f"{self.status},{type(error).__name__}")
            raise
        self._log(self.status)

    def read(self) -> bytes:
        try:
            body = self._response.read()
        except Exception as error:
            self._log(f"{self.status},{type(error).__name__}")
            raise
        self._received += len(body)
        self._log(self.status)
        return body

    def close(self) -> None:
        self._response.close()
        self._log(self.status)

    def _log(self, status: int | str) -> None:
        if not self._logged:
            self._logged, seconds = True, time.monotonic() - self._began
            size = self._sent or self._received
            self._context.log_request(status, seconds=seconds, size=size, span=self._span, step=self._step)


def _step(method: str, target: str) -> str:
    """The method, and a word for a request that is not plainly about the call's own object."""
    path, _, query = target.partition("?")
    if method == "POST" and query.startswith("uploadType=resumable"):
        return "POST session"
    about = re.search(r"/storage/v1/b/[^/]+/(folders|storageLayout|operations)|/(batch)/storage/v1$", path)
    return f"{method} {about[1] or about[2]}" if about else method
