"""The request log, and the figures of `tffs.stats()`."""

import logging
import os
import re
import subprocess
import sys
import threading
import time

import pytest

import tffs
from tests.conformance.minimal import RemoteMinimal
from tests.support.faults import Cut, Gate, Reset, Status
from tests.support.timing import hedge_only_if
from tffs._base.counters import OPERATIONS
from tffs._store.request_log import without_secrets

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def lines(caplog):
    """The lines so far, without their times."""
    caplog.set_level(logging.DEBUG, "tffs")
    tffs.configure(retry_delay=0.001, hedging=False, chunk_size=256 * KIB)

    def taken():
        found = [each.getMessage() for each in caplog.records if (each.name, each.levelname) == ("tffs", "DEBUG")]
        assert all(re.search(r" time=\d+\.\dms", each) for each in found)
        return [re.sub(r" time=\S+", "", each) for each in found]

    return taken


def test_one_line_and_one_count_for_each_request_on_the_wire(server, lines, transport):
    url = server.url("d/a")
    tffs.write_bytes(url, bytes(600 * KIB))
    tffs.flush_caches()
    tffs.read_bytes(url)
    with tffs.open(url, "ab") as file:
        file.write(b"more")
    tffs.copy(url, f"{url}2")
    tffs.rename(f"{url}2", f"{url}3")
    tffs.rmtree(server.url("d"))
    statuses = [int(re.search(r"status=(\d+)", each)[1]) for each in lines()]
    assert sorted(statuses) == sorted(record.status for record in server.log)
    assert f"write '{url}' (PUT) range=262144-524287 status=308 bytes=262144" in lines()
    assert f"read '{url}' (GET) range=0-1048575 status=206 bytes=614400" in lines()
    logged = [each.split()[0] for each in lines()]
    assert set(logged) >= set(OPERATIONS) - {"other"}
    assert {name: tffs.stats()[f"requests_{name}"] for name in OPERATIONS} == {n: logged.count(n) for n in OPERATIONS}
    assert tffs.stats()["requests"] == len(logged)


@pytest.mark.parametrize("kind", ["download", "metadata", "list", "upload", "start", "chunk", "batch", "rewrite"])
def test_a_retry_is_marked_and_nothing_else(server, lines, kind):
    server.put_many(["d/a", "d/b"], b"x")
    server.faults.add(Status(503), kind=kind)
    tffs.read_bytes(server.url("d/a"))
    tffs.copy(server.url("d/b"), server.url("d/c"))
    tffs.write_bytes(server.url("d/small"), b"x")
    tffs.write_bytes(server.url("d/large"), bytes(600 * KIB))
    tffs.rmtree(server.url("d"))
    objects = [each for each in lines() if "storageLayout" not in each]  # a retried listing asks for that again too
    (failed,), (retried,) = ([each for each in objects if word in each] for word in ("status=503", "retry="))
    assert retried.endswith(" retry=1") and retried.split()[:2] == failed.split()[:2]


def test_a_broken_request_shows_what_came_of_it(server, lines, transport):
    server.put_random("a", 100_000)
    server.faults.add(Reset(), kind="download")
    server.faults.add(Cut(40_000), kind="download", where=lambda record: len(server.log) == 2)
    tffs.read_bytes(server.url("a"))
    assert [each.split("(GET) ")[1] for each in lines() if each.startswith("read")] == [
        "range=0-1048575 status=UnavailableError bytes=0",
        "range=0-1048575 status=206,UnavailableError bytes=40000 retry=1",
        "range=40000-99999 status=206 bytes=60000 retry=1",
    ]


def test_a_hedge_is_marked(server, lines, monkeypatch):
    tffs.configure(hedging=True, stat_ttl=0)
    gate = Gate()
    hedge_only_if(monkeypatch, lambda _: gate.fired)
    server.put("a")
    for _ in range(6):
        tffs.stat(server.url("a"))
    server.faults.add(gate, kind="metadata")
    tffs.stat(server.url("a"))
    assert any(re.search(r"status=200 bytes=\d+ hedge$", each) for each in lines()[6:])
    assert not lines()[0].endswith("hedge")


