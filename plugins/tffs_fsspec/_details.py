"""fsspec's loosely specified `info` dictionaries as stats, each with a version that the caches can trust."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

from tffs.errors import UnimplementedError
from tffs.plugin import Stat

_TAGS = ("generation", "ETag", "etag", "sha", "blob_id")
_TIMES = ("mtime", "LastModified", "last_modified", "Last-Modified", "modified", "modify", "modificationTime")
_SECOND = 10**9
_UNSURE_MARK = "~unsure-"


def file_stat(path: str, info: Mapping[str, Any]) -> Stat:
    if info.get("size") is None:
        raise UnimplementedError("its filesystem does not tell its size, so a read could not be checked")
    size = int(info["size"])
    stamp = next((info[name] for name in _TIMES if info.get(name)), None)
    mtime_ns = _nanoseconds(stamp)
    version = next((str(info[name]).strip('"') for name in _TAGS if info.get(name)), None)
    if version is None:
        version = f"{size}-{mtime_ns or stamp}"
        if info.get("ino"):  # tells a replacement apart within one tick of the disk's clock
            version += f"-{info['ino']}"
        # With no time, or a very recent one in whole seconds, a rewritten file could get the same version.
        # A random suffix makes the caches fetch the file again once its stat expires.
        if stamp is None or (not mtime_ns % _SECOND and time.time_ns() - mtime_ns < 2 * _SECOND):
            version += _UNSURE_MARK + os.urandom(6).hex()
    return Stat(path=path, size=size, mtime_ns=mtime_ns, version=version)


def marker(path: str) -> Stat:
    return Stat(path=path, version="directory")


def as_version(stat: Stat, version: str | None) -> Stat:
    """The stat under the version that a reader holds, if nothing shows that the file has changed since."""
    if version is not None and version.partition(_UNSURE_MARK)[0] == str(stat.version).partition(_UNSURE_MARK)[0]:
        return replace(stat, version=version)
    return stat


def _nanoseconds(stamp: object) -> int:
    if isinstance(stamp, str):
        text = stamp
        for parse in (parsedate_to_datetime, datetime.fromisoformat, _ftp_time):
            with suppress(ValueError):
                stamp = parse(text)
    if isinstance(stamp, datetime):
        stamp = stamp.timestamp()
    if not isinstance(stamp, int | float):
        return 0
    return round(stamp * (1e3 if stamp > 1e11 else 1e6)) * 1000  # HDFS counts milliseconds


def _ftp_time(text: str) -> datetime:
    return datetime.strptime(f"{text[:14]}Z", "%Y%m%d%H%M%S%z")
