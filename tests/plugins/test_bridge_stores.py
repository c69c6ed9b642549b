"""The bridge on real filesystems: fsspec's memory and local ones, s3fs against moto, and gcsfs against the emulator."""

import gc
import gzip
import multiprocessing
import os
import random
import tempfile
import zipfile

import fsspec
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_storage_options

import tffs
from tests.support.faults import Call, Flip, Status
from tffs import errors

CHUNK = 256 << 10
DATA = random.Random(0).randbytes(5 * CHUNK + 1)


@pytest.fixture(params=["memory", "local", "s3", "gcsfs"])
def root(request):
    return request.getfixturevalue(request.param) + "/root"


@pytest.fixture
def other(root, request):
    """Another client of the same store, as a function that writes a file."""
    scheme, _, path = root.partition("://")
    if scheme == "gcsfs":
        return lambda name, data: request.getfixturevalue("server").put(f"root/{name}", data)
    fs = fsspec.filesystem(scheme, **(request.getfixturevalue("moto") if scheme == "s3" else {}))
    return lambda name, data: fs.pipe_file(f"{path}/{name}", data)


def test_tree_is_written_read_moved_and_removed(root):
    tffs.configure(chunk_size=CHUNK)
    tffs.write_bytes(f"{root}/a/large", DATA)
    tffs.makedirs(f"{root}/a/empty")
    tffs.rename(f"{root}/a", f"{root}/b")

    assert tffs.glob(f"{root}/*/*") == [f"{root}/b/empty", f"{root}/b/large"]
    assert tffs.listdir(f"{root}/b/empty") == []
    assert tffs.read_bytes(f"{root}/b/large") == DATA
    requests = tffs.stats()["requests"]
    assert tffs.read_ranges(f"{root}/b/large", [(5, 9)]) == [DATA[5:9]]
    assert tffs.stats()["requests"] == requests
    tffs.rmtree(root)
    assert not tffs.exists(root)


def test_names_stay_literal(root):
    names = ["*", "[ab]", "a", "a#1", "a?generation=1", "b", "?", "%61"]
    for name in names:
        tffs.write_text(f"{root}/{name}", name)
    tffs.flush_caches()
    assert [tffs.read_text(f"{root}/{name}") for name in names] == names
    for name in "*", "[ab]", "?":
        tffs.remove(f"{root}/{name}")
    assert tffs.listdir(root) == ["%61", "a", "a#1", "a?generation=1", "b"]


def test_abort_publishes_nothing_and_leaves_no_spool(root, tmp_path_factory, monkeypatch):
    spools = tmp_path_factory.mktemp("spools")
    monkeypatch.setattr(tempfile, "tempdir", str(spools))
    tffs.configure(chunk_size=CHUNK)
    tffs.write_bytes(f"{root}/old", b"old")
    for name in "old", "new":
        with pytest.raises(KeyError), tffs.open(f"{root}/{name}", "wb") as file:
            file.write(DATA)
            raise KeyError
    gc.collect(1)
    tffs.flush_caches()

    assert tffs.listdir(root) == ["old"]
    assert tffs.read_bytes(f"{root}/old") == b"old"
    assert list(spools.glob("tffs-*")) == []


def test_other_clients_changes_are_seen(root, other):
    tffs.configure(stat_ttl=0)
    tffs.write_bytes(f"{root}/a", b"old")
    assert (tffs.listdir(root), tffs.read_bytes(f"{root}/a"), tffs.exists(f"{root}/b")) == (["a"], b"old", False)
    other("a", b"new")
    other("b", b"")
    assert (tffs.listdir(root), tffs.read_bytes(f"{root}/a"), tffs.exists(f"{root}/b")) == (["a", "b"], b"new", True)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_reads(root):
    tffs.write_bytes(f"{root}/a", b"parent's")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(tffs.read_bytes, [f"{root}/a"]).get(60) == b"parent's"
    assert tffs.listdir(root) == ["a"]


@pytest.mark.parametrize("store", ["s3", "gcsfs"])
def test_bucket_enforces_mode_x_at_the_commit(store, request):
    url = request.getfixturevalue(store) + "/lock"
    loser = tffs.open(url, "xb")
    with tffs.open(url, "xb") as winner:
        winner.write(b"first")
    with pytest.raises(errors.AlreadyExistsError):
        loser.close()
    assert tffs.read_bytes(url) == b"first"


@pytest.mark.parametrize("options", [{"mode": "xb"}, {"mode": "ab"}, {"mode": "wb", "if_version": "1"}], ids=str)
def test_precondition_that_cannot_be_enforced_is_refused(memory, options):
    with pytest.raises(errors.UnimplementedError, match="cannot"):
        tffs.open(f"{memory}/file", **options)


