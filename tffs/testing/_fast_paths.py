"""The optional methods: each must do what the core would have done without it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import pytest

from tffs.errors import AlreadyExistsError, FileChangedError, NotFoundError, UnimplementedError
from tffs.plugin import CreateOptions
from tffs.testing._expect import check, expect, raises
from tffs.testing._kit import Kit
from tffs.testing._model import Calls
from tffs.testing._reading import identity
from tffs.testing._rules import rule

_TREE = {"d/one": b"one", "d/empty": b"", "d/sub/two": b"the second", "d2/three": b"3"}
_ATTRIBUTES: dict[str, Any] = {"content_type": "text/csv", "metadata": {"owner": "me"}}

# For each fast path, calls that take it.
_USES: dict[str, list[tuple[Any, ...]]] = {
    "open": [("read", "d/one"), ("read_range", "d/one", 1, 9), ("read", "d"), ("write", "d/one", b"1")],
    "mmap": [("mmap", "d/one"), ("mmap", "d/empty"), ("mmap", "none"), ("mmap", "d")],
    "list_tree": [("glob", "d/**"), ("glob", "**/t*"), ("glob", "none/**"), ("rename", "d/sub", "moved")],
    "delete_many": [("rmtree", "d"), ("rmtree", "d")],
    "copy": [("copy", "d/one", "new"), ("copy", "d/empty", "d/sub/two"), ("copy", "none", "d/one")],
    "rename": [("rename", "d/one", "d/sub/two"), ("rename", "d", "moved"), ("rename", "none", "d2/three")],
    "compose": [("append", "d/one", b"+"), ("append", "d/empty", b"+"), ("append", "new", b"+")],
}


def _outcomes(kit: Kit, operation: str, *, fast: bool) -> list[object]:
    kit.plant(_TREE)
    if kit.writable and kit.driver.supports_metadata:
        kit.fs.write_bytes(kit.url("d/one"), _TREE["d/one"], **_ATTRIBUTES)
    seen: list[object] = []
    for call, *args in _USES[operation]:
        if call == "append" and not kit.driver.supports_if_version:
            continue  # the core has no default for it
        with nullcontext() if fast else kit.without_fast_paths():
            try:
                seen.append((call, args, getattr(Calls(kit), call)(*args)))
            except OSError as error:
                seen.append((call, args, type(kit.store.translate(error, None))))
    stats = {name: kit.fs.stat(kit.url(name)) for name in kit.files()}
    return [*seen, kit.tree(), {name: (stat.content_type, stat.metadata) for name, stat in stats.items()}]


def _transfer(kit: Kit, operation: str, name: str) -> Callable[..., Any]:
    """The driver's way to make a file from this one, at the version that it has now."""
    source = kit.stat(name)
    first = [source] if operation == "compose" else source
    return lambda target, **options: kit.fast_path(operation, first, kit.path(target), CreateOptions(**options))


def _refuses(error: type[OSError] | tuple[type[OSError], ...], call: Callable[[], Any]) -> None:
    """A fast path that should raise may instead leave the call to the core, as one that is not there does."""
    __tracebackhide__ = True
    try:
        result = call()
    except error:
        return
    assert result is NotImplemented, f"expected {error}, got {result!r}"


_TRANSFERS = pytest.mark.parametrize("operation", ["copy", "rename", "compose"])


