"""Each command, run in this process."""

import json
import os
import sys
from importlib.metadata import EntryPoint
from urllib.parse import parse_qs, urlsplit

import pytest

import tffs
from tests.support.faults import Status
from tests.sync.trees import read, write
from tffs import _api
from tffs._base import registry

FILES = {"a.txt": b"alpha", "b.csv": b"be", "sub/c.txt": b"c"}


@pytest.fixture(params=["local", "gs"])
def root(request, cli):
    return write("tree" if request.param == "local" else request.getfixturevalue("server").url("tree"), FILES)


def test_ls(cli, root):
    assert cli("ls", root).lines == [f"{root}/a.txt", f"{root}/b.csv", f"{root}/sub/"]
    assert [each for each in cli("ls", "-R", root).lines if each[-1] != "/"] == [f"{root}/{name}" for name in FILES]
    size, time, path = cli("ls", "-l", f"{root}/a.txt").lines[0].split()
    assert (size, len(time), path) == ("5", 20, f"{root}/a.txt")
    records = [json.loads(each) for each in cli("ls", "--json", root).lines]
    assert [(each["size"], each["is_dir"]) for each in records] == [(5, False), (2, False), (0, True)]


def test_wildcards_unless_the_name_exists(cli, root):
    assert cli("ls", f"{root}/*.txt", f"{root}/s*").lines == [f"{root}/a.txt", f"{root}/sub/"]
    assert cli("ls", f"{root}/**").lines == [f"{root}/{name}" for name in FILES]
    assert cli("cat", f"{root}/[ab].*").lines == ["alphabe"]
    write(root, {"[ab].*": b"literal"})
    assert cli("cat", f"{root}/[ab].*").lines == ["literal"]
    cli("ls", f"{root}/*.none").failed("matches")


def test_du_and_stat(cli, root):
    assert cli("du", root).lines[0].split() == ["8", root]
    assert json.loads(cli("du", "--json", root).out) == {"path": root, "size": 8, "files": 3}
    write(root, {"big": bytes(1536)})
    assert cli("du", "-sh", f"{root}/big").out.startswith("1.5 KiB ")
    assert ["size:", "5"] in [each.split() for each in cli("stat", f"{root}/a.txt").lines]
    assert json.loads(cli("stat", "--json", f"{root}/a.txt").out)["version"] == tffs.stat(f"{root}/a.txt").version


@pytest.mark.parametrize("command", ["cp", "mv"])
def test_where_files_land(cli, root, command):
    assert cli(command, f"{root}/a.txt", "named").lines == []
    assert cli(command, "named", f"{root}/sub").lines == []
    assert cli(command, f"{root}/sub/*", f"{root}/b.csv", "new/").lines == []
    assert read("new") == {"named": b"alpha", "c.txt": b"c", "b.csv": b"be"}
    assert tffs.exists(f"{root}/a.txt") == tffs.exists(f"{root}/b.csv") == (command == "cp")


def test_where_directories_land(cli, root):
    cli("cp", root, "out").failed("add -r")
    assert cli("cp", "-r", root, "out").lines == cli("cp", "-r", f"{root}/sub", "out/sub").lines == []
    assert read("out") == FILES | {"sub/sub/c.txt": b"c"}
    assert cli("cp", "-r", "out/sub/.", root).lines == cli("mv", f"{root}/sub", "out/sub/sub").lines == []
    assert read(root) == {"a.txt": b"alpha", "b.csv": b"be", "c.txt": b"c"}
    assert read("out/sub/sub") == {"c.txt": b"c", "sub/c.txt": b"c"}


def test_cp_to_an_empty_bucket_and_a_new_prefix(cli, server):
    write(".", FILES)
    assert cli("ls", server.url()).lines == []
    assert cli("cp", "a.txt", f"gs://{server.bucket}").lines == cli("cp", "*.*", server.url("new")).lines == []
    assert server.names() == ["a.txt", "new/a.txt", "new/b.csv"]


@pytest.mark.parametrize("command", ["cp", "mv"])
def test_no_source_replaces_another(cli, command):
    write(".", {"x/a": b"1", "y/a": b"2", "file": b""})
    cli(command, "x/a", "y/a", "file").failed("need a directory")
    cli(command, "x/a", "y/a", "out/").failed("would replace")
    assert (read("out"), read("y")) == ({"a": b"1"}, {"a": b"2"})


def test_cp_goes_on_after_a_failure_and_stays_inside(cli, server):
    server.put_many(["tree/..", "tree/link/x", "tree/good"], b"new")
    os.makedirs("outside")
    os.makedirs("out")
    os.symlink("../outside", "out/link")
    ran = cli("cp", "-r", server.url("missing"), server.url("tree/*"), "out")
    assert (ran.status, ran.err.count("\n")) == (1, 3)
    assert read(".") == {"out/good": b"new"}


def test_rm(cli, root):
    cli("rm", root).failed("add -r")
    cli("rm", f"{root}/missing", f"{root}/b.csv").failed("missing")
    assert cli("rm", "-f", f"{root}/missing", f"{root}/**/a.*").lines == []
    assert read(root) == {"sub/c.txt": b"c"}
    assert cli("rm", "-r", root).lines == []
    assert not tffs.exists(root)


def test_rm_spares_the_working_directory_and_what_links_lead_to(cli):
    write(".", {"kept/a": b"", "tree/sub/b": b""})
    os.symlink("../kept", "tree/link")
    os.symlink("missing", "dangling")
    cli("rm", "-r", ".").failed("never removed")
    assert cli("rm", "tree/**", "dangling").lines == cli("rm", "-r", "tree/link").lines == []
    assert read(".") == {"kept/a": b""}


