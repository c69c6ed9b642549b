"""The optional methods and options that the core has no equal of its own for."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import cast

import pytest

from tffs.errors import AlreadyExistsError, NotFoundError, OpError, PluginError, UnimplementedError
from tffs.plugin import BucketOptions, CreateOptions, Download, ReadOptions, ResumedUpload, Transfer
from tffs.testing._expect import check, expect, raises, same_bytes
from tffs.testing._hooks import Hooks
from tffs.testing._kit import CHUNK, Kit, noise
from tffs.testing._reading import identity
from tffs.testing._rules import rule

_TREE = {"d/": b"", "d/file": b"file", "d/sub/deep": b"deep", "d/empty/": b"", "d2/other": b"other", "d.txt": b"text"}
_PATIENCE = 30.0  # seconds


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


def _received(kit: Kit, reply: Download | Callable[[], Download]) -> object:
    """The file's identity and the body, or the class of the error."""
    try:
        download = reply if isinstance(reply, Download) else kit.direct(reply)
        try:
            return identity(download.stat), kit.direct(lambda: b"".join(map(bytes, download.body)))
        finally:
            kit.close(download)
    except OpError as error:
        return type(error)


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

    @rule("Pipeline.send", "Pipeline.receive")
    def test_pipeline_gives_each_read_once(self, kit: Kit) -> None:
        """A pipeline gives each read that it took once, with the bytes or the error that `read` gives for that file."""
        kit.require("pipeline", "interruptible")
        tree = {"one": b"the first", "two": b"another", "empty": b"", "longer": noise(200)}
        kit.plant(tree)
        wanted: dict[str, object] = {name: (identity(kit.stat(name)), data[:100]) for name, data in tree.items()}
        wanted["none"] = NotFoundError
        list(kit.store.map(kit.content, [*wanted] * 2, 2 * len(wanted)))  # so that it has connections
        if (pipeline := kit.fast_path("pipeline")) is NotImplemented:
            pytest.skip("the driver does not use pipeline with these settings")
        sent: dict[Transfer, str] = {}
        deadline, waiting, taken = time.monotonic() + _PATIENCE, [*wanted], 0
        with closing(pipeline):
            while (waiting or sent) and time.monotonic() < deadline:
                while waiting:
                    transfer = pipeline.send(kit.path(waiting[-1]), ReadOptions(start=0, stop=100))
                    if transfer is None and sent:
                        break
                    if transfer is not None:
                        sent[transfer], taken = waiting[-1], taken + 1
                    waiting.pop()
                for transfer, reply in list(pipeline.receive(0.05)):
                    check(transfer in sent, "a read that is in flight", transfer)
                    name = sent.pop(transfer)
                    expect(_received(kit, reply), wanted[name], f"the read of {name!r}")
            expect(list(sent.values()), [], "the reads that never came")
            expect(list(pipeline.receive(0)), [], "after the last read")
        if not taken:
            pytest.skip("the driver's pipeline took no read")

    @rule("check_access")
    def test_check_access_changes_nothing(self, kit: Kit) -> None:
        """`check_access` lets a path pass that can be written, even under a missing directory, and changes nothing."""
        kit.require("check_access")
        kit.require_writable()
        kit.put("file", b"bytes")
        for name in ("file", "new", "missing/new"):
            kit.call(kit.driver.check_access, kit.path(name))
        expect(kit.tree(), {"file": b"bytes"})

    @rule("list_buckets")
    def test_buckets_are_listed_as_directories(self, kit: Kit) -> None:
        """`list_buckets` gives each bucket once, as a directory whose path has no slash."""
        kit.require("list_buckets")
        try:
            found = kit.call(lambda: list(kit.driver.list_buckets(BucketOptions())))
        except OpError as error:
            if isinstance(error, PluginError):
                raise
            pytest.skip("the driver cannot list buckets with these settings")
        wanted = sorted({(each.path.strip("/"), True) for each in found})
        expect(sorted((each.path, each.is_dir) for each in found), wanted, "the paths and `is_dir`")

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
