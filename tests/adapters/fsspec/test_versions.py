"""Generations and attributes in gcsfs's spellings."""

import pickle

import fsspec
import pytest

from tffs import errors

KMS = "projects/p/locations/us/keyRings/r/cryptoKeys/k"


@pytest.fixture
def old(server):
    server.rules.versioning = True
    generation = server.put("d/a", b"old")["generation"]
    server.put("d/a", b"live!")
    server.put("d/e/b", b"b")
    return generation


@pytest.fixture
def aware(server):
    return pickle.loads(pickle.dumps(fsspec.filesystem("tffs+gs", version_aware=True)))


def test_generation_reads_an_old_version(gs, server, old):
    path = f"{server.bucket}/d/a"
    assert gs.cat_file(path, 1, generation=old) == b"ld"
    assert gs.info(path, generation=old)["timeDeleted"] and gs.exists(path, generation=old)
    with gs.open(path, generation=old) as file:
        assert (pickle.loads(pickle.dumps(file)).read(), file.details["size"]) == (b"old", 3)
    for call, options in (gs.cat_file, {"if_generation_match": old}), (gs.rm_file, {"generation": old}):
        with pytest.raises(errors.FileChangedError):
            call(path, **options)
    assert not gs.exists(f"{path}#{old}")


@pytest.mark.parametrize("mark", ["#", "?generation="])
def test_a_path_names_a_generation(aware, server, old, tmp_path, mark):
    live = f"{server.bucket}/d/a"
    path = f"{live}{mark}{old}"
    assert (aware.cat(path), aware.size(path), aware.isfile(path)) == (b"old", 3, True)
    assert aware.modified(path) <= aware.modified(live)
    assert aware.cat([path, live]) == {path: b"old", live: b"live!"}
    assert aware.cat_ranges([path, live], 0, 2) == [b"ol", b"li"]
    aware.get(path, f"{tmp_path}/got")
    aware.copy(path, f"{server.bucket}/copy")
    assert (tmp_path / "got").read_bytes() == server.get("copy") == b"old"
    for call in (
        lambda: aware.pipe(path, b"x"),
        lambda: aware.mv(path, f"{live}2"),
        lambda: aware.cp_file(live, path),
        lambda: aware.sign(path),
    ):
        with pytest.raises(errors.UnimplementedError, match="generation"):
            call()

    aware.rm([path, f"{server.bucket}/copy"])
    assert not aware.exists(path) and (server.names(), server.get("d/a")) == (["d/a", "d/e/b"], b"live!")
    aware.rm(f"{live}{mark}{server.resource('d/a')['generation']}", recursive=True)
    assert (server.names(), aware.find(live, versions=True)) == (["d/e/b"], [])


def test_listings_of_versions_are_gcsfss(aware, server, old):
    top = f"{server.bucket}/d"
    versions = [f"{top}/a#{server.resource('d/a')['generation']}", f"{top}/a#{old}"]
    assert aware.ls(top, versions=True) == [*versions, f"{top}/e"]
    assert [info["size"] for info in aware.ls(f"{top}/a", detail=True, versions=True)] == [5, 3]
    gcsfs = pytest.importorskip("gcsfs.core").GCSFileSystem(
        token="anon", endpoint_url=server.endpoint, version_aware=True, skip_instance_cache=True
    )
    assert sorted(aware.find(top, versions=True)) == gcsfs.find(top, versions=True)


def test_attributes(gs, server):
    a, b = (f"{server.bucket}/{name}" for name in "ab")
    fixed = {"cache_control": "no-store", "custom_time": "2030-01-31T12:00:00Z", "content_language": "en"}
    gs.pipe_file(a, b"a", acl="publicread", kms_key_name=KMS, fixed_key_metadata=fixed, metadata={"k": "v", "l": "w"})
    gs.copy(a, b, storage_class="NEARLINE", acl="private")
    assert [server.resource(name)["acl"] for name in "ab"] == ["publicRead", "private"]
    shown = [
        gs.info(b)[name] for name in ("storageClass", "cacheControl", "customTime", "contentLanguage", "kmsKeyName")
    ]
    assert shown == ["NEARLINE", *fixed.values(), KMS]

    changed = gs.setxattrs(a, content_type="text/x", fixed_key_metadata={"cache_control": None}, k=None, new="1")
    assert changed == {"l": "w", "new": "1"} and gs.getxattr(a, "new") == "1"
    assert gs.info(a)["contentType"] == "text/x" and "cacheControl" not in gs.info(a)
    with pytest.raises(errors.UnimplementedError, match="colour"):
        gs.pipe_file(a, b"new", fixed_key_metadata={"colour": "blue"})
    for call in gs.mv_file, gs.rm_file, gs.cat_file:
        with pytest.raises(errors.UnimplementedError, match="storage_class"):
            call(*[a, b][: 1 + (call == gs.mv_file)], storage_class="ARCHIVE")


def test_a_supplied_key_is_a_storage_option(server):
    key = "0123456789abcdef" * 2
    fs = fsspec.filesystem("tffs+gs", encryption_key=key.encode())
    fs.pipe(f"{server.bucket}/a", b"a")
    assert pickle.loads(pickle.dumps(fs)).cat(f"{server.bucket}/a") == b"a"
    assert "customerEncryption" in server.resource("a") and key not in repr(fs)
