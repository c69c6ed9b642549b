"""One class for each scheme, since fsspec keeps the protocol on the class."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from tffs._base import registry, uri
from tffs._filesystem import FileSystem
from tffs.fsspec import _gcsfs
from tffs.fsspec._coroutines import Coroutines
from tffs.plugin import BucketOptions


class Front(Coroutines):
    def __reduce__(self) -> tuple[Any, ...]:
        # The FileSystem goes along, so that what `tffs.configure` set holds in a worker too.
        plain = self.protocol[0] == self._scheme
        return _restore, (self._scheme, plain, self._core, self.storage_options, self._fs_token)

    @staticmethod
    def _disk() -> Front:
        disk: Front = _DiskFileSystem(skip_instance_cache=True)  # a shared one might be inside a transaction
        return disk


class GsFileSystem(Front):
    """Google Cloud Storage, with paths written `bucket/name`. It takes gcsfs's options and tffs's own settings."""

    protocol: tuple[str, ...] = ("tffs+gs", "gs", "gcs")
    _scheme = "gs"
    _rooted = False
    _settings = staticmethod(_gcsfs.settings)

    def _bucket_options(self, location: str | None) -> BucketOptions:
        given = self.storage_options
        return BucketOptions(project=given.get("project") or None, location=location or given.get("default_location"))


class RamFileSystem(Front):
    """This process's `ram://`."""

    protocol: tuple[str, ...] = ("tffs+ram", "ram")
    _scheme = "ram"
    _rooted = False


class _DiskFileSystem(Front):
    protocol = ("tffs+file", "file")
    root_marker = "/"
    _scheme = uri.LOCAL

    @classmethod
    def _spelled(cls, path: uri.PathArg) -> str:
        text = uri.text(path).removeprefix("tffs+file://")
        absolute: str = LocalFileSystem._strip_protocol(text)
        return uri.as_directory(absolute) if text.endswith(("/", os.sep)) else absolute


_WRITTEN_OUT = {front._scheme: front for front in (GsFileSystem, RamFileSystem, _DiskFileSystem)}


@cache
def class_for(scheme: str, plain: bool) -> type[Front]:
    """With `plain`, the class that `install` registers: it spells URLs without `tffs+`, as the one it replaces did."""
    driver = registry.find(scheme)
    spellings = driver.aliases if driver is not None and scheme in driver.aliases else (scheme,)
    if scheme != spellings[0]:
        return class_for(spellings[0], plain)
    if plain:
        return type("InstalledFileSystem", (class_for(scheme, False),), {"protocol": (*spellings, f"tffs+{scheme}")})
    if scheme in _WRITTEN_OUT:
        return _WRITTEN_OUT[scheme]
    front = type("PluginFileSystem", (Front,), {"protocol": (f"tffs+{scheme}", *spellings), "_scheme": scheme})
    fsspec.register_implementation(f"tffs+{scheme}", front, clobber=True)
    return front


def _restore(scheme: str, plain: bool, core: FileSystem, options: dict[str, Any], token: str) -> Front:
    front = class_for(scheme, plain)(_core=core, asynchronous=options.get("asynchronous"), skip_instance_cache=True)
    front.storage_options, front._fs_token_ = options, token
    return front
