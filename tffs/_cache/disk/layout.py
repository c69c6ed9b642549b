"""An entry's name and its bytes. An entry is one chunk of a file with that file's stat, or a stat alone."""

from __future__ import annotations

import errno
import json
import os
import struct
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from tffs._base.checksum import extend
from tffs._base.settings import KIB, MIB
from tffs._store.commit import without_token
from tffs._store.download import Piece
from tffs.plugin import Stat

ROOT = "tffs-cache-1"
CHUNK = MIB
BLOCK = 64 * KIB  # the least that can be read and checked
STAT = -1  # in place of a chunk's index, for the entry that has only a stat

_MAGIC = b"tffs"
_FIXED = struct.Struct("<4sI16sII")  # magic, checksum of the rest of the header, key, sizes of description and data
_CHECKED_FROM = 8
_USUAL_HEADER = 448
_ALIGNMENT = 64  # of the data in its file; on some processors the kernel then copies it twice as fast
_LONGEST_DESCRIPTION = MIB
_decode = json.JSONDecoder().raw_decode


class DamagedError(Exception):
    """The file is not what was written under its name."""


class Description(NamedTuple):
    """What an entry says of its file.

    Attributes:
        partial: `stat` is enough to read the file, but not to answer `tffs.stat`.
        private_to: if set, only the store with this token may use the entry.
    """

    stat: Stat
    partial: bool
    private_to: str | None


class Content(NamedTuple):
    """What was read of an entry. `crc32c` is that of `data`, if it is a full chunk."""

    description: Description
    data: Piece
    crc32c: int | None


def store_key(identity: str) -> bytes:
    return blake2b(identity.encode(errors="surrogatepass"), digest_size=16).digest()


def entry_key(store: bytes, path: str, index: int) -> bytes:
    """The version is in the entry and not in its key, so a new version takes the old one's place."""
    text = store + index.to_bytes(8, "little", signed=True) + path.encode("utf-8", "surrogatepass")
    return blake2b(text, digest_size=16).digest()


def file_name(key: bytes) -> str:
    digits = key.hex()
    return f"{digits[:2]}/{digits}"


def header(key: bytes, description: Description, data: Piece) -> bytes:
    """What stands before `data` in an entry."""
    stat, partial, private_to = description
    fields: dict[str, Any] = {
        "size": stat.size,
        "version": stat.version,
        "crc32c": stat.crc32c,
        "mtime_ns": stat.mtime_ns,
        "content_encoding": stat.content_encoding,
    }
    if not partial:
        fields |= {"content_type": stat.content_type, "metadata": dict(without_token(stat.metadata))}
    known = {name: value for name, value in fields.items() if value is not None}
    text = json.dumps([known, partial, private_to], separators=(",", ":"), default=str).encode()
    if stat.attributes and not partial:  # they follow as a second JSON value
        text += json.dumps(dict(stat.attributes), separators=(",", ":"), default=str).encode()
    # Each sum runs from the start of the data, so any run of blocks is checked with one call.
    view, sums = memoryview(data), [0]
    for offset in range(0, len(view), BLOCK):
        sums.append(extend(sums[-1], view[offset : offset + BLOCK]))
    text += b" " * (-(_FIXED.size + 4 * len(sums) + len(text)) % _ALIGNMENT)
    rest = _FIXED.pack(_MAGIC, 0, key, len(text), len(view))[_CHECKED_FROM:]
    rest += struct.pack(f"<{len(sums)}I", *sums) + text
    return _MAGIC + extend(0, rest).to_bytes(4, "little") + rest


def read(file: int, key: bytes, path: str, start: int, stop: int, into: memoryview | None, at: int = 0) -> Content:
    """The description of the entry at offset `at`, and as much of [start, stop) of its data as there is, both checked.

    If the range is made of whole blocks and `into` is given, the data is read into the start of that.
    """
    head = os.pread(file, _USUAL_HEADER, at)
    if len(head) < _FIXED.size:
        raise DamagedError
    magic, checksum, found_key, text_size, size = _FIXED.unpack_from(head)
    if magic != _MAGIC or found_key != key or text_size > _LONGEST_DESCRIPTION or size > CHUNK:
        raise DamagedError
    text_at = _FIXED.size + 4 * (1 - -size // BLOCK)
    data_at = text_at + text_size
    if data_at > len(head):
        head = os.pread(file, data_at, at)
    if extend(0, head[_CHECKED_FROM:data_at]) != checksum:
        raise DamagedError
    description = _described(path, head[text_at:data_at])
    stop = min(stop, size)
    if start >= stop:
        return Content(description, b"", None)
    first, last = start // BLOCK, -(-stop // BLOCK)
    begin = first * BLOCK
    length = min(last * BLOCK, size) - begin
    data: Piece
    if into is not None and length == stop - start:
        data = into[: os.preadv(file, [into[:length]], at + data_at + begin)]
    else:
        data = os.pread(file, length, at + data_at + begin)
    sums = struct.unpack_from(f"<{last + 1}I", head, _FIXED.size)
    if len(data) != length or extend(sums[first], data) != sums[last]:
        raise DamagedError
    return Content(description, data[start - begin : stop - begin], sums[last] if stop - start == CHUNK else None)


def write_at(file: int, data: bytes, offset: int) -> None:
    require_written(os.pwrite(file, data, offset), len(data))


def require_written(written: int, wanted: int) -> None:
    """A write to a regular file is short only if the space has run out."""
    if written < wanted:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@lru_cache(maxsize=64)  # the chunks of a file all have the same
def _described(path: str, text: bytes) -> Description:
    (fields, partial, private_to), end = _decode(text.decode())
    if rest := text[end:].strip():
        fields["attributes"] = json.loads(rest)
    return Description(Stat(path=path, **fields), partial, private_to)