def test_sync(cli, root):
    write("out", {"extra": b"", "mine.csv": b""})
    arguments = ["sync", "--delete", "--exclude", "*.csv", root, "out"]
    assert cli(*arguments, "--dry-run").lines == [
        *("would copy a.txt", "would copy sub/c.txt", "would delete extra"),
        "2 to copy (6 B), 1 to delete, 0 unchanged",
    ]
    assert cli(*arguments).lines == ["2 copied (6 B), 1 deleted, 0 unchanged"]
    assert json.loads(cli(*arguments, "--json").out) == {"copied": [], "deleted": [], "unchanged": 2, "bytes_copied": 0}
    cli("sync", "--delete", f"{root}-typo", "out").failed("typo")
    assert read("out").keys() == {"a.txt", "sub/c.txt", "mine.csv"}


def test_each_of_many_failures_is_named(cli, server):
    write("tree", dict.fromkeys("abcde", b"x"))
    server.faults.add(Status(403, message="two\nlines"), kind="upload", times=None)
    ran = cli("sync", "tree", server.url("tree"))
    assert (ran.status, ran.err.count("\n")) == (1, 6)
    assert all(f"tffs: 'tree/{name}'" in ran.err for name in "abcde") and "listed above" in ran.err


@pytest.mark.parametrize(
    ("arguments", "words", "status"),
    [
        (["frobnicate"], "frobnicate", 2),
        (["ls", "--nope"], "tffs ls --help", 2),
        (["cp", "one"], "Missing argument", 2),
        (["cp", "-", "-"], "'-'", 2),
        (["mb", "name"], "gs://name", 2),
        (["sign", "--expires", "soon", "ram://a/b"], "10m", 2),
        (["cat", "no\nsuch\x1b[2J"], r"no\nsuch\x1b[2J", 1),
        (["cat", "."], "directory", 1),
        (["ls", ""], "empty", 1),
        (["ls", "nope://x"], "unknown scheme", 1),
        (["mb", "ram://x"], "no buckets", 1),
        (["sync", "--scheduler", "", "a", "b"], "needs an address", 1),
        (["sync", "--scheduler", "nope://x", "a", "b"], "no Dask scheduler", 1),
    ],
)
def test_an_error_is_one_line(cli, arguments, words, status):
    cli(*arguments).failed(words, status)


@pytest.mark.parametrize("command", ["cp", "mv"])
def test_memory_is_no_destination(cli, tmp_path, command):
    (tmp_path / "only-copy").write_text("precious")
    cli(command, "only-copy", "RAM://x").failed("nothing would be kept")
    assert (tmp_path / "only-copy").read_text() == "precious"


def test_a_bug_is_one_line_too(cli, monkeypatch):
    monkeypatch.setattr(_api, "signed_url", lambda *_, **__: 1 / 0)
    cli("sign", "ram://a/b").failed("ZeroDivisionError")


def test_help_and_version(cli):
    assert "emulator" in cli().out and "--recursive" in cli("cp", "--help").out
    assert cli("--version").lines[0].startswith("tffs 1.")


def test_mb(cli, bare):
    name = f"gs://{bare.bucket}-new"
    assert cli("mb", name, "--project", "mine").lines == cli("ls", name).lines == []
    cli("mb", name).failed("already")


def test_sign(cli, server, oauth):
    tffs.configure("gs", credentials=oauth.service_account_file())
    link = urlsplit(cli("sign", "--expires", "10m", server.url("a b")).lines[0])
    assert (link.path, parse_qs(link.query)["X-Goog-Expires"]) == (f"/{server.bucket}/a%20b", ["600"])


def test_plugins(cli, monkeypatch):
    monkeypatch.setitem(registry.claims(), "bad", [EntryPoint("bad", "no_such_module:Driver", registry.GROUP)])
    rows = {each.split()[0]: each for each in cli("plugins").lines}
    assert "tffs-vfs" in rows["gs"] and rows["gs"].endswith(" ok")
    assert "broken" in rows["bad"] and "No module named" in rows["bad"]
    loads = {each["scheme"]: each["loads"] for each in map(json.loads, cli("plugins", "--json").lines)}
    assert (loads["ram"], loads["bad"]) == (True, False)


def test_emulator_runs_a_command_and_passes_on_its_status(cli, emulator, monkeypatch):
    monkeypatch.setenv("TFFS_TEST_ENDPOINT", emulator.endpoint)
    program = "import sys, tffs; print(tffs.listdir('gs://for-the-command')); sys.exit(7)"
    assert cli("emulator", "--bucket", "for-the-command", "--", sys.executable, "-c", program) == (7, "[]\n", "")
    cli("emulator", "--", "./no-such-program").failed("cannot run", 127)


def test_mv_merges_no_two_sources(cli, root):
    write(root, {"x/d/f": b"1", "y/d/f": b"2"})
    cli("mv", f"{root}/x/d", f"{root}/y/d", f"{root}/out/").failed("would replace")
    assert (read(f"{root}/out"), read(f"{root}/y")) == ({"d/f": b"1"}, {"d/f": b"2"})


def test_mv_spreads_a_directory_over_no_other_source(cli):
    write(".", {"f": b"1", "x/f": b"2"})
    cli("mv", "f", "x/.", "out/").failed("move it alone")
    assert read(".") == {"out/f": b"1", "x/f": b"2"}


@pytest.mark.parametrize(("command", "words"), [("mv", "would replace"), ("cp", "same file")])
def test_a_source_that_is_in_the_destination_is_not_replaced(cli, root, command, words):
    files = {"a/x": b"1", "b/x": b"2"}
    top = write(f"{root}/top", files)
    ran = cli(command, f"{top}/a/x", f"{top}/b/x", f"{top}/b/")
    assert (ran.status, words in ran.err, read(top)) == (1, True, files)
