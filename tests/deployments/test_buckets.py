"""Buckets with real folders, zonal buckets, and making a bucket."""

import secrets

import pytest

import tffs
from tests.support.faults import Call, LostReply, Status
from tests.support.oauth import PROJECT
from tffs import _mounts, errors
from tffs.plugin import BucketOptions

CHUNK = 256 << 10


@pytest.fixture
def hns(server):
    tffs.configure(retry_delay=0.001)
    server.rules.hierarchical = True
    server.put_many(["top/a", "top/full/b", "topmost/c"], b"data")
    server.put_folder("top/empty/deeper")
    return server


def test_empty_folders_show_like_any_directory(hns):
    assert tffs.listdir(hns.url("top")) == ["a", "empty", "full"]
    assert tffs.listdir(hns.url("top/empty/deeper")) == []
    assert tffs.isdir(hns.url("top/empty/deeper")) and tffs.stat(hns.url("top/empty/deeper")).is_dir
    assert not tffs.exists(hns.url("top/empty/deep"))
    assert [top for top, _, _ in tffs.walk(hns.url("top/empty"))] == [hns.url("top/empty"), hns.url("top/empty/deeper")]
    assert hns.url("top/empty/deeper") in tffs.glob(hns.url("top/**"))
    assert tffs.glob(hns.url("top/*/d*")) == [hns.url("top/empty/deeper")]
    with pytest.raises(FileExistsError):
        tffs.mkdir(hns.url("top/empty/deeper"))
    with pytest.raises(IsADirectoryError):
        tffs.read_bytes(hns.url("top/empty/deeper"))
    assert len(hns.log.of("layout")) == 1


def test_folder_outlives_its_last_file_until_rmdir(hns):
    tffs.remove(hns.url("top/full/b"))
    assert tffs.listdir(hns.url("top/full")) == []

    tffs.rmdir(hns.url("top/full"))

    assert "top/full/" not in hns.folders()
    assert not tffs.exists(hns.url("top/full"))


def test_rmdir_removes_what_makedirs_made(hns):
    tffs.makedirs(hns.url("new"))
    tffs.rmdir(hns.url("new"))

    assert "new/" not in hns.names() + hns.folders()


def test_rmdir_refuses_a_folder_that_is_not_empty(hns):
    with pytest.raises(errors.NotEmptyError):
        tffs.rmdir(hns.url("top/empty"))
    hns.faults.add(Call(lambda: hns.put("top/empty/deeper/late")), where=lambda request: request.method == "DELETE")
    with pytest.raises(errors.NotEmptyError):
        tffs.rmdir(hns.url("top/empty/deeper"))

    assert "top/empty/deeper/late" in hns.names()


@pytest.mark.parametrize("page_size", [1, 1000])
def test_rmtree_removes_folders_and_markers(hns, page_size):
    hns.rules.page_size = page_size
    tffs.makedirs(hns.url("top/marked"))

    tffs.rmtree(hns.url("top"))

    assert (hns.names(), hns.folders()) == (["topmost/c"], ["topmost/"])


def test_rmtree_of_nothing_but_folders_and_of_the_root(hns):
    tffs.rmtree(hns.url("top/empty"))
    assert hns.folders() == ["top/", "top/full/", "topmost/"]
    tffs.rmtree(hns.url())
    assert (hns.names(), hns.folders()) == ([], [])


def test_rename_takes_empty_folders_along(hns):
    tffs.rename(hns.url("top"), hns.url("new"))

    assert hns.folders() == ["new/", "new/empty/", "new/empty/deeper/", "new/full/", "topmost/"]
    assert [name for name in hns.names() if not name.endswith("/")] == ["new/a", "new/full/b", "topmost/c"]


def test_copytree_takes_empty_folders_along(hns, tmp_path):
    tffs.copytree(hns.url("top"), tmp_path)

    assert (tmp_path / "empty/deeper").is_dir()
    assert (tmp_path / "full/b").read_bytes() == b"data"


