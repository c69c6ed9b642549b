"""What a user of `gcloud storage` expects of the command."""

import gzip
import json
import os
import threading
from pathlib import Path

import pytest

import tffs
from tests.support.faults import Gate, Status
from tests.sync.trees import read, write
from tffs._store import pacing
from tffs._trees import braces

KIB, MIB = 1 << 10, 1 << 20
FILES = {"a.txt": b"alpha", "b.csv": b"be", "sub/c.txt": b"c", "sub/d.csv": b"d", "logs/e.txt": b"e"}


@pytest.fixture(params=["local", "gs"])
def place(request, cli):
    return "place" if request.param == "local" else request.getfixturevalue("server").url("place")


def feed(path, data):
    os.mkfifo(path)

    def send():
        with open(path, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=send, daemon=True).start()


@pytest.mark.parametrize("command", [["cp", "-r"], ["sync"], ["mv"]])
def test_content_types_come_from_names(cli, server, command):
    types = {"home.html": "text/html", "A.PNG": "image/png", "t.csv.gz": "application/gzip", "a#b?.css": "text/css"}
    types |= dict.fromkeys(["data:text", ".html", "x.html.d/plain"], "application/octet-stream")
    assert cli(*command, write("site", dict.fromkeys(types, b"x")), server.url("site")).status == 0
    assert {name: server.resource(f"site/{name}")["contentType"] for name in types} == types
    assert not server.resource("site/t.csv.gz").get("contentEncoding")


def test_which_name_gives_the_type_and_what_keeps_its_own(cli, server):
    write(".", {"home.html": b"x"})
    server.put("typed.html", contentType="text/x-mine")
    for source, name in ("home.html", "index"), ("home.html", "page.txt"), (server.url("typed.html"), "copy.css"):
        assert cli("cp", source, server.url(name)).lines == []
    tffs.copy("home.html", server.url("api.html"))
    tffs.filesystem("gs", guess_content_type=True).write_text(server.url("asked.html"), "x")
    found = [
        server.resource(name)["contentType"] for name in ("index", "page.txt", "copy.css", "api.html", "asked.html")
    ]
    assert found == ["text/html", "text/plain", "text/x-mine", "application/octet-stream", "text/html"]


def test_no_clobber(cli, place):
    write("tree", FILES)
    old = {"a.txt": b"old", "sub/c.txt": b"old"}
    write(place, old)
    assert cli("cp", "-n", "tree/b.csv", f"{place}/a.txt").lines == cli("cp", "-n", "tree/*.*", place).lines == []
    assert read(place) == old | {"b.csv": b"be"}
    assert cli("cp", "-rn", "tree/.", place).lines == []
    assert read(place) == FILES | old


def test_no_clobber_spares_a_file_that_appears_during_the_upload(cli, server):
    write(".", {"a": b"mine"})
    gate = server.faults.add(Gate(), kind="upload")
    threading.Thread(target=lambda: (gate.wait(), server.put("a", b"theirs"), gate.release())).start()
    assert cli("cp", "-n", "a", server.url("a")).lines == []
    assert server.get("a") == b"theirs"


@pytest.mark.parametrize("command", [["cp", "-r"], ["sync"]])
@pytest.mark.parametrize(
    ("flags", "taken"),
    [
        (["--include", "*.csv"], {"b.csv", "sub/d.csv"}),
        (["--include", "*.txt", "--exclude", "logs"], {"a.txt", "sub/c.txt"}),
        (["--include", "sub/", "--include", "/a.*"], {"a.txt", "sub/c.txt", "sub/d.csv"}),
        (["--exclude", "*", "--include", "sub/*.csv"], {"sub/d.csv"}),
    ],
)
def test_filters(cli, place, command, flags, taken):
    assert cli(*command, *flags, write(place, FILES), "out").status == 0
    assert read("out").keys() == taken
    assert os.path.isdir("out/logs") is False


def test_filters_see_named_sources_and_change_no_layout(cli, server):
    write("tree", FILES)
    assert cli("cp", "-r", "-x", "*.csv", "-x", "logs", "tree/*", server.url("one")).lines == []
    assert cli("cp", "--include", "b.*", "tree/*.*", server.url("two")).lines == []
    assert server.names() == ["one/a.txt", "one/sub/c.txt", "two/b.csv"]
    assert cli("cp", "--include", "b.*", "tree/*.*", "-").lines == ["be"]


