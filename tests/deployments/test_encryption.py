"""A KMS key that the caller names, and customer-supplied keys."""

import base64
import io
import logging
import pickle
import traceback

import pytest

import tffs
from tests.deployments.witness import sent
from tests.support.faults import Flip, Status
from tffs import errors
from tffs_gcs._encryption import _is_loopback

KMS = "projects/p/locations/us/keyRings/r/cryptoKeys/k"
KEY, OTHER = b"0123456789abcdef0123456789ABCDEF", bytes(range(32))
TEXT = base64.b64encode(KEY).decode()
CHUNK = 256 << 10


@pytest.fixture(autouse=True)
def _quick(server):
    tffs.configure(chunk_size=CHUNK, retry_delay=0.001)


def append(fs, url, data, **options):
    with fs.open(url, "ab", **options) as file:
        file.write(data)


@pytest.mark.parametrize("composite", [False, True])
@pytest.mark.parametrize("how", ["call", "setting"])
def test_every_new_object_gets_the_kms_key(server, witness, how, composite):
    server.put("plain/a", b"a")
    server.rules.require_kms_key = True  # so that a temporary part without it fails
    named = {"kms_key": f"{KMS}/cryptoKeyVersions/7"}
    fs = tffs.filesystem("gs", composite_uploads=composite, **(named if how == "setting" else {}))
    options = named if how == "call" else {}

    ours = sent(server, lambda: fs.write_bytes(server.url("small"), b"s", **options), "upload")
    assert ours == sent(server, lambda: witness.blob("small", kms_key_name=KMS).upload_from_string(b"s"), "upload")
    fs.write_bytes(server.url("large"), bytes(2 * CHUNK + 1), **options)
    fs.sync(server.url("plain"), server.url("synced"), **options)
    append(fs, server.url("plain/a"), b"more", **options)

    assert [fs.stat(server.url(name)).kms_key for name in server.names()] == [KMS] * 4
    assert fs.set_attributes(server.url("small"), kms_key=f"{KMS}2").kms_key == f"{KMS}2"


@pytest.mark.parametrize("size", [4, 2 * CHUNK + 1])
def test_a_supplied_key_goes_where_googles_client_sends_it(server, witness, transport, size):
    fs, url, data = tffs.filesystem("gs", encryption_key=TEXT), server.url("a"), bytes(size)
    rotating = tffs.filesystem("gs", encryption_key=OTHER, decryption_keys=[KEY])

    def blob(name="a", key=KEY):
        return witness.blob(name, encryption_key=key, chunk_size=CHUNK if size > CHUNK else None)

    def keys(call, *kinds):
        found = {
            (kind, *sorted(each for each in query.items() if "-" in each[0]))
            for kind, _, query, _ in sent(server, call, *kinds)
        }
        assert all(len(each) > 3 for each in found)
        return found

    uploads = "upload", "start", "chunk"
    theirs = keys(lambda: blob().upload_from_file(io.BytesIO(data), size=size if size < CHUNK else None), *uploads)
    assert keys(lambda: fs.write_bytes(url, data), *uploads) == theirs
    assert keys(lambda: fs.read_bytes(url), "download") == keys(blob().download_as_bytes, "download")
    theirs = keys(lambda: blob("b", OTHER).rewrite(blob()), "rewrite")
    assert keys(lambda: rotating.copy(url, server.url("b")), "rewrite") == theirs
    # Google's client sends no key with a compose, so the headers of its download stand in.
    [ours], [theirs] = keys(lambda: append(fs, url, b"+"), "compose"), keys(blob().download_as_bytes, "download")
    assert ours[1:] == theirs[1:]
    assert (blob().download_as_bytes(), blob("b", OTHER).download_as_bytes()) == (data + b"+", data)


def test_a_filesystem_reads_what_any_of_its_keys_wrote(server, tmp_path):
    for name, key in ("new", KEY), ("old", OTHER), ("plain", None):
        tffs.filesystem("gs", encryption_key=key, composite_uploads=True).write_bytes(
            server.url(f"t/{name}"), name.encode() * CHUNK
        )
    fs = tffs.filesystem("gs", encryption_key=KEY, decryption_keys=[OTHER])

    fs.sync(server.url("t"), tmp_path)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {
        name: name.encode() * CHUNK for name in ("new", "old", "plain")
    }
    assert fs.sync(tmp_path, server.url("t")).copied == ()
    before = server.resource("t/old")["customerEncryption"]
    append(fs, server.url("t/old"), b"+")
    assert server.resource("t/old")["customerEncryption"] == before
    with pytest.raises(errors.FailedPreconditionError, match="cannot add or remove"):
        append(fs, server.url("t/plain"), b"secret")
    assert server.names() == ["t/new", "t/old", "t/plain"]


