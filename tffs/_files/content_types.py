"""The content type that a file's name suggests, for the `guess_content_type` setting."""

from __future__ import annotations

import posixpath

from tffs._base.setup import setup_lock
from tffs._mounts import Location

# These come before Python's table, which lacks some of them, and takes a compressed file for what is inside it.
_KNOWN = {
    **dict.fromkeys((".gz", ".tgz", ".taz", ".tz", ".svgz"), "application/gzip"),
    **dict.fromkeys((".bz2", ".tbz2"), "application/x-bzip2"),
    **dict.fromkeys((".xz", ".txz"), "application/x-xz"),
    **dict.fromkeys((".js", ".mjs"), "text/javascript"),
    **dict.fromkeys((".yaml", ".yml"), "application/yaml"),
    ".zst": "application/zstd",
    ".md": "text/markdown",
    ".parquet": "application/vnd.apache.parquet",
    ".woff": "font/woff",
    ".woff2": "font/woff2",
}


def guess(target: Location, *other_names: str) -> str | None:
    """By the first name whose ending is known, the target's own first. None unless its store is set to guess."""
    if not (target.store.settings.guess_content_type and target.store.supports_metadata):
        return None
    with setup_lock:
        import mimetypes

        if not mimetypes.inited:
            mimetypes.init()
    for name in target.path, *other_names:
        ending = posixpath.splitext(name)[1].lower()
        if found := _KNOWN.get(ending) or mimetypes.types_map.get(ending) or mimetypes.common_types.get(ending):
            return found
    return None