def test_name_that_would_reach_another_file_is_refused(s3, memory):
    tffs.write_bytes(f"{s3}/a", b"kept")
    for url in f"{s3}/a?versionId=1", f"{memory}/a//b", f"{memory}/a/../b":
        with pytest.raises(errors.InvalidArgumentError):
            tffs.write_bytes(url, b"other")
    with pytest.raises(errors.InvalidArgumentError):
        tffs.remove(f"{s3}/a?versionId=1")
    assert tffs.read_bytes(f"{s3}/a") == b"kept"


def test_moving_a_file_onto_another_spelling_of_itself_keeps_it(memory):
    tffs.write_bytes(f"{memory}/a", b"kept")
    tffs.rename(f"{memory}/a", f"{memory}/a".replace("://", ":///"))
    assert tffs.read_bytes(f"{memory}/a") == b"kept"


@pytest.mark.parametrize(("store", "twin"), [("local", "file"), ("gcsfs", "gs"), ("s3", "s3a")])
def test_moving_a_file_onto_itself_through_another_scheme_keeps_it(store, twin, request):
    url = request.getfixturevalue(store) + "/a"
    if store == "s3":
        tffs.configure(twin, **request.getfixturevalue("moto"))
    tffs.write_bytes(url, b"kept")
    with pytest.raises(errors.FailedPreconditionError):
        tffs.rename(url, url.replace(store, twin, 1))
    assert tffs.read_bytes(url) == b"kept"