@pytest.mark.parametrize("remove", [tffs.rmdir, tffs.rmtree])
@pytest.mark.parametrize("fault", [LostReply, lambda: Status(503)], ids=["lost reply", "503"])
def test_removing_a_folder_survives_faults(hns, remove, fault):
    faults = [
        hns.faults.add(fault(), kind="layout"),
        hns.faults.add(fault(), kind="folder"),
        hns.faults.add(fault(), kind="folder", where=lambda request: request.method == "DELETE"),
    ]

    remove(hns.url("top/empty/deeper"))

    assert "top/empty/deeper/" not in hns.folders()
    assert all(fault.fired for fault in faults)


def test_failed_call_does_not_mark_the_bucket_as_flat(hns):
    tffs.configure(workers=1)
    hns.rules.denied = {"objects.list"}
    with pytest.raises(PermissionError):
        tffs.rmtree(hns.url("top"))
    hns.rules.denied = set()

    tffs.rmtree(hns.url("top"))

    assert hns.folders() == ["topmost/"]


def test_folder_that_may_not_be_deleted_is_reported(hns):
    hns.rules.denied = {"folders.delete"}

    with pytest.raises(PermissionError, match=r"folders\.delete"):
        tffs.rmtree(hns.url("top"))


def append(url):
    with tffs.open(url, "ab") as file:
        file.write(b"more")


@pytest.mark.parametrize(
    "write",
    [
        lambda url: tffs.write_bytes(url, b"new"),
        lambda url: tffs.write_bytes(url, bytes(2 * CHUNK)),
        lambda url: tffs.copy(url, f"{url}-copy"),
        lambda url: tffs.makedirs(f"{url}-directory"),
        append,
    ],
    ids=["small", "large", "copy", "makedirs", "append"],
)
def test_zonal_bucket_reads_and_sends_writers_to_gcsfs(server, write):
    tffs.configure(chunk_size=CHUNK)
    server.put("a", b"old")
    server.rules.zonal = True

    with pytest.raises(errors.UnimplementedError, match="gcsfs://"):
        write(server.url("a"))

    assert (server.names(), tffs.read_bytes(server.url("a")), tffs.stats()["retries"]) == (["a"], b"old", 0)


def test_a_name_does_not_make_a_bucket_zonal(server):
    server.faults.add(Status(400, message="Invalid content type for rapid-growth.csv"))

    with pytest.raises(errors.InvalidArgumentError):
        tffs.write_bytes(server.url("rapid-growth.csv"), b"")


def make_bucket(name, **options):
    _mounts.default("gs").store._driver.make_bucket(name, BucketOptions(**options))


def test_new_bucket_takes_files_and_cannot_be_made_twice(bare):
    name = f"made-{secrets.token_hex(6)}"

    make_bucket(name, location="EU")

    assert bare.log[0].json == {"name": name, "location": "EU"}
    assert tffs.listdir(f"gs://{name}") == []
    tffs.write_bytes(f"gs://{name}/a", b"data")
    with pytest.raises(errors.AlreadyExistsError):
        make_bucket(name)
    assert bare.get("a", bucket=name) == b"data"


def test_new_buckets_project_is_the_argument_the_variable_or_the_keys(cloud, key, monkeypatch):
    make_bucket(f"made-{secrets.token_hex(6)}")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "variable")
    make_bucket(f"made-{secrets.token_hex(6)}")
    make_bucket(f"made-{secrets.token_hex(6)}", project="argument")

    assert [request.query["project"] for request in cloud.log] == [PROJECT, "variable", "argument"]


def test_new_bucket_needs_a_project_and_the_permission(cloud, oauth):
    tffs.configure("gs", credentials=oauth.authorized_user_file())
    cloud.rules.denied = {"buckets.create"}

    with pytest.raises(errors.InvalidArgumentError, match="GOOGLE_CLOUD_PROJECT"):
        make_bucket("new-bucket")
    with pytest.raises(errors.PermissionDeniedError, match=r"buckets\.create"):
        make_bucket("new-bucket", project="mine")
