"""Names that URLs, shells, SQL and path libraries would treat as something else."""

from __future__ import annotations

import glob
from pathlib import Path

import pytest

from tffs.errors import InvalidArgumentError
from tffs.testing._expect import expect, raises
from tffs.testing._kit import Kit, Tree
from tffs.testing._model import Calls
from tffs.testing._rules import rule

# Each awkward name, and then the names that a mistake would reach in its place.
_FAMILIES = {
    "fragment": ["note#2", "note"],
    "query": ["why?.txt", "whyx.txt", "why"],
    "percent": ["a%20b", "a b", "a+b", "a%2520b"],
    "plus": ["a+b", "a b"],
    "encoded_slash": ["a%2Fb", "a%2fb%", "%46"],
    "brackets": ["t[1].csv", "t1.csv"],
    "star": ["a*", "ab"],
    "like": ["a_%", "abc", "a_c"],
    "quotes": ['it\'s "so" & <more>;=', "it"],
    "spaces": [" padded ", "padded"],
    "dots": ["..name.", ".name", "..name"],
    "backslash": ["a\\b", "ab"],
    "colon": ["c:d", "d"],
    "tab": ["a\tb", "ab"],
    "case": ["Name", "name"],
    "unicode": ["数据é🙂", "数据e\u0301🙂"],
    "long": ["n" * 200, "n" * 199],
}
_EACH_FAMILY = pytest.mark.parametrize("names", _FAMILIES.values(), ids=_FAMILIES)

_GLOBBED = ["p1.txt", "p2.txt", "p1_txt", "P3.txt", ".hid", "t[1].csv", "t1.csv"]
_GLOBBED += ["s/p1.txt", "s/.h/p2.txt", "s/u/v/p1.txt", "s2/q", "s2/u"]
_PATTERNS = """
    p?.txt  *  */  .*  p[12].txt  p[!1].txt  p[0-9]*  t[1].csv  t[[]1].csv  t[1  {p1,p2}.txt  p1.txt  p1.txt/  s  s/
    none  none/*  p1.txt/*  s/*  s*/*  */u  */u/  */*/*  s*/p1.txt  **  **/  s/**  **/p1.txt  **/*.txt  **/u/**
    s/**/v/*  **/**/q  s**  none/**
""".split()  # noqa: SIM905


def _refused(kit: Kit, names: list[str]) -> bool:
    """Whether `check_name` declares that the store cannot hold one of these. A write must then fail cleanly."""
    for name in names:
        try:
            kit.store.check_name(kit.path(name))
        except InvalidArgumentError:
            if kit.writable:
                with raises(InvalidArgumentError):
                    kit.fs.write_bytes(kit.url(name), b"bytes", atomic=True)
            expect(kit.tree(), {})
            return True
    return False


def _named(names: list[str], form: str) -> Tree:
    return {form.format(name): form.format(name).encode() for name in names}


class NameRules:
    @_EACH_FAMILY
    @rule()
    def test_file_name_is_literal(self, kit: Kit, names: list[str]) -> None:
        """Each call reaches exactly the file named, and every listed name opens, unless `check_name` refuses it."""
        if _refused(kit, names):
            return
        tree, calls = _named(names, "d/{}"), Calls(kit)
        kit.plant(tree)
        expect(kit.files(), tree)
        expect(calls.listdir("d"), sorted(names))
        expect({name: kit.stat(name).size for name in tree}, {name: len(data) for name, data in tree.items()})
        listed = sorted(entry.path for entry in kit.fs.scandir(kit.url("d")))
        expect(sorted(map(kit.fs.read_bytes, listed)), sorted(tree.values()))
        if kit.writable:
            name = f"d/{names[0]}"
            calls.copy(name, f"{name}1")
            calls.rename(f"{name}1", f"{name}2")
            calls.remove(name)
            tree[f"{name}2"] = tree.pop(name)
            expect(kit.files(), tree)

    @_EACH_FAMILY
    @rule()
    def test_directory_name_is_literal(self, kit: Kit, names: list[str]) -> None:
        """A directory is listed, moved and removed by its exact name: nothing but `glob` expands a pattern."""
        tree, calls, first = {f"{name}/{index}": b"x" for index, name in enumerate(names)}, Calls(kit), names[0]
        if _refused(kit, list(tree)):
            return
        kit.plant(tree)
        expect(calls.listdir(""), sorted(names))
        expect([entry.path for entry in kit.list(f"{first}/")], [kit.path(f"{first}/0")])
        expect(kit.fs.glob(kit.at.to(glob.escape(kit.path(first)) + "/**/?").url), [kit.url(f"{first}/0")])
        if kit.writable:
            calls.rename(first, "moved")
            calls.rename("moved", first)
            calls.rmtree(first)
            del tree[f"{first}/0"]
            expect(kit.files(), tree)

    @rule()
    def test_slashes_and_dots_are_literal_in_a_flat_store(self, kit: Kit) -> None:
        """An object store never tidies `//`, `.` or `..` out of a name, unless `check_name` refuses it."""
        if not kit.is_object_store:
            kit.put("d/file", b"bytes")
            expect(kit.fs.read_bytes(kit.url("d/file")), b"bytes")
            expect(kit.fs.listdir(kit.url("d/")), ["file"])
            return
        tree = _named(["file", "/file", "./file", "e/../file"], "d/{}")
        if _refused(kit, list(tree)):
            return
        kit.plant(tree)
        expect(kit.tree(), tree)
        with pytest.warns(RuntimeWarning, match="doubled slash"):
            expect(kit.fs.listdir(kit.url("d")), [".", "e", "file"])
        expect(sum(len(files) for _, _, files in kit.fs.walk(kit.url("d"))), len(tree))
        if kit.writable:
            kit.fs.rename(kit.url("d"), kit.url("m"))
            expect(kit.tree(), {f"m{name[1:]}": data for name, data in tree.items()})
            kit.fs.rmtree(kit.url("m"))
            expect(kit.tree(), {})

    @rule()
    def test_glob_agrees_with_python(self, kit: Kit, tmp_path_factory: pytest.TempPathFactory) -> None:
        """`glob` gives, sorted, the full paths that Python's own gives on the same tree."""
        mirror = tmp_path_factory.mktemp("glob") / "g"
        for name in _GLOBBED:
            kit.put(f"g/{name}")
            (mirror / name).parent.mkdir(parents=True, exist_ok=True)
            (mirror / name).touch()
        top = glob.escape(kit.path("g/"))
        got = {pattern: kit.fs.glob(kit.at.to(top + pattern).url) for pattern in _PATTERNS}
        expect(got, {pattern: sorted(map(kit.url, python_glob(mirror, pattern))) for pattern in _PATTERNS})


def python_glob(top: Path, pattern: str) -> set[str]:
    """Python repeats some results, and before 3.13 has `x/**` give `x/` even if that is no directory."""
    found = glob.glob(f"{top.name}/{pattern}", root_dir=top.parent, recursive=True, include_hidden=True)
    return {name for name in found if not name.endswith("/") or (top.parent / name).is_dir()}
