"""A gzip-encoded object whose name says gzip too.

fsspec's callers decompress by the name. So where the encoding is the object's only layer of gzip, it stays on.
"""

from __future__ import annotations

_SUFFIXES = (".gz", ".gzip", ".tgz")
_MAGIC = b"\x1f\x8b"


def is_named_so(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


def belies_its_name(path: str, content: bytes) -> bool:
    """Whether the name says gzip, and the decoded content, or its start, is something else."""
    return is_named_so(path) and not content.startswith(_MAGIC)
