"""The contract of `stat`, `read` and `list`, checked on the driver itself."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

import google_crc32c

from tffs.errors import (
    FileChangedError,
    NotDirectoryError,
    NotFoundError,
    UnavailableError,
)
from tffs.plugin import ReadOptions, Stat
from tffs.testing._expect import check, expect, raises, same_bytes
from tffs.testing._kit import CHUNK, Kit, noise
from tffs.testing._rules import rule

_DAY_NS = 86400 * 10**9
_LARGE = 5 * CHUNK + 77  # longer than the piece of a body, as well as than a chunk


def identity(stat: Stat) -> tuple[str, bool, int, str | None]:
    """What every stat of one version of a file has to agree on."""
    return stat.path, stat.is_dir, stat.size, stat.version


def entries(kit: Kit, prefix: str, **hints: Any) -> list[tuple[str, bool]]:
    return sorted((entry.path.removeprefix(kit.path("")), entry.is_dir) for entry in kit.list(prefix, **hints))


class ReadingRules:
    @rule("stat")
    def test_stat_describes_the_file(self, kit: Kit) -> None:
        """`stat` gives the path it was asked for, the size in bytes, and the time in nanoseconds or else 0."""
        for name, data in {"empty": b"", "d/text": "añejo".encode()}.items():
            kit.put(name, data)
            stat = kit.stat(name)
            expect((stat.path, stat.size, stat.is_dir, stat.is_link), (kit.path(name), len(data), False, False))
            moment = stat.mtime_ns
            is_time = type(moment) is int and (moment == 0 or _DAY_NS * 365 < moment < time.time_ns() + _DAY_NS)
            check(is_time, "`mtime_ns` as an int of nanoseconds, or 0", moment)

    @rule("stat", "read", "list")
    def test_checksum_is_of_the_whole_file(self, kit: Kit) -> None:
        """`crc32c` is None or the CRC32C of all the stored bytes, also in the stat of a ranged read."""
        data = noise(100)
        kit.put("file", data)
        for stat in (kit.stat("file"), kit.read("file", 10, 20)[0], *kit.list("")):
            if stat.path == kit.path("file") and stat.crc32c is not None:
                expect(stat.crc32c, google_crc32c.value(data), "the checksum")

    @rule("stat", "read")
    def test_missing_file_is_not_found(self, kit: Kit) -> None:
        """`stat` and `read` raise NotFoundError for a missing file, whatever names are near it."""
        kit.plant({"d/file": b"bytes"})
        for name in ("d/fil", "d/file2", "file", "e/file"):
            with raises(NotFoundError):
                kit.stat(name)
            with raises(NotFoundError):
                kit.read(name)

    @rule("stat", "read", "list")
    def test_only_a_missing_path_is_not_found(self, kit: Kit) -> None:
        """NotFoundError means that the store said so. No other refusal or failure may be turned into it."""
        kit.plant({"file": b"bytes", "empty": b""})
        kit.read("file", 5, 9)  # what HTTP answers with 416
        kit.read("empty", 0, 9)
        if not kit.is_object_store:
            with raises(NotDirectoryError):
                kit.stat("file/below")
            with raises(NotDirectoryError):
                kit.list("file/")

    @rule("stat")
    def test_stat_of_a_directory(self, kit: Kit) -> None:
        """A real directory has a stat, with or without its final slash. In an object store it is never a file."""
        kit.put("d/file", b"bytes")
        if kit.is_object_store:
            with suppress(NotFoundError):
                expect(kit.stat("d").is_dir, True, "`is_dir`")
        else:
            expect([kit.stat("d").is_dir, kit.stat("d/").is_dir], [True, True], "`is_dir`")

    @rule("read")
    def test_read_gives_exactly_the_range(self, kit: Kit) -> None:
        """`read` gives bytes [start, stop): `stop` is not included, and an empty range is an empty body."""
        data = bytes(range(10))
        kit.put("file", data)
        for start, stop in (0, 10), (0, 1), (0, 9), (1, 10), (3, 7), (9, 10), (0, 0), (4, 4):
            expect(kit.read("file", start, stop)[1], data[start:stop], f"of [{start}, {stop})")

    @rule("read")
    def test_read_past_the_end_is_short(self, kit: Kit) -> None:
        """A range may pass the end of the file or start beyond it. The body is then short or empty, with no error."""
        for name, data in {"file": bytes(range(10)), "empty": b""}.items():
            kit.put(name, data)
            for start, stop in (0, 11), (9, 11), (10, 10), (10, 11), (11, 20), (0, 1 << 40), (1 << 33, 1 << 34):
                stat, body = kit.read(name, start, stop)
                expect((body, stat.size), (data[start:stop], len(data)), f"of [{start}, {stop}) in {name!r}")

    @rule("read")
    def test_long_body_is_complete(self, kit: Kit) -> None:
        """A body holds all of its range, however long. One that cannot be finished raises, and never just ends."""
        data = noise(_LARGE)
        kit.put("file", data)
        for start, stop in (0, _LARGE), (1, _LARGE - 1), (CHUNK - 1, CHUNK + 1), (4 * CHUNK - 1, 2 * _LARGE):
            same_bytes(kit.read("file", start, stop)[1], data[start:stop], f"the body of [{start}, {stop})")

    @rule("read")
    def test_read_describes_the_whole_file(self, kit: Kit) -> None:
        """The stat of a download has the size and version of the whole file, as `stat` has, and not the range's."""
        kit.put("file", noise(100))
        stat = kit.stat("file")
        expect(identity(kit.read("file", 10, 20)[0]), identity(stat))
        pinned, body = kit.read("file", 10, 20, stat.version)
        expect((identity(pinned), body), (identity(stat), noise(100)[10:20]))

    @rule("read", "Download.close")
    def test_download_can_be_left_unread(self, kit: Kit) -> None:
        """A download may be closed before its end, or unread, and the driver goes on working."""
        data = noise(_LARGE)
        kit.put("file", data)
        for pieces in (0, 1):
            download = kit.call(kit.driver.read, kit.path("file"), ReadOptions(start=0, stop=_LARGE))
            if pieces:
                first = bytes(next(iter(download.body)))
                same_bytes(first, data[: len(first)], "the first piece")
            kit.close(download)
            expect(kit.read("file", 5, 9)[1], data[5:9])

    @rule("stat")
    def test_version_changes_with_the_content(self, kit: Kit) -> None:
        """The version changes whenever the content does, even at once and to the same size, and not otherwise."""
        versions = []
        for data in (b"first", b"other", b"third"):
            kit.put("file", data)
            versions.append(kit.stat("file").version)
            kit.put("neighbour", data)
            expect(kit.stat("file").version, versions[-1], "it changed by itself")
        if any(versions) or kit.driver.remote or kit.driver.supports_if_version:
            check(
                None not in versions and versions[0] != versions[1] != versions[2], "a new version each time", versions
            )

    @rule("read")
    def test_old_version_never_gets_new_bytes(self, kit: Kit) -> None:
        """A read of a replaced version raises, or its stat says truly which version the body comes from."""
        kit.put("file", b"old")
        old = kit.stat("file")
        kit.put("file", b"newer")
        with suppress(NotFoundError, FileChangedError):
            stat, body = kit.read("file", version=old.version)
            expect(identity(stat), identity(old if body == b"old" else kit.stat("file")), f"the stat of {body!r}")
            check(body in (b"old", b"newer"), "the bytes of one version", body)

    @rule("read")
    def test_body_is_of_the_version_in_its_stat(self, kit: Kit) -> None:
        """If a file is replaced after `read` has returned, the body still has the old bytes, or it raises."""
        kit.put("file", b"old")
        download = kit.call(kit.driver.read, kit.path("file"), ReadOptions(start=0, stop=100))
        try:
            kit.put("file", b"newer")
            with suppress(NotFoundError, FileChangedError, UnavailableError):
                expect(kit.once(b"".join, download.body), b"old")
        finally:
            kit.close(download)

    @rule("list")
    def test_list_gives_each_direct_entry_once(self, kit: Kit) -> None:
        """`list` gives each file and subdirectory once, by its whole path with no final slash, and nothing deeper."""
        kit.plant(dict.fromkeys(["d/file", "d/sub/one", "d/sub/two", "d/sub.txt", "d/deep/er/file"], b"x"))
        expect(entries(kit, "d/"), [("d/deep", True), ("d/file", False), ("d/sub", True), ("d/sub.txt", False)])
        expect(entries(kit, "d/deep/"), [("d/deep/er", True)])

    @rule("list")
    def test_list_keeps_to_its_directory(self, kit: Kit) -> None:
        """A listing holds nothing from a sibling whose name starts alike, as `d2` and `d.txt` do for `d`."""
        kit.plant(dict.fromkeys(["d/file", "d2/other", "d0", "d.txt", "c/d/other"], b"x"))
        expect(entries(kit, "d/"), [("d/file", False)])

    @rule("list")
    def test_list_agrees_with_stat(self, kit: Kit) -> None:
        """A listed file has the size and version that `stat` gives. If it is `abridged`, `stat_version` gives them."""
        kit.plant({"d/empty": b"", "d/file": b"bytes"})
        listed = sorted(identity(kit.in_full(entry)) for entry in kit.list("d/"))
        expect(listed, [identity(kit.stat(name)) for name in ("d/empty", "d/file")])

    @rule("list")
    def test_list_of_a_missing_directory(self, kit: Kit) -> None:
        """An object store lists a missing directory, or a file, as nothing. One with real directories raises."""
        kit.put("file", b"bytes")
        if kit.is_object_store:
            expect(kit.list("none/") + kit.list("file/"), ())
        else:
            with raises(NotFoundError):
                kit.list("none/")

    @rule("list")
    def test_list_hints_lose_nothing(self, kit: Kit) -> None:
        """A driver may ignore the hints of a listing. If it follows them, it gives all that they ask for."""
        kit.plant(dict.fromkeys(["d/a/1", "d/a/2", "d/a/3", "d/b", "d/p%1", "d/p%2/x", "d/q"], b"x"))
        everything = set(entries(kit, "d/"))
        some = set(entries(kit, "d/", starts_with="p%"))
        check({("d/p%1", False), ("d/p%2", True)} <= some <= everything, "both names that start with 'p%'", some)
        for limit in (1, 2, 3):
            some = set(entries(kit, "d/", limit=limit))
            check(len(some) >= limit and some <= everything, f"at least {limit} of the entries", some)

    @rule("__init__")
    def test_data_is_in_the_store_and_not_the_driver(self, kit: Kit) -> None:
        """The core builds a driver for each set of settings. Each sees at once what another has changed."""
        twin = kit.twin()
        for count, data in enumerate((b"first", b"the second"), 1):
            kit.plant({"d/file": data, f"d/{count}": b""})
            expect(twin.content("d/file"), data)
            expect(identity(twin.stat("d/file")), identity(kit.stat("d/file")))
            expect(len(twin.list("d/")), count + 1)
