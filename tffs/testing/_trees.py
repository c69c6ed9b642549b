"""Directories, and copying and moving."""

from __future__ import annotations

import pytest

from tffs.errors import AlreadyExistsError, InvalidArgumentError, NotDirectoryError, UnimplementedError
from tffs.testing._expect import expect, raises, same_bytes
from tffs.testing._kit import CHUNK, Kit, Tree, noise
from tffs.testing._model import Calls
from tffs.testing._rules import rule

_TREE = {"a.txt": b"a", "sub/b.txt": b"b", "sub/deep/empty.txt": b""}
_BOTH = pytest.mark.parametrize("operation", ["copy", "rename"])


def _at(prefix: str, tree: Tree) -> Tree:
    return {prefix + name: data for name, data in tree.items()}


class TreeRules:
    @rule()
    def test_final_slash_makes_no_difference(self, kit: Kit) -> None:
        """A directory is one with or without its final slash, and never lists itself. A file with one is no file."""
        calls, listings = Calls(kit), {"full": ["x"], **({"empty": []} if kit.writable else {})}
        kit.plant({"full/x": b"x", **({"empty/": b""} if kit.writable else {})})
        for name, names in listings.items():
            for spelled in (name, f"{name}/"):
                expect((calls.isdir(spelled), calls.isfile(spelled), calls.stat(spelled)), (True, False, None))
                expect(calls.listdir(spelled), names)
        expect(calls.listdir(""), sorted(listings))
        expect(calls.isfile("full/x/"), False)
        for spelled in ("full/x", "full/x/"):
            with raises(NotDirectoryError):
                calls.listdir(spelled)

    @rule()
    def test_name_can_be_file_and_directory(self, kit: Kit) -> None:
        """In an object store a name can be both, and calls on one leave the other. Real directories refuse that."""
        calls = Calls(kit)
        kit.put("both", b"file")
        if not kit.is_object_store:
            with raises(NotDirectoryError):
                calls.read("both/inner")
            return
        kit.put("both/inner", b"inner")
        expect(sorted(entry.is_dir for entry in kit.list("") if entry.path == kit.path("both")), [False, True])
        expect((calls.stat("both"), calls.stat("both/"), calls.listdir("both")), (4, None, ["inner"]))
        if kit.writable:
            calls.remove("both")
            expect(kit.tree(), {"both/inner": b"inner"})
            kit.put("both", b"file")
            calls.rmtree("both")
            expect(kit.tree(), {"both": b"file"})

    @rule()
    def test_walk_visits_every_directory(self, kit: Kit) -> None:
        """`walk` gives the triples of `os.walk`, from the top or from the bottom, and can be pruned."""
        kit.plant(_at("top/", _TREE))
        top = kit.url("top")
        wanted = [
            (top, ["sub"], ["a.txt"]),
            (f"{top}/sub", ["deep"], ["b.txt"]),
            (f"{top}/sub/deep", [], ["empty.txt"]),
        ]
        expect(list(kit.fs.walk(top)), wanted)
        expect(list(kit.fs.walk(top, topdown=False)), wanted[::-1])
        walk = kit.fs.walk(top)
        next(walk)[1].clear()
        expect(list(walk), [])

    @rule()
    def test_makedirs_refuses_what_exists(self, kit: Kit) -> None:
        """Without `exist_ok`, `makedirs` raises for a directory that is there. Removing the leaf leaves no file."""
        kit.require_writable()
        kit.fs.makedirs(kit.url("a/b/c"))
        for name in ("a", "a/b/c", "a/b/c/"):
            with raises(AlreadyExistsError):
                kit.fs.makedirs(kit.url(name))
        kit.fs.rmdir(kit.url("a/b/c/"))
        expect(kit.tree(), {} if kit.is_object_store else {"a/": b"", "a/b/": b""})

    @_BOTH
    @rule()
    def test_file_survives_a_transfer_onto_itself(self, kit: Kit, operation: str) -> None:
        """Copying or renaming a file onto itself changes nothing."""
        kit.require_writable()
        kit.put("file", b"bytes")
        getattr(Calls(kit), operation)("file", "file")
        expect(kit.tree(), {"file": b"bytes"})

    @_BOTH
    @rule()
    def test_overwrite_can_be_refused(self, kit: Kit, operation: str) -> None:
        """With `overwrite=False` a file that is there stays. A driver that cannot guarantee that makes it raise."""
        kit.require_writable()
        tree = {"source": b"source", "taken": b"taken"}
        kit.plant(tree)
        transfer = getattr(kit.fs, operation)
        with raises(AlreadyExistsError if kit.driver.supports_if_absent else OSError):
            transfer(kit.url("source"), kit.url("taken"), overwrite=False)
        if kit.driver.supports_if_absent:
            transfer(kit.url("source"), kit.url("free"), overwrite=False)
            tree["free"] = tree["source"] if operation == "copy" else tree.pop("source")
        else:
            with raises(UnimplementedError, match="cannot guarantee"):
                transfer(kit.url("source"), kit.url("free"), overwrite=False)
        expect(kit.tree(), tree)

    @rule()
    def test_directory_is_moved_and_merged(self, kit: Kit) -> None:
        """A directory moves with its empty directories, merges into one that is there, and never into itself."""
        kit.require_writable()
        calls, others = Calls(kit), {"src2/x": b"x", "there/kept": b"kept"}
        kit.plant({**_at("src/", _TREE), "src/empty/": b"", "there/a.txt": b"replaced", **others})
        with raises(InvalidArgumentError):
            calls.rename("src", "src/sub/inside")
        for source, target in ("src", "src"), ("src", "new"), ("new", "there"):
            calls.rename(source, target)
        expect(kit.files(), {**_at("there/", _TREE), **others})
        expect((calls.listdir(""), calls.listdir("there/empty")), (["src2", "there"], []))

    @rule()
    def test_copytree_twice_gives_the_same_tree(self, kit: Kit) -> None:
        """`dst` is the copy's own name, whether or not it exists: there is never a `dst/src`."""
        kit.require_writable()
        kit.plant({**_at("src/", _TREE), "src/empty/": b""})
        for content in (b"first", b"the second"):
            kit.put("src/a.txt", content)
            Calls(kit).copytree("src", "dst")
            tree = {**_TREE, "a.txt": content}
            expect(kit.files(), {**_at("src/", tree), **_at("dst/", tree)})
        expect(kit.fs.listdir(kit.url("dst/empty")), [])

    @rule()
    def test_tree_travels_to_local_disk_and_back(self, kit: Kit, tmp_path_factory: pytest.TempPathFactory) -> None:
        """Copies and moves work between this store and another."""
        local, tree = tmp_path_factory.mktemp("trip") / "copy", {**_TREE, "large": noise(2 * CHUNK + 1)}
        kit.plant(_at("src/", tree))
        kit.fs.copytree(kit.url("src"), local)
        expect(sum(path.is_file() for path in local.rglob("*")), len(tree))
        for name, data in tree.items():
            same_bytes((local / name).read_bytes(), data, name)
        if kit.writable:
            kit.fs.rename(local, kit.url("back"))
            expect(local.exists(), False, "the source of the move")
            for name, data in tree.items():
                same_bytes(kit.read(f"back/{name}")[1], data, name)
