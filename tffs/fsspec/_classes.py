"""One class for each scheme, since fsspec keeps the protocol on the class."""

from __future__ import annotations

from functools import cache
from typing import Any

import fsspec

from tffs._base import registry
from tffs._filesystem import FileSystem
from tffs.fsspec import _gcsfs
from tffs.fsspec._adapter import Adapter, DiskFileSystem


class GsFileSystem(Adapter):
    """Google Cloud Storage, with paths written `bucket/name`. It takes gcsfs's options and tffs's own settings."""

    protocol: tuple[str, ...] = ("tffs+gs", "gs", "gcs")
    _scheme = "gs"
    _rooted = False
    _settings = staticmethod(_gcsfs.settings)


class RamFileSystem(Adapter):
    """This process's `ram://`."""

    protocol: tuple[str, ...] = ("tffs+ram", "ram")
    _scheme = "ram"
    _rooted = False


_BUILT_IN = {adapter._scheme: adapter for adapter in (GsFileSystem, RamFileSystem, DiskFileSystem)}


@cache
def class_for(scheme: str, plain: bool) -> type[Adapter]:
    """With `plain`, the class that `install` registers: it spells URLs without `tffs+`, as the one it replaces did."""
    driver = registry.find(scheme)
    spellings = driver.aliases if driver is not None and scheme in driver.aliases else (scheme,)
    if scheme != spellings[0]:
        return class_for(spellings[0], plain)
    if plain:
        return type("InstalledFileSystem", (class_for(scheme, False),), {"protocol": (*spellings, f"tffs+{scheme}")})
    if scheme in _BUILT_IN:
        return _BUILT_IN[scheme]
    adapter = type("PluginFileSystem", (Adapter,), {"protocol": (f"tffs+{scheme}", *spellings), "_scheme": scheme})
    fsspec.register_implementation(f"tffs+{scheme}", adapter, clobber=True)
    return adapter


def _restore(scheme: str, plain: bool, core: FileSystem, options: dict[str, Any], token: str) -> Adapter:
    adapter = class_for(scheme, plain)(_core=core, asynchronous=options.get("asynchronous"), skip_instance_cache=True)
    adapter.storage_options, adapter._fs_token_ = options, token
    return adapter


def _reduce(fs: Adapter) -> tuple[Any, ...]:
    """The FileSystem goes along, so that what `tffs.configure` set holds in a worker too."""
    return _restore, (fs._scheme, fs.protocol[0] == fs._scheme, fs._core, fs.storage_options, fs._fs_token)


# Set here, since restoring needs `class_for`.
Adapter.__reduce__ = _reduce  # type: ignore[method-assign, assignment]
