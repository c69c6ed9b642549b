"""The optional ways to list: a whole tree, a range of names, and several directories at once."""

from __future__ import annotations

from dataclasses import replace

from tffs.errors import UnimplementedError
from tffs.plugin import RangeOptions
from tffs.testing._expect import check, expect
from tffs.testing._kit import Kit
from tffs.testing._model import Calls
from tffs.testing._reading import identity
from tffs.testing._rules import rule

_TREE = {"d/one": b"one", "d/empty": b"", "d/sub/two": b"the second", "d2/three": b"3"}


class ListingRules:
    @rule("list_tree")
    def test_list_tree_gives_every_file_and_marker(self, kit: Kit) -> None:
        """`list_tree` gives each file and marker under its directory once, as `stat` has them, and nothing else."""
        tree = {**_TREE, **({"d/": b"", "d/marked/": b""} if kit.writable else {})}
        kit.plant(dict(sorted(tree.items())))
        try:
            listed = kit.call(lambda: list(kit.driver.list_tree(kit.path("d/")))) if kit.is_object_store else None
        except UnimplementedError:
            listed = None
        if listed is None:
            expect(Calls(kit).walk("d"), ["d/empty", "d/one", "d/sub/two"])
            return
        expect(sorted(entry.path for entry in listed), [kit.path(name) for name in sorted(tree) if name[:2] == "d/"])
        for entry in listed:
            if not entry.path.endswith("/"):
                expect(identity(kit.in_full(entry)), identity(kit.call(kit.driver.stat, entry.path)))

    @rule("list_range")
    def test_list_range_gives_its_range_in_order(self, kit: Kit) -> None:
        """The pages of `list_range` give the entries from `start` to before `end`, in the order of their UTF-8."""
        names = ["a", "a-b", "a0/x", "a0/y", "a00", "b/x", "é", "\uff5e", "\U0001f600"]
        kit.plant({"c": b"", "e": b"", **{f"d/{name}": b"x" for name in names}})
        top = kit.path("d/")

        def listed(options: RangeOptions) -> list[str] | None:
            if (pages := kit.pages("d/", options)) is None:
                return None
            found: list[str] = []
            for page in pages:
                paths = sorted(entry.path.removeprefix(top) + "/" * entry.is_dir for entry in page)
                found += [path for path in paths if not (path.endswith("/") and path in found)]
            return found

        direct = sorted({"".join(name.partition("/")[:2]) for name in names})
        for recursive, everything in ((True, names), (False, direct)) if kit.is_object_store else ():
            for start, end in ("", ""), ("a-b", "a00"), ("a0/", ""), ("", "\uffff"), ("c", "d"):
                first, last = (top + bound if bound else None for bound in (start, end))
                found = listed(RangeOptions(recursive=recursive, start=first, end=last, limit=2))
                if found is not None:
                    wanted = [name for name in everything if start <= name and (not end or name < end)]
                    expect(found, wanted, f"from {start!r} to {end!r}")
            if (found := listed(RangeOptions(recursive=recursive, starts_with="a0"))) is not None:
                hinted = [[name for name in each if name.startswith("a0")] for each in (found, everything)]
                expect(hinted[0], hinted[1], "with `starts_with`")
        expect(Calls(kit).walk("d"), [f"d/{name}" for name in names])

    @rule("list_siblings")
    def test_list_siblings_gives_whole_directories(self, kit: Kit) -> None:
        """`list_siblings` gives a directory in full and with nothing of a neighbour's, or leaves it out."""
        directories = ["a", "a-b", "a.b", "a0", "b", "c", "é", "z"]  # they sort differently with their slashes
        tree = {f"d/{name}/x": b"x" for name in directories}
        tree |= {"d/a/deep/er": b"", "d/a1": b"", "d/z/y": b"", **({"d/b/marked/": b""} if kit.writable else {})}
        kit.plant(tree)
        asked = [kit.path(f"d/{name}/") for name in ("z", "a", "a.b", "b")]
        found = kit.fast_path("list_siblings", asked) if kit.is_object_store else NotImplemented
        for path, entries in () if found is NotImplemented else found.items():
            check(path in asked, "a directory that was asked for", path)
            wanted = sorted(each for each in map(kit.path, tree) if each.startswith(path))
            expect(sorted(entry.path for entry in entries), wanted)
        expect(Calls(kit).walk("d"), sorted(name for name in tree if not name.endswith("/")))

    @rule("list_range")
    def test_page_can_be_asked_for_again(self, kit: Kit) -> None:
        """The core retries and hedges pages, so a token gives the same page each time. Its files are as in `stat`."""
        kit.require("list_range")
        kit.plant({f"d/{index}": b"x" * index for index in range(5)})
        options = RangeOptions(limit=2)
        while (page := kit.fast_path("list_range", kit.path("d/"), options)) is not NotImplemented:
            again = kit.fast_path("list_range", kit.path("d/"), options)
            expect(sorted(map(identity, again.entries)), sorted(map(identity, page.entries)), "the second time")
            for entry in page.entries:
                expect(identity(kit.in_full(entry)), identity(kit.call(kit.driver.stat, entry.path)))
            if page.token in (None, options.token):
                return
            options = replace(options, token=page.token)