def test_no_secret_and_no_control_character(server, oauth, lines, caplog):
    tffs.configure("gs", credentials=oauth.service_account_file())
    server.faults.add(Status(503), kind="chunk")
    tffs.write_bytes(server.url("a\x1b[2J%s\u202e"), bytes(600 * KIB))
    session = server.log.of("chunk")[0].query["upload_id"]
    assert oauth.valid and not any(secret in caplog.text for secret in [*oauth.valid, session, "upload_id"])
    assert all(each.isprintable() and r"a\x1b[2J%s\u202e" in each for each in lines())


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:word@host/a?t=1", "https://...@host/a?..."),
        ("az://box/a?sv=1&sig=abc", "az://box/a?..."),
        ("gs://b/me@home?a=1", "gs://b/me@home?a=1"),
    ],
)
def test_a_login_or_a_signature_in_a_path_is_left_out(url, shown):
    assert without_secrets(url) == shown


def test_a_plugin_that_knows_no_log_gets_a_line_for_each_call(lines):
    tffs.register("logged", RemoteMinimal, replace=True)
    tffs.write_bytes("logged://log/a", b"abc")
    tffs.read_bytes("logged://log/a")
    tffs.isfile("logged://log/missing")
    assert lines() == [
        "write 'logged://log/a' status=ok bytes=3",
        "read 'logged://log/a' range=0-2 status=ok bytes=3",
        "stat 'logged://log/missing' status=NotFoundError bytes=0",
    ]
    tffs.remove("logged://log/a")


def test_a_handler_that_writes_to_a_bucket_logs_no_lines_of_its_own(server, lines):
    class ToBucket(logging.Handler):
        def emit(self, record):
            tffs.write_text(server.url("log"), record.getMessage())
            written.set()

    written, logger = threading.Event(), logging.getLogger("tffs")
    logger.addHandler(handler := ToBucket())
    try:
        tffs.isfile(server.url("a"))
        assert written.wait(20)
    finally:
        logger.removeHandler(handler)
    assert server.log.kinds == ["metadata", "upload"] and server.get("log").startswith(b"stat ")


@pytest.mark.parametrize(
    ("flags", "variable", "count"),
    [([], "", 0), (["-v"], "", 1), (["-v"], "DEBUG", 1), ([], "debug", 1), ([], "no", 0)],
)
def test_the_flag_and_the_variable(server, flags, variable, count):
    server.put("a")
    command = [sys.executable, "-m", "tffs", *flags, "stat", server.url("a")]
    environment = os.environ | {"TFFS_LOG": variable, "TFFS_HEDGING": "0"}
    said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    assert (said.count("status=200"), "TFFS_LOG is 'no'" in said) == (count, variable == "no")


def test_bytes_that_were_fetched_and_never_read(server):
    server.put_random("large", 3 * MIB)
    server.put_random("small", 500 * KIB)
    for name, fetched in ("large", MIB), ("small", 500 * KIB):
        for _ in range(2):  # reading the same bytes again changes nothing
            with tffs.open(server.url(name), "rb") as file:
                file.read(10)
            assert tffs.stats()["bytes_unread"] == fetched - 32 * KIB
        tffs.read_bytes(server.url(name))
        assert tffs.stats()["bytes_unread"] == 0


@pytest.mark.parametrize("call", ["stat", "read_many", "sync"])
def test_a_held_request_shows_as_latency_and_is_waited_for_once(server, tmp_path, call):
    tffs.configure(hedging=False)
    assert tffs.stats()["latency_p99_ms"] == tffs.stats()["wait_seconds"] == 0
    server.put_many(["d/a", "d/b"], b"x")
    gate = server.faults.add(Gate(), kind="metadata" if call == "stat" else "download", times=None)
    threading.Thread(target=lambda: (gate.wait(), time.sleep(0.2), gate.release())).start()
    began = time.monotonic()
    if call == "stat":
        tffs.stat(server.url("d/a"))
    elif call == "read_many":
        list(tffs.read_many([server.url("d/a"), server.url("d/b")]))
    else:
        tffs.sync(server.url("d"), tmp_path)
    figures = tffs.stats()
    assert 0 < figures["wait_seconds"] <= time.monotonic() - began
    assert 0 < figures["latency_p50_ms"] <= figures["latency_p90_ms"] <= figures["latency_p99_ms"] >= 200
    assert {type(value) for value in figures.values()} == {int, float}