def test_sync_deletes_only_what_is_included(cli, place):
    write(place, {"old.csv": b"", "gone/old.csv": b"", "mine/keep.txt": b""})
    assert cli("sync", "--delete", "--include", "*.csv", write("tree", FILES), place).status == 0
    assert read(place).keys() == {"b.csv", "sub/d.csv", "mine/keep.txt"}
    tffs.copytree("tree", "api", include="*.txt", exclude="sub")
    assert tffs.sync("tree", "api", include="sub").copied == ("sub/c.txt", "sub/d.csv")


def test_rm_dry_run(cli, place):
    write(place, FILES)
    named = [each.removeprefix(f"would delete {place}/") for each in cli("rm", "-r", "--dry-run", place).lines]
    assert {name for name in named if name and name[-1] != "/"} == FILES.keys()
    assert cli("rm", "-n", f"{place}/*.csv").lines == [f"would delete {place}/b.csv"]
    cli("rm", "-n", place).failed("add -r")
    cli("rm", "-rn", ".").failed("never removed")
    assert read(place) == FILES


RANGES = {"0-0": "0", "2-4": "234", "7-": "789", "-3": "789", "-99": "0123456789", "8-99": "89", "10-": "", "-0": ""}


@pytest.mark.parametrize("kind", ["local", "gs", "gzip", "pipe"])
def test_cat_range(cli, server, kind):
    write(".", {"local": b"0123456789"})
    server.put("gs", b"0123456789")
    server.put("gzip", gzip.compress(b"0123456789"), contentEncoding="gzip")
    for number, (text, expected) in enumerate(RANGES.items()):
        path = server.url(kind) if kind.startswith("g") else "local"
        if kind == "pipe":
            feed(path := f"pipe{number}", b"0123456789")
        assert cli("cat", "--range", text, path) == (0, expected, "")


def test_a_range_of_a_version_and_a_dry_run_of_its_deletion(cli, server):
    named = f"{server.url('a')}#{server.put('a', b'alpha')['generation']}"
    assert cli("cat", "-r", "1-2", named).out == "lp"
    assert (cli("rm", "--dry-run", named).lines, server.get("a")) == ([f"would delete {named}"], b"alpha")


def test_cat_range_fetches_little(cli, server):
    server.put("big", b"x" * 8 * MIB)
    assert cli("cat", "-r", "5000000-5000009", server.url("big")).out == "x" * 10
    assert sum(record.bytes_out for record in server.log.downloads) <= 128 * KIB


def test_ls_of_buckets(cli, bare):
    assert bare.url() in cli("ls", "gs://", "--project", "mine").lines
    assert [record.query["project"] for record in bare.log] == ["mine"]
    assert {"path": bare.url(), "is_dir": True} in [
        {key: each[key] for key in ("path", "is_dir")} for each in map(json.loads, cli("ls", "--json", "gs://").lines)
    ]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a{b,c{d,e}}{,f}", "ab abf acd acdf ace acef"),
        ("{08..10}-{2..1}", "08-2 08-1 09-2 09-1 10-2 10-1"),
        ("{a}{b,b}{", "{a}b{"),
        ("{{a,b}}", "{a} {b}"),
        ("a,b}{}", "a,b}{}"),
    ],
)
def test_braces_expand_as_in_a_shell(pattern, expected):
    assert braces.expand(pattern) == expected.split()


def test_braces_in_wildcards(cli, place):
    write(place, FILES)
    assert cli("cat", f"{place}/{{b.csv,*.{{txt,csv,json}},sub/c.txt,missing}}").lines == ["bealphac"]
    write(place, {"{a,b}.txt": b"literal"})
    assert cli("cat", f"{place}/{{a,b}}.txt").lines == ["literal"]
    cli("ls", f"{place}/{{x,y}}").failed("matches")
    assert cli("rm", f"{place}/{{sub,logs}}/**").lines == []
    assert read(place).keys() == {"a.txt", "b.csv", "{a,b}.txt"}


@pytest.mark.parametrize(
    ("arguments", "words", "status"),
    [
        *((["cat", f"--range={text}", "a"], "0-99", 2) for text in ("5", "-", "5-2", "a-b", "1-2-3")),
        *((["cp", f"--bandwidth-limit={text}", "a", "b"], "500KiB", 2) for text in ("0", "fast", "-1", "")),
        (["cp", "--include", "", "a", "b"], "cannot include", 1),
        (["ls", "{1..999999999999}"], "100,000", 1),
    ],
)
def test_a_wrong_option_is_one_line(cli, arguments, words, status):
    cli(*arguments).failed(words, status)


