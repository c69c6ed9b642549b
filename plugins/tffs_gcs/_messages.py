"""A server's words, made fit for an error: on one line, short, and without an upload session's secret."""

from __future__ import annotations

import re

_SESSION = re.compile(r"upload_id(?:=|%3D)[^\s&\"']*", re.IGNORECASE)
_KEY = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{43}=")  # a gateway's error page may quote the request's headers
LONGEST_MESSAGE = 400


def one_line(text: str) -> str:
    text = " ".join(_KEY.sub("...", _SESSION.sub("upload_id=...", text)).split())[:LONGEST_MESSAGE].rstrip(".")
    return "".join(letter if letter.isprintable() else "?" for letter in text) or "no reason given"
