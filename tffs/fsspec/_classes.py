"""One class for each scheme, since fsspec keeps the protocol on the class."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import fsspec
from fsspec.registry import known_implementations

from tffs._base import registry, uri
from tffs._filesystem import FileSystem
from tffs.fsspec import _gcsfs
from tffs.fsspec._adapter import Adapter, DiskFileSystem


class GsFileSystem(Adapter):
    """Google Cloud Storage, with paths written `bucket/name`. It takes gcsfs's options and tffs's own settings."""

    protocol: tuple[str, ...] = ("tffs+gs", "gs", "gcs", "tffs")
    _scheme = "gs"
    _rooted = False
    _takes_generations = True
    _settings = staticmethod(_gcsfs.settings)


class TffsFileSystem(GsFileSystem):
    """The same for `tffs://`. fsspec spells URLs with the first protocol, and each spelling gets its own back."""

    protocol: tuple[str, ...] = ("tffs", "tffs+gs", "gs", "gcs")


class RamFileSystem(Adapter):
    """This process's `ram://`."""

    protocol: tuple[str, ...] = ("tffs+ram", "ram")
    _scheme = "ram"
    _takes_generations = True
    _rooted = False


_BUILT_IN = {adapter._scheme: adapter for adapter in (GsFileSystem, RamFileSystem, DiskFileSystem)}


def class_for(scheme: str, plain: bool) -> type[Adapter]:
    """With `plain`, the class that `install` registers: it spells URLs as the one that it replaces did."""
    if scheme == TffsFileSystem.protocol[0] and not plain:
        return TffsFileSystem
    own = spellings(scheme)
    entries = {f"tffs.fsspec.{_attribute(each)}" for each in own}
    known = list(known_implementations.items())
    names = [name for name, entry in known if entry["class"].replace(":", ".") in entries]
    return _made(own, tuple(names), plain)


def class_named(attribute: str) -> type[Adapter]:
    """The class for an entry point `tffs.fsspec:attribute`."""
    for scheme in () if attribute.startswith("_") else registry.schemes():
        if _attribute(scheme) == attribute:
            return class_for(scheme, False)
    raise AttributeError(f"module 'tffs.fsspec' has no attribute {attribute!r}, and no plugin has such a scheme")


def spellings(scheme: str) -> tuple[str, ...]:
    """The scheme's names in tffs, the usual one first."""
    scheme = scheme if registry.find(scheme) else uri.meant(scheme)
    driver = registry.find(scheme)
    return tuple(driver.aliases) if driver is not None and scheme in driver.aliases else (scheme,)


def _attribute(scheme: str) -> str:
    return re.sub(r"[+.-]", "_", scheme)


@cache
def _made(own: tuple[str, ...], names: tuple[str, ...], plain: bool) -> type[Adapter]:
    """`names` come from entry points. fsspec spells URLs with the first protocol, so a new process must know that."""
    if plain:
        base = _made(own, names, False)
        return type("InstalledFileSystem", (base,), {"protocol": _distinct(*own, *base.protocol), "_installed": True})
    scheme = own[0]
    base = _BUILT_IN.get(scheme, Adapter)
    if base is not Adapter:
        return type(base.__name__, (base,), {"protocol": _distinct(*base.protocol, *names)}) if names else base
    protocol = _distinct(*names, f"tffs+{scheme}", *own)
    adapter = type("PluginFileSystem", (Adapter,), {"protocol": protocol, "_scheme": scheme})
    fsspec.register_implementation(f"tffs+{scheme}", adapter, clobber=True)
    return adapter


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _restore(scheme: str, plain: bool, core: FileSystem, options: dict[str, Any], token: str) -> Adapter:
    adapter = class_for(scheme, plain)(_core=core, asynchronous=options.get("asynchronous"), skip_instance_cache=True)
    adapter.storage_options, adapter._fs_token_ = options, token
    adapter.version_aware = adapter._takes_generations and bool(options.get("version_aware"))
    return adapter


def _reduce(fs: Adapter) -> tuple[Any, ...]:
    """The FileSystem goes along, so that what `tffs.configure` set holds in a worker too."""
    scheme = fs.protocol[0] if isinstance(fs, TffsFileSystem) else fs._scheme
    return _restore, (scheme, hasattr(fs, "_installed"), fs._core, fs.storage_options, fs._fs_token)


# Set here, since restoring needs `class_for`.
Adapter.__reduce__ = _reduce  # type: ignore[method-assign, assignment]
