"""The glob dialect, against C's `fnmatch`, which TensorFlow calls."""

import ctypes
import random

import pytest

import tffs
from tffs import gfile

LETTERS = "ab1!^-][\\*?"
NAMES = [*LETTERS, *(first + second for first in "a[]" for second in LETTERS)]


def patterns():
    generator = random.Random(0)
    pieces = [*LETTERS.replace("\\", "").replace("[", "").replace("]", ""), "\\]", "\\[", "\\\\", "\\-", "\\*", "a-b"]
    for _ in range(150):
        inside = "".join(generator.choices(pieces, k=generator.randint(1, 4)))
        if inside not in "!^":  # the set would be unclosed, which C leaves open to interpretation
            yield generator.choice(["", "a", "*", "\\["]) + f"[{inside}]"
        yield inside
    yield from ["[]]", "[]a]", "[!]]", "[^]-a]", "[[]", "[[:digit:]]", "[^[:alpha:]1]", "[b-a]", "[!b-a]", "[*-1]"]


@pytest.mark.parametrize("root", ["disk", "ram"], indirect=True)
def test_names_match_as_in_c(root):
    fnmatch = ctypes.CDLL(None).fnmatch
    for name in NAMES:
        tffs.write_bytes(f"{root}/{name}", b"")
    for pattern in patterns():
        expected = sorted(f"{root}/{name}" for name in NAMES if not fnmatch(pattern.encode(), name.encode(), 0))
        assert gfile.glob(f"{root}/{pattern}") == expected, pattern


def test_a_bucket_is_asked_only_for_names_that_can_match(server):
    server.put_many(["d/train-1", "d/test-1", "d/a/x", "d/b/x", "d/c/x"])
    assert gfile.glob(server.url("d/train-*")) == [server.url("d/train-1")]
    assert gfile.glob(server.url("d/[^bc]/*")) == [server.url("d/a/x")]
    assert [record.name for record in server.log] == ["d/train-", "d/", "d/a/"]
