"""tffs as an fsspec filesystem, for pandas, pyarrow, zarr, Dask and programs written for gcsfs.

The protocols `tffs://`, for GCS, and `tffs+ram://` need no import. Plain `gs://` stays gcsfs's until `install("gs")`.
A plugin gets a protocol with an entry point in `fsspec.specs` whose value is `tffs.fsspec:SCHEME`.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import fsspec as _fsspec

from tffs import errors as _errors
from tffs._base import registry as _registry
from tffs._base import uri as _uri
from tffs.fsspec import _classes
from tffs.fsspec._classes import GsFileSystem, RamFileSystem

__all__ = ["GsFileSystem", "RamFileSystem", "filesystem", "install"]


def filesystem(scheme: str, **settings: _Any) -> _fsspec.AbstractFileSystem:
    """An fsspec filesystem for any scheme of tffs. It takes `tffs.filesystem`'s settings, and for `gs` gcsfs's too."""
    return _classes.class_for(_registry.normal(scheme), False)(**settings)


def install(scheme: str) -> None:
    """Make fsspec send `scheme://`, in all its spellings, through tffs: in this process and in those forked from it."""
    scheme = _registry.normal(scheme)
    # A scheme without a plugin is itself served by fsspec, and the two would hand it back and forth.
    possible = [each for each in _registry.schemes() if each not in (_uri.LOCAL, _registry.FALLBACK)]
    if scheme not in possible:
        raise _errors.InvalidArgumentError(
            f"tffs cannot take over {scheme}:// in fsspec; it can take {', '.join(possible)}"
        )
    adapter = _classes.class_for(scheme, True)
    for protocol in _classes.spellings(scheme):
        _fsspec.register_implementation(protocol, adapter, clobber=True)


if not _TYPE_CHECKING:  # a type checker would accept any misspelt name
    __getattr__ = _classes.class_named
