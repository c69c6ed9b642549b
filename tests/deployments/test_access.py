"""Callers with few permissions, and buckets whose requesters pay."""

import pytest

import tffs
from tffs.errors import PermissionDeniedError

CHUNK = 256 << 10


def every_kind_of_call(fs, server):
    with fs.open(server.url("d/big"), "xb") as file:
        file.write(bytes(2 * CHUNK))
    with fs.open(server.url("d/big"), "ab") as file:
        file.write(b"end")
    fs.makedirs(server.url("d/empty"))
    fs.copy(server.url("d/big"), server.url("d/new"))
    fs.rename(server.url("d/new"), server.url("d/copy"))
    fs.rename(server.url("d"), server.url("e"))
    tffs.flush_caches()
    assert fs.read_bytes(server.url("e/copy")) == bytes(2 * CHUNK) + b"end"
    assert fs.listdir(server.url()) == ["e"]
    assert fs.isdir(server.url()) and fs.exists(f"gs://{server.bucket}") and fs.isdir(server.url("e/empty"))
    assert fs.glob(server.url("**/c*")) == [server.url("e/copy")]
    fs.rmtree(server.url("e"))
    assert fs.listdir(server.url()) == []


@pytest.mark.parametrize("hierarchical", [False, True])
def test_nothing_needs_the_right_to_get_the_bucket(server, hierarchical):
    server.rules.denied, server.rules.hierarchical = {"buckets.get"}, hierarchical

    every_kind_of_call(tffs.filesystem("gs", chunk_size=CHUNK), server)

    assert not server.log.of("bucket")
    assert 403 not in [request.status for request in server.log]


def test_reading_needs_no_right_to_list(server):
    tffs.configure(block_size=4096)
    data = server.put_random("a", 100_000)
    server.rules.denied = {"objects.list", "buckets.get"}

    assert tffs.read_bytes(server.url("a")) == data
    assert tffs.stat(server.url("a")).size == len(data)
    assert not server.log.of("list", "layout")
    with pytest.raises(FileNotFoundError):
        tffs.open(server.url("missing"))
    assert not tffs.isfile(server.url("missing"))


@pytest.mark.parametrize("mode", ["wb", "xb"])
@pytest.mark.parametrize("size", [1, 2 * CHUNK])
def test_new_file_needs_only_the_right_to_create(server, mode, size):
    server.rules.denied = {"objects.get", "objects.list", "objects.delete", "buckets.get"}

    with tffs.filesystem("gs", chunk_size=CHUNK).open(server.url("a/b"), mode) as file:
        file.write(bytes(size))

    assert server.get("a/b") == bytes(size)


@pytest.mark.parametrize(
    ("denied", "call"),
    [
        ("objects.get", lambda url: tffs.exists(f"{url}/a")),
        ("objects.list", lambda url: tffs.exists(f"{url}/missing")),
        ("objects.list", tffs.isdir),
        ("objects.list", lambda url: tffs.glob(f"{url}/*")),
        ("objects.delete", lambda url: tffs.write_bytes(f"{url}/a", b"new")),
        ("objects.delete", tffs.rmtree),
    ],
)
def test_refusal_names_the_permission_and_is_not_retried(server, denied, call):
    server.put("d/a", b"old")
    server.rules.denied = {denied}

    with pytest.raises(PermissionDeniedError, match=f"storage.{denied}"):
        call(server.url("d"))

    assert (server.get("d/a"), tffs.stats()["retries"]) == (b"old", 0)


@pytest.mark.parametrize("hierarchical", [False, True])
def test_user_project_goes_with_every_call(server, hierarchical):
    server.rules.requester_pays, server.rules.hierarchical = True, hierarchical

    every_kind_of_call(tffs.filesystem("gs", chunk_size=CHUNK, user_project="example.com:my project&"), server)

    assert {"start", "upload", "compose", "rewrite", "move", "download", "list", "batch"} <= set(server.log.kinds)
    # A session is billed to the project that started it.
    requests = [each for request in server.log if request.kind != "chunk" for each in (request, *request.parts)]
    assert {request.query.get("userProject") for request in requests} == {"example.com:my project&"}


@pytest.mark.parametrize("call", [tffs.exists, tffs.listdir, tffs.read_bytes, lambda url: tffs.write_bytes(url, b"")])
def test_requester_pays_without_a_project_names_the_setting(server, call):
    server.rules.requester_pays = True

    with pytest.raises(PermissionDeniedError, match="user_project"):
        call(server.url("a"))

    assert len(server.log) == 1
