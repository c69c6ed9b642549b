"""The optional methods: each must do what the core would have done without it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import pytest

from tffs.errors import AlreadyExistsError, FileChangedError, NotFoundError, UnimplementedError
from tffs.plugin import CreateOptions, RangeOptions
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
    assert result is NotImplemented, f"it went through, where {error} is due"


_TRANSFERS = pytest.mark.parametrize("operation", ["copy", "rename", "compose"])


class FastPathRules:
    @pytest.mark.parametrize("operation", _USES)
    @rule
    def test_fast_path_agrees_with_the_default(self, kit: Kit, operation: str) -> None:
        """Results, errors, content and attributes are the same with an optional method as with the core's default."""
        fast = _outcomes(kit.under("fast"), operation, fast=True)
        assert fast == _outcomes(kit.under("default"), operation, fast=False)

    @_TRANSFERS
    @rule
    def test_transfer_enforces_if_absent(self, kit: Kit, operation: str) -> None:
        """With `supports_if_absent`, `copy`, `rename` and `compose` refuse a name that is taken, and change nothing."""
        kit.require_writable()
        tree = {"source": b"source", "taken": b"taken"}
        kit.plant(tree)
        transfer = _transfer(kit, operation, "source")
        if kit.driver.supports_if_absent:
            _refuses(AlreadyExistsError, lambda: transfer("taken", if_absent=True))
        else:
            with pytest.raises(UnimplementedError, match="cannot guarantee"):
                kit.fs.copy(kit.url("source"), kit.url("free"), overwrite=False)
        assert kit.tree() == tree

    @_TRANSFERS
    @rule
    def test_transfer_takes_only_the_given_version(self, kit: Kit, operation: str) -> None:
        """`copy`, `compose` and, with `supports_if_version`, `rename` never take a newer version of their source."""
        kit.require_writable()
        versioned = kit.write("source", b"old").version is not None
        transfer = _transfer(kit, operation, "source")
        kit.write("source", b"newer")
        if not versioned or (operation == "rename" and not kit.driver.supports_if_version):
            kit.delete("source")
            _refuses((FileChangedError, NotFoundError), lambda: transfer("target"))
            assert kit.tree() == {}
            return
        try:
            done = transfer("target") is not NotImplemented
        except (FileChangedError, NotFoundError):
            done = False
        assert kit.tree() == {"source": b"newer", **({"target": b"old"} if done else {})}

    @pytest.mark.parametrize("operation", ["copy", "compose"])
    @rule
    def test_transfer_gives_a_new_version(self, kit: Kit, operation: str) -> None:
        """`copy` and `compose` return the stat that `stat` gives, with a version that the old file did not have."""
        kit.require_writable()
        old = kit.write("target", b"old")
        kit.write("source", b"newer")
        stat = _transfer(kit, operation, "source")("target")
        if stat is not NotImplemented:
            assert identity(stat) == identity(kit.stat("target"))
            assert stat.version is None or stat.version != old.version
        assert kit.content("target") == (b"old" if stat is NotImplemented else b"newer")

    @rule
    def test_compose_joins_in_order(self, kit: Kit) -> None:
        """`compose` joins up to 32 parts in the order given, and the first may be the file itself."""
        kit.require_writable()
        names = ["file", *(f"part{index}" for index in range(31, 0, -1))]
        if "compose" not in kit.store.capabilities:
            del names[2:]
        parts = [kit.write(name, name.encode()) for name in names]
        joined = kit.fast_path("compose", parts, kit.path("file"), CreateOptions()) is not NotImplemented
        assert kit.content("file") == ("".join(names).encode() if joined else b"file")

    @rule
    def test_compose_enforces_if_version(self, kit: Kit) -> None:
        """An append relies on `compose` to raise FileChangedError if its target has been replaced."""
        kit.require_writable()
        old, _ = kit.write("file", b"old"), kit.write("part", b"part")
        kit.write("file", b"newer")
        if kit.driver.supports_if_version:
            _refuses(FileChangedError, lambda: _transfer(kit, "compose", "part")("file", if_version=old.version))
        else:
            with pytest.raises(UnimplementedError, match="cannot guarantee"):
                kit.open("file", "ab", atomic=True)
        assert kit.content("file") == b"newer"

    @rule
    def test_delete_many_answers_for_each_file(self, kit: Kit) -> None:
        """`delete_many` gives one result for each file, in order, and one failure does not stop the rest."""
        kit.require_writable()
        files = [kit.write(name, b"x") for name in ("first", "gone", "last")]
        kit.delete("gone")
        results = kit.fast_path("delete_many", files)
        if results is not NotImplemented:
            first, gone, last = results
            assert first is last is None
            assert gone is None or isinstance(gone, FileNotFoundError)
        assert list(kit.tree()) == [] or results is NotImplemented

    @rule
    def test_delete_many_spares_a_newer_version(self, kit: Kit) -> None:
        """With `supports_if_version`, `delete_many` keeps a file that was replaced after it was listed."""
        kit.require_writable()
        files = [kit.write(name, b"old") for name in ("replaced", "same")]
        kit.write("replaced", b"newer")
        results = kit.fast_path("delete_many", files) if kit.driver.supports_if_version else NotImplemented
        assert kit.content("replaced") == b"newer"
        if results is not NotImplemented:
            assert [type(result) for result in results] == [FileChangedError, type(None)]

    @rule
    def test_list_tree_gives_every_file_and_marker(self, kit: Kit) -> None:
        """`list_tree` gives each file and marker under its directory once, as `stat` has them, and nothing else."""
        tree = {**_TREE, **({"d/": b"", "d/marked/": b""} if kit.writable else {})}
        kit.plant(dict(sorted(tree.items())))
        try:
            listed = kit.call(lambda: list(kit.driver.list_tree(kit.path("d/")))) if kit.flat else None
        except UnimplementedError:
            listed = None
        if listed is None:
            assert Calls(kit).walk("d") == ["d/empty", "d/one", "d/sub/two"]
            return
        assert sorted(entry.path for entry in listed) == [kit.path(name) for name in sorted(tree) if name[:2] == "d/"]
        for entry in listed:
            assert entry.path.endswith("/") or identity(entry) == identity(kit.call(kit.driver.stat, entry.path))

    @rule
    def test_list_range_gives_its_range_in_order(self, kit: Kit) -> None:
        """The pages of `list_range` give the entries from `start` to before `end`, in the order of their UTF-8."""
        names = ["a", "a-b", "a0/x", "a0/y", "a00", "b/x", "é", "\uff5e", "\U0001f600"]
        kit.plant({"c": b"", "e": b"", **{f"d/{name}": b"x" for name in names}})
        top = kit.path("d/")

        def listed(options: RangeOptions) -> list[str] | None:
            found: list[str] = []
            while (page := kit.fast_path("list_range", top, options)) is not NotImplemented:
                paths = sorted(entry.path.removeprefix(top) + "/" * entry.is_dir for entry in page.entries)
                found += [path for path in paths if not (path.endswith("/") and path in found)]
                if page.token is None:
                    return found
                options = replace(options, token=page.token)
            return None

        direct = sorted({"".join(name.partition("/")[:2]) for name in names})
        for recursive, everything in ((True, names), (False, direct)) if kit.flat else ():
            for start, end in ("", ""), ("a-b", "a00"), ("a0/", ""), ("", "\uffff"), ("c", "d"):
                first, last = (top + bound if bound else None for bound in (start, end))
                found = listed(RangeOptions(recursive=recursive, start=first, end=last, limit=2))
                assert found in (None, [name for name in everything if start <= name and (not end or name < end)])
        assert Calls(kit).walk("d") == [f"d/{name}" for name in names]

    @rule
    def test_list_siblings_gives_whole_directories(self, kit: Kit) -> None:
        """`list_siblings` gives a directory in full and with nothing of a neighbour's, or leaves it out."""
        directories = ["a", "a-b", "a.b", "a0", "b", "c", "é", "z"]  # they sort differently with their slashes
        tree = {f"d/{name}/x": b"x" for name in directories}
        tree |= {"d/a/deep/er": b"", "d/a1": b"", "d/z/y": b"", **({"d/b/marked/": b""} if kit.writable else {})}
        kit.plant(tree)
        asked = [kit.path(f"d/{name}/") for name in ("z", "a", "a.b", "b")]
        found = kit.fast_path("list_siblings", asked) if kit.flat else NotImplemented
        for path, entries in () if found is NotImplemented else found.items():
            assert path in asked
            wanted = sorted(each for each in map(kit.path, tree) if each.startswith(path))
            assert sorted(entry.path for entry in entries) == wanted
        assert Calls(kit).walk("d") == sorted(name for name in tree if not name.endswith("/"))

    @rule
    def test_other_stats_agree_with_stat(self, kit: Kit) -> None:
        """`lstat` and `stat_version` describe a plain file as `stat` does, and never one version as another."""
        kit.put("file", b"old")
        old, path = kit.stat("file"), kit.path("file")
        assert identity(kit.call(kit.driver.lstat, path)) == identity(old)
        if old.version is not None:
            assert kit.call(kit.driver.stat_version, path, old.version) == old
            kit.put("file", b"newer")
            try:
                assert identity(kit.call(kit.driver.stat_version, path, old.version)) == identity(old)
            except FileChangedError:
                return

    @rule
    def test_resolve_tells_places_apart(self, kit: Kit) -> None:
        """`resolve` gives different places different spellings, and a file one that starts with its directory's."""
        kit.put("d/file")
        directory, file, missing = (kit.call(kit.driver.resolve, kit.path(name)) for name in ("d", "d/file", "d/none"))
        assert file != missing
        assert file.startswith(directory.removesuffix("/") + "/")
