"""TensorFlow's rules for paths: a local one is folded as text, and `file://` is not percent-decoded."""

from __future__ import annotations

import os
import re
from typing import Any, TypeAlias

from tffs._base import uri
from tffs.errors import InvalidArgumentError

Name: TypeAlias = str | bytes | os.PathLike[Any]

_FILE_URI = re.compile(r"file:(//(localhost)?)?(?=/)", re.IGNORECASE)


def spelled(path: Name) -> str:
    """The path as the caller wrote it, which is how results start."""
    return os.fsdecode(path) if isinstance(path, bytes) else uri.text(path)


def resolved(path: Name) -> str:
    """The path as the calls of tffs take it."""
    text = spelled(path)
    if not text or not is_local(text):
        return text
    if "\0" in text:
        raise InvalidArgumentError("a local path cannot hold a NUL character", text)
    scheme = _FILE_URI.match(text)
    folded = os.path.normpath(text[scheme.end() :] if scheme else text)
    # Folding must not turn './gs://a' into something that reads as a URI.
    return os.path.join(os.curdir, folded) if ":" in folded else folded


def is_local(text: str) -> bool:
    return uri.split(text)[0] in ("", uri.LOCAL)