class FastPathRules:
    @pytest.mark.parametrize("operation", _USES)
    @rule("{operation}")
    def test_fast_path_agrees_with_the_default(self, kit: Kit, operation: str) -> None:
        """Results, errors, content and attributes are the same with an optional method as with the core's default."""
        fast = _outcomes(kit.under("fast"), operation, fast=True)
        expect(fast, _outcomes(kit.under("default"), operation, fast=False))

    @_TRANSFERS
    @rule("{operation}")
    def test_transfer_enforces_if_absent(self, kit: Kit, operation: str) -> None:
        """With `supports_if_absent`, `copy`, `rename` and `compose` refuse a name that is taken, and change nothing."""
        kit.require_writable()
        tree = {"source": b"source", "taken": b"taken"}
        kit.plant(tree)
        transfer = _transfer(kit, operation, "source")
        if kit.driver.supports_if_absent:
            _refuses(AlreadyExistsError, lambda: transfer("taken", if_absent=True))
        else:
            with raises(UnimplementedError, match="cannot guarantee"):
                kit.fs.copy(kit.url("source"), kit.url("free"), overwrite=False)
        expect(kit.tree(), tree)

    @_TRANSFERS
    @rule("{operation}")
    def test_transfer_takes_only_the_given_version(self, kit: Kit, operation: str) -> None:
        """`copy`, `compose` and, with `supports_if_version`, `rename` never take a newer version of their source."""
        kit.require_writable()
        versioned = kit.write("source", b"old").version is not None
        transfer = _transfer(kit, operation, "source")
        kit.write("source", b"newer")
        if not versioned or (operation == "rename" and not kit.driver.supports_if_version):
            kit.delete("source")
            _refuses((FileChangedError, NotFoundError), lambda: transfer("target"))
            expect(kit.tree(), {})
            return
        try:
            done = transfer("target") is not NotImplemented
        except (FileChangedError, NotFoundError):
            done = False
        expect(kit.tree(), {"source": b"newer", **({"target": b"old"} if done else {})})

    @pytest.mark.parametrize("operation", ["copy", "compose"])
    @rule("{operation}")
    def test_transfer_gives_a_new_version(self, kit: Kit, operation: str) -> None:
        """`copy` and `compose` return the stat that `stat` gives, with a version that the old file did not have."""
        kit.require_writable()
        old = kit.write("target", b"old")
        kit.write("source", b"newer")
        stat = _transfer(kit, operation, "source")("target")
        if stat is not NotImplemented:
            expect(identity(stat), identity(kit.stat("target")))
            check(stat.version is None or stat.version != old.version, "a new version", stat.version)
        expect(kit.content("target"), b"old" if stat is NotImplemented else b"newer")

    @pytest.mark.parametrize("operation", ["copy", "compose"])
    @rule("{operation}")
    def test_transfer_takes_the_attributes_in_its_options(self, kit: Kit, operation: str) -> None:
        """With `supports_metadata`, `copy` and `compose` give the new file the type and metadata in `options`."""
        kit.require(operation, "supports_metadata")
        kit.write("source", b"bytes", content_type="text/plain", metadata={"old": "1"})
        if _transfer(kit, operation, "source")("target", **_ATTRIBUTES) is not NotImplemented:
            stat = kit.stat("target")
            expect({"content_type": stat.content_type, "metadata": dict(stat.metadata)}, _ATTRIBUTES)

    @rule("compose")
    def test_compose_joins_in_order(self, kit: Kit) -> None:
        """`compose` joins up to 32 parts in the order given, and the first may be the file itself."""
        kit.require_writable()
        names = ["file", *(f"part{index}" for index in range(31, 0, -1))]
        if "compose" not in kit.store.capabilities:
            del names[2:]
        parts = [kit.write(name, name.encode()) for name in names]
        joined = kit.fast_path("compose", parts, kit.path("file"), CreateOptions()) is not NotImplemented
        expect(kit.content("file"), "".join(names).encode() if joined else b"file")

    @rule("compose")
    def test_compose_enforces_if_version(self, kit: Kit) -> None:
        """An append relies on `compose` to raise FileChangedError if its target has been replaced."""
        kit.require_writable()
        old, _ = kit.write("file", b"old"), kit.write("part", b"part")
        kit.write("file", b"newer")
        if kit.driver.supports_if_version:
            _refuses(FileChangedError, lambda: _transfer(kit, "compose", "part")("file", if_version=old.version))
        else:
            with raises(UnimplementedError, match="cannot guarantee"):
                kit.open("file", "ab", atomic=True)
        expect(kit.content("file"), b"newer")

    @rule("delete_many")
    def test_delete_many_answers_for_each_file(self, kit: Kit) -> None:
        """`delete_many` gives one result for each file, in order, and one failure does not stop the rest."""
        kit.require_writable()
        files = [kit.write(name, b"x") for name in ("first", "gone", "last")]
        kit.delete("gone")
        results = kit.fast_path("delete_many", files)
        if results is not NotImplemented:
            found = [
                None if isinstance(each, FileNotFoundError) and at == 1 else each for at, each in enumerate(results)
            ]
            check(found == [None] * 3, "None, NotFoundError or None, and None", results)
            expect(kit.tree(), {})

    @rule("delete_many")
    def test_delete_many_spares_a_newer_version(self, kit: Kit) -> None:
        """With `supports_if_version`, `delete_many` keeps a file that was replaced after it was listed."""
        kit.require_writable()
        files = [kit.write(name, b"old") for name in ("replaced", "same")]
        kit.write("replaced", b"newer")
        results = kit.fast_path("delete_many", files) if kit.driver.supports_if_version else NotImplemented
        expect(kit.content("replaced"), b"newer")
        if results is not NotImplemented:
            expect([type(result) for result in results], [FileChangedError, type(None)])

    @rule("lstat", "stat_version")
    def test_other_stats_agree_with_stat(self, kit: Kit) -> None:
        """`lstat` and `stat_version` describe a plain file as `stat` does, and never one version as another."""
        kit.put("file", b"old")
        old, path = kit.stat("file"), kit.path("file")
        expect(identity(kit.call(kit.driver.lstat, path)), identity(old))
        if old.version is not None:
            expect(kit.call(kit.driver.stat_version, path, old.version), old)
            kit.put("file", b"newer")
            with suppress(FileChangedError):
                expect(identity(kit.call(kit.driver.stat_version, path, old.version)), identity(old))

    @rule("resolve")
    def test_resolve_tells_places_apart(self, kit: Kit) -> None:
        """`resolve` gives different places different spellings, and a file one that starts with its directory's."""
        kit.put("d/file")
        directory, file, missing = (kit.call(kit.driver.resolve, kit.path(name)) for name in ("d", "d/file", "d/none"))
        check(file != missing, "two spellings for two files", file)
        check(file.startswith(directory.removesuffix("/") + "/"), f"a spelling under {directory!r}", file)