def test_moving_onto_itself_within_one_tick_of_the_clock_keeps_the_file(local, tmp_path, monkeypatch):
    info = LocalFileSystem.info
    monkeypatch.setattr(LocalFileSystem, "info", lambda *args: {**info(*args), "mtime": 1000.5})
    tffs.write_bytes(f"{local}/a", b"kept")
    with pytest.raises(errors.FileChangedError):
        tffs.rename(f"{local}/a", tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == b"kept"


def test_archive_with_no_times_or_etags_is_read_and_copied(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("d/large", DATA)
    fs = tffs.filesystem("zip", fo=str(tmp_path / "all.zip"))
    assert fs.glob("zip://*/*") == ["zip://d/large"]
    assert fs.read_bytes("zip://d/large") == DATA
    fs.copy("zip://d/large", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == DATA


def test_rmtree_follows_no_link(local, tmp_path):
    tffs.write_bytes(f"{local}/outside/kept", b"kept")
    tffs.makedirs(f"{local}/tree")
    (tmp_path / "tree/link").symlink_to(tmp_path / "outside")
    tffs.rmtree(f"{local}/tree")
    assert tffs.listdir(local) == ["outside"]

    (tmp_path / "link").symlink_to(tmp_path / "outside")
    with pytest.raises(errors.NotDirectoryError):
        tffs.rmtree(f"{local}/link")
    assert (tmp_path / "outside/kept").exists()


def test_file_replaced_between_stat_and_download_is_read_again(gcsfs, server):
    tffs.configure(retry_delay=0.001)
    server.put("a", b"old, and longer")
    server.faults.add(Call(lambda: server.put("a", b"new")), kind="download")
    assert tffs.read_bytes(f"{gcsfs}/a") == b"new"


def test_gcsfs_reads_are_checked(gcsfs, server):
    server.put("a", b"some bytes")
    server.faults.add(Flip, kind="download")
    with pytest.raises(errors.DataLossError):
        tffs.read_bytes(f"{gcsfs}/a")


def test_gcsfs_refusal_is_not_missing(gcsfs, server):
    server.faults.add(Status(403), times=None)
    for call in tffs.exists, tffs.isdir, tffs.listdir:
        with pytest.raises(errors.PermissionDeniedError):
            call(f"{gcsfs}/a")


def test_gcsfs_sends_gzip_to_gs(gcsfs, server):
    server.put("a", gzip.compress(b"plain"), contentEncoding="gzip")
    with pytest.raises(errors.UnimplementedError, match="gs://"):
        tffs.read_bytes(f"{gcsfs}/a")


def test_zonal_bucket_that_refuses_a_write_names_the_route(server):
    server.rules.zonal = True
    with pytest.raises(errors.UnimplementedError, match="gcsfs://"):
        tffs.write_bytes(server.url("a"), b"x")


ATTRIBUTES = {"content_type": "text/csv", "metadata": {"owner": "me"}}


def attributes(url):
    stat = tffs.stat(url)
    return {"content_type": stat.content_type, "metadata": stat.metadata}


@pytest.mark.parametrize("store", ["s3", "gcsfs"])
@pytest.mark.parametrize("size", [5, CHUNK + 5])
def test_attributes_survive_every_kind_of_copy_and_move(store, size, request):
    root = request.getfixturevalue(store)
    tffs.configure(chunk_size=CHUNK)
    tffs.write_bytes(f"{root}/a/f", DATA[:size], **ATTRIBUTES)
    tffs.rename(f"{root}/a/f", f"{root}/a/g")
    tffs.rename(f"{root}/a", f"{root}/b")
    tffs.sync(f"{root}/b", "ram://attributes")
    tffs.copytree("ram://attributes", f"{root}/c")
    tffs.rmtree("ram://attributes")
    tffs.flush_caches()
    tffs.listdir(f"{root}/c")
    assert attributes(f"{root}/b/g") == attributes(f"{root}/c/g") == ATTRIBUTES


def test_s3_keeps_its_other_headers_in_a_move_and_gives_the_stored_bytes(s3, moto, server):
    fs, stored = fsspec.filesystem("s3", **moto), gzip.compress(b"plain")
    headers = {"CacheControl": "no-store", "ContentEncoding": "gzip", "StorageClass": "STANDARD_IA"}
    fs.pipe_file(f"{s3}/a/f", stored, **headers)
    tffs.rename(f"{s3}/a", f"{s3}/b")
    assert headers.items() <= fs.call_s3("head_object", Bucket=s3[5:], Key="b/f").items()
    tffs.copy(f"{s3}/b/f", server.url("f"))
    tffs.copy(server.url("f"), f"{s3}/back")
    assert [tffs.read_bytes(url) for url in (f"{s3}/b/f", server.url("f"), f"{s3}/back")] == [
        stored,
        b"plain",
        b"plain",
    ]
    assert tffs.stat(f"{s3}/back").content_encoding is None


@pytest.mark.parametrize("metadata", [{"k": "é"}, {"k": "a\r\nb: c"}, {"a b": "c"}], ids=repr)
def test_s3_refuses_metadata_that_a_header_cannot_hold(s3, metadata):
    with pytest.raises(errors.InvalidArgumentError, match="ASCII"):
        tffs.write_bytes(f"{s3}/a", b"data", metadata=metadata)
    assert not tffs.exists(f"{s3}/a")


@pytest.fixture
def hosts(tmp_path):
    """A filesystem that reads its URLs as sftp's does, with a directory for each login, host and port."""

    class Hosts(DirFileSystem):
        protocol = "hosts"

        def __init__(self, host, port=22, username="me", **options):
            (home := tmp_path / f"{username}-{host}-{port}").mkdir(exist_ok=True)
            super().__init__(str(home), LocalFileSystem())

        @classmethod
        def _strip_protocol(cls, path):
            return infer_storage_options(path)["path"]

        @staticmethod
        def _get_kwargs_from_urls(path):
            return {
                name: value for name, value in infer_storage_options(path).items() if name not in ("path", "protocol")
            }

    fsspec.register_implementation("hosts", Hosts, clobber=True)


@pytest.mark.parametrize("there", ["host:2", "you@host:1", "other:1"])
def test_urls_that_differ_in_port_or_login_are_two_places(hosts, there):
    tffs.write_bytes("hosts://host:1/d/x", b"data")
    tffs.copy("hosts://host:1/d/x", f"hosts://{there}/d/x")
    assert tffs.read_bytes(f"hosts://{there}/d/x") == b"data"
    tffs.write_bytes("hosts://host:1/d/x", b"newer")
    tffs.sync("hosts://host:1/d", f"hosts://{there}/d")
    tffs.write_bytes("hosts://host:1/d/y", b"more")
    assert tffs.read_bytes(f"hosts://{there}/d/x") == b"newer"
    tffs.rename("hosts://host:1/d", f"hosts://{there}/d")
    assert (tffs.listdir(f"hosts://{there}/d"), tffs.exists("hosts://host:1/d")) == (["x", "y"], False)


def test_a_name_that_the_filesystem_would_cut_is_refused(hosts):
    tffs.write_bytes("hosts://host/x", b"kept")
    for call in tffs.read_bytes, tffs.remove, lambda url: tffs.write_bytes(url, b"other"):
        with pytest.raises(errors.InvalidArgumentError, match="cuts a name"):
            call("hosts://host/x?1")
    assert tffs.read_bytes("hosts://host/x") == b"kept"


def test_a_move_to_what_is_no_plain_file_is_refused(local, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "f").write_bytes(b"only")
    with pytest.raises(errors.FailedPreconditionError, match="pipe"):
        tffs.rename(tmp_path / "f", f"{local}/pipe")
    assert (tmp_path / "f").read_bytes() == b"only"
