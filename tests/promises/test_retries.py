"""docs/guarantees.md, "Retries" and "When a reply is lost", through every adapter."""

import logging

import pytest

import tffs
from tests.faults.helpers import CHUNK, configure, contents, noise
from tests.promises.adapters import through
from tests.support.faults import Call, Cut, LostReply, Reset, Stall, Status
from tffs import errors


def lose_reply_then(server, event, **which):
    server.faults.add(Call(event, applied=True), **which)
    return server.faults.add(LostReply, **which)


@through("read")
def test_passing_failures_are_retried_logged_and_counted(adapter, server, caplog):
    data = server.put_random("f", 1000)
    for nth, fault in enumerate([Status(408), Status(429), Status(503), Cut(100)], 1):
        server.faults.add(fault, kind="download", nth=nth)
    with caplog.at_level(logging.INFO, "tffs"):
        assert adapter.read(server.url("f")) == data
    assert tffs.stats()["retries"] == caplog.text.count("retrying") == 4
    assert server.log.downloads[-1].query["generation"] == server.resource("f")["generation"]


@through("read")
def test_a_stalled_body_is_resumed(adapter, server):
    configure(timeout=0.03)  # should a busy machine time out other requests, they are retried too
    data = server.put_random("f", 1000)
    server.faults.add(Stall(100), kind="download")
    assert adapter.read(server.url("f")) == data


@through("write")
def test_a_refusal_is_not_retried(adapter, server):
    server.faults.add(Status(403), kind="upload", times=None)
    with pytest.raises(PermissionError):
        adapter.write(server.url("f"), b"data")
    assert len(server.log.of("upload")) == 1


@through("read")
def test_a_401_is_retried_once_with_renewed_credentials(adapter, server, oauth):
    tffs.configure("gs", credentials=oauth.authorized_user_file())
    server.put_many("fg", b"data")
    assert adapter.read(server.url("f")) == b"data"
    oauth.revoke()
    assert adapter.read(server.url("g")) == b"data"
    oauth.revoke()
    oauth.honoured = False
    with pytest.raises(errors.UnauthenticatedError) as caught:
        adapter.read(server.url("h"))
    assert not [token for token in oauth.issued if token in f"{caught.value} {caught.value!r}"]


@through("write")
def test_an_upload_session_shows_in_no_log_or_error(adapter, server, caplog):
    server.faults.add(Reset, kind="chunk")
    server.faults.add(Status(403), kind="chunk", nth=2)
    with caplog.at_level(logging.DEBUG, "tffs"), pytest.raises(errors.OpError) as caught:
        adapter.write(server.url("f"), noise(CHUNK + 1))
    assert "retrying" in caplog.text
    assert server.log.of("chunk")[0].query["upload_id"] not in f"{caplog.text} {caught.value} {caught.value!r}"


@through("write")
def test_a_plain_write_whose_reply_is_lost_is_sent_again(adapter, server):
    lose_reply_then(server, lambda: server.put("f", b"theirs"), kind="upload")
    adapter.write(server.url("f"), b"mine")
    assert contents(server) == {"f": b"mine"}


@through("create", "replace")
def test_a_conditional_write_recognises_its_own_success(adapter, server):
    first = server.faults.add(LostReply, kind="upload")
    adapter.create(server.url("f"), b"first")
    second = server.faults.add(LostReply, kind="upload")
    adapter.replace(server.url("f"), b"second", server.resource("f")["generation"])
    assert (first.fired, second.fired, contents(server)) == (1, 1, {"f": b"second"})


@through("append")
def test_an_append_is_not_applied_twice(adapter, server):
    server.put("f", b"a")
    lost = server.faults.add(LostReply, kind="compose")
    adapter.append(server.url("f"), b"b")
    assert (lost.fired, contents(server)) == (1, {"f": b"ab"})


@through("append")
def test_an_outcome_that_cannot_be_learnt_is_reported(adapter, server):
    server.put("f", b"a")
    lose_reply_then(server, lambda: server.put("f", b"abc"), kind="compose")
    with pytest.raises(errors.OutcomeUnknownError, match="may have been applied"):
        adapter.append(server.url("f"), b"b")
    assert contents(server) == {"f": b"abc"}


@through("rename")
def test_a_repeated_rename_succeeds_and_spares_a_newer_source(adapter, server):
    server.put("f", b"old")
    lose_reply_then(server, lambda: server.put("f", b"new"), kind="move")
    adapter.rename(server.url("f"), server.url("g"))
    assert contents(server) == {"f": b"new", "g": b"old"}


@through("remove")
def test_a_repeated_delete_succeeds_and_spares_a_newer_file(adapter, server):
    server.put("f", b"old")
    lose_reply_then(server, lambda: server.put("f", b"new"), kind=("delete", "batch"))
    adapter.remove(server.url("f"))
    assert contents(server) == {"f": b"new"}
