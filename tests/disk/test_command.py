"""`tffs cache`."""

import json
import os
import pty
import subprocess
import sys

import tffs
from tests.disk.conftest import MIB, downloaded, entries


def test_warm_then_info_then_clear(cli, server, cache, anew):
    sizes = {"d/a": 2 * MIB + 5, "d/sub/b": 10, "d/empty": 0, "c1": 7}
    files = {server.url(name): server.put_random(name, size) for name, size in sizes.items()}
    server.put("d/marker/")
    assert json.loads(cli("cache", "info", "--json").out)["entries"] == 0
    assert not cache.exists()
    paths = server.url("d"), server.url("c*"), server.url("d/a")
    assert cli("cache", "warm", *paths).lines == ["4 files, 2.0 MiB; fetched 2.0 MiB"]
    anew()
    assert cli("cache", "warm", *paths).lines == ["4 files, 2.0 MiB; fetched 0 B"]
    anew(immutable=server.url())
    assert (list(tffs.read_many(files)), server.log) == (list(files.values()), [])

    anew(disk_cache_size="1MiB")  # which must not make `info` evict
    assert cli("cache", "info").lines == [
        f"directory: {cache}",
        "entries:   6",
        "used:      2.0 MiB",
        "limit:     1.0 MiB",
    ]
    theirs = [cache / "notes", entries(cache)[0].with_name("notes")]
    for path in theirs:
        path.touch()
    assert cli("cache", "clear").lines == ["deleted 6 entries, 2.0 MiB"]
    assert (entries(cache), [path.exists() for path in theirs]) == ([], [True, True])


def test_warm_brings_back_what_was_evicted(cli, server, cache, anew):
    for name in "abab":
        server.put_random(name, MIB)
        anew(disk_cache_size="1.5MiB")
        assert cli("cache", "warm", server.url(name)).status == 0
        anew()
        tffs.read_bytes(server.url(name))
        assert downloaded(server) == 0


def test_what_cannot_be_warmed_is_said(cli, server, cache, anew):
    server.put_random("large", 2 * MIB), server.put("small", b"x")
    anew(disk_cache_size="1MiB")
    cli("cache", "warm", server.url("large")).failed("do not fit")
    cli("cache", "warm", ".").failed("is local")
    cli("cache", "warm", server.url("missing"), server.url("small")).failed("missing")
    assert len(entries(cache)) == 1
    anew(disk_cache="")
    for command in ["info"], ["clear"], ["warm", server.url("small")]:
        cli("cache", *command).failed("set TFFS_DISK_CACHE")
    cli("cache").failed("tffs cache --help", status=2)


def test_warm_shows_a_bar_on_a_terminal(server, cache):
    server.put_random("f", MIB)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "tffs", "cache", "warm", server.url("f")]
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm"}, check=True)
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert b"1/1 files" in shown
