"""The functions of `tffs`."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from tffs import _mounts
from tffs._base import process, registry
from tffs._base.uri import PathArg
from tffs._cache.store import CachedStore
from tffs._filesystem import FileSystem
from tffs.errors import OpError
from tffs.plugin import Driver

default = FileSystem._of(None)

open = default.open
read_bytes = default.read_bytes
read_text = default.read_text
write_bytes = default.write_bytes
write_text = default.write_text
read_many = default.read_many
read_ranges = default.read_ranges
mmap = default.mmap
stat = default.stat
exists = default.exists
isfile = default.isfile
isdir = default.isdir
listdir = default.listdir
scandir = default.scandir
walk = default.walk
glob = default.glob
mkdir = default.mkdir
makedirs = default.makedirs
remove = default.remove
rmdir = default.rmdir
rmtree = default.rmtree
rename = default.rename
copy = default.copy
copytree = default.copytree
sync = default.sync
local_path = default.local_path
staged = default.staged
signed_url = default.signed_url
set_attributes = default.set_attributes
versions = default.versions
restore = default.restore


def schemes() -> list[str]:
    """The schemes that have a plugin, sorted. Any other is offered to fsspec."""
    return registry.schemes()


def register(scheme: str, driver_class: type[Driver], *, replace: bool = False) -> None:
    """Serve `scheme` with this driver, in this process. `replace` takes it over from another."""
    _mounts.register(registry.normal(scheme), driver_class, replace=replace)


def load_plugin(path_or_module: PathArg | ModuleType, *, replace: bool = False) -> list[str]:
    """Register the drivers that a file's or a module's `tffs_plugin()` returns, and return their schemes.

    If one cannot be registered, the others still are, and the first error is raised.
    """
    offered, failures = registry.offered_by(path_or_module), []
    for scheme, driver_class in offered.items():
        try:
            register(scheme, driver_class, replace=replace)
        except OpError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return sorted(map(registry.normal, offered))


def filesystem(scheme: str, **settings: Any) -> FileSystem:
    """The filesystem with these settings on top of the configured ones. Equal settings give the same object."""
    return FileSystem._of(_mounts.mount(registry.normal(scheme), settings))


def configure(scheme: str | None = None, **settings: Any) -> None:
    """Change settings for one scheme or for all: for the functions of `tffs`, and for filesystems made from now on."""
    _mounts.configure(None if scheme is None else registry.normal(scheme), settings)


def flush_caches(path: PathArg | None = None) -> None:
    """Drop what is cached of a file, of a directory with all under it, or of everything."""
    if path is None:
        CachedStore.invalidate_all(process.current())
    else:
        at = default._locate(path)
        at.store.invalidate(at.path)
        at.store.invalidate_tree(at.prefix)


def stats() -> dict[str, float]:
    """This process's figures for remote stores, as a flat dict of numbers.

    Requests: `requests`, of which `requests_read`, `_stat`, `_list`, `_write`, `_copy`, `_move`, `_compose`, `_delete`
    and `_other`; `retries`, `hedges` and `hedges_won`.
    Time: `latency_p50_ms`, `latency_p90_ms` and `latency_p99_ms` of the last 10,000 requests, and `wait_seconds`, for
    which the program's own threads were blocked.
    Bytes: `bytes_read`, `bytes_written`, and `bytes_unread`, which were fetched and have not been read.
    Caches: `hits` and `misses` (of the block cache), `stat_hits`, `stat_misses`, `cached_bytes`, and the disk cache's
    `disk_hits`, `disk_misses` and `disk_bytes_read`.
    """
    shared = process.current()
    return {**shared.counters.snapshot(), "cached_bytes": CachedStore.cached_bytes(shared)}
