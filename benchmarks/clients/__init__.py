"""One adapter for each library. Each loads only in the process that measures it."""

import importlib
import os
from dataclasses import dataclass

from benchmarks.clients.base import Client


@dataclass(frozen=True)
class Library:
    adapter: str
    """`module:class`, within this package."""
    module: str
    """What a user imports."""
    distribution: str | None
    label: str | None = None
    """For the docs, if the name is not clear there."""


LIBRARIES = {
    "tffs": Library("tffs:Tffs", "tffs", "tffs-vfs"),
    "baseline": Library("tffs:Tffs", "tffs", None),
    "gcsfs": Library("gcsfs:Gcsfs", "gcsfs", "gcsfs"),
    "gcsfs-blockcache": Library("gcsfs:GcsfsBlockCache", "gcsfs", "gcsfs", "gcsfs, block cache"),
    "google-cloud-storage": Library("google:Google", "google.cloud.storage", "google-cloud-storage"),
    "obstore": Library("obstore:Obstore", "obstore", "obstore"),
    "obstore-ranges": Library("obstore:ObstoreRanges", "obstore", "obstore", "obstore, 16 ranges"),
    "tensorstore": Library("tensorstore:Tensorstore", "tensorstore", "tensorstore"),
    "pyarrow": Library("pyarrow:Pyarrow", "pyarrow.fs", "pyarrow"),
    "blobfile": Library("blobfile:Blobfile", "blobfile", "blobfile"),
    "built-in": Library("builtin:BuiltIn", "io", None, "built-in `open`"),
    "local-copy": Library("builtin:LocalCopy", "io", None, "built-in `open` on a local copy"),
    "filecache": Library("gcsfs:FsspecFileCache", "gcsfs", "gcsfs", "fsspec's filecache"),
    "blockcache": Library("gcsfs:FsspecBlockCache", "gcsfs", "gcsfs", "fsspec's blockcache"),
    "no-disk-cache": Library("tffs:TffsWithoutDiskCache", "tffs", None, "tffs without it"),
}

OURS = ("tffs", "baseline")
"""tffs from this checkout, and from the one that `--baseline` names. All other clients are peers."""


def connect(name: str) -> Client:
    """Build a client: anonymous if STORAGE_EMULATOR_HOST names an endpoint, else with the default credentials."""
    module, _, adapter = LIBRARIES[name].adapter.partition(":")
    return getattr(importlib.import_module(f"{__name__}.{module}"), adapter)(os.environ.get("STORAGE_EMULATOR_HOST"))
