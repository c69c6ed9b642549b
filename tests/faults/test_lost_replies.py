"""A reply is lost, and something else happens before the retry."""

import pytest

import tffs
from tests.faults.helpers import LARGE, SMALL, both_sizes, configure, contents, write
from tests.support.faults import Call, LostReply, Reset, Status
from tffs import errors

TOKEN = "tffs-write-token"


def commits(record):
    return record.kind == "upload" or (record.kind == "chunk" and not record.range.endswith("*"))


def lose_reply_then(server, event, **which):
    server.faults.add(Call(event, applied=True), **which)
    server.faults.add(LostReply, **which)


def test_a_plain_overwrite_is_sent_again_with_no_precondition_or_token(server):
    lose_reply_then(server, lambda: server.put("f", b"theirs"), kind="upload")
    write(server.url("f"), SMALL)
    assert server.get("f") == SMALL
    assert ["ifGenerationMatch" in record.query for record in server.log] == [False, False]
    assert "metadata" not in server.resource("f")


def test_each_conditional_write_has_a_token_of_its_own_that_users_do_not_see(server):
    url, tokens = server.url("f"), set()
    for mode, pinned in ("xb", False), ("ab", False), ("wb", True):
        write(url, SMALL, mode, if_version=tffs.stat(url).version if pinned else None, metadata={"k": "v"})
        tokens.add(server.resource("f")["metadata"][TOKEN])
        assert tffs.stat(url).metadata == {"k": "v"}
    assert len(tokens) == 3


def test_a_token_in_the_callers_metadata_proves_nothing(server):
    write(server.url("f"), b"old", "xb")
    server.faults.add(Reset, kind="upload")
    write(server.url("f"), b"new", metadata=server.resource("f")["metadata"])
    assert server.get("f") == b"new"


def test_the_same_bytes_from_another_creator_are_not_taken_for_ones_own(server):
    server.faults.add(Call(lambda: server.put("f", SMALL)), kind="upload")
    server.faults.add(Reset, kind="upload")
    with pytest.raises((errors.AlreadyExistsError, errors.OutcomeUnknownError)):
        write(server.url("f"), SMALL, "xb")


def test_an_append_that_was_built_on_is_not_made_twice(server):
    server.put("f", b"a")
    lose_reply_then(server, lambda: server.put("f", server.get("f") + b"c"), kind="compose")
    with pytest.raises(errors.OutcomeUnknownError, match="may have been applied"):
        write(server.url("f"), b"b", "ab")
    assert contents(server) == {"f": b"abc"}


@pytest.mark.parametrize("status", [412, 429])
def test_an_append_is_not_made_twice_when_its_refusal_is_untrue(server, status):
    server.put("f", b"a")
    server.faults.add(Status(status, applied=True), kind="compose")
    write(server.url("f"), b"b", "ab")
    assert contents(server) == {"f": b"ab"}


@pytest.mark.parametrize(**both_sizes)
@pytest.mark.parametrize("status", [401, 403, 429])
def test_a_refusal_after_a_lost_reply_does_not_hide_the_doubt(server, data, status):
    configure(retry_deadline=0.05)
    lose_reply_then(server, lambda: server.faults.add(Status(status), times=None), where=commits)
    with pytest.raises(errors.OutcomeUnknownError, match="may have been applied"):
        write(server.url("f"), data, "xb")
    assert server.get("f") == data


@pytest.mark.parametrize(**both_sizes)
def test_the_outcome_is_looked_up_even_when_no_time_is_left_to_retry(server, data):
    configure(retry_deadline=0)
    server.faults.add(LostReply, where=commits)
    write(server.url("f"), data, "xb")
    assert server.get("f") == data


def test_an_account_that_may_only_create_gets_its_retry(server):
    server.rules.denied = {"objects.get", "objects.list", "objects.delete"}
    server.faults.add(Status(503), kind="upload")
    write(server.url("f"), SMALL, "xb")
    assert server.get("f") == SMALL


def test_a_doubt_about_a_part_is_none_about_the_file(server):
    configure(retry_deadline=0)
    server.put("f", b"old")
    server.faults.add(Reset, kind="upload")
    with pytest.raises(errors.UnavailableError, match="the file is as it was"):
        write(server.url("f"), SMALL, "ab")
    assert contents(server) == {"f": b"old"}


def test_a_repeated_delete_spares_a_newer_file(server):
    server.put("f", b"old")
    lose_reply_then(server, lambda: server.put("f", b"new"), kind="delete")
    tffs.remove(server.url("f"))
    assert server.get("f") == b"new"


@pytest.mark.parametrize("move", [True, False])
def test_a_repeated_rename_spares_a_newer_source(server, move):
    server.rules.move = move
    server.put("s", b"old")
    lose_reply_then(server, lambda: server.put("s", b"new"), kind="move" if move else "delete")
    tffs.rename(server.url("s"), server.url("f"))
    assert contents(server) == {"s": b"new", "f": b"old"}


@pytest.mark.parametrize("overwrite", [True, False])
def test_a_source_replaced_during_a_rename_is_neither_moved_nor_lost(server, overwrite):
    server.put("s", b"old")
    server.faults.add(Call(lambda: server.put("s", b"new")), kind="move")
    with pytest.raises(errors.FileChangedError):
        tffs.rename(server.url("s"), server.url("f"), overwrite=overwrite)
    assert contents(server) == {"s": b"new"}


@pytest.mark.parametrize(
    ("mode", "data"), [("wb", SMALL), ("wb", LARGE), ("ab", SMALL)], ids=["small", "large", "append"]
)
def test_the_bare_emulator_applies_a_write_once(bare, mode, data):
    bare.put("f", b"old")
    bare.faults.add(LostReply, where=(lambda record: record.kind == "compose") if mode == "ab" else commits)
    write(bare.url("f"), data, mode)
    assert contents(bare) == {"f": b"old" + data if mode == "ab" else data}