def test_what_was_read_with_a_key_is_checked(server):
    fs = tffs.filesystem("gs", decryption_keys=TEXT)
    tffs.filesystem("gs", encryption_key=KEY).write_bytes(server.url("t/a"), bytes(5 * CHUNK))
    fs.listdir(server.url("t"))
    assert fs.stat(server.url("t/a")).crc32c is not None
    server.faults.add(Flip(), kind="download")
    with pytest.raises(errors.DataLossError):
        fs.read_bytes(server.url("t/a"))


@pytest.mark.parametrize("key", [None, OTHER])
def test_without_the_key_no_cache_gives_the_bytes(server, tmp_path, key):
    tffs.configure(disk_cache=tmp_path, immutable=server.url())
    fs, other, url = (
        tffs.filesystem("gs", encryption_key=KEY),
        tffs.filesystem("gs", encryption_key=key),
        server.url("a"),
    )
    fs.write_bytes(url, b"confidential")
    assert fs.read_bytes(url) == b"confidential"
    with fs.local_path(url) as local:
        assert local.read_bytes() == b"confidential" and tmp_path not in local.parents

    for call in other.read_bytes, lambda url: other.copy(url, f"{url}2"), lambda url: append(other, url, b"+"):
        with pytest.raises(PermissionError, match="encryption_key or decryption_keys"):
            call(url)

    assert other.stat(url).size == 12
    stored = b"".join(each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
    assert not any(secret in stored for secret in (b"confidential", KEY, TEXT.encode()))
    other.remove(url)


@pytest.mark.parametrize("rule", ["versioning", "soft_delete"])
def test_a_restored_file_keeps_its_key(server, rule):
    setattr(server.rules, rule, True)
    fs = tffs.filesystem("gs", encryption_key=KEY)
    fs.write_bytes(server.url("a"), b"a")
    before = server.resource("a")["customerEncryption"]
    fs.remove(server.url("a"))
    tffs.filesystem("gs", decryption_keys=[KEY]).restore(server.url("a"))
    assert (server.resource("a")["customerEncryption"], fs.read_bytes(server.url("a"))) == (before, b"a")


@pytest.mark.parametrize("other_bucket", [False, True])
def test_a_move_by_a_copy_does_not_decrypt(server, other_bucket):
    server.rules.move = False
    bucket = server.create_bucket() if other_bucket else server.bucket
    tffs.filesystem("gs", encryption_key=KEY).write_bytes(server.url("a"), b"a")
    before = server.resource("a")["customerEncryption"]
    tffs.filesystem("gs", decryption_keys=[KEY]).rename(server.url("a"), f"gs://{bucket}/b")
    assert server.resource("b", bucket=bucket)["customerEncryption"] == before


def test_the_key_is_shown_nowhere(server, caplog):
    caplog.set_level(logging.DEBUG)
    fs, url = tffs.filesystem("gs", encryption_key=TEXT), server.url("a")
    fs.write_bytes(url, b"a")
    copy = pickle.loads(pickle.dumps(fs))
    with copy.open(url, "rb") as file:
        shown = [fs, copy, file, file.read(), fs.stat(url), pickle.dumps(fs.stat(url))]
    server.faults.add(Status(400, message=f"Bad header x-goog-encryption-key: {TEXT}"), kind="upload")
    for call in (
        lambda: fs.write_bytes(url, b"b"),
        lambda: fs.write_bytes(url, b"b", kms_key=KMS),
        lambda: tffs.write_bytes(url, b"b", kms_key=TEXT),
        lambda: tffs.write_bytes(url, b"b", kms_key=KEY),
        lambda: tffs.filesystem("gs", encryption_key=TEXT + "AAAA"),
        lambda: tffs.filesystem("gs", encryption_key=KEY + b"!"),
        lambda: tffs.filesystem("gs", decryption_keys={"k": TEXT}),
        lambda: tffs.filesystem("gs", kms_key=TEXT),
        lambda: tffs.filesystem("ram", encryption_key=TEXT),
    ):
        with pytest.raises(errors.InvalidArgumentError) as raised:
            call()
        shown.append(traceback.format_exception(raised.value))
    assert TEXT[:20] not in repr(shown) + caplog.text and KEY.decode() not in repr(shown) + caplog.text


def test_a_key_is_refused_where_plain_http_would_leave_the_machine(server, forward_proxy, monkeypatch):
    assert [_is_loopback(name) for name in ("127.0.0.1", "::1", "127.0.0.1.x", "localhost.x")] == [1, 1, 0, 0]
    for name in "NO_PROXY", "no_proxy":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", forward_proxy.endpoint)
    with pytest.raises(errors.InvalidArgumentError, match="plain HTTP"):
        tffs.filesystem("gs", encryption_key=KEY)
