"""What a driver owes if it declares old versions or attributes."""

from __future__ import annotations

import pytest

from tffs.errors import FileChangedError, NotFoundError
from tffs.plugin import UpdateOptions
from tffs.testing._kit import Kit
from tffs.testing._rules import rule

_TEXTS = {"cache_control": "no-store", "content_disposition": "inline"}


class VersionRules:
    @rule
    def test_listed_versions_can_be_read_and_deleted(self, kit: Kit) -> None:
        """`list_versions` gives one file's versions, the live one first. Each can be read, and deleted alone."""
        kit.require_writable()
        if not kit.store.supports_versions:
            pytest.skip("the driver does not declare supports_versions")
        written = {kit.write("file", data).version: data for data in (b"old", b"newer")}
        kit.write("file2", b"another")
        url = kit.url("file")
        found = [each.version for each in kit.fs.versions(url)]
        assert found in (list(written)[::-1], list(written)[1:])  # the store may be set to keep none
        assert [each.deleted_ns is None for each in kit.fs.versions(url)] == [True, False][: len(found)]
        for position, version in enumerate(found, 1):
            assert kit.fs.read_bytes(url, version=version) == written[version]
            kit.fs.remove(url, version=version)
            left = [each.version for each in kit.fs.versions(kit.url("")) if each.path == url]
            assert left == found[position:]

    @rule
    def test_attributes_are_stored_and_changed_in_place(self, kit: Kit) -> None:
        """`stat` shows the attributes of a write. `update_attributes` keeps the version, and refuses a stale stat."""
        kit.require_writable()
        given = {name: text for name, text in _TEXTS.items() if name in kit.store.supported_attributes}
        if not given:
            pytest.skip("the driver's supported_attributes has neither cache_control nor content_disposition")
        kit.write("file", b"data", attributes=given)
        before, name = kit.stat("file"), min(given)
        assert given.items() <= before.attributes.items()
        if "update_attributes" in kit.store.capabilities:
            after = kit.store.update_attributes(before, UpdateOptions(attributes={name: None}))
            assert after.version == before.version
            assert after.attributes == {key: text for key, text in before.attributes.items() if key != name}
            with pytest.raises((FileChangedError, NotFoundError)):
                kit.store.update_attributes(before, UpdateOptions(attributes=given))
