"""Changing the attributes of a file that exists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tffs._files import attributes, directories
from tffs._files.copy import copy_version, unwatched
from tffs._files.restart import restarting
from tffs._mounts import Location
from tffs.errors import FileChangedError, InvalidArgumentError, NotFoundError, UnimplementedError
from tffs.plugin import CreateOptions, Stat, UpdateOptions


def set_attributes(at: Location, given: Mapping[str, Any], if_version: str | None, if_unchanged: Stat | None) -> Stat:
    """Change the version that is live at the start, or raise. A concurrent change of other attributes is kept."""
    store, changes = at.store, attributes.checked(at, given, clears=True)
    if not store.supported_attributes or "update_attributes" not in store.capabilities:
        names = ", ".join(given) or "attributes"
        raise UnimplementedError(f"{store.scheme}:// cannot change {names} in place; write the file again", at.url)
    if not isinstance(if_unchanged, Stat | None):
        raise InvalidArgumentError(f"if_unchanged is {if_unchanged!r}; give a stat of the file", at.url)
    for name in (*attributes.BY_COPY, "acl"):
        if changes.get(name, "") is None:
            raise InvalidArgumentError(f"{name} cannot be removed; give a value, or leave it out", at.url)
    metadata = changes.pop("metadata", None) or {}
    by_copy = {name: changes.pop(name) for name in attributes.BY_COPY if name in changes}
    first = directories.file_stat(at, fresh=True)
    if if_version is not None and first.version != str(if_version):
        raise FileChangedError(f"it is no longer at version {if_version}; read it again", at.url)
    if if_unchanged is not None and _state(first) != _state(if_unchanged):
        raise FileChangedError("it or its attributes have changed since that stat; look at it again", at.url)
    unused = [first]  # the first try needs no new stat

    def patch() -> Stat | None:
        file = unused.pop() if unused else store.find(at.path)
        if file is None or file.version != first.version:
            return None
        return store.update_attributes(file, UpdateOptions(attributes=changes, metadata=metadata))

    result: Stat | None = first
    if changes or metadata:
        try:
            result = restarting(patch) if if_unchanged is None else patch()
        except NotFoundError:
            result = None
    if result is None:
        raise FileChangedError("another writer has replaced or deleted it, so nothing was changed", at.url)
    if not by_copy:
        return result
    acl = {"acl": changes["acl"]} if "acl" in changes else {}  # a copy does not keep it
    options = CreateOptions(if_version=result.version, attributes=acl | by_copy)
    return copy_version(at, result, at, attributes.in_place(result, options), unwatched)


def _state(stat: Stat) -> tuple[object, ...]:
    metadata = attributes.user_metadata(stat)
    return stat.version, stat.mtime_ns, stat.content_type, stat.content_encoding, metadata, dict(stat.attributes)
