"""Finds the parts of a multipart body, without copying them."""

import io
import re
from typing import NamedTuple

from tests.support.proxy.errors import Refusal
from tests.support.wire import Headers, Request, read_headers

_BOUNDARY = re.compile(r"""boundary=["']?([^"';]+)""")


class Part(NamedTuple):
    headers: Headers
    start: int
    stop: int


def split(request: Request) -> list[Part]:
    body = request.body
    declared = _BOUNDARY.search(request.headers.get("content-type", ""))
    marker = b"--" + declared[1].encode() if declared else None
    if marker is None or (position := body.find(marker)) < 0:
        raise Refusal(400, "Invalid multipart request with 0 mime parts.")
    position += len(marker)
    # Some clients end lines with LF alone, and then a final CR belongs to the data.
    newline = b"\r\n" if body.startswith(b"\r", position) else b"\n"
    stream = io.BytesIO(body)
    parts = []
    while not body.startswith(b"--", position):
        stop = body.find(newline + marker, position)
        if stop < 0:
            raise Refusal(400, "Missing end boundary in multipart body.")
        stream.seek(position + len(newline))
        headers = read_headers(stream)
        parts.append(Part(headers, min(stream.tell(), stop), stop))
        position = stop + len(newline + marker)
    return parts
