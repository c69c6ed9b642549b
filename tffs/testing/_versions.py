"""Old versions of files, and attributes that can be set and changed."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime

import pytest

from tffs.errors import AlreadyExistsError, FileChangedError, NotFoundError
from tffs.plugin import CreateOptions, DeleteOptions, Stat, UpdateOptions, VersionOptions
from tffs.testing._expect import expect, raises, same_bytes
from tffs.testing._kit import Kit, noise
from tffs.testing._reading import identity
from tffs.testing._rules import rule

# The values of the other attributes differ from store to store.
_ATTRIBUTES = {"cache_control": "max-age=7", "content_disposition": "inline", "custom_time": "2030-01-31T12:00:00Z"}
_CONTENTS = (b"first", b"the second", b"and the third")


def _listed(kit: Kit, name: str, *, soft_deleted: bool = False) -> list[Stat]:
    return kit.call(lambda: list(kit.driver.list_versions(kit.path(name), VersionOptions(soft_deleted=soft_deleted))))


def _history(kit: Kit, name: str) -> list[Stat]:
    """Write a file three times. Its versions, the newest first, if the store keeps the old ones."""
    kit.require("supports_versions")
    written: list[Stat] = []
    for data in _CONTENTS:
        kit.put(name, data)
        written.insert(0, kit.stat(name))
    if [stat.version for stat in _listed(kit, name)] == [written[0].version]:
        pytest.skip("the store at `root` keeps no old versions")
    return written


def _values(attributes: Mapping[str, str]) -> dict[str, object]:
    """Those that the kit sets. A time has several spellings."""
    known = {name: value for name, value in attributes.items() if name in _ATTRIBUTES}
    return {name: datetime.fromisoformat(value) if name == "custom_time" else value for name, value in known.items()}


class VersionRules:
    @rule("list_versions")
    def test_versions_are_listed_in_order(self, kit: Kit) -> None:
        """`list_versions` gives paths in order, the newest version first, and `deleted_ns` for all but the live one."""
        later, first = _history(kit, "d/file2"), _history(kit, "d/file")
        kit.plant({"d/sub/deep": b"deep", "d2/other": b"other"})
        expect([identity(stat) for stat in _listed(kit, "d/file")], list(map(identity, first)), "of one file")
        expect([stat.deleted_ns is None for stat in _listed(kit, "d/file")], [True, False, False], "which is live")
        below = [identity(stat) for stat in _listed(kit, "d/") if not stat.path.endswith("/")]
        expect(below, list(map(identity, [*first, *later, kit.stat("d/sub/deep")])), "of a directory")
        expect(_listed(kit, "d/none") + _listed(kit, "none/"), [], "of what never existed")

    @rule("stat_version", "read", "copy")
    def test_listed_version_is_served(self, kit: Kit) -> None:
        """With `supports_versions`, `stat_version`, `read` and `copy` serve an old version, also of a deleted file."""
        versions = _history(kit, "file")
        if kit.writable:
            kit.delete("file")
            expect([stat.deleted_ns is None for stat in _listed(kit, "file")], [False] * 3, "which is live")
        for old, data in zip(versions, reversed(_CONTENTS), strict=True):
            found = kit.call(kit.driver.stat_version, old.path, old.version)
            expect(identity(found), identity(old), "`stat_version`")
            stat, body = kit.read("file", 1, 99, old.version)
            expect((identity(stat), body), (identity(old), data[1:]), "`read`")
            if kit.fast_path("copy", found, kit.path("copy"), CreateOptions()) is not NotImplemented:
                same_bytes(kit.content("copy"), data, "the copy")

    @rule("delete_version")
    def test_delete_version_takes_that_one(self, kit: Kit) -> None:
        """`delete_version` removes that version for good and no other, and raises NotFoundError if there is none."""
        kit.require_writable()
        live, middle, oldest = _history(kit, "file")
        for gone, left in (middle, [live, oldest]), (live, [oldest]):
            kit.call(kit.driver.delete_version, gone.path, gone.version, DeleteOptions())
            expect([stat.version for stat in _listed(kit, "file")], [stat.version for stat in left], "the versions")
        with raises(NotFoundError):
            kit.call(kit.driver.delete_version, middle.path, middle.version, DeleteOptions())

    @rule("undelete", "list_versions")
    def test_soft_deleted_version_comes_back(self, kit: Kit) -> None:
        """A soft-deleted version is listed only on request. `undelete` restores it, and enforces `if_absent`."""
        kit.require("undelete")
        for name in ("file", "taken"):
            stat = kit.write(name, b"bytes")
            kit.call(kit.driver.delete_version, stat.path, stat.version, DeleteOptions())
        expect(_listed(kit, "file"), [], "the versions without `soft_deleted`")
        if not (found := _listed(kit, "file", soft_deleted=True)):
            pytest.skip("the store at `root` has no soft delete")
        expect([stat.soft_deleted for stat in found], [True], "`soft_deleted`")
        expect(identity(kit.call(kit.driver.undelete, found[0], CreateOptions())), identity(kit.stat("file")))
        same_bytes(kit.content("file"), b"bytes")
        if kit.driver.supports_if_absent:
            [deleted] = _listed(kit, "taken", soft_deleted=True)
            kit.write("taken", b"the winner")
            with raises(AlreadyExistsError):
                kit.call(kit.driver.undelete, deleted, CreateOptions(if_absent=True))

    @rule("create", "copy", "stat")
    def test_supported_attributes_come_back(self, kit: Kit) -> None:
        """A new file has the `supported_attributes` in its options, also where `like` has others."""
        kit.require("supported_attributes")
        kit.require_writable()
        given = {name: value for name, value in _ATTRIBUTES.items() if name in kit.driver.supported_attributes}
        others = {name: "no-store" for name in given if name == "cache_control"}
        model = kit.write("model", b"bytes", attributes=others)
        made = {
            "whole": kit.write("whole", b"bytes", attributes=given, like=model),
            "streamed": kit.commit(kit.begin("streamed", noise(kit.chunk + 9), attributes=given)),
            "copy": kit.fast_path("copy", model, kit.path("copy"), CreateOptions(attributes=given)),
        }
        for name, result in made.items():
            for stat in () if result is NotImplemented else (result, kit.stat(name)):
                expect(_values(stat.attributes), _values(given), f"the attributes of {name!r}")

    @rule("update_attributes")
    def test_update_changes_only_what_it_names(self, kit: Kit) -> None:
        """`update_attributes` sets or removes the entries named, and keeps the others, the bytes and the version."""
        kit.require("update_attributes", "supports_metadata")
        old = kit.write("file", b"bytes", content_type="text/plain", metadata={"kept": "1", "set": "2", "gone": "3"})
        options = UpdateOptions(attributes={"content_type": "text/csv"}, metadata={"set": "new", "gone": None})
        for stat in (kit.call(kit.driver.update_attributes, kit.stat("file"), options), kit.stat("file")):
            expect(identity(stat), identity(old))
            expect((stat.content_type, dict(stat.metadata)), ("text/csv", {"kept": "1", "set": "new"}))
        same_bytes(kit.content("file"), b"bytes")
        if "cache_control" in kit.driver.supported_attributes:
            for value in ("no-store", None):
                kit.call(
                    kit.driver.update_attributes, kit.stat("file"), UpdateOptions(attributes={"cache_control": value})
                )
                expect(kit.stat("file").cache_control, value, "`cache_control`")

    @pytest.mark.parametrize("meanwhile", ["replaced", "updated"])
    @rule("update_attributes")
    def test_update_spares_a_changed_file(self, kit: Kit, meanwhile: str) -> None:
        """`update_attributes` raises and changes nothing if the file or its attributes are no longer as in `file`."""
        kit.require("update_attributes", "supports_metadata")
        kit.write("file", b"old")
        old = kit.stat("file")
        if meanwhile == "replaced":
            kit.write("file", b"new", metadata={"by": "the winner"})
        else:
            kit.call(kit.driver.update_attributes, old, UpdateOptions(metadata={"by": "the winner"}))
        with raises((FileChangedError, NotFoundError)):
            kit.call(kit.driver.update_attributes, old, UpdateOptions(metadata={"by": "the loser"}))
        expect(dict(kit.stat("file").metadata), {"by": "the winner"})