@pytest.fixture
def paced(monkeypatch):
    """The pauses that the limit asks for, on a clock that stands still."""
    pauses = []
    monkeypatch.setattr(pacing, "sleep", pauses.append)
    monkeypatch.setattr(pacing, "time", type("Clock", (), {"monotonic": lambda: 0.0}))
    return pauses


@pytest.mark.parametrize("count", [1, 3])
def test_bandwidth_limit_holds_for_all_files_together_and_keeps_requests_short(cli, server, paced, count):
    files = {str(number): os.urandom(3 * MIB // count) for number in range(count)}
    for source, target in (write("up", files), server.url("d")), (server.url("d"), "down"):
        assert cli("sync", "--bandwidth-limit", "1MiB/s", source, target).status == 0
        assert max(paced) == 3
        paced.clear()
        tffs.configure(hedging=False)  # other settings, and so a new store with its own count
    assert read("down") == files
    assert max(max(record.bytes_in, record.bytes_out) for record in server.log) == 512 * KIB


def test_bandwidth_limit_as_a_setting(server, paced):
    fs = tffs.filesystem("gs", bandwidth_limit="2MiB")
    fs.write_bytes(server.url("a"), data := os.urandom(5 * MIB))
    tffs.flush_caches()
    assert (fs.read_bytes(server.url("a")), max(paced)) == (data, 5)


def test_composite_uploads(cli, server):
    tffs.configure(chunk_size=256 * KIB)
    write(".", {"a.csv": (data := os.urandom(MIB))})
    assert cli("cp", "--composite-uploads", "a.csv", server.url()).lines == []
    assert (server.names(), server.get("a.csv"), len(server.log.of("compose"))) == (["a.csv"], data, 1)
    assert server.resource("a.csv")["contentType"] == "text/csv"


def test_pipes_as_sources(cli, place):
    data, (reading, writing) = os.urandom(MIB + 1), os.pipe()
    write(place, {"plain": b""})
    feed("named", data)
    os.write(writing, b"substituted")
    os.close(writing)
    assert cli("cp", f"/dev/fd/{reading}", f"{place}/x").lines == cli("cp", "named", "/dev/null", place).lines == []
    os.close(reading)
    assert read(place) == {"plain": b"", "x": b"substituted", "named": data, "null": b""}
    cli("cp", "name?", place).failed("pipe")


@pytest.mark.parametrize("command", [("cp", "-r"), ("sync",)])
def test_filters_take_braces(cli, command):
    os.mkdir("d")
    for name in "a.csv", "b.json", "c.tmp", "x.{csv,json}":
        Path("d", name).write_text(name)
    assert cli(*command, "--include", "*.{csv,json}", "d", "in").status == 0
    assert sorted(os.listdir("in")) == ["a.csv", "b.json", "x.{csv,json}"]
    assert cli(*command, "--exclude", "*.{csv,json}", "d", "out").status == 0
    assert os.listdir("out") == ["c.tmp"]


@pytest.mark.parametrize("name", ["{a}", "{a,b}", "{a,}", "{1..3}", "{a"])
@pytest.mark.parametrize("end", ["", "/"])
def test_an_excluded_name_with_braces_is_not_deleted(cli, name, end):
    write("from", {"new": b""})
    write("to", {f"{name}/kept": b"", "old": b""})
    assert cli("sync", "--delete", "--exclude", name + end, "from", "to").status == 0
    assert set(read("to")) == {"new", f"{name}/kept"}


def test_mv_of_sources_that_are_links_to_each_other(cli, server):
    os.makedirs("run/v3")
    Path("run/v3/w").write_text("w")
    Path("run/a").write_text("a")
    for link, target in {"best": "a", "z": "best", "latest": "v3", "newest": "latest", "gone": "nowhere"}.items():
        os.symlink(target, f"run/{link}")
    server.faults.add(Status(403), kind="upload", name="run/latest/w")
    cli("mv", "run/*", server.url("run/")).failed("nothing was moved")
    assert len(os.listdir("run")) == 7

    cli("mv", "run/*", server.url("run/")).failed("leads nowhere")
    assert os.listdir("run") == ["gone"]
    assert {name.removeprefix("run/"): server.get(name) for name in server.names()} == {
        **dict.fromkeys(["a", "best", "z"], b"a"),
        **dict.fromkeys(["v3/w", "latest/w", "newest/w"], b"w"),
    }
