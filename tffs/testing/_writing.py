"""The contract of `create` and `delete`, checked on the driver itself."""

from __future__ import annotations

import os
from typing import Any

import google_crc32c
import pytest

from tffs.errors import (
    AlreadyExistsError,
    FileChangedError,
    NotEmptyError,
    NotFoundError,
    UnimplementedError,
)
from tffs.plugin import ReadOptions
from tffs.testing._expect import check, expect, raises, same_bytes
from tffs.testing._kit import CHUNK, Kit, noise
from tffs.testing._reading import entries, identity
from tffs.testing._rules import rule

# An upload comes either in one write of a known size or as a stream, and drivers treat the two differently.
_BOTH_WAYS = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def _payload(kit: Kit, streamed: bool) -> tuple[bytes, dict[str, Any]]:
    return (noise(kit.chunk + 9), {}) if streamed else (b"new bytes", {"size": 9})


class WritingRules:
    @pytest.mark.parametrize("size", [0, 1, CHUNK, 2 * CHUNK + 1])
    @_BOTH_WAYS
    @rule("Upload.write", "Upload.commit")
    def test_commit_stores_every_byte(self, kit: Kit, size: int, streamed: bool) -> None:
        """A commit stores all the writes in order, even if there was none, and returns the stat that `stat` gives."""
        kit.require_writable()
        data = noise(size // CHUNK * kit.chunk + size % CHUNK)
        stat = kit.commit(kit.begin("file", data)) if streamed else kit.write("file", data)
        same_bytes(kit.read("file")[1], data)
        expect(identity(stat), identity(kit.stat("file")))
        if stat.crc32c is not None:
            expect(stat.crc32c, google_crc32c.value(data), "the checksum")

    @rule("Upload.commit")
    def test_commit_replaces_the_whole_file(self, kit: Kit) -> None:
        """A commit leaves nothing of the old file, also when the new one is shorter or empty."""
        kit.require_writable()
        for data in (b"a long first content", b"short", b""):
            kit.write("file", data)
            expect(kit.tree(), {"file": data})

    @_BOTH_WAYS
    @rule("create", "Upload.write")
    def test_nothing_shows_before_the_commit(self, kit: Kit, streamed: bool) -> None:
        """Until its commit, an upload neither makes its file nor touches the old one."""
        kit.require_writable()
        kit.put("old", b"old bytes")
        data, options = _payload(kit, streamed)
        for name, before in {"new": None, "old": b"old bytes"}.items():
            upload = kit.begin(name, data, **options)
            during = kit.content(name)
            kit.commit(upload)
            expect(during, before)

    @_BOTH_WAYS
    @rule("Upload.abort")
    def test_abort_leaves_no_trace(self, kit: Kit, streamed: bool) -> None:
        """An aborted upload makes no file, leaves the old one at its version, and leaves nothing else behind."""
        kit.require_writable()
        old = kit.write("old", b"old bytes")
        data, options = _payload(kit, streamed)
        for name in ("new", "old"):
            kit.call(kit.begin(name, data, **options).abort)
        expect(kit.tree(), {"old": b"old bytes"})
        expect(kit.stat("old").version, old.version)

    @rule("create", "Upload.commit", "Upload.abort")
    def test_uploads_of_one_path_are_independent(self, kit: Kit) -> None:
        """Uploads of one path share nothing: the last commit wins whole, and an abort harms no other."""
        kit.require_writable()
        contents = [noise(kit.chunk + seed, seed) for seed in (1, 2, 3)]
        first, second, third = (kit.begin("file", data) for data in contents)
        kit.commit(second)
        kit.call(third.abort)
        same_bytes(kit.read("file")[1], contents[1])
        kit.commit(first)
        same_bytes(kit.read("file")[1], contents[0])

    @rule("Upload.commit")
    def test_version_is_not_used_again(self, kit: Kit) -> None:
        """If caches or preconditions rely on it, other content never gets an earlier version, even after a delete."""
        kit.require_writable()
        first = kit.write("file", b"first")
        kit.delete("file")
        second = kit.write("file", b"the second")
        if kit.driver.remote or kit.driver.supports_if_version:
            check(second.version != first.version, "a version that the deleted file did not have", second.version)

    @rule("delete")
    def test_delete_takes_one_file(self, kit: Kit) -> None:
        """`delete` removes that file and no other, and raises NotFoundError if there is none."""
        kit.require_writable()
        kept = {"d/file2": b"x", "d/fil": b"x", "file": b"x"}
        kit.plant({"d/file": b"x", **kept})
        kit.delete("d/file")
        expect(kit.files(), kept)
        with raises(NotFoundError):
            kit.delete("d/file")

    @rule()
    def test_empty_directory_is_kept(self, kit: Kit) -> None:
        """An object store keeps a marker like any file, and lists it in its directory. Others have mkdir and rmdir."""
        kit.require_writable()
        if kit.is_object_store:
            kit.write("d/", b"")
        else:
            kit.call(kit.driver.mkdir, kit.path("d"))
        check(("d", True) in entries(kit, ""), "the directory in its parent's listing", entries(kit, ""))
        expect(entries(kit, "d/"), [("d/", False)] if kit.is_object_store else [])
        kit.write("d/file", b"bytes")
        if kit.is_object_store:
            kit.delete("d/")
        else:
            with raises(NotEmptyError):
                kit.call(kit.driver.rmdir, kit.path("d"))
        expect(kit.files(), {"d/file": b"bytes"})

    @_BOTH_WAYS
    @rule("Upload.commit")
    def test_if_absent_is_enforced_at_the_commit(self, kit: Kit, streamed: bool) -> None:
        """With `if_absent`, a commit raises AlreadyExistsError if the file is there, even one made since `create`."""
        kit.require_writable()
        if not kit.driver.supports_if_absent:
            with raises(UnimplementedError, match="cannot guarantee"):
                kit.open("file", "xb", atomic=True)
            return
        data, options = _payload(kit, streamed)
        upload = kit.begin("file", data, if_absent=True, **options)
        kit.write("file", b"the winner", if_absent=True)
        with raises(AlreadyExistsError):
            kit.commit(upload)
        expect(kit.tree(), {"file": b"the winner"})

    @pytest.mark.parametrize("meanwhile", ["replaced", "deleted"])
    @_BOTH_WAYS
    @rule("Upload.commit")
    def test_if_version_is_enforced_at_the_commit(self, kit: Kit, streamed: bool, meanwhile: str) -> None:
        """With `if_version`, a commit raises FileChangedError if the file was replaced or deleted since `create`."""
        kit.require_writable()
        version = kit.write("file", b"old").version
        if not kit.driver.supports_if_version:
            with raises(UnimplementedError, match="cannot guarantee"):
                kit.open("file", "wb", if_version=version or "1")
            return
        data, options = _payload(kit, streamed)
        upload = kit.begin("file", data, if_version=version, **options)
        kit.write("file", b"the winner", if_version=version)
        if meanwhile == "deleted":
            kit.delete("file")
        with raises(FileChangedError):
            kit.commit(upload)
        expect(kit.tree(), {} if meanwhile == "deleted" else {"file": b"the winner"})

    @rule("delete")
    def test_delete_enforces_if_version(self, kit: Kit) -> None:
        """With `if_version`, `delete` raises FileChangedError and keeps a file that is at another version."""
        kit.require_writable()
        old, new = kit.write("file", b"old"), kit.write("file", b"newer")
        if kit.driver.supports_if_version:
            with raises(FileChangedError):
                kit.delete("file", old.version)
            expect(kit.content("file"), b"newer")
        kit.delete("file", new.version if kit.driver.supports_if_version else None)
        expect(kit.content("file"), None)

    @_BOTH_WAYS
    @rule("create", "stat", "read", "list")
    def test_metadata_comes_back(self, kit: Kit, streamed: bool) -> None:
        """With `supports_metadata`, type and metadata come back in every stat, and go when the file is replaced."""
        kit.require_writable()
        data, options = _payload(kit, streamed)
        given: dict[str, Any] = {"content_type": "text/csv", "metadata": {"owner": "a b", "run-id": "7"}}
        if not kit.driver.supports_metadata:
            kit.fs.write_bytes(kit.url("file"), data, atomic=True, **given)  # the core leaves them out
            same_bytes(kit.read("file")[1], data)
            return
        committed = kit.commit(kit.begin("file", data, **given, **options))
        listed = [entry for entry in kit.list("") if entry.path == committed.path]
        download = kit.call(kit.driver.read, committed.path, ReadOptions(start=0, stop=1))
        kit.close(download)
        cached = [download.stat] if kit.driver.remote and not download.abridged else []
        for stat in (committed, kit.stat("file"), *cached, *(entry for entry in listed if not entry.abridged)):
            expect({"content_type": stat.content_type, "metadata": dict(stat.metadata)}, given)
        kit.write("file", b"plain")
        expect(dict(kit.stat("file").metadata), {}, "the metadata of the next version")

    @rule("create")
    def test_other_options_leave_the_content_alone(self, kit: Kit) -> None:
        """`like`, `durable` and `idempotency_key` change nothing of the bytes, and a new key is a new change."""
        kit.require_writable()
        model = kit.write("model", b"the model")
        for data in (b"first", b"other"):
            kit.write("file", data, like=model, durable=False, idempotency_key=os.urandom(16).hex())
            expect(kit.tree(), {"model": b"the model", "file": data})
