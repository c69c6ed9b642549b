"""Objects under a KMS key: a listing has no checksum for them, and a new object does not inherit the key."""

import io

import pytest
from google.api_core import exceptions

import tffs
from tests.support.faults import Flip
from tffs import errors

KEY = "projects/p/locations/us/keyRings/r/cryptoKeys/k"
STORED = f"{KEY}/cryptoKeyVersions/1"
CHUNK = 256 << 10


@pytest.fixture(autouse=True)
def _keys(server):
    tffs.configure(chunk_size=CHUNK, retry_delay=0.001)
    server.rules.default_kms_key = f"{KEY}-of-the-bucket"


def put(server, name, data):
    server.put(name, data, kmsKeyName=STORED)


def append(url, data):
    with tffs.open(url, "ab") as file:
        file.write(data)


def keys_sent(server):
    sent = server.log.of("upload", "start", "compose", "rewrite")
    server.log.clear()
    return [(each.kind, {name: value for name, value in each.query.items() if "msKey" in name}) for each in sent]


def test_stat_after_a_listing_has_the_checksum(server, witness):
    put(server, "tree/a", b"0123456789")

    [listed] = tffs.scandir(server.url("tree"))

    assert (listed.crc32c, listed.abridged) == (None, True)
    assert tffs.stat(server.url("tree/a")).crc32c == 0x280C069E
    assert [blob.crc32c for blob in witness.list_blobs()] == [None]
    assert witness.get_blob("tree/a").crc32c == "KAwGng=="


@pytest.mark.parametrize("size", [4, 2 * CHUNK])
def test_append_keeps_the_key_as_googles_client_names_it(server, witness, size):
    put(server, "a", b"old")

    append(server.url("a"), bytes(size))

    assert (server.get("a"), server.resource("a")["kmsKeyName"]) == (b"old" + bytes(size), STORED)
    ours = keys_sent(server)
    part = witness.blob("part", kms_key_name=KEY, chunk_size=CHUNK)
    part.upload_from_file(io.BytesIO(bytes(size)), size=size if size < CHUNK else None)
    assert ours == [*keys_sent(server), ("compose", {"kmsKeyName": KEY})]


def test_copy_keeps_the_key_within_the_bucket_only(server, witness):
    put(server, "tree/a", b"data")
    other = server.create_bucket()

    tffs.copy(server.url("tree/a"), server.url("b"))
    ours = keys_sent(server)
    witness.blob("theirs", kms_key_name=KEY).rewrite(witness.blob("tree/a"))
    assert ours == keys_sent(server)
    tffs.copytree(server.url("tree"), server.url("copy"))
    tffs.copy(server.url("b"), f"gs://{other}/b")

    assert [server.resource(name)["kmsKeyName"] for name in ("b", "copy/a")] == [STORED] * 2
    assert "of-the-bucket" in server.resource("b", bucket=other)["kmsKeyName"]


@pytest.mark.parametrize("move", [True, False])
def test_rename_keeps_the_key(server, move):
    server.rules.move = move
    put(server, "tree/a", b"data")
    tffs.rename(server.url("tree"), server.url("new"))
    assert server.resource("new/a")["kmsKeyName"] == STORED


@pytest.mark.parametrize(
    "write",
    [
        lambda url: tffs.write_bytes(url, b"new"),
        lambda url: tffs.write_bytes(url, bytes(2 * CHUNK)),
        lambda url: tffs.open(f"{url}-new", "xb").close(),
        lambda url: tffs.copy(url, f"{url}-copy", overwrite=False),
        lambda url: append(url, b"more"),
    ],
    ids=["small", "large", "exclusive", "copy", "append"],
)
def test_an_organizations_policy_fails_at_once_in_the_servers_words(server, witness, write):
    server.put("a", b"old")
    server.rules.default_kms_key, server.rules.require_kms_key = None, True

    with pytest.raises(errors.FailedPreconditionError, match="restrictNonCmekServices") as raised:
        write(server.url("a"))

    assert type(raised.value) is errors.FailedPreconditionError
    assert [record.status for record in server.log if record.kind != "cancel"].count(412) == 1
    assert (server.names(), server.get("a")) == (["a"], b"old")
    with pytest.raises(exceptions.PreconditionFailed, match="restrictNonCmekServices"):
        witness.blob("a").upload_from_string(b"new")


@pytest.mark.parametrize("sides", ["gs to gs", "gs to disk", "disk to gs"])
def test_sync_sees_an_older_change_of_the_same_size(server, tmp_path, sides):
    for side, changed in ("source", b"one"), ("target", b"two"):
        for name, data in ("changed", changed), ("same", b"same"):
            put(server, f"{side}/{name}", data)
            (tmp_path / side).mkdir(exist_ok=True)
            (tmp_path / side / name).write_bytes(data)
    source = server.url("source") if sides.startswith("gs") else f"{tmp_path}/source"
    target = server.url("target") if sides.endswith("gs") else f"{tmp_path}/target"

    assert tffs.sync(source, target).copied == ("changed",)

    assert "same" not in {request.name.partition("/")[2] for request in server.log.downloads}
    assert tffs.read_bytes(f"{target}/changed") == b"one"


@pytest.mark.parametrize("call", [tffs.copytree, tffs.sync, tffs.rename])
def test_a_tree_is_checked_on_its_way_out(server, tmp_path, call):
    put(server, "tree/a", b"0123456789")
    server.faults.add(Flip(), kind="download")
    with pytest.raises(errors.DataLossError):
        call(server.url("tree"), tmp_path)
    assert (server.names(), list(tmp_path.iterdir())) == (["tree/a"], [])
