"""The core's settings: their defaults, their environment variables and their checks."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from tffs._base import uri
from tffs.errors import InvalidArgumentError

KIB = 1 << 10
MIB = 1 << 20

CHUNK_STEP = 256 * KIB  # every chunk of an upload but the last is a multiple of this
BUFFER = 32 * KIB  # of an open file's BufferedReader; small, since it hides the size that the caller asked for


@dataclass(frozen=True, kw_only=True)
class ProcessSettings:
    """What all filesystems of a process share."""

    cache_size: int = 256 * MIB
    block_size: int = 64 * KIB
    stat_cache_entries: int = 16384
    workers: int = 128
    disk_cache: str | None = None
    disk_cache_size: int = 10 << 30


@dataclass(frozen=True, kw_only=True)
class StoreSettings:
    """What each filesystem has for itself, beside its driver's own settings."""

    stat_ttl: float = 5.0
    timeout: float = 20.0
    retry_deadline: float = 120.0
    retry_delay: float = 0.1
    chunk_size: int = 16 * MIB
    composite_uploads: bool = False
    hedging: bool = True
    immutable: tuple[str, ...] = ()
    bandwidth_limit: int | None = None
    guess_content_type: bool = False


PROCESS_NAMES = frozenset(field.name for field in fields(ProcessSettings))
STORE_NAMES = frozenset(field.name for field in fields(StoreSettings))
LATER_NAMES = frozenset({"disk_cache", "disk_cache_size", "immutable"})  # a driver may have had them first
LATER_NAMES |= {"hedging", "bandwidth_limit", "guess_content_type"}

_Settings = TypeVar("_Settings", ProcessSettings, StoreSettings)
_Rule = tuple[str, Callable[[Any], bool]]

_COUNT: _Rule = "a whole number, 0 or more", lambda value: type(value) is int and value >= 0
_POSITIVE: _Rule = "a whole number above 0", lambda value: type(value) is int and value > 0
_SECONDS: _Rule = "a number of seconds, 0 or more", lambda value: type(value) in (int, float) and value >= 0
_PAUSE: _Rule = "a number of seconds above 0", lambda value: type(value) in (int, float) and 0 < value < math.inf
_SWITCH: _Rule = "True or False", lambda value: type(value) is bool
_RULES: dict[str, _Rule] = {
    "cache_size": _COUNT,
    "block_size": _POSITIVE,
    "stat_cache_entries": _COUNT,
    "workers": _POSITIVE,
    "stat_ttl": _SECONDS,
    "timeout": _PAUSE,
    "retry_deadline": _SECONDS,
    "retry_delay": _PAUSE,
    "chunk_size": ("a multiple of 256 KiB, in bytes", lambda value: _POSITIVE[1](value) and value % CHUNK_STEP == 0),
    "composite_uploads": _SWITCH,
    "hedging": _SWITCH,
    "guess_content_type": _SWITCH,
    "bandwidth_limit": (
        "bytes a second, or a size such as '10MiB'",
        lambda value: value is None or _POSITIVE[1](value),
    ),
    "disk_cache": ("a local directory", lambda value: True),
    "disk_cache_size": ("a number of bytes, or a size such as '50GiB'", _COUNT[1]),
    "immutable": ("one or more URL prefixes, such as 'gs://bucket/data/'", lambda value: True),
}
_VARIABLES: dict[str, tuple[str, Callable[[str], object]]] = {
    "cache_size": ("GCS_READ_CACHE_MAX_SIZE_MB", lambda text: int(text) * MIB),
    "stat_cache_entries": ("GCS_STAT_CACHE_MAX_ENTRIES", int),
    "stat_ttl": ("GCS_STAT_CACHE_MAX_AGE", float),
    "hedging": ("TFFS_HEDGING", lambda text: {"1": True, "true": True, "0": False, "false": False}.get(text.lower())),
    "bandwidth_limit": ("TFFS_BANDWIDTH_LIMIT", str),
    "disk_cache": ("TFFS_DISK_CACHE", str),
    "disk_cache_size": ("TFFS_DISK_CACHE_SIZE", str),
    "immutable": ("TFFS_IMMUTABLE", str),
}


def _directory(value: Any) -> str | None:
    if value is None or value == "":
        return None
    scheme, path = uri.split(uri.text(value))
    if scheme not in ("", uri.LOCAL) or "\0" in path:
        raise ValueError
    return os.path.abspath(os.path.expanduser(path))


def _size(value: Any) -> Any:
    if not isinstance(value, str):
        return int(value) if type(value) is float and value.is_integer() else value
    if (found := re.fullmatch(r"(\d[\d_]*(?:\.\d+)?) *(?:([kmgt])(i?b?)|b?)", value.strip().lower())) is None:
        raise ValueError
    base = 1000 if found[3] == "b" else 1024
    return int(float(found[1]) * base ** (" kmgt".index(found[2] or " ")))


def _prefixes(value: Any) -> tuple[str, ...]:
    """In one string they are separated by commas or spaces, which are also allowed inside a prefix."""
    if isinstance(value, str):
        value = re.split(rf"[\s,;]+(?={uri.SCHEME.pattern}://|$)", value.strip())
    elif value is None or hasattr(value, "__tffs_url__"):
        value = [value] if value is not None else []
    if not isinstance(value, list | tuple | set | frozenset):
        raise ValueError
    urls = tuple(uri.text(each) for each in value if each != "")
    if not all(uri.split(url)[0] for url in urls):
        raise ValueError
    return urls


_CONVERSIONS: dict[str, Callable[[Any], object]] = {
    "disk_cache": _directory,
    "disk_cache_size": _size,
    "bandwidth_limit": lambda value: _size(value.removesuffix("/s") if isinstance(value, str) else value),
    "immutable": _prefixes,
}
_WRONG = object()


def _checked(name: str, value: Any, parse: Callable[[Any], object] = lambda value: value) -> Any:
    """A setting's value in the form in which it is used, or _WRONG."""
    try:
        value = parse(value)
        value = _CONVERSIONS[name](value) if name in _CONVERSIONS else value
    except (TypeError, ValueError):
        return _WRONG
    return value if _RULES[name][1](value) else _WRONG


def is_valid(name: str, value: Any) -> bool:
    return _checked(name, value) is not _WRONG


def resolve(kind: type[_Settings], given: Mapping[str, Any]) -> _Settings:
    """Take each of `kind`'s settings from `given`, else from the environment, else its default."""
    values = {}
    for name in (field.name for field in fields(kind)):
        if name in given:
            values[name], source = _checked(name, given[name]), f"the setting {name} is {given[name]!r}"
        elif name in _VARIABLES and (text := os.environ.get(_VARIABLES[name][0], "").strip()):
            variable, parse = _VARIABLES[name]
            values[name], source = _checked(name, text, parse), f"the environment variable {variable} is {text!r}"
        else:
            continue
        if values[name] is _WRONG:
            raise InvalidArgumentError(f"{source}; it must be {_RULES[name][0]}")
    return kind(**values)
