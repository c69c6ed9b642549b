"""`buffering`, and the built-in `open`'s order of arguments."""

import asyncio

import pytest

import tffs
import tffs.aio

OPENERS = {"open": tffs.open, "Path": lambda path, *args: tffs.Path(path).open(*args)}


def seen_while_writing(opener, path, mode, buffering):
    text = () if "b" in mode else ("utf-16", "replace", "\r\n")
    sizes = []
    with opener(path, mode, buffering, *text) as file:
        for piece in "ab", "c\n", "d" * 20, "e" * 9000, "f":
            file.write(piece.encode() if "b" in mode else piece)
            sizes.append(path.stat().st_size)
    with opener(path, "r" + mode[1:], buffering, *text) as reader:
        return type(file), file.mode, sizes, type(reader), reader.read(), path.read_bytes()


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize(
    ("mode", "buffering"), [("wb", 0), ("ab", 16), ("xb", -2), ("w", 1), ("a", 16), ("w", 1 << 20)]
)
def test_a_local_file_is_buffered_as_by_the_built_in(tmp_path, opener, mode, buffering):
    ours = seen_while_writing(OPENERS[opener], tmp_path / "ours", mode, buffering)
    assert ours == seen_while_writing(open, tmp_path / "theirs", mode, buffering)


@pytest.mark.parametrize("buffering", [0, 2, 1 << 20])
def test_every_store_takes_it(root, buffering):
    async def read():
        async with tffs.aio.open(f"{root}/a", "rb", buffering) as file:
            first = await file.read()
        async with tffs.aio.open(f"{root}/a", "r", buffering=buffering or 1, encoding="latin-1") as file:
            return first, await file.read()

    with tffs.open(f"{root}/a", "wb", buffering=buffering) as file:
        file.write(b"\xe9\n")
    with tffs.open(f"{root}/a", "r", 1, "latin-1") as file:
        assert list(file) == ["é\n"]
    assert asyncio.run(read()) == (b"\xe9\n", "é\n")


def test_a_wrong_value_is_refused_before_the_file_is_emptied(root):
    tffs.write_bytes(f"{root}/a", b"old")
    with pytest.raises(ValueError, match="unbuffered text"):
        tffs.open(f"{root}/a", "w", 0)
    with pytest.raises(TypeError, match="integer"):
        tffs.open(f"{root}/a", "w", "utf-8")
    with pytest.warns(RuntimeWarning, match="line buffering"), tffs.open(f"{root}/a", "rb", 1) as file:
        assert file.read() == b"old"
