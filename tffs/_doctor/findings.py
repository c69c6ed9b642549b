"""One line of the doctor's report, and those lines that take no request."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from importlib.metadata import version
from typing import Literal, NamedTuple

from tffs._base import process
from tffs._base.settings import MIB
from tffs._mounts import Mount
from tffs._trees import caching


class Finding(NamedTuple):
    """`value` is a measurement, in the unit that `text` names."""

    kind: Literal["setup", "ok", "failed", "skipped", "advice"]
    name: str
    text: str
    value: float | None = None


def program() -> Finding:
    where = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return Finding("setup", "tffs", f"{version('tffs-vfs')}, {where}")


def setup(mount: Mount) -> Iterator[Finding]:
    store, shared = mount.store, process.current().settings
    facts = dict(mount.describe())
    if "endpoint" in facts:
        facts.setdefault("proxy", "none")
        facts.setdefault("CA bundle", "none" + (", since this is not HTTPS" if "http://" in facts["endpoint"] else ""))
    yield Finding("setup", "driver", f"{mount.driver_class.__name__} for {mount.scheme}://")
    yield from (Finding("setup", name, str(text)) for name, text in facts.items())
    if not store.remote:
        yield Finding("setup", "caches", "none, since this store is not remote")
        return
    yield Finding("setup", "block cache", f"{shared.cache_size / MIB:g} MiB")
    yield Finding("setup", "stat cache", f"{store.settings.stat_ttl:g} s")
    if shared.disk_cache is None or not shared.disk_cache_size:
        yield Finding("setup", "disk cache", "off")
    else:
        try:
            caching.working_cache()
            used = f"{caching.usage().space / MIB:.0f} of {shared.disk_cache_size / MIB:.0f} MiB used"
            yield Finding("setup", "disk cache", f"{shared.disk_cache}, {used}")
        except OSError as error:
            yield Finding("failed", "disk cache", f"{error}. Set TFFS_DISK_CACHE to a directory of your own")
    if store.settings.bandwidth_limit is not None:
        yield Finding("setup", "bandwidth limit", f"{store.settings.bandwidth_limit} bytes a second")
