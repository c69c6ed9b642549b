"""The keyword options of fsspec's calls. Each is honoured, is mere tuning, or is refused by name."""

from __future__ import annotations

import mimetypes
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, Literal

from tffs.errors import InvalidArgumentError, UnimplementedError

Call = Literal["read", "write", "copy", "move", "delete", "stat", "list", "sign"]

_FIXED_KEYS = ("cache_control", "content_disposition", "content_encoding", "content_language", "custom_time")
# tffs's keyword for each option that sets an attribute.
_ATTRIBUTES = {name: name for name in (*_FIXED_KEYS, "acl", "kms_key", "storage_class")} | {"kms_key_name": "kms_key"}
# The calls that honour each option. All others refuse it.
_HONOURED: dict[str, tuple[Call, ...]] = {
    "generation": ("read", "copy", "delete", "stat"),
    "if_version": ("read", "write", "delete", "stat"),
    "if_generation_match": ("read", "write", "delete", "stat"),
    # These mean nothing to some of their calls, to which libraries pass them all the same.
    "content_type": ("read", "write", "copy"),
    "metadata": ("read", "write", "copy"),
    "raw": ("read", "write", "copy", "move", "stat", "list"),
    "overwrite": ("read", "write"),
    **dict.fromkeys((*_ATTRIBUTES, "fixed_key_metadata"), ("write", "copy")),
    # `ls` and `find` take `versions` out of their options.
    **dict.fromkeys(("encryption_key", "version_id", "versions", "CacheControl"), ()),
}
# A name with one of these words in it tunes what tffs does in its own way.
_TUNING = frozenset(
    {
        *("batch", "block", "blocksize", "buffer", "buffering", "cache", "callback", "check", "chunk", "chunksize"),
        *("concurrency", "consistency", "error", "mkdir", "onerror", "parents", "precache", "prefetch", "prefetching"),
        *("readahead", "refresh", "retries", "retry", "size", "threads", "timeout", "workers"),
    }
)
_VERSIONS = ("generation", "if_version", "if_generation_match")


def check(call: Call, options: Mapping[str, Any], url: str) -> None:
    """Refuse each option that `call` would drop. A stat or a listing takes unknown ones, as fsspec passes its own."""
    for name, value in options.items():
        if _is_default(name, value):
            continue
        if name in _HONOURED:
            accepted = call in _HONOURED[name]
        else:
            accepted = call in ("stat", "list") or not _TUNING.isdisjoint(name.split("_"))
        if not accepted:
            raise UnimplementedError(f"tffs cannot {call} with {name}=; leave it out, or use gcsfs for this call", url)


def version(call: Call, options: Mapping[str, Any], url: str) -> str | None:
    """Check the options, and give the version that they tie the call to."""
    check(call, options, url)
    given = {str(options[name]) for name in _VERSIONS if options.get(name) not in (None, "")}
    if len(given) > 1:
        raise InvalidArgumentError(f"it cannot be at two versions; give one of {', '.join(_VERSIONS)}", url)
    return given.pop() if given else None


def open_arguments(mode: str, options: Mapping[str, Any], url: str) -> tuple[str, dict[str, Any]]:
    """The mode and the arguments for tffs's `open`."""
    if "r" in mode:
        return mode, {
            "if_version": version("read", options, url),
            "raw": options.get("raw"),
            "may_be_old": bool(options.get("generation")),
        }
    wanted = version("write", options, url)
    if wanted == "0":
        mode, wanted = "xb", None
    if mode == "wb" and options.get("overwrite") is False:
        mode = "xb"
    content_type = options.get("content_type")
    if content_type is None and mode != "ab":
        content_type, _ = mimetypes.guess_type("name" + "".join(PurePosixPath(url).suffixes[-2:]))
    return mode, {**attributes(options, url), "if_version": wanted, "content_type": content_type}


def attributes(options: Mapping[str, Any], url: str) -> dict[str, Any]:
    """What the options of a write or a copy set, in tffs's keywords."""
    names = {**_ATTRIBUTES, "content_type": "content_type", "metadata": "metadata"}
    given = {keyword: options[name] for name, keyword in names.items() if options.get(name)}
    return fixed_keys(options.get("fixed_key_metadata"), url) | given


def fixed_keys(given: object, url: str) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InvalidArgumentError("fixed_key_metadata must be a dict", url)
    for name in given or ():
        if name not in _FIXED_KEYS:
            raise UnimplementedError(f"tffs cannot set {name!r} in fixed_key_metadata; use gcsfs for this call", url)
    return dict(given or {})


def _is_default(name: str, value: object) -> bool:
    """Whether an option asks for nothing. A generation of 0 does ask for something: that the file is missing."""
    return value is None or (bool(value) if name == "overwrite" else not value and type(value) is not int)
