"""A gzip-encoded object with a name such as `t.csv.gz`.

fsspec's callers decompress such a file themselves. So tffs decodes it only if what comes out is still gzip.
"""

from __future__ import annotations

_SUFFIXES = (".gz", ".gzip", ".tgz")
_MAGIC = b"\x1f\x8b"


def has_gzip_name(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


def must_stay_encoded(path: str, content: bytes) -> bool:
    """Whether the name says gzip, and the decoded content, or its start, is something else."""
    return has_gzip_name(path) and not content.startswith(_MAGIC)
