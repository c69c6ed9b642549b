"""`tffs://` in universal_pathlib, which imports this module through an entry point."""

from __future__ import annotations

import fsspec
from upath._flavour import WrappedFileSystemFlavour
from upath.implementations.cloud import GCSPath

# UPath looks up by protocol, and not on the class, how a path is parsed. These give `tffs://` the rules of `gs://`.
fsspec.get_filesystem_class("tffs")
WrappedFileSystemFlavour.protocol_config["netloc_is_anchor"].add("tffs")
WrappedFileSystemFlavour.protocol_config["supports_empty_parts"].add("tffs")
WrappedFileSystemFlavour.from_protocol.cache_clear()


class TffsPath(GCSPath):
    """A UPath in a bucket. Pickles hold this class's name."""

    __slots__ = ()

    @property
    def __tffs_url__(self) -> str | None:
        """The calls of tffs take the path, unless they would drop its storage options."""
        return None if self.storage_options else str(self)
