"""Every operation in every situation that its path can be in."""

from __future__ import annotations

import pytest

from tffs import errors
from tffs.testing._expect import check, expect, raises
from tffs.testing._kit import Kit, Tree
from tffs.testing._model import Calls, Model
from tffs.testing._rules import rule

_PATH = "the path"
_NEW = b"new bytes"

# Each situation's path, and what is there beside the file "d/other".
_SITUATIONS: dict[str, tuple[str, Tree]] = {
    "missing": ("d/it", {}),
    "parent_missing": ("d/none/it", {}),
    "parent_is_file": ("d/other/it", {}),
    "file": ("d/it", {"d/it": b"old bytes"}),
    "directory": ("d/it", {"d/it/inner": b"inner bytes"}),
    "empty_file": ("d/it", {"d/it": b""}),
    "empty_directory": ("d/it", {"d/it/": b""}),
}

# The operation, its arguments, and its outcome in each situation above where directories are real.
# An object store differs in the cells marked `*`, where it succeeds, and `+`, where the path is simply missing.
_READS: dict[str, tuple[str, list[object], str]] = {
    "read": ("read", [_PATH], "NF NF ND+ ok ID ok ID"),
    "open_to_read": ("read_range", [_PATH, 1, 5], "NF NF ND+ ok ID ok ID"),
    "mmap": ("mmap", [_PATH], "NF NF ND+ ok ID IA ID"),
    "stat": ("stat", [_PATH], "NF NF ND+ ok ok ok ok"),
    "exists": ("exists", [_PATH], "ok ok ok ok ok ok ok"),
    "isfile": ("isfile", [_PATH], "ok ok ok ok ok ok ok"),
    "isdir": ("isdir", [_PATH], "ok ok ok ok ok ok ok"),
    "listdir": ("listdir", [_PATH], "NF NF ND+ ND ok ND ok"),
    "walk": ("walk", [_PATH], "NF NF ND+ ND ok ND ok"),
}
_CHANGES: dict[str, tuple[str, list[object], str]] = {
    "write": ("write", [_PATH, _NEW], "ok NF* ND* ok ID* ok ID*"),
    "write_atomically": ("write_atomically", [_PATH, _NEW], "ok NF* ND* ok ID* ok ID*"),
    "create": ("create", [_PATH, _NEW], "ok NF* ND* AE AE* AE AE*"),
    "append": ("append", [_PATH, _NEW], "ok NF* ND* ok ID* ok ID*"),
    "mkdir": ("mkdir", [_PATH], "ok NF* ND* AE AE AE AE"),
    "makedirs": ("makedirs", [_PATH], "ok ok ND* AE ok AE ok"),
    "remove": ("remove", [_PATH], "NF NF ND+ ok ID ok ID"),
    "rmdir": ("rmdir", [_PATH], "NF NF ND+ ND NE ND ok"),
    "rmtree": ("rmtree", [_PATH], "NF NF ND+ ND ok ND ok"),
    "copy_from": ("copy", [_PATH, "d/target"], "NF NF ND+ ok ID ok ID"),
    "copy_to": ("copy", ["source", _PATH], "ok NF* ND* ok ID* ok ID*"),
    "rename_from": ("rename", [_PATH, "d/target"], "NF NF ND+ ok ok ok ok"),
    "rename_to": ("rename", ["source", _PATH], "ok NF* ND* ok ID* ok ID*"),
}
_ERRORS: dict[str, type[errors.OpError] | None] = {
    "ok": None,
    "AE": errors.AlreadyExistsError,
    "IA": errors.InvalidArgumentError,
    "ID": errors.IsDirectoryError,
    "ND": errors.NotDirectoryError,
    "NE": errors.NotEmptyError,
    "NF": errors.NotFoundError,
}


def _error_due(kit: Kit, row: str, situation: str) -> type[errors.OpError] | None:
    lacks = {"create": not kit.can_create, "append": not kit.can_append}
    if (row in _CHANGES and not kit.writable) or lacks.get(row):
        return errors.UnimplementedError
    cell = dict(zip(_SITUATIONS, (_READS | _CHANGES)[row][2].split(), strict=True))[situation]
    return _ERRORS[{"*": "ok", "+": "NF"}.get(cell[2:], cell) if kit.is_object_store else cell[:2]]


class MatrixRules:
    @pytest.mark.parametrize("situation", _SITUATIONS)
    @pytest.mark.parametrize("row", _READS | _CHANGES)
    @rule()
    def test_situation(self, kit: Kit, row: str, situation: str) -> None:
        """A call ends as it does in `os` and `shutil`, and one that fails changes nothing and names its path.

        In an object store a write checks no parent and no directory, and a path under a file is simply missing.
        """
        name, tree = _SITUATIONS[situation]
        operation, template, _ = (_READS | _CHANGES)[row]
        args = [name if each is _PATH else each for each in template]
        tree = {"d/other": b"other bytes", **tree, **({"source": b"source bytes"} if "source" in args else {})}
        kit.plant(tree)
        kit.store.invalidate(kit.path(name))
        model = Model(kit, tree if kit.is_object_store or row in _READS else kit.tree())
        if not kit.is_object_store:
            model.tree["d/"] = b""
        call, due = getattr(Calls(kit), operation), _error_due(kit, row, situation)

        if due is None:
            expect(call(*args), getattr(model, operation)(*args))
        else:
            with raises(OSError) as caught:
                call(*args)
            assert isinstance(caught.value, due), f"expected {due.__name__}, got {caught.value!r}"
            named = kit.fs._locate(caught.value.filename).path.removesuffix("/")
            check(named in [kit.path(each) for each in args if isinstance(each, str)], "its path in the error", named)
        if row in _CHANGES:
            expect(kit.tree(), model.tree)
