"""Every short pattern against Python's own glob, by each of the routes that the core has."""

import itertools

import pytest

import tffs
from tests.conformance.minimal import FILES, Minimal
from tffs.errors import UnimplementedError
from tffs.testing._kit import Kit
from tffs.testing._names import python_glob

TREE = ["a/a/a", "a/a/b/", "a/b", "a/.c/a", "ab/b/a", "b"]
PARTS = ["a", "b", "*", "**", "?b", "[!b]"]
PATTERNS = [
    "/".join(parts) + end for size in (1, 2, 3) for parts in itertools.product(PARTS, repeat=size) for end in ("", "/")
]


class ListsTrees(Minimal):
    def list_tree(self, path):
        return [stat for name, (stat, _) in FILES.items() if name.startswith(path)]


class DeclinesTrees(Minimal):
    def list_tree(self, path):
        raise UnimplementedError("not this one")


@pytest.mark.parametrize("driver", [None, Minimal, ListsTrees, DeclinesTrees])
def test_every_short_pattern_agrees_with_python(driver, serve, tmp_path):
    local = Kit(tmp_path)
    kit = Kit(serve(driver)) if driver else local
    for each in {local, kit}:
        each.plant({f"g/{name}": b"" for name in TREE})

    for pattern in PATTERNS:
        assert tffs.glob(kit.url(f"g/{pattern}")) == sorted(map(kit.url, python_glob(tmp_path / "g", pattern))), pattern
