"""An option that changes what a call means is honoured, or refused by name."""

import time

import pytest

from tests.faults.helpers import contents
from tests.support.faults import Call
from tffs import errors

CALLS = {
    "open": lambda fs, a, b, disk, **options: fs.open(b, "wb", **options).close(),
    "pipe_file": lambda fs, a, b, disk, **options: fs.pipe_file(b, b"new", **options),
    "pipe": lambda fs, a, b, disk, **options: fs.pipe({b: b"new"}, **options),
    "touch": lambda fs, a, b, disk, **options: fs.touch(b, **options),
    "put": lambda fs, a, b, disk, **options: fs.put(disk, b, **options),
    "put_file": lambda fs, a, b, disk, **options: fs.put_file(disk, b, **options),
    "cp_file": lambda fs, a, b, disk, **options: fs.cp_file(a, b, **options),
    "copy": lambda fs, a, b, disk, **options: fs.copy(a, b, **options),
    "mv_file": lambda fs, a, b, disk, **options: fs.mv_file(a, b, **options),
    "mv": lambda fs, a, b, disk, **options: fs.mv(a, b, **options),
    "rm_file": lambda fs, a, b, disk, **options: fs.rm_file(b, **options),
    "rm": lambda fs, a, b, disk, **options: fs.rm(b, **options),
    "rm of many": lambda fs, a, b, disk, **options: fs.rm([a, b], **options),
    "cat_file": lambda fs, a, b, disk, **options: fs.cat_file(b, **options),
    "cat": lambda fs, a, b, disk, **options: fs.cat([a, b], **options),
    "cat_ranges": lambda fs, a, b, disk, **options: fs.cat_ranges([b], 0, 1, on_error="raise", **options),
    "get": lambda fs, a, b, disk, **options: fs.get(b, disk, **options),
}
OLD = {"a": b"one", "b": b"two"}


@pytest.fixture(params=CALLS)
def call(request, gs, server, tmp_path):
    for name, data in OLD.items():
        server.put(name, data)
    (tmp_path / "f").write_bytes(b"new")
    return lambda **options: CALLS[request.param](gs, server.url("a"), server.url("b"), f"{tmp_path}/f", **options)


def test_an_option_that_would_be_dropped_is_refused_and_tuning_is_not(call, server):
    for name in "encryption_key", "version_id", "CacheControl", "if_metageneration_match", "ContentType":
        with pytest.raises(errors.UnimplementedError, match=name) as caught:
            call(**{name: "hush"})
        assert "hush" not in str(caught.value)
    for name in "generation", "if_generation_match", "if_version":
        with pytest.raises((errors.UnimplementedError, errors.FileChangedError, errors.NotFoundError)):
            call(**{name: 1})
    assert contents(server) == OLD
    call(chunksize=5, consistency="md5", max_concurrency=2, timeout=9, batch_size=3, acl=None, overwrite=True)


@pytest.mark.parametrize("remove", ["rm_file", "rm"])
def test_a_delete_of_a_generation_spares_a_newer_one(gs, server, remove):
    server.put("f", b"old")
    old = gs.info(server.url("f"))["generation"]
    server.put("f", b"new")
    with pytest.raises(errors.FileChangedError):
        getattr(gs, remove)(server.url("f"), generation=old)
    assert contents(server) == {"f": b"new"}
    getattr(gs, remove)(server.url("f"), generation=int(server.resource("f")["generation"]))
    assert server.names() == []


def test_a_look_at_a_generation_does_not_describe_another(gs, server):
    server.put("f", b"data")
    url, generation = server.url("f"), server.resource("f")["generation"]
    assert (gs.info(url, generation=generation)["size"], gs.exists(url, generation=generation)) == (4, True)
    assert not gs.exists(url, generation=1)
    with pytest.raises(errors.FileChangedError):
        gs.info(url, generation=1)
    for listing in gs.ls, gs.find:
        with pytest.raises(errors.UnimplementedError, match="versions"):
            listing(server.url(), versions=True)


def test_overwrite_false_keeps_the_file(gs, server):
    server.put("f", b"old")
    with pytest.raises(FileExistsError):
        gs.pipe_file(server.url("f"), b"new", overwrite=False)
    with pytest.raises(errors.UnimplementedError, match="overwrite"):
        gs.cp_file(server.url("g"), server.url("f"), overwrite=False)
    assert contents(server) == {"f": b"old"}


@pytest.mark.parametrize("how", ["pipe", "put"])
def test_nothing_lands_after_a_creation_of_many_has_raised(gs, server, tmp_path, how):
    server.put("0", b"old")
    targets = [server.url(name) for name in "0123"]
    (tmp_path / "f").write_bytes(b"new")
    server.faults.add(Call(lambda: time.sleep(0.1)), kind="upload", times=None)
    with pytest.raises(FileExistsError):
        if how == "pipe":
            gs.pipe(dict.fromkeys(targets, b"new"), mode="create")
        else:
            gs.put([f"{tmp_path}/f"] * 4, targets, mode="create")
    landed = contents(server)
    time.sleep(0.3)
    assert contents(server) == landed and landed["0"] == b"old"
