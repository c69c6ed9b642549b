"""One file API for local disk, memory and Google Cloud Storage, open to other stores through plugins.

Importing tffs loads nothing else: each name is imported when it is first used.
"""

from tffs._base.setup import setup_lock as _setup_lock

TYPE_CHECKING = False  # importing `typing` for this would cost more than the rest of this module
if TYPE_CHECKING:
    from tffs import aio, errors, fsspec, gfile, plugin
    from tffs._api import (
        configure,
        copy,
        copytree,
        exists,
        filesystem,
        flush_caches,
        glob,
        isdir,
        isfile,
        listdir,
        load_plugin,
        local_path,
        makedirs,
        mkdir,
        mmap,
        open,
        read_bytes,
        read_many,
        read_ranges,
        read_text,
        register,
        remove,
        rename,
        restore,
        rmdir,
        rmtree,
        scandir,
        schemes,
        set_attributes,
        signed_url,
        staged,
        stat,
        stats,
        sync,
        versions,
        walk,
        write_bytes,
        write_text,
    )
    from tffs._filesystem import FileSystem
    from tffs._path import Path
    from tffs._trees.sync import SyncProgress, SyncResult
    from tffs.plugin import Stat

__all__ = [
    "FileSystem",
    "Path",
    "Stat",
    "SyncProgress",
    "SyncResult",
    "aio",
    "configure",
    "copy",
    "copytree",
    "errors",
    "exists",
    "filesystem",
    "flush_caches",
    "fsspec",
    "gfile",
    "glob",
    "isdir",
    "isfile",
    "listdir",
    "load_plugin",
    "local_path",
    "makedirs",
    "mkdir",
    "mmap",
    "open",
    "plugin",
    "read_bytes",
    "read_many",
    "read_ranges",
    "read_text",
    "register",
    "remove",
    "rename",
    "restore",
    "rmdir",
    "rmtree",
    "scandir",
    "schemes",
    "set_attributes",
    "signed_url",
    "staged",
    "stat",
    "stats",
    "sync",
    "versions",
    "walk",
    "write_bytes",
    "write_text",
]

_MODULES = ("aio", "errors", "fsspec", "gfile", "plugin")
_HOMES = {
    "FileSystem": "_filesystem",
    "Path": "_path",
    "Stat": "plugin",
    "SyncProgress": "_trees.sync",
    "SyncResult": "_trees.sync",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'tffs' has no attribute {name!r}")
        with _setup_lock:
            from importlib import import_module

            if name in _MODULES:
                return import_module(f"tffs.{name}")
            value = globals()[name] = getattr(import_module(f"tffs.{_HOMES.get(name, '_api')}"), name)
            return value

    def __dir__() -> list[str]:
        return sorted(__all__)
