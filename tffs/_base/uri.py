"""Splitting a path into its scheme and the rest."""

from __future__ import annotations

import os
import re
from typing import TypeAlias
from urllib.parse import quote, unquote

from tffs.errors import InvalidArgumentError

PathArg: TypeAlias = str | os.PathLike[str]

LOCAL = "file"
SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+")  # two characters at least: one is a drive letter
_DRIVE = re.compile(r"/[A-Za-z]:")


def text(path: PathArg) -> str:
    """The path as a string. A remote `tffs.Path` refuses `os.fspath`, and offers `__tffs_url__` instead."""
    if type(path) is str:
        return path
    url: str | None = getattr(path, "__tffs_url__", None)
    return os.fsdecode(path) if url is None else url


def split(url: str) -> tuple[str, str]:
    """The scheme in lower case, empty for a plain local path, and the path that a driver gets."""
    scheme, colon, rest = url.partition(":")
    if not colon or "/" in scheme or "\\" in scheme or not rest.startswith(("/", "\\")):
        return "", url
    if not SCHEME.fullmatch(scheme):
        if rest.startswith("//") and not (len(scheme) == 1 and scheme.isalpha()):
            raise InvalidArgumentError(
                f"malformed URI: {scheme!r} is not a scheme. Write it as in 'gs://bucket/name', with nothing before",
                url,
            )
        return "", url
    scheme = scheme.lower()
    if scheme == LOCAL:
        return scheme, _local_path(url, rest)
    if not rest.startswith("//"):
        raise InvalidArgumentError(
            f"malformed URI: '{scheme}:' needs two slashes, which pathlib.Path and os.path.normpath fold into one. "
            "Pass a str or a tffs.Path, or start a local path of this name with './'",
            url,
        )
    return scheme, rest[2:]


def join(scheme: str, path: str) -> str:
    """The inverse of `split`."""
    if scheme == LOCAL:
        return "file://" + quote(path if path.startswith("/") else f"/{path}", safe="/:", errors="surrogateescape")
    return f"{scheme}://{path}" if scheme else path


def meant(scheme: str) -> str:
    """The scheme behind one of fsspec's names for tffs: `tffs` is `gs`, and `tffs+ram` is `ram`."""
    return "gs" if scheme == "tffs" else scheme.removeprefix("tffs+") or scheme


def as_directory(path: str) -> str:
    """The path as drivers get a directory's: with a final slash, unless it is the empty top."""
    return path if not path or path.endswith("/") else f"{path}/"


def _local_path(url: str, rest: str) -> str:
    if rest.startswith("//"):
        host, slash, rest = rest[2:].partition("/")
        if host.lower() not in ("", "localhost") or not slash:
            raise InvalidArgumentError("a file URI needs an absolute path, as in 'file:///data/name'", url)
        rest = f"/{rest}"
    path = unquote(rest, errors="surrogateescape")
    return path[1:] if os.name == "nt" and _DRIVE.match(path) else path
