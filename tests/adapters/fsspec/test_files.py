"""Open files: when a write is published, and what travels in a pickle."""

import gzip
import pickle

import fsspec
import pytest

import tffs

OPENERS = {
    "fs.open": lambda fs, path, mode, **options: fs.open(path, mode, **options),
    "fsspec.open": lambda fs, path, mode, **options: fsspec.open(fs.unstrip_protocol(path), mode, **options),
}
WAYS = pytest.mark.parametrize(
    ("opener", "mode", "compression"),
    [(opener, mode, codec) for opener in OPENERS for mode in "bt" for codec in (None, "gzip", "bz2", "zip")],
)


@pytest.fixture
def ram():
    return fsspec.filesystem("tffs+ram")


@pytest.fixture
def path(tmp_path):
    return f"files{tmp_path}/a"


@WAYS
def test_round_trip(ram, path, opener, mode, compression):
    data = b"new\n" if mode == "b" else "néw\n"
    with OPENERS[opener](ram, path, f"w{mode}", compression=compression) as file:
        file.write(data)
        assert not ram.exists(path)
    with OPENERS[opener](ram, path, f"r{mode}", compression=compression) as file:
        assert file.read() == data


@WAYS
def test_a_failed_block_leaves_the_old_file(ram, path, opener, mode, compression):
    ram.pipe(path, b"old")
    with pytest.raises(KeyError), OPENERS[opener](ram, path, f"w{mode}", compression=compression) as file:
        file.write(b"half" if mode == "b" else "half")
        raise KeyError
    del file
    assert ram.cat(path) == b"old"


def test_a_handler_can_still_publish(ram, path):
    log = ram.open(f"{path}.log", "w")
    try:
        raise KeyError
    except KeyError:
        log.write("it failed")
        log.close()
        with fsspec.open(f"tffs+ram://{path}.report", "w") as report:
            report.write("why")
    assert ram.cat(f"{path}.*") == {f"{path}.log": b"it failed", f"{path}.report": b"why"}


def test_a_transaction_publishes_at_its_end_or_never(place, tmp_path):
    fs, top = place
    (tmp_path / "c").write_bytes(b"c")

    def write():
        with fsspec.open(fs.unstrip_protocol(f"{top}/a"), "w") as file:
            file.write("a")
        fs.pipe(f"{top}/b", b"b")
        fs.put(tmp_path / "c", f"{top}/c")
        assert fs.find(top) == []

    with pytest.raises(KeyError), fs.transaction:
        write()
        raise KeyError
    assert fs.find(top) == []
    with fs.transaction:
        write()
    assert list(fs.cat(f"{top}/*").values()) == [b"a", b"b", b"c"]


def test_without_autocommit_the_caller_decides(place):
    fs, top = place
    kept, dropped = (fs.open(f"{top}/{name}", "wb", autocommit=False) for name in ("kept", "dropped"))
    with pytest.raises(OSError, match="close it first"):
        kept.commit()
    for file in (kept, dropped):
        with file:
            file.write(b"x")
    assert fs.find(top) == []
    kept.commit()
    dropped.discard()
    assert fs.find(top) == [f"{top}/kept"]


def test_a_pickled_reader_goes_on_in_the_same_version(gs, server):
    data = server.put_random("a", 100)
    with gs.open(f"{server.bucket}/a", block_size=5, cache_type="none") as file:
        file.read(10)
        assert file.size == file.details["size"] == 100
        pickled = pickle.dumps(file)
        assert file.read() == data[10:]
    assert pickle.loads(pickled).read() == data[10:]
    gs.pipe(f"{server.bucket}/a", b"other")
    with pytest.raises(tffs.errors.FileChangedError):
        pickle.loads(pickled)


def test_open_files_and_mappers_pickle_and_writers_do_not(ram, path):
    ram.pipe(f"{path}/[k]", b"v")
    with pickle.loads(pickle.dumps(fsspec.open(f"tffs+ram://{path}/[k]", "r"))) as file:
        assert file.read() == "v"
    assert dict(pickle.loads(pickle.dumps(ram.get_mapper(path)))) == {"[k]": b"v"}
    with ram.open(f"{path}/w", "wb") as file, pytest.raises(TypeError, match="pickle"):
        pickle.dumps(file)


def test_gcsfs_arguments_of_open(gs, server):
    path = f"{server.bucket}/a.csv"
    gs.pipe(path, b"one", metadata={"k": "v"}, if_generation_match=0)
    info = gs.info(path)
    assert (info["contentType"], info["metadata"]) == ("text/csv", {"k": "v"})
    assert [info[key] for key in ("generation", "crc32c")] == [
        server.resource("a.csv")[key] for key in ("generation", "crc32c")
    ]
    assert gs.cat_file(path, 1, generation=info["generation"]) == b"ne"
    with pytest.raises(FileExistsError):
        gs.pipe(path, b"two", if_generation_match=0)
    gs.pipe(path, b"two", if_generation_match=int(info["generation"]))
    with pytest.raises(tffs.errors.FileChangedError):
        gs.pipe(path, b"three", if_generation_match=info["generation"])
    with pytest.raises(tffs.errors.UnimplementedError, match="encryption_key"):
        gs.open(path, "wb", encryption_key="key")
    assert server.get("a.csv") == b"two"


def test_a_gzip_encoded_object_has_no_size_to_stop_a_reader_short(gs, server):
    stored, path = gzip.compress(b"x" * 1000), f"{server.bucket}/a"
    server.put("a", stored, contentEncoding="gzip")
    assert (gs.info(path)["size"], gs.size(path), gs.du(path)) == (None, 1000, len(stored))
    with gs.open(path) as file:
        assert (file.size, file.read()) == (1000, b"x" * 1000)


@pytest.mark.parametrize("wrapper", ["simplecache", "filecache"])
def test_fsspecs_whole_file_caches_work_on_top(server, tmp_path, wrapper):
    url, options = f"{wrapper}::tffs+gs://{server.bucket}/a", {wrapper: {"cache_storage": str(tmp_path)}}
    with fsspec.open(url, "wb", **options) as file:
        file.write(b"data")
    with fsspec.open(url, "rb", **options) as file:
        assert file.read() == server.get("a") == b"data"


def test_the_etag_by_which_datasets_keys_its_cache_changes_with_the_content(gs, server):
    fs, top = gs, server.bucket
    tags = set()
    for content in b"a", b"b":
        fs.pipe(f"{top}/f", content)
        tags |= {fs.info(f"{top}/f")["etag"], fs.ls(top, detail=True)[0]["etag"]}
    assert len(tags) == 2


def test_a_read_through_blockcache_is_refused_with_the_remedy(server, tmp_path):
    url, options = f"blockcache::tffs://{server.bucket}/a", {"blockcache": {"cache_storage": str(tmp_path)}}
    with fsspec.open(url, "wb", **options) as file:
        file.write(b"data")
    assert server.get("a") == b"data"
    with pytest.raises(tffs.errors.UnimplementedError, match="TFFS_DISK_CACHE"):
        fsspec.open(url, "rb", **options).open()
