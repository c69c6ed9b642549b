"""What is retried, for how long, and how that shows."""

import logging
import types

import pytest

import tffs
from tests.faults.helpers import BLOCK, LARGE, SMALL, configure, noise, write
from tests.support.faults import Call, Cut, LostReply, Stall, Status
from tffs import errors
from tffs._base import settings
from tffs._store import retry


@pytest.fixture
def pauses(monkeypatch):
    """The sleeps between tries. They are the only time that passes."""
    slept = []
    monkeypatch.setattr(retry, "time", types.SimpleNamespace(monotonic=lambda: sum(slept)))
    monkeypatch.setattr(retry, "sleep", slept.append)
    return slept


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
def test_a_transient_status_is_retried_logged_and_counted(server, caplog, status):
    server.put("f", SMALL)
    server.faults.add(Status(status), times=2)
    with caplog.at_level(logging.INFO, "tffs"):
        assert tffs.read_bytes(server.url("f")) == SMALL
    assert [record.name for record in caplog.records] == ["tffs", "tffs"]
    assert all(server.url("f") in message and str(status) in message for message in caplog.messages)
    assert (tffs.stats()["retries"], tffs.stats()["requests"]) == (2, 3)


@pytest.mark.parametrize(
    ("status", "kind"),
    [(400, errors.InvalidArgumentError), (401, errors.UnauthenticatedError), (403, errors.PermissionDeniedError)],
)
@pytest.mark.parametrize("call", [tffs.read_bytes, tffs.exists, tffs.listdir, lambda url: write(url, SMALL)])
def test_a_refusal_is_not_retried(server, call, status, kind):
    server.faults.add(Status(status), times=None)
    with pytest.raises(kind):
        call(server.url("f"))
    assert len(server.log) == 1


@pytest.mark.parametrize(
    "call",
    [
        tffs.read_bytes,
        tffs.exists,
        tffs.listdir,
        tffs.remove,
        lambda url: write(url, SMALL),
        lambda url: write(url, LARGE),
    ],
)
def test_pauses_grow_with_jitter_under_one_deadline(server, pauses, call):
    configure(retry_delay=1, retry_deadline=100)
    server.faults.add(Status(429), times=None)
    with pytest.raises(errors.UnavailableError, match="gave up after"):
        call(server.url("f"))
    assert sum(pauses) == pytest.approx(100)
    shares = [pause / min(2**number, 16) for number, pause in enumerate(pauses[:7])]
    assert all(0.5 <= share <= 1 for share in shares)
    assert len(set(shares)) > 1


def test_a_cut_body_resumes_at_its_offset_on_the_same_version(server):
    data = server.put_random("f", 4 * BLOCK)
    server.faults.add(Cut(1500), kind="download")
    assert tffs.read_bytes(server.url("f")) == data
    _, second = server.log.downloads
    assert second.range == f"bytes=1500-{len(data) - 1}"
    assert second.query["generation"] == server.resource("f")["generation"]


def test_progress_renews_the_deadline(server, pauses):
    configure(retry_delay=1, retry_deadline=2)
    data = server.put_random("f", 4 * BLOCK)
    server.faults.add(Cut(400), kind="download", times=None)
    server.faults.add(Call(server.faults.clear), kind="download", nth=9)
    assert tffs.read_bytes(server.url("f")) == data
    assert sum(pauses) > 2


def test_an_overwrite_before_the_retry_gives_a_whole_read_the_new_version(server):
    server.put_random("f", 4 * BLOCK)
    new = noise(4 * BLOCK, 9)
    server.faults.add(Cut(1500), kind="download")
    server.faults.add(Call(lambda: server.put("f", new)), kind="download", nth=2)
    assert tffs.read_bytes(server.url("f")) == new


def test_an_overwrite_before_the_retry_stops_a_stream_that_has_begun(server):
    old = server.put_random("f", 2000 * BLOCK)
    with tffs.open(server.url("f"), "rb") as file:
        assert file.read(10) == old[:10]
        file.seek(1999 * BLOCK)
        last = {"kind": "download", "where": lambda record: record.range.endswith(f"-{len(old) - 1}")}
        server.faults.add(Cut(100), **last)
        server.faults.add(Call(lambda: server.put_random("f", len(old))), nth=2, **last)
        with pytest.raises(errors.FileChangedError):
            file.read()


def test_a_stall_is_noticed_by_the_timeout_setting(server):
    assert settings.StoreSettings().timeout <= 30
    configure(timeout=0.2)
    data = server.put_random("f", 4 * BLOCK)
    stall = server.faults.add(Stall(1500), kind="download")
    assert tffs.read_bytes(server.url("f")) == data
    assert stall.fired
    assert tffs.stats()["retries"] >= 1


def test_after_a_failed_read_a_file_raises_until_it_is_seeked(server):
    data = server.put_random("f", 60 * BLOCK)
    with tffs.open(server.url("f"), "rb") as file:
        server.faults.add(Status(403), kind="download", times=None)
        with pytest.raises(errors.PermissionDeniedError):
            file.read(50 * BLOCK)
        server.faults.clear()
        with pytest.raises(errors.PermissionDeniedError):
            file.read(50 * BLOCK)
        file.seek(0)
        assert file.read() == data


def test_the_limit_of_one_write_a_second_is_waited_out(server):
    server.rules.write_interval = 0.05
    for data in (SMALL, LARGE, SMALL):
        write(server.url("f"), data)
    write(server.url("f"), b"more", "ab")
    assert server.get("f") == SMALL + b"more"


def test_stats_count_requests_bytes_hits_and_misses(server):
    write(server.url("f"), LARGE)
    server.faults.add(LostReply, kind="upload")
    write(server.url("g"), SMALL)
    assert tffs.read_bytes(server.url("g")) == tffs.read_bytes(server.url("g")) == SMALL
    expected = {
        "requests": len(server.log),
        "retries": 1,
        "bytes_written": len(LARGE) + len(SMALL),
        "bytes_read": len(SMALL),
        "hits": 1,
        "misses": 1,
    }
    assert {name: tffs.stats()[name] for name in expected} == expected
