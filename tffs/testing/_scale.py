"""Listings of several pages, and files of many chunks: where a driver takes its second way."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, islice, repeat

import google_crc32c
import pytest

from tffs._store.store import DELETE_BATCH
from tffs.errors import NotFoundError, UnimplementedError
from tffs.plugin import CreateOptions, ListOptions, RangeOptions, Stat
from tffs.testing._expect import expect, same_bytes
from tffs.testing._failures import during
from tffs.testing._hooks import Hooks
from tffs.testing._kit import Kit, noise
from tffs.testing._reading import identity
from tffs.testing._rules import rule

# Past one and two pages of 1,000 names, and past the longer pages of other stores. Each count has the seconds within
# which it must be reached for the next to be tried.
_COUNTS = {1100: 5.0, 2100: 1.5, 5100: 1.5, 10100: 0.0}
_AT_ONCE = 16
_SMALL_CHUNKS = 12  # so that the numbers of parts have two digits


def _fill(kit: Kit, counts: Mapping[int, float]) -> list[str]:
    """Make files in `many/`, a few each in a directory of its own, up to each count while that is quick."""
    names: list[str] = []
    kit.put("many/first")
    began = time.monotonic()

    def write(name: str) -> None:
        if not kit.is_object_store and name.endswith("/x"):
            kit.call(kit.driver.mkdir, kit.path(name.removesuffix("/x")))
        kit.write(name, b"", durable=False)

    for count, seconds in counts.items():
        more = [f"many/{index:05}" + "/x" * (index % 50 == 9) for index in range(len(names), count)]
        list(kit.store.map(write, more, _AT_ONCE) if kit.writable else map(kit.put, more))
        names += more
        if time.monotonic() - began > seconds:
            break
    kit.store.invalidate_tree(kit.path("many/"))
    return [*names, "many/first"]


def _paths(entries: Iterable[Stat]) -> list[str]:
    return sorted(entry.path for entry in entries)


def _large(size: int, seed: int = 0) -> bytes:
    """Noise, made quickly: it repeats after a prime number of bytes, which no chunk is a multiple of."""
    period = noise(1_000_003, seed)
    return (period * (size // len(period) + 1))[:size]


class ScaleRules(Hooks):
    @rule("list", "list_tree", "list_range", "list_siblings")
    def test_large_directory_is_listed_and_removed_whole(self, kit: Kit) -> None:
        """A listing of many pages has every entry once, even while they are deleted. If a page fails, it raises."""
        kit.put("many2", b"kept")
        files = list(map(kit.path, _fill(kit, _COUNTS if self.many_files is None else {self.many_files: 0})))
        top, direct = kit.path("many/"), [path.removesuffix("/x") for path in files]
        expect(_paths(kit.list("many/")), direct, "`list`")
        self._break_off(kit, direct)
        if kit.is_object_store:
            for recursive, wanted in (False, direct), (True, files):
                if (pages := kit.pages("many/", RangeOptions(recursive=recursive))) is not None:
                    expect(_paths(chain(*pages)), wanted, "`list_range`")
            siblings = kit.fast_path("list_siblings", [top, kit.path("many3/")])
            if siblings is not NotImplemented and top in siblings:
                expect(_paths(siblings[top]), files, "`list_siblings`")
            with suppress(UnimplementedError):
                entries, found = kit.call(lambda: iter(kit.driver.list_tree(top))), list[Stat]()
                while batch := kit.direct(lambda: list(islice(entries, DELETE_BATCH))):
                    found += batch
                    if kit.writable and len(found) == len(batch) < len(files):
                        expect(kit.store.delete_many(batch), {})
                expect(_paths(found), files, "`list_tree`")
        if kit.writable:
            kit.fs.rmtree(kit.url("many"))
            expect(kit.tree(), {"many2": b"kept"})

    def _break_off(self, kit: Kit, wanted: list[str]) -> None:
        """Let the store fail between two pages."""
        asked = kit.with_new_driver(retry_deadline=0)
        entries = asked.direct(lambda: iter(asked.driver.list(kit.path("many/"), ListOptions())))
        found = [asked.direct(partial(next, entries))]
        failure = during(self.store_fails(kit.url("many")), asked, partial(found.extend, entries))
        if failure is None or isinstance(failure, NotFoundError):
            expect(_paths(found), wanted, "`list`, when the store fails after the first entry")

    @pytest.mark.parametrize("way", ["whole", "streamed"])
    @rule("Upload.write", "Upload.commit", "read")
    def test_large_file_is_stored_and_read_whole(self, kit: Kit, way: str) -> None:
        """A large file keeps every byte in order, from one write or from many, and shows only at its commit."""
        data = _large(self.large_file_size)
        if way == "streamed":
            kit.require_writable()
        if kit.writable:
            kit.put("file", b"old")
            upload = kit.call(
                kit.driver.create, kit.path("file"), CreateOptions(size=len(data) if way == "whole" else None)
            )
            with kit.aborting(upload):
                start = 0
                for size in [len(data)] if way == "whole" else _chunk_sizes(kit, len(data)):
                    kit.once(upload.write, data[start : start + size])
                    if (start := start + size) >= len(data):
                        break
                same_bytes(kit.content("file"), b"old", "before the commit")
            stat = kit.commit(upload)
            expect(identity(stat), identity(kit.stat("file")))
        else:
            kit.put("file", data)
        stat, body = kit.read("file", 0, len(data) + 1)
        same_bytes(body, data)
        expect(stat.size, len(data), "the size")
        if (crc := kit.stat("file").crc32c) is not None:
            expect(crc, google_crc32c.value(data), "the checksum")
        same_bytes(kit.read("file", len(data) - 1000, len(data) - 1)[1], data[-1000:-1], "a range near the end")

    @rule("Upload.commit", "Upload.abort", "stat", "copy")
    def test_large_file_is_replaced_aborted_and_copied(self, kit: Kit) -> None:
        """A large file gets a new version for one changed byte, outlasts an aborted upload, and is copied whole."""
        kit.require_writable()
        data = _large(self.large_file_size // 2)
        changed = data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]
        begin = partial(kit.begin, "file", chunk=16 * kit.chunk if kit.driver.least_chunk_size is None else kit.chunk)
        kit.commit(begin(data))
        old = kit.stat("file")
        kit.commit(begin(changed))
        kit.call(begin(data).abort)
        new = kit.stat("file")
        assert new.version is None or new.version != old.version, f"expected a new version, got {new.version!r} again"
        if kit.fast_path("copy", new, kit.path("copy"), CreateOptions()) is not NotImplemented:
            same_bytes(kit.content("copy"), changed, "the copy")
            kit.delete("copy")
        expect(kit.tree(), {"file": changed})


def _chunk_sizes(kit: Kit, size: int) -> Iterable[int]:
    """As the core may choose them: all alike, unless the driver states its least."""
    if kit.driver.least_chunk_size is None:
        return repeat(max(1, size // (3 * _SMALL_CHUNKS * kit.chunk)) * kit.chunk)
    return chain([kit.chunk, 2 * kit.chunk], repeat(kit.chunk, _SMALL_CHUNKS), repeat(max(16 << 20, kit.chunk)))
