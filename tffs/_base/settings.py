"""The core's settings: their defaults, their environment variables and their checks."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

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


PROCESS_NAMES = frozenset(field.name for field in fields(ProcessSettings))
STORE_NAMES = frozenset(field.name for field in fields(StoreSettings))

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
}
_VARIABLES: dict[str, tuple[str, Callable[[str], object]]] = {
    "cache_size": ("GCS_READ_CACHE_MAX_SIZE_MB", lambda text: int(text) * MIB),
    "stat_cache_entries": ("GCS_STAT_CACHE_MAX_ENTRIES", int),
    "stat_ttl": ("GCS_STAT_CACHE_MAX_AGE", float),
    "hedging": ("TFFS_HEDGING", lambda text: {"1": True, "true": True, "0": False, "false": False}.get(text.lower())),
}


def resolve(kind: type[_Settings], given: Mapping[str, Any]) -> _Settings:
    """Take each of `kind`'s settings from `given`, else from the environment, else its default."""
    values = {}
    for name in (field.name for field in fields(kind)):
        wanted, holds = _RULES[name]
        if name in given:
            if not holds(given[name]):
                raise InvalidArgumentError(f"the setting {name} is {given[name]!r}; it must be {wanted}")
            values[name] = given[name]
        elif name in _VARIABLES:
            variable, parse = _VARIABLES[name]
            if text := os.environ.get(variable, "").strip():
                try:
                    values[name] = parse(text)
                except ValueError:
                    values[name] = None
                if not holds(values[name]):
                    raise InvalidArgumentError(f"the environment variable {variable} is {text!r}; it must be {wanted}")
    return kind(**values)
