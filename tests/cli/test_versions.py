"""Versions, restore, attributes and keys in the command."""

import base64
import json
from pathlib import Path

import pytest

KEY = base64.b64encode(bytes(range(32))).decode()
KMS = "projects/p/locations/us/keyRings/r/cryptoKeys/k"


@pytest.fixture
def urls(server):
    """Each version, as `ls` prints it."""
    server.rules.versioning = True
    made = [server.put(name, data) for name, data in (("d/a", "old"), ("d/a", "live"), ("d/e/b.csv", "b"))]
    return [f"{server.url(each['name'])}#{each['generation']}" for each in made]


def test_ls(cli, server, urls):
    old, live, deep = urls
    server.delete("d/e/b.csv")
    assert cli("ls", "--versions", server.url("d")).lines == [live, old, server.url("d/e/")]
    assert cli("ls", "-aR", server.url()).lines == [live, old, deep]
    assert cli("ls", "-a", server.url("**/*.csv")).lines == [deep]
    assert cli("ls", "-a", server.url("d/*")).lines == [live, old]
    assert [json.loads(line)["size"] for line in cli("ls", "-a", "--json", server.url("d/a")).lines] == [4, 3]
    server.rules.soft_delete = True
    assert cli("rm", old).lines == []
    assert cli("ls", "--soft-deleted", "-R", server.url()).lines == [old]
    cli("ls", "-a", server.url("*.txt")).failed("matches")
    cli("ls", "--versions").failed("keeps no old versions")


def test_a_path_names_a_version_unless_a_file_has_that_name(cli, server, urls):
    old, _, deep = urls
    assert cli("cat", old).out == "old" and cli("ls", old).lines == [old]
    assert "noncurrent since" in cli("stat", old).out
    assert cli("cp", old, deep, ".").lines == [] and (Path("a").read_text(), Path("b.csv").read_text()) == ("old", "b")
    cli("mv", old, "moved").failed("no such")
    assert cli("cp", old, server.url("d/a")).lines == [] and server.get("d/a") == b"old"
    server.put(old.removeprefix(server.url()), "literal")
    assert cli("cat", old).out == cli("cat", old.replace("/d/a#", "/d/*#")).out == "literal"


def test_restore(cli, server, urls):
    old, live, deep = urls
    cli("rm", "-r", server.url("d"))
    assert cli("restore", "--dry-run", server.url("d")).lines == [f"would restore {live}", f"would restore {deep}"]
    assert cli("restore", "--deleted-after-time", "2999-01-01T00:00:00Z", server.url("d")).lines == server.names() == []
    assert cli("restore", server.url("d/**/*.csv")).lines == [f"restored {deep}"]
    assert cli("restore", server.url("d/**")).lines == [f"restored {live}"]
    cli("restore", old).failed("has a live version")
    assert cli("restore", "--allow-overwrite", old).lines == [f"restored {old}"] and server.get("d/a") == b"old"


@pytest.mark.parametrize("command", [("cp", "-r", "t"), ("cp", "t/a", "t/b"), ("sync", "t"), ("mv", "t")])
def test_attributes(cli, server, command):
    Path("t").mkdir()
    for name in "ab":
        Path("t", name).write_text(name)
    flags = ["-s", "nearline", "--cache-control=no-store", "--custom-metadata=k=v,l=w", "--predefined-acl=private"]
    cli(*command, "local", *flags).failed("cannot set")
    assert cli(*command, server.url("u"), *flags, "--encryption-key", KMS).status == 0
    fields = "storageClass", "cacheControl", "acl", "kmsKeyName"
    assert [server.resource("u/b")[name] for name in fields] == [
        *("NEARLINE", "no-store", "private", f"{KMS}/cryptoKeyVersions/1")
    ]

    changes = "--cache-control=", "--remove-custom-metadata=k", "--content-type=text/x"
    cli("update", server.url("u"), *changes).failed("add -r")
    assert cli("update", "-r", server.url("u"), *changes).lines == []
    for resource in map(server.resource, ("u/a", "u/b")):
        assert (resource["metadata"], resource["contentType"], resource.get("cacheControl")) == (
            {"l": "w"},
            "text/x",
            None,
        )
    assert "NEARLINE" in cli("stat", server.url("u/a")).out


@pytest.mark.parametrize("hierarchical", [False, True])
def test_mv_within_a_bucket_sets_attributes(cli, server, hierarchical):
    server.rules.hierarchical = hierarchical
    for name in "a", "d/b":
        server.put(name, name, metadata={"k": "v"})
    assert cli("mv", server.url("a"), server.url("d"), server.url("e/"), "--custom-metadata=l=w").lines == []
    assert [name for name in server.names() if not name.endswith("/")] == ["e/a", "e/d/b"]
    for name in "a", "d/b":
        assert server.get(f"e/{name}") == name.encode()
        assert server.resource(f"e/{name}")["metadata"] == {"k": "v", "l": "w"}
    for name in "e/a", "e/d":
        cli("mv", server.url(name), server.url("e/"), "-s", "NEARLINE").failed("tffs update")


def test_supplied_keys(cli, server):
    Path("a").write_text("secret")
    assert cli("cp", "a", server.url("a"), "--encryption-key", KEY).lines == []
    cli("cat", server.url("a")).failed("customer-supplied key")
    assert cli("cat", server.url("a"), "--decryption-keys", KEY).out == "secret"
    assert cli("cp", server.url("a"), "b", "--decryption-keys", KEY).lines == [] and Path("b").read_text() == "secret"
    for ran in (
        cli("cp", "a", "c", "--encryption-key", KEY),
        cli("update", server.url("a"), "--encryption-key", KEY),
        cli("mv", server.url("a"), server.url("b"), "--encryption-key", KEY),
        cli("cp", "a", server.url("a"), "--encryption-key", KEY[:-4]),
    ):
        ran.failed("encryption")
        assert KEY[:20] not in ran.err


def test_braces_name_deleted_files_too(cli, server, urls):
    old, live, deep = urls
    cli("rm", "-r", server.url("d"))
    assert cli("ls", "-a", server.url("d/{e/*.csv,none,*.txt,a}")).lines == [deep, live, old]
    cli("restore", server.url("d/{x,y*}")).failed("matches")
    assert cli("restore", server.url("d/{a,e,none}")).lines == [f"restored {live}", f"restored {deep}"]
    server.put("d/{a,e}", "literal")
    assert [line.partition("#")[0] for line in cli("ls", "-a", server.url("d/{a,e}")).lines] == [server.url("d/{a,e}")]
