"""Open files, as programs and libraries use them."""

from __future__ import annotations

import csv
import gc
import gzip
import io
import pickle
import tarfile
import zipfile
from contextlib import suppress
from typing import IO, Any

import pytest

from tffs.errors import FileChangedError, UnimplementedError
from tffs.testing._expect import check, expect, raises, same_bytes
from tffs.testing._kit import CHUNK, Kit, noise
from tffs.testing._rules import rule

_TEXT = "añejo\u00a0€\rtwo\r\nthree\n\nend"
_NEWLINES = (None, "", "\n", "\r", "\r\n")
_ENCODINGS = pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])


class _Interrupt(Exception):
    pass


def _text(encoding: str) -> str:
    return _TEXT if encoding == "cp1252" else f"{_TEXT} a\u2028b\n"


def _sample(file: IO[str]) -> list[object]:
    with file:
        seen: list[object] = [file.read(2), file.readline()]
        place = file.tell()
        return [*seen, file.read(), file.seek(place), list(file)]


def _appends(kit: Kit) -> bool:
    """Whether mode `a` works here. If not, it must say so and change nothing."""
    kit.require_writable()
    if not kit.can_append:
        with raises(UnimplementedError, match="cannot"), kit.open("refused", "ab") as file:
            file.write(b"bytes")
        expect(kit.tree(), {})
    return kit.can_append


