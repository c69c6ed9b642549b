"""A build hook that gives the dependencies in pyproject.toml, less pycurl where installing it would take a compiler.

That depends on the C library, which no environment marker can tell.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

OLDEST_GLIBC = 2, 28


def has_wheel() -> bool:
    try:
        version = (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
        return tuple(map(int, version.split(".")[:2])) >= OLDEST_GLIBC
    except (OSError, ValueError):  # musl
        return False


class Hook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        wanted = sys.platform != "linux" or has_wheel()  # elsewhere its marker decides
        metadata["dependencies"] = [each for each in self.config["dependencies"] if wanted or "pycurl" not in each]
