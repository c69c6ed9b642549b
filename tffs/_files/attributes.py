"""Which of a file's attributes users can set, which they see, and which a copy keeps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypedDict

from tffs._base import uri
from tffs._files import content_types
from tffs._files.reader import is_gzipped
from tffs._mounts import Location
from tffs._store import commit
from tffs.errors import InvalidArgumentError, UnimplementedError
from tffs.plugin import CreateOptions, Stat

# What a copy keeps. The target's bucket decides the other attributes.
_COPIED = {"cache_control", "content_disposition", "content_language", "custom_time"}
BY_COPY = ("storage_class", "kms_key")  # to change these, a store moves or encrypts the bytes again


class Attributes(TypedDict, total=False):
    """Keywords of the calls that write. A store that lacks one refuses it by name."""

    storage_class: str | None
    cache_control: str | None
    content_disposition: str | None
    content_encoding: str | None
    content_language: str | None
    custom_time: datetime | str | None
    acl: str | None
    kms_key: str | None


class CopyAttributes(Attributes, total=False):
    content_type: str | None
    metadata: Mapping[str, str] | None


class Changes(Attributes, total=False):
    content_type: str | None
    metadata: Mapping[str, str | None] | None


def checked(at: Location, given: Mapping[str, Any], *, clears: bool = False) -> dict[str, Any]:
    """A caller's keywords as a driver gets them. None means "not given", or with `clears` "remove it"."""
    if unknown := given.keys() - Changes.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    store, result = at.store, {}
    for name, value in given.items():
        if value is None and not clears:
            continue
        result[name] = None if value is None else _checked_value(at, name, value, clears)
        if name in ("content_type", "metadata"):
            continue
        if not (store.supports_metadata if name == "content_encoding" else name in store.supported_attributes):
            raise UnimplementedError(f"{store.scheme}:// cannot set {name}; leave it out", at.url)
    return result


def new_file(at: Location, given: Mapping[str, Any]) -> CreateOptions:
    """A content type and metadata are left out where a store has no notion of them, so that one program runs on any."""
    rest, kept = checked(at, given), at.store.supports_metadata
    content_type, metadata = rest.pop("content_type", None), rest.pop("metadata", {})
    return CreateOptions(
        content_type=content_type if kept else None,
        content_encoding=rest.pop("content_encoding", None),
        metadata=metadata if kept else {},
        attributes=rest,
    )


def moment(at: Location, name: str, value: object) -> datetime:
    try:
        found = datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(found, datetime) and found.utcoffset() is not None:
            return found.astimezone(UTC)
    except (OverflowError, ValueError):
        pass
    wanted = "a datetime with a time zone, or text such as '2030-01-31T12:00:00Z'"
    raise InvalidArgumentError(f"{name} is {value!r}; it must be {wanted}", at.url)


def _checked_value(at: Location, name: str, value: Any, clears: bool) -> Any:
    if name == "custom_time":
        return moment(at, name, value).isoformat().replace("+00:00", "Z")
    if name == "metadata":
        kind = (str, type(None)) if clears else str
        if isinstance(value, Mapping) and all(isinstance(k, str) and isinstance(v, kind) for k, v in value.items()):
            return commit.without_token(value)
        raise InvalidArgumentError("metadata must map str to str", at.url)
    if name == "content_type":
        if isinstance(value, str) and value.isascii() and value.isprintable():
            return value
        raise InvalidArgumentError(f"content_type is {value!r}; it must be one line of ASCII", at.url)
    if isinstance(value, str) and value and value.isprintable():
        return value
    shown = "" if name == "kms_key" else f", not {value!r}"  # it may be a secret key in the wrong place
    raise InvalidArgumentError(f"{name} must be one line of text{shown}", at.url)


def user_metadata(stat: Stat) -> Mapping[str, str]:
    """Without the token by which tffs recognises its own writes."""
    return commit.without_token(stat.metadata)


def for_copy(source: Location, stat: Stat, target: Location, options: CreateOptions) -> CreateOptions:
    """Add those of the source's attributes that the target's store keeps, and that `options` does not set."""
    store = target.store
    if kept := {name: stat.attributes[name] for name in store.supported_attributes & _COPIED & stat.attributes.keys()}:
        options = replace(options, attributes={**kept, **options.attributes})
    if not store.supports_metadata:
        return options
    is_decoded = is_gzipped(stat) and source.store.decodes_gzip and not store.keeps_gzip
    return replace(
        options,
        content_type=options.content_type or stat.content_type or content_types.guess(target, stat.path),
        content_encoding=options.content_encoding or (None if is_decoded else stat.content_encoding),
        metadata={**user_metadata(stat), **options.metadata},
        like=stat if source.store is store and "copy" not in store.capabilities else options.like,
    )


def in_place(file: Stat, options: CreateOptions) -> CreateOptions:
    """For a copy of `file` onto itself, which keeps its storage class and its key, unlike other copies."""
    kept = {name: file.attributes[name] for name in BY_COPY if name in file.attributes}
    return replace(options, like=file, attributes={**kept, **options.attributes})


def presented(at: Location, stat: Stat) -> Stat:
    """A stat as users get it: with its full path, and with nothing of the driver's or the core's own."""
    return Stat(
        path=uri.join(at.scheme, stat.path),
        size=stat.size,
        mtime_ns=stat.mtime_ns,
        is_dir=stat.is_dir,
        version=stat.version,
        crc32c=stat.crc32c,
        content_type=stat.content_type,
        content_encoding=stat.content_encoding,
        metadata=user_metadata(stat),
        is_link=stat.is_link,
        abridged=stat.abridged,
        growing=stat.growing,
        attributes={**stat.attributes},
        deleted_ns=stat.deleted_ns,
        soft_deleted=stat.soft_deleted,
    )
