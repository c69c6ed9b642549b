"""Established clients work through the proxy, and meet the rules of real GCS there."""

import gzip
import io

import gcsfs
import pytest
from google.api_core import exceptions
from google.cloud.storage.retry import DEFAULT_RETRY

from tests.support.faults import Flip, LostReply, Status
from tests.support.proxy.uploads import QUANTUM

NAMES = ["plain", "a b+c%20#?.txt", "数据/é", "a//b", "/a", "a/../b", "dir/", "x/compose"]


def test_awkward_names_round_trip(server, bucket):
    for name in NAMES:
        bucket.blob(name).upload_from_string(name.encode())

    assert [blob.name for blob in bucket.list_blobs()] == server.names() == sorted(NAMES)
    assert [bucket.blob(name).download_as_bytes().decode() for name in NAMES] == NAMES
    assert [record.name for record in server.log.of("upload")] == NAMES


@pytest.mark.parametrize("name", ["a\nb", "..", "x" * 1025, ".well-known/acme-challenge/x"], ids=range(4))
def test_illegal_names_are_refused(server, bucket, name):
    with pytest.raises(exceptions.BadRequest):
        bucket.blob(name).upload_from_string(b"x")
    assert server.names() == []


def test_resumable_upload(server, bucket):
    data = server.put_random("model", 2 * QUANTUM + 5)

    bucket.blob("copy", chunk_size=QUANTUM).upload_from_file(io.BytesIO(data), content_type="a/b")

    assert server.log.kinds == ["start", "chunk", "chunk", "chunk"]
    assert server.get("copy") == data
    assert server.resource("copy")["contentType"] == "a/b"


@pytest.mark.parametrize("fault", [LostReply, lambda: Status(503)], ids=["lost", "503"])
def test_resumable_upload_survives_a_fault(server, bucket, fault):
    data = server.put_random("model", 2 * QUANTUM + 5)
    fault = server.faults.add(fault(), kind="chunk", nth=2)
    retry = DEFAULT_RETRY.with_delay(0.001)

    bucket.blob("copy", chunk_size=QUANTUM).upload_from_file(io.BytesIO(data), retry=retry)

    assert fault.fired == 1
    assert server.get("copy") == data


@pytest.mark.parametrize("chunk_size", [None, QUANTUM])
def test_corrupt_upload_leaves_the_old_object(server, bucket, chunk_size):
    server.put("x", b"old")
    server.faults.add(Flip("request"), kind=["upload", "chunk"])

    with pytest.raises(exceptions.BadRequest, match="CRC32C"):
        bucket.blob("x", chunk_size).upload_from_file(io.BytesIO(b"new"), size=None if chunk_size else 3)
    assert server.get("x") == b"old"


def test_preconditions_hold_on_every_call(server, bucket):
    stale = int(server.put("x", b"first")["generation"])
    server.put("x", b"second")
    server.put("y", b"other")
    x, y = bucket.blob("x"), bucket.blob("y")
    attempts = [
        lambda: x.reload(if_generation_match=stale),
        lambda: x.download_as_bytes(if_generation_match=stale),
        lambda: x.upload_from_string(b"", if_generation_match=0),
        lambda: x.upload_from_file(io.BytesIO(b"new"), if_generation_match=stale),
        lambda: x.delete(if_generation_match=stale),
        lambda: x.compose([y], if_generation_match=stale),
        lambda: y.compose([x], if_source_generation_match=[stale]),
        lambda: x.rewrite(y, if_generation_match=0),
        lambda: y.rewrite(x, if_source_generation_match=stale),
        lambda: bucket.move_blob(y, "x", if_generation_match=0),
        lambda: bucket.move_blob(x, "z", if_source_generation_match=stale),
    ]

    for attempt in attempts:
        with pytest.raises(exceptions.PreconditionFailed):
            attempt()
    with pytest.raises(exceptions.NotFound):
        bucket.delete_blob("x", generation=stale)
    assert {name: server.get(name) for name in server.names()} == {"x": b"second", "y": b"other"}


def test_compose_makes_a_new_generation_without_md5(server, bucket):
    before = server.put("log", b"one,", metadata={"old": "1"})
    server.put("part", b"two")
    log = bucket.blob("log")
    log.content_type = "text/csv"

    log.compose([bucket.blob("log"), bucket.blob("part")])

    assert log.generation > int(before["generation"])
    assert (log.md5_hash, log.component_count, log.content_type, log.metadata) == (None, 2, "text/csv", None)
    assert log.download_as_bytes() == b"one,two"


def test_rewrite_takes_tokens_and_keeps_metadata(server, bucket):
    server.rules.rewrite_tokens = 2
    server.put("source", b"data", contentType="a/b", metadata={"k": "v"})
    other = server.create_bucket()
    copy = bucket.client.bucket(other).blob("copy")

    token, *_ = copy.rewrite(bucket.blob("source"))
    token, *_ = copy.rewrite(bucket.blob("source"), token)
    assert server.names(bucket=other) == []
    assert copy.rewrite(bucket.blob("source"), token) == (None, 4, 4)
    assert (copy.content_type, copy.metadata, server.get("copy", bucket=other)) == ("a/b", {"k": "v"}, b"data")


def test_move_and_patch(server, bucket):
    server.put("old", b"data", metadata={"a": "1"})

    moved = bucket.move_blob(bucket.blob("old"), "new")
    moved.metadata = {"b": "2"}
    moved.patch()

    assert (server.names(), server.get("new")) == (["new"], b"data")
    assert (moved.metadata, moved.metageneration) == ({"a": "1", "b": "2"}, 2)


def test_batch_parts_fail_alone(server, bucket):
    server.put_many(["a", "b", "c"])
    server.rules.batch_failures["b"] = [503]

    with bucket.client.batch(raise_exception=False):
        for name in ["a", "b", "c", "missing"]:
            bucket.delete_blob(name)

    assert [part.status for part in server.log[0].parts] == [204, 503, 204, 404]
    assert server.names() == ["b"]


def test_batch_of_101_is_refused(server, bucket):
    server.put_many(map(str, range(101)))

    with pytest.raises(exceptions.BadRequest), bucket.client.batch():
        for name in server.names():
            bucket.delete_blob(name)
    assert len(server.names()) == 101


def test_gzip_object_is_decoded_once(server, bucket):
    stored = gzip.compress(b"text" * 1000)
    server.put("z", stored, contentEncoding="gzip")

    assert bucket.blob("z").download_as_bytes() == b"text" * 1000
    assert bucket.blob("z").download_as_bytes(raw_download=True) == server.get("z") == stored


@pytest.mark.parametrize("which", ["server", "bare"])
def test_gcsfs_writes_reads_and_deletes(request, which):
    server = request.getfixturevalue(which)
    data = server.put_random("seed", 3 * QUANTUM + 1, metadata={"k": "v"})
    fs = gcsfs.GCSFileSystem(token="anon", skip_instance_cache=True)

    fs.pipe(server.url("d/small"), b"small")
    with fs.open(server.url("d/large"), "wb", block_size=QUANTUM) as file:
        file.write(data)

    assert server.get("d/small") == b"small"
    assert fs.cat(server.url("d/large")) == server.get("d/large") == data
    assert server.resource("seed")["metadata"] == {"k": "v"}
    fs.rm(server.url("d"), recursive=True)
    assert server.names() == ["seed"]
    assert {"upload", "start", "chunk", "download", "list"} <= set(server.log.kinds)