class FileRules:
    @rule()
    def test_large_file_reads_right_in_every_way(self, kit: Kit) -> None:
        """Whole, in pieces, after seeks and as ranges, a file of many blocks gives its own bytes."""
        data, url = noise(9 * CHUNK + 123), kit.url("file")
        kit.put("file", data)
        edges = [(4 * CHUNK - 1, 4 * CHUNK + 1), (len(data) - 1, len(data) + 9), (0, 1), (len(data), len(data) + 1)]
        expect(kit.fs.read_ranges(url, [*edges, (-5, None)]), [*(data[a:b] for a, b in edges), data[-5:]])
        kit.store.invalidate(kit.path("file"))
        with kit.open("file", "rb") as file:
            expect(file.seek(0, io.SEEK_END), len(data))
            for start, stop in (*edges, (len(data) + 50, len(data) + 60)):
                expect((file.seek(start), file.read(stop - start)), (start, data[start:stop]))
            file.seek(0)
            same_bytes(b"".join(iter(lambda: file.read(100_001), b"")), data)
        kit.store.invalidate(kit.path("file"))
        same_bytes(kit.fs.read_bytes(url), data)

    @rule()
    def test_open_file_keeps_to_one_version(self, kit: Kit) -> None:
        """A file that is replaced while it is open goes on with the old bytes, or raises FileChangedError."""
        old, new = noise(6 * CHUNK, 1), noise(6 * CHUNK + 1, 2)
        kit.put("file", old)
        with kit.open("file", "rb") as file:
            start = file.read(10)
            kit.put("file", new)
            if kit.stat("file").version is not None or "open" in kit.store.capabilities:
                with suppress(FileChangedError):
                    same_bytes(start + file.read(), old)
        same_bytes(kit.fs.read_bytes(kit.url("file")), new)

    @rule()
    def test_read_many_keeps_order_and_errors(self, kit: Kit) -> None:
        """`read_many` gives each file's own bytes in order, and a missing file's error in its place."""
        tree = {f"file{index}": noise(index, index) for index in range(6)}
        kit.plant(tree)
        missing, *found = kit.fs.read_many(map(kit.url, ["none", *tree]), return_exceptions=True)
        check(isinstance(missing, FileNotFoundError), "NotFoundError", missing)
        expect(found, list(tree.values()))

    @_ENCODINGS
    @rule()
    def test_text_reads_as_the_built_in_does(self, kit: Kit, encoding: str) -> None:
        """Text mode gives what the built-in `open` gives on the same bytes, under each `newline`."""
        data = _text(encoding).encode(encoding)
        kit.put("file", data)
        for newline in _NEWLINES:
            wanted = _sample(io.TextIOWrapper(io.BytesIO(data), encoding, newline=newline))
            expect(_sample(kit.open("file", "r", encoding=encoding, newline=newline)), wanted)

    @_ENCODINGS
    @rule()
    def test_text_writes_as_the_built_in_does(self, kit: Kit, encoding: str) -> None:
        """Text mode stores what the built-in `open` stores, with one byte order mark even after an append."""
        kit.require_writable()
        for newline in _NEWLINES:
            text = _text(encoding)
            with kit.open("file", "w", encoding=encoding, newline=newline) as file:
                file.write(text)
            if kit.can_append:
                with kit.open("file", "a", encoding=encoding, newline=newline) as file:
                    file.write("more\n")
                text += "more\n"
            built_in = io.TextIOWrapper(wanted := io.BytesIO(), encoding, newline=newline, write_through=True)
            built_in.write(text)
            expect(kit.content("file"), wanted.getvalue())

    @rule()
    def test_closing_at_once_makes_an_empty_file(self, kit: Kit) -> None:
        """A file that is opened to write and closed at once is there, has no bytes, and reads as `b""`."""
        kit.require_writable()
        kit.put("old", b"old bytes")
        for name in ("new", "old"):
            with kit.open(name, "wb") as file:
                expect(file.tell(), 0)
            expect((kit.fs.read_bytes(kit.url(name)), kit.fs.stat(kit.url(name)).size), (b"", 0))
        expect(kit.tree(), {"new": b"", "old": b""})

    @rule()
    def test_streamed_write_arrives_whole(self, kit: Kit) -> None:
        """Writes of any sizes arrive in order at `close`, and `flush` publishes nothing."""
        kit.require_writable()
        data, done = noise(3 * kit.chunk + 1), 0
        with kit.open("file", "wb", atomic=True) as file:
            for size in (1, 0, kit.chunk - 1, 2 * kit.chunk, 1):
                done += file.write(data[done : done + size])
                expect(file.tell(), done)
            file.flush()
            expect(kit.fs.exists(kit.url("file")), False, "`exists` before `close`")
        same_bytes(kit.read("file")[1], data)

    @pytest.mark.parametrize("mode", ["wb", "w"])
    @rule()
    def test_exception_commits_nothing(self, kit: Kit, mode: str) -> None:
        """An exception in the `with` block commits nothing, then or later, even after several chunks."""
        kit.require_writable()
        kit.put("file", b"old bytes")
        with raises(_Interrupt), kit.open("file", mode, atomic=True) as file:
            file.write((b"x" if mode == "wb" else "x") * (2 * kit.chunk + 99))
            raise _Interrupt
        del file
        gc.collect(1)
        expect(kit.tree(), {"file": b"old bytes"})

    @rule()
    def test_append_adds_to_the_end(self, kit: Kit) -> None:
        """Mode `a` creates a missing file, keeps what is there, and leaves nothing else behind."""
        if not _appends(kit):
            return
        rows = [["id", "name"], ["1", "a,b"], ["2", "añejo"]]
        for row in rows:
            with kit.open("file.csv", "a", newline="") as file:
                csv.writer(file).writerow(row)
            with kit.open("file.csv", "r", newline="") as file:
                expect(list(csv.reader(file)), rows[: rows.index(row) + 1])
        before, more = kit.read("file.csv")[1], noise(CHUNK + 1)
        for data in (b"", more):
            with kit.open("file.csv", "ab") as file:
                expect(file.tell(), len(before))
                file.write(data)
        same_bytes(kit.read("file.csv")[1], before + more)
        expect(list(kit.tree()), ["file.csv"])

    @rule()
    def test_sync_publishes_what_was_written(self, kit: Kit) -> None:
        """`sync` publishes the bytes so far, and later ones are added to them. Without versions it refuses."""
        kit.require_writable()
        with kit.fs.open(kit.url("file"), "wb", atomic=True) as file:
            file.write(b"one ")
            if kit.driver.supports_if_version:
                file.sync()
                expect(kit.content("file"), b"one ")
            else:
                with raises(UnimplementedError, match="cannot guarantee"):
                    file.sync()
            file.write(b"two")
        expect(kit.tree(), {"file": b"one two"})

    @rule("create", "read")
    def test_gzip_encoding_is_kept_and_decoded_once(self, kit: Kit) -> None:
        """A driver stores and serves gzip-encoded bytes as they are. Only the core decodes, and not by the name."""
        plain = b"a line\n" * 7000
        stored, url = gzip.compress(plain), kit.url("file.gz")
        encoded = kit.writable and kit.driver.supports_metadata and kit.driver.decodes_gzip
        if encoded:
            kit.write("file.gz", stored, content_encoding="gzip")
        else:
            kit.put("file.gz", stored)
        stat, body = kit.read("file.gz", 5, 50)
        expect((stat.size, stat.content_encoding == "gzip", body), (len(stored), encoded, stored[5:50]))
        same_bytes(kit.fs.read_bytes(url), plain if encoded else stored)
        same_bytes(kit.fs.read_bytes(url, raw=True), stored)

    @pytest.mark.parametrize("library", ["zipfile", "tarfile", "gzip", "pickle"])
    @rule()
    def test_standard_library_takes_the_files(self, kit: Kit, library: str) -> None:
        """Libraries that flush, tell and seek write a valid file, and read it back."""
        data = noise(CHUNK + 50)
        with kit.open("file", "wb") if kit.writable else io.BytesIO() as file:
            _pack(library, file, data)
            if isinstance(file, io.BytesIO):
                kit.put("file", file.getvalue())
        same_bytes(_unpack(library, io.BytesIO(kit.read("file")[1])), data)
        with kit.open("file", "rb") as file:
            same_bytes(_unpack(library, file), data)


def _pack(library: str, file: Any, data: bytes) -> None:
    if library == "zipfile":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("first", b"other")
            archive.writestr("member", data)
    elif library == "tarfile":
        with tarfile.open(fileobj=file, mode="w") as tar:
            member = tarfile.TarInfo("member")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    elif library == "gzip":
        with gzip.open(file, "wb", compresslevel=1) as packed:
            packed.write(data)
    else:
        pickle.dump(data, file)


def _unpack(library: str, file: Any) -> bytes:
    if library == "zipfile":
        with zipfile.ZipFile(file) as archive:
            return archive.read("member")
    if library == "tarfile":
        with tarfile.open(fileobj=file) as tar:
            member = tar.extractfile("member")
            assert member is not None
            return member.read()
    if library == "gzip":
        with gzip.GzipFile(fileobj=file) as packed:
            return packed.read()
    return bytes(pickle.load(file))
