"""The operating system's stat as a tffs one."""

from __future__ import annotations

import os
import stat

from tffs.plugin import Stat


def describe(path: str, found: os.stat_result, *, is_link: bool = False) -> Stat:
    if stat.S_ISDIR(found.st_mode):
        return Stat(path=path, mtime_ns=found.st_mtime_ns, is_dir=True, is_link=is_link)
    version = f"{found.st_ino:x}-{found.st_mtime_ns:x}-{found.st_size:x}"
    return Stat(path=path, size=found.st_size, mtime_ns=found.st_mtime_ns, version=version, is_link=is_link)
