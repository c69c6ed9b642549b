"""`tffs doctor`, against loopback servers."""

import json

import pytest

import tffs
from tests.support.faults import Status
from tests.sync.trees import read, write
from tffs._doctor import checks, report

MIB = 1 << 20
WRITES = ["write", "delete", "preconditions", "append", "copy", "rename", "upload", "download"]


@pytest.fixture
def doctor(cli, monkeypatch):
    """Its findings by kind and name."""
    monkeypatch.setattr(checks, "_LARGE_UPLOAD", MIB)
    monkeypatch.setitem(checks.SETTINGS, "chunk_size", MIB // 2)
    monkeypatch.setitem(checks.SETTINGS, "retry_deadline", 0.3)

    def run(*arguments):
        ran = cli("doctor", "--json", *arguments)
        found = {kind: {} for kind in ("setup", "ok", "failed", "skipped", "advice")}
        for each in map(json.loads, ran.out.splitlines()):
            found[each["kind"]][each["name"]] = each["text"]
        assert ran.status == (1 if found["failed"] else 0) and "unexpected" not in ran.err
        return found

    return run


def test_without_a_url_it_shows_the_setup_and_asks_nothing(doctor, server, tmp_path):
    tffs.configure(disk_cache=tmp_path / "cache")
    setup = doctor()["setup"]
    assert (setup["endpoint"], setup["login"], setup["proxy"], server.log) == (server.endpoint, "anonymous", "none", [])
    assert {"transport", "CA bundle", "block cache", "stat cache"} <= setup.keys()
    assert str(tmp_path / "cache") in setup["disk cache"]


@pytest.mark.parametrize("name", ["", "d", "d/", "d/sub/large"])
def test_it_measures_and_writes_nothing_unless_asked(doctor, server, name):
    server.put("d/a", b"x")
    server.put_random("d/sub/large", 4 * MIB)
    found = doctor(server.url(name))
    assert list(found["ok"]) == ["stat", "list", "delay", "read"]
    assert "MiB/s over 4.0 MiB" in found["ok"]["read"] and " ms" in found["ok"]["delay"]
    assert {record.method for record in server.log} == {"GET"}


@pytest.mark.parametrize("place", ["bucket", "beside a file", "hierarchical", "disk"])
def test_it_writes_only_under_its_own_directory_and_leaves_nothing(doctor, server, place):
    server.rules.hierarchical = place == "hierarchical"
    top = write("d" if place == "disk" else server.url("d"), {"mine": b"kept"})
    server.log.clear()
    found = doctor("--write", f"{top}/mine" if place == "beside a file" else top)
    assert (list(found["ok"])[4:], found["failed"]) == (WRITES, {})
    changed = {record.destination or record.name for record in server.log if record.method != "GET"}
    assert all(name.startswith("d/.tffs-doctor-") for name in changed - {None})
    assert (read(top), tffs.listdir(top)) == ({"mine": b"kept"}, ["mine"])


@pytest.mark.parametrize(
    ("denied", "failed", "left"),
    [
        ("objects.list", {"list"}, 0),
        ("objects.create", {"write"}, 0),
        ("objects.delete", {"delete", "clean up"}, 1),
    ],
)
def test_it_names_the_permission_that_is_missing(doctor, server, denied, failed, left):
    server.rules.denied = {denied}
    found = doctor("--write", server.url("d"))
    assert (found["failed"].keys(), len(server.names())) == (failed, left)
    assert denied in str(found["failed"])


def test_it_stops_at_what_every_request_would_meet(doctor, server, monkeypatch):
    assert "no bucket" in doctor("--write", "gs://no-such-bucket")["failed"]["list"]
    server.faults.add(Status(503), times=None)
    found = doctor("--write", server.url())
    assert (list(found["failed"]), found["ok"], "retries" in found["advice"]) == (["stat"], {}, True)


def test_a_disk_cache_that_cannot_be_used_is_a_finding(doctor, server):
    write(".", {"file": b""})
    tffs.configure(disk_cache="file/cache")
    assert "TFFS_DISK_CACHE" in doctor(f"tffs://{server.bucket}")["failed"]["disk cache"]


def test_a_wrong_variable_is_a_finding(doctor, server, monkeypatch):
    monkeypatch.setenv("TFFS_TRANSPORT", "pigeon")
    assert "TFFS_TRANSPORT" in doctor(server.url())["failed"]["setup"]


def test_login_proxy_and_authorities_without_their_secrets(doctor, server, oauth, tls, forward_proxy, monkeypatch):
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(oauth.service_account_file()))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tls.ca_file))
    monkeypatch.setenv("HTTPS_PROXY", forward_proxy.endpoint.replace("//", "//me:hunter2@"))
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")
    tffs.configure("gs", endpoint=tls.endpoint)
    found = doctor(server.url())
    assert "@" in found["setup"]["login used"] and str(tls.ca_file) in found["setup"]["CA bundle"]
    assert (found["failed"], found["setup"]["proxy"]) == ({}, forward_proxy.endpoint.removeprefix("http://"))
    assert oauth.valid and not any(secret in str(found) for secret in [*oauth.valid, "hunter2", "PRIVATE"])


def test_advice_follows_the_measurements(doctor, server, monkeypatch):
    server.put_random("large", 4 * MIB)
    for far, slow, expected in (1e9, 0, {"write"}), (0, 1e9, {"delay", "throughput", "write"}):
        monkeypatch.setattr(report, "_FAR_MS", far)
        monkeypatch.setattr(report, "_SLOW_MIB", slow)
        assert doctor(server.url())["advice"].keys() - {"transport"} == expected


def test_as_text(cli, server):
    assert ["ok", "list:", "allowed,", "but", "nothing", "is", "there"] in [
        each.split() for each in cli("doctor", server.url("new")).lines
    ]
    cli("doctor", "--write").failed("needs a place", 2)
