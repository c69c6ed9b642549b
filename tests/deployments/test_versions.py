"""Versioning, soft delete and attributes on GCS: what is sent, beside Google's client, and races and caches."""

import io
from datetime import UTC, datetime

import pytest

import tffs
from tests.deployments.witness import sent
from tests.support.faults import Call, LostReply
from tffs import errors
from tffs._base import process

CHUNK = 256 << 10
WHEN = datetime(2030, 1, 31, 12, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _quick():
    tffs.configure(chunk_size=CHUNK, retry_delay=0.001)


@pytest.fixture
def old(server):
    """The first generation of `a`, which a second has replaced."""
    server.rules.versioning = True
    generation = server.put("a", b"old")["generation"]
    server.put("a", b"live")
    return generation


def test_calls_on_a_generation_are_those_of_googles_client(server, witness, old):
    url, blob = server.url("a"), lambda: witness.blob("a", generation=int(old))
    pairs = {
        "list": (lambda: tffs.versions(url), lambda: list(witness.list_blobs(prefix="a", versions=True))),
        "metadata": (lambda: tffs.stat(url, version=old), lambda: blob().reload()),
        "download": (lambda: tffs.read_bytes(url, version=old), lambda: blob().download_as_bytes()),
        "rewrite": (lambda: tffs.copy(url, f"{url}2", version=old), lambda: witness.blob("a2").rewrite(blob())),
    }
    for kind, (ours, theirs) in pairs.items():
        assert sent(server, ours, kind) == sent(server, theirs, kind)
    ours = sent(server, lambda: tffs.remove(url, version=old), "delete")
    assert ours == [("delete", "a", {"generation": old}, {})]
    live = server.resource("a")["generation"]
    assert sent(server, lambda: witness.delete_blob("a", generation=live), "delete")[0][2] == {"generation": live}


@pytest.mark.parametrize("disk", [False, True])
def test_an_old_version_is_cached_beside_the_live_one(server, old, tmp_path, disk):
    def read_both():
        if disk:
            process.reset()
            tffs.configure(disk_cache=tmp_path, immutable=server.url())
        server.log.clear()
        assert [tffs.read_bytes(server.url("a"), version=each) for each in (None, old, None)] == [
            b"live",
            b"old",
            b"live",
        ]
        assert tffs.stat(server.url("a")).size == 4

    read_both()
    assert len(server.log.downloads) == 2
    read_both()
    assert not server.log.downloads and (disk or not list(server.log))


def test_a_version_of_a_deleted_file_does_not_make_it_exist(server, old, tmp_path):
    tffs.configure(disk_cache=tmp_path, immutable=server.url())
    server.delete("a")
    tffs.versions(server.url())
    assert tffs.read_bytes(server.url("a"), version=old) == b"old"
    assert not tffs.exists(server.url("a"))
    with pytest.raises(FileNotFoundError):
        tffs.read_bytes(server.url("a"))


@pytest.mark.parametrize("hierarchical", [False, True])
def test_soft_delete(server, witness, hierarchical):
    server.rules.soft_delete, server.rules.hierarchical = True, hierarchical
    for name in "t/a", "t/d/b", "t/c":
        server.put(name, b"first")
        server.put(name, name, metadata={"k": "v"})
    tffs.rmtree(server.url("t"))
    server.put("t/c", b"live")

    gone, _ = tffs.versions(server.url("t/a"), soft_deleted=True)
    assert gone.soft_deleted and gone.deleted_ns and len(tffs.versions(server.url("t"))) == 1
    with pytest.raises(FileNotFoundError, match="restored first"):
        tffs.read_bytes(gone.path, version=gone.version)
    listing = sent(server, lambda: tffs.restore(server.url("t/"), dry_run=True), "list")[1:]
    assert listing == sent(server, lambda: list(witness.list_blobs(prefix="t/", soft_deleted=True)), "list")
    ours = sorted(sent(server, lambda: tffs.restore(server.url("t")), "restore"))

    assert [server.get(name) for name in server.names()] == [b"t/a", b"live", b"t/d/b"]
    assert tffs.stat(gone.path).metadata == {"k": "v"}
    assert ("restoreToken" in ours[0][2]) == hierarchical
    if not hierarchical:  # Google's client cannot send that token
        server.delete("t/a")
        chosen = {"generation": int(gone.version), "if_generation_match": 0}
        assert ours[:1] == sent(server, lambda: witness.restore_blob("t/a", **chosen), "restore")


def test_restore_takes_the_newest_of_both_kinds(server):
    server.rules.versioning = server.rules.soft_delete = True
    first = server.put("a", b"first")["generation"]
    server.put("a", b"second")
    tffs.remove(server.url("a"))
    tffs.remove(server.url("a"), version=first)
    assert [each.soft_deleted for each in tffs.versions(server.url("a"), soft_deleted=True)] == [False, True]
    tffs.restore(server.url("a"))
    assert server.get("a") == b"second"


@pytest.mark.parametrize("rule", ["versioning", "soft_delete"])
def test_restore_against_a_writer_and_a_lost_reply(server, rule):
    setattr(server.rules, rule, True)
    kind = "rewrite" if rule == "versioning" else "restore"
    server.put("t/a", b"old")
    server.delete("t/a")
    server.faults.add(Call(lambda: server.put("t/a", b"racer")), kind=kind)
    assert tffs.restore(server.url("t")) == [] and server.get("t/a") == b"racer"
    server.faults.add(Call(lambda: server.put("t/a", b"again")), kind=kind)
    with pytest.raises(errors.FileChangedError):
        tffs.restore(server.url("t/a"), overwrite=True)

    server.delete("t/a")
    server.faults.add(LostReply(), kind=kind)
    assert len(tffs.restore(server.url("t/a"))) == 1 and server.get("t/a") == b"again"


def test_a_lost_reply_to_the_delete_of_a_version(server, old):
    server.faults.add(LostReply(), kind="delete")
    tffs.remove(server.url("a"), version=old)
    assert [each.size for each in tffs.versions(server.url("a"))] == [4]


def test_the_emulators_answer_to_a_soft_deleted_listing_is_not_believed(bare):
    bare.put("a", b"a")
    assert [each.deleted_ns for each in tffs.versions(bare.url("a"), soft_deleted=True)] == [None]


@pytest.mark.parametrize("size", [4, 2 * CHUNK])
def test_attributes_of_an_upload_are_those_of_googles_client(server, witness, size):
    given = {"storage_class": "NEARLINE", "cache_control": "no-store", "content_disposition": "inline"}
    given |= {"custom_time": WHEN, "content_encoding": "br", "content_language": "en"}
    blob = witness.blob("a", chunk_size=CHUNK)
    for name, value in given.items():
        setattr(blob, name, value)
    upload = {"size": size if size < CHUNK else None, "predefined_acl": "publicRead"}

    theirs = sent(server, lambda: blob.upload_from_file(io.BytesIO(bytes(size)), **upload), "upload", "start")
    ours = sent(
        server, lambda: tffs.write_bytes(server.url("a"), bytes(size), acl="public-read", **given), "upload", "start"
    )

    assert ours == theirs and len(ours[0][3]) == len(given) and server.resource("a")["acl"] == "publicRead"


def test_acl_of_a_copy_and_an_append_and_where_it_is_refused(server):
    server.put("a", b"a")
    tffs.copy(server.url("a"), server.url("b"), acl="private")
    with tffs.open(server.url("a"), "ab", acl="projectprivate") as file:
        file.write(b"more")
    assert [server.resource(name)["acl"] for name in "ab"] == ["projectPrivate", "private"]
    server.rules.uniform_access = True
    for acl, words in ("private", "uniform bucket-level"), ("everyone", "one of private"):
        with pytest.raises(errors.InvalidArgumentError, match=words):
            tffs.write_bytes(server.url("c"), b"c", acl=acl)


def test_a_patch_and_a_change_of_class_are_those_of_googles_client(server, witness):
    generation = int(server.put("a", b"a", metadata={"drop": "1"})["generation"])
    changes = {"metadata": {"drop": None, "k": "v"}, "cache_control": "private"}
    ours = sent(server, lambda: tffs.set_attributes(server.url("a"), **changes), "patch")
    blob = witness.blob("a")
    blob.metadata, blob.cache_control = changes.values()
    theirs = sent(server, lambda: blob.patch(if_generation_match=generation, if_metageneration_match=2), "patch")
    theirs[0][2]["ifMetagenerationMatch"] = "1"
    assert ours == theirs

    [ours] = sent(server, lambda: tffs.set_attributes(server.url("a"), storage_class="coldline"), "rewrite")
    [theirs] = sent(server, lambda: witness.blob("a").update_storage_class("COLDLINE"), "rewrite")
    assert ours[3]["storageClass"] == theirs[3]["storageClass"] and ours[2]["ifSourceMetagenerationMatch"] == "3"


def test_set_attributes_against_a_racing_writer(server, witness):
    url = server.url("a")
    server.put("a", b"a")

    def race(change):
        server.faults.add(Call(change), kind="patch")

    def label(key):
        return lambda: tffs.filesystem("gs", stat_ttl=0).set_attributes(url, metadata={key: "1"})

    race(label("theirs"))
    seen = tffs.set_attributes(url, metadata={"ours": "1"})
    assert seen.metadata == {"theirs": "1", "ours": "1"}
    race(label("count"))
    with pytest.raises(errors.FileChangedError):
        tffs.set_attributes(url, metadata={"count": "1"}, if_unchanged=seen)
    race(lambda: server.put("a", b"other content"))
    with pytest.raises(errors.FileChangedError):
        tffs.set_attributes(url, metadata={"checked": "yes"})
    assert "metadata" not in server.resource("a")

    server.faults.add(LostReply(), kind="patch")
    assert tffs.set_attributes(url, custom_time=WHEN).custom_time == WHEN
    with pytest.raises(errors.InvalidArgumentError, match="Custom time"):
        tffs.set_attributes(url, custom_time=None)


def test_an_immutable_files_stat_from_the_disk_cache_has_its_attributes(server, tmp_path):
    server.put("a", b"a", cacheControl="private")
    for _ in range(2):
        process.reset()
        tffs.configure(disk_cache=tmp_path, immutable=server.url())
        server.log.clear()
        assert tffs.stat(server.url("a")).attributes == {"cache_control": "private", "storage_class": "STANDARD"}
    assert not list(server.log)
