"""What the service means by 400, 409 and 410, and the token that makes a repeat harmless."""

import uuid

import pytest

import tffs
from tests.support.faults import Call, LostReply, Status
from tffs import errors

CHUNK = 256 << 10
TOKEN = "x-goog-gcs-idempotency-token"


@pytest.fixture(autouse=True)
def _files(server):
    tffs.configure(chunk_size=CHUNK, retry_delay=0.001)
    server.put_many(["a", "tree/a", "tree/b"], b"old")


def append(url):
    with tffs.open(url, "ab") as file:
        file.write(b"more")


def create(url):
    with tffs.open(url, "xb") as file:
        file.write(b"new")


GUARDED = {
    "upload": (lambda at: create(at("new")), "new", b"new"),
    "compose": (lambda at: append(at("a")), "a", b"oldmore"),
    "rewrite": (lambda at: tffs.copy(at("a"), at("new"), overwrite=False), "new", b"old"),
    "move": (lambda at: tffs.rename(at("a"), at("new")), "new", b"old"),
    "delete": (lambda at: tffs.remove(at("a")), "a", None),
}


@pytest.mark.parametrize("kind", GUARDED)
def test_guarded_change_is_retried_after_a_conflict(server, kind):
    change, name, content = GUARDED[kind]
    server.faults.add(Status(409), kind=kind)

    change(server.url)

    assert [record.status < 300 for record in server.log.of(kind)] == [False, True]
    assert server.get(name) == content


def test_delete_in_a_batch_is_retried_after_a_conflict(server):
    server.rules.batch_failures["tree/a"] = [409]
    tffs.rmtree(server.url("tree"))
    assert server.names() == ["a"]


def test_conflict_is_final_for_a_change_without_a_precondition(server):
    server.faults.add(Status(409), kind="upload")
    with pytest.raises(errors.FailedPreconditionError):
        tffs.write_bytes(server.url("a"), b"new")
    assert server.log.kinds == ["upload"]


@pytest.mark.parametrize("idempotency", [False, True])
def test_copy_starts_again_when_its_token_is_gone(server, idempotency):
    server.rules.rewrite_tokens, server.rules.expired_rewrites, server.rules.idempotency = 1, 2, idempotency

    tffs.copy(server.url("a"), server.url("b"))

    steps = server.log.of("rewrite")
    assert [step.status for step in steps] == [200, 410, 200, 410, 200, 200]
    assert len({step.query["rewriteToken"] for step in steps[1::2]}) == 3
    assert server.get("b") == b"old"


def test_copy_does_not_start_again_for_ever(server):
    server.rules.rewrite_tokens, server.rules.expired_rewrites = 1, 99
    with pytest.raises(errors.AbortedError, match="3 times"):
        tffs.copy(server.url("a"), server.url("b"))
    assert (len(server.log.of("rewrite")), server.get("b")) == (6, None)


def test_one_objects_400_does_not_end_atomic_renames(server):
    server.faults.add(Status(400, message="The object's key is disabled."), kind="move")

    tffs.rename(server.url("tree/a"), server.url("x"))
    tffs.rename(server.url("tree/b"), server.url("y"))

    assert [record.kind for record in server.log.of("move", "rewrite")] == ["move", "rewrite", "move"]
    assert server.names() == ["a", "x", "y"]


@pytest.mark.parametrize("kind", GUARDED)
def test_a_repeat_has_the_first_trys_token(server, kind):
    change, name, content = GUARDED[kind]
    server.rules.idempotency = True
    server.faults.add(Status(503), kind=kind)

    change(server.url)

    first, second = (record.headers[TOKEN] for record in server.log.of(kind))
    assert first == second and uuid.UUID(first).version == 4
    assert server.get(name) == content


def test_a_retried_overwrite_lands_once(server):
    server.rules.idempotency = True
    server.faults.add(LostReply(), kind="upload")
    server.faults.add(Call(lambda: server.put("a", b"a later writer's")), kind="upload", nth=2)

    tffs.write_bytes(server.url("a"), b"new")

    assert (len(server.log.of("upload")), server.get("a")) == (2, b"a later writer's")


def test_each_change_and_chunk_has_a_token_of_its_own(server):
    server.rules.idempotency, server.rules.accept_at_most = True, CHUNK
    server.faults.add(LostReply(), kind="chunk", nth=2)

    for data in b"same", b"other", b"same", bytes(3 * CHUNK + 1):
        tffs.write_bytes(server.url("a"), data)
        assert server.get("a") == data

    tokens = [record.headers[TOKEN] for record in server.log.of("upload", "start", "chunk")]
    assert tokens[5] == tokens[6] and len(set(tokens)) == len(tokens) - 1
