"""The optional methods and options that the core has no equal of its own for."""

from __future__ import annotations

from contextlib import suppress
from typing import cast

import pytest

from tffs.errors import AlreadyExistsError, NotFoundError, UnimplementedError
from tffs.plugin import CreateOptions, ReadOptions, ResumedUpload
from tffs.testing._expect import expect, raises, same_bytes
from tffs.testing._hooks import Hooks
from tffs.testing._kit import CHUNK, Kit, noise
from tffs.testing._rules import rule

_TREE = {"d/": b"", "d/file": b"file", "d/sub/deep": b"deep", "d/empty/": b"", "d2/other": b"other", "d.txt": b"text"}


def _resume(kit: Kit, name: str, key: str, **options: bool) -> tuple[ResumedUpload, bytes]:
    upload = kit.fast_path("resume", kit.path(name), key, CreateOptions(**options))  # type: ignore[arg-type]
    if upload is NotImplemented:
        pytest.skip("the driver has no resume")
    return cast("ResumedUpload", upload), kit.direct(lambda: b"".join(upload.kept()))


def _suspended(kit: Kit, name: str, key: str, data: bytes) -> None:
    upload, _ = _resume(kit, name, key)
    kit.once(upload.write, data)
    kit.once(upload.suspend)


def _kept(kit: Kit, name: str, key: str) -> bytes:
    upload, kept = _resume(kit, name, key)
    kit.once(upload.abort)
    return kept


def _rename_tree(kit: Kit, target: str) -> None:
    try:
        kit.once(kit.driver.rename_tree, kit.path("d/"), kit.path(target))
    except UnimplementedError:
        pytest.skip("the driver does not use rename_tree in this store")


class OptionalRules(Hooks):
    @rule("resume", "ResumedUpload.kept", "ResumedUpload.write", "ResumedUpload.suspend")
    def test_resumed_upload_goes_on_from_its_bytes(self, kit: Kit) -> None:
        """`suspend` publishes nothing, `kept` gives the start of what was written, and a view is copied at once."""
        kit.require("resume")
        kit.put("file", b"old")
        data = noise(3 * kit.chunk)
        _suspended(kit, "file", "key", data[: kit.chunk])
        same_bytes(kit.content("file"), b"old", "the file after `suspend`")
        upload, kept = _resume(kit.with_new_driver(), "file", "key")
        with kit.aborting(upload):
            same_bytes(kept, data[: kit.chunk], "`kept`")
            buffer = memoryview(bytearray(kit.chunk))
            for start in (kit.chunk, 2 * kit.chunk):
                buffer[:] = data[start : start + kit.chunk]
                kit.once(upload.write, buffer)
            buffer[:] = bytes(kit.chunk)
        expect(kit.commit(upload).size, len(data), "the size")
        kit.once(upload.abort)  # the core ends every resumed upload with this
        expect(kit.tree(), {"file": data})
        same_bytes(_kept(kit, "file", "key"), b"", "`kept` after a commit")

    @rule("resume", "ResumedUpload.abort")
    def test_resume_needs_the_same_path_and_key(self, kit: Kit) -> None:
        """Another path or key starts with no bytes, `abort` discards the kept ones, and `if_absent` holds."""
        kit.require("resume")
        for name, key in ("other", "key"), ("file", "another key"):
            _suspended(kit, "file", "key", noise(kit.chunk))
            same_bytes(_kept(kit, name, key), b"", f"`kept` for {name!r} and {key!r}")
            _kept(kit, "file", "key")
            same_bytes(_kept(kit, "file", "key"), b"", "`kept` after `abort`")
        expect(kit.tree(), {})
        if kit.driver.supports_if_absent:
            upload, _ = _resume(kit, "file", "key", if_absent=True)
            kit.put("file", b"the winner")
            with raises(AlreadyExistsError):
                kit.commit(upload)

    @rule("rename_tree")
    def test_rename_tree_moves_all_and_no_more(self, kit: Kit) -> None:
        """`rename_tree` has moved every file and marker when it returns, and nothing of a neighbour."""
        kit.require("rename_tree")
        kit.plant(_TREE)
        before = kit.tree()
        _rename_tree(kit, "new/")
        expect(kit.tree(), {f"new{name[1:]}" if name[:2] == "d/" else name: data for name, data in before.items()})

    @rule("rename_tree")
    def test_rename_tree_refuses_a_target_that_exists(self, kit: Kit) -> None:
        """`rename_tree` raises AlreadyExistsError if the target exists, and moves nothing."""
        kit.require("rename_tree")
        kit.plant(_TREE)
        before = kit.tree()
        with raises(AlreadyExistsError):
            _rename_tree(kit, "d2/")
        expect(kit.tree(), before)

    @rule("read")
    def test_body_is_received_into_the_buffer(self, kit: Kit) -> None:
        """With `options.into`, a piece in that buffer is at its own place, and the buffer is left alone afterwards."""
        kit.require("interruptible")
        data, start, size = noise(6 * CHUNK), 77, 5 * CHUNK
        kit.put("file", data)
        wanted, into = data[start : start + size], memoryview(bytearray(size))
        options = ReadOptions(start=start, stop=start + size, version=kit.stat("file").version, into=into)

        def receive() -> list[bytes | memoryview]:
            download = kit.driver.read(kit.path("file"), options)
            try:
                return [each if getattr(each, "obj", None) is into.obj else bytes(each) for each in download.body]
            finally:
                kit.close(download)

        position, pieces = 0, kit.call(receive)
        same_bytes(b"".join(pieces), wanted, "the body")
        for piece in pieces:
            end = position + len(piece)
            if isinstance(piece, memoryview):
                same_bytes(bytes(into[position:end]), wanted[position:end], f"the buffer from byte {position}")
            position = end
        into[:] = bytes(size)
        same_bytes(kit.read("file", 0, size)[1], data[:size], "a later read")
        same_bytes(bytes(into), bytes(size), "the buffer after a later read")

    @rule("stat", "lstat", "list", "resolve", "delete")
    def test_link_is_described_and_deleted_as_one(self, kit: Kit) -> None:
        """A link has `is_link` and its target's size, `lstat` describes a broken one, and `delete` takes only it."""
        kit.put("file", b"bytes")
        self.put_link(kit.url("link"), "file")
        self.put_link(kit.url("broken"), "none")
        expect([(stat.is_link, stat.size) for stat in map(kit.stat, ("link", "file"))], [(True, 5), (False, 5)])
        expect(kit.call(kit.driver.lstat, kit.path("broken")).is_link, True, "`is_link` from `lstat`")
        with raises(NotFoundError):
            kit.stat("broken")
        links = {entry.path for entry in kit.list("") if entry.is_link}
        expect(links, {kit.path("link"), kit.path("broken")}, "the listed links")
        link, file = (kit.call(kit.driver.resolve, kit.path(name)) for name in ("link", "file"))
        expect(link, file, "`resolve`")
        if kit.writable:
            kit.delete("link")
            kit.delete("broken")
            expect(kit.tree(), {"file": b"bytes"})

    @rule("mmap")
    def test_map_is_read_only(self, kit: Kit) -> None:
        """`mmap` gives a view that cannot be written to."""
        kit.require("mmap")
        kit.put("file", b"bytes")
        with suppress(UnimplementedError):
            expect(kit.call(kit.driver.mmap, kit.path("file")).readonly, True, "`readonly`")
