"""Where fsspec's base class would say "missing" or "empty" of a failure, the adapter raises."""

import fsspec
import pytest

import tffs
from tests.support.faults import Status

# The calls that every adapter has are in tests/promises.
CALLS = {
    "lexists": lambda fs, top: fs.lexists(f"{top}/a"),
    "isfile": lambda fs, top: fs.isfile(f"{top}/a"),
    "find to a depth": lambda fs, top: fs.find(top, maxdepth=2),
    "walk": lambda fs, top: list(fs.walk(top)),
    "deep glob": lambda fs, top: fs.glob(f"{top}/**"),
    "du": lambda fs, top: fs.du(top),
    "cat": lambda fs, top: fs.cat([f"{top}/a"], on_error="omit"),
    "copy": lambda fs, top: fs.copy([f"{top}/a"], [f"{top}/b"], on_error="ignore"),
    "rm": lambda fs, top: fs.rm([f"{top}/a", f"{top}/b"]),
    "mapper item": lambda fs, top: fs.get_mapper(top).get("a"),
    "mapper items": lambda fs, top: fs.get_mapper(top).getitems(["a"], on_error="omit"),
    "mapper in": lambda fs, top: "a" in fs.get_mapper(top),
    "mapper del": lambda fs, top: fs.get_mapper(top).__delitem__("a"),
    "mapper clear": lambda fs, top: fs.get_mapper(top).clear(),
    "plain mapper item": lambda fs, top: fsspec.get_mapper(f"tffs+gs://{top}").get("a"),
    "plain mapper items": lambda fs, top: fsspec.get_mapper(f"tffs+gs://{top}").getitems(["a"], on_error="omit"),
    "plain mapper len": lambda fs, top: len(fsspec.get_mapper(f"tffs+gs://{top}")),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_refusal_raises(gs, server, call):
    server.put("top/a", b"a")
    server.faults.add(Status(403), times=None)
    with pytest.raises(PermissionError):
        CALLS[call](gs, f"{server.bucket}/top")


def test_one_unlistable_directory_fails_a_walk(gs, server):
    server.put_many(["top/good/a", "top/bad/a"])
    server.faults.add(Status(403), kind="list", name="top/bad/", times=None)
    with pytest.raises(PermissionError, match="top/bad"):
        list(gs.walk(f"{server.bucket}/top"))

    errors = []
    assert [files for _, _, files in gs.walk(f"{server.bucket}/top", on_error=errors.append)] == [[], ["a"]]
    assert [type(error) for error in errors] == [tffs.errors.PermissionDeniedError]


def test_cat_tells_missing_from_failed(gs, server):
    server.put_many(["good", "bad"], b"x")
    server.faults.add(Status(403), name="bad", times=None)
    good, bad, missing = (f"{server.bucket}/{name}" for name in ("good", "bad", "missing"))

    assert gs.cat([good, missing], on_error="omit") == {good: b"x"}
    returned = gs.cat([good, bad, missing], on_error="return")
    assert returned[good] == b"x"
    assert isinstance(returned[bad], PermissionError)
    assert isinstance(returned[missing], FileNotFoundError)
    assert [type(each) for each in gs.cat_ranges([good, bad], 0, 1)] == [bytes, tffs.errors.PermissionDeniedError]
    with pytest.raises(FileNotFoundError):
        gs.cat([good, missing])


def test_a_missing_directory_is_empty_and_a_missing_bucket_is_not(gs, server):
    assert gs.find(f"{server.bucket}/nothing") == gs.glob(f"{server.bucket}/nothing/**") == []
    assert list(gs.walk(f"{server.bucket}/nothing")) == []
    with pytest.raises(FileNotFoundError, match="bucket"):
        gs.find("no-such-bucket/nothing")


def test_ignoring_missing_sources_does_not_hide_a_missing_target_bucket(gs, server):
    server.put("a", b"a")
    gs.copy([f"{server.bucket}/gone"], [f"{server.bucket}/b"], on_error="ignore")
    with pytest.raises(FileNotFoundError):
        gs.copy([f"{server.bucket}/a"], ["no-such-bucket/a"], on_error="ignore")


def test_a_missing_target_bucket_stops_a_put(gs, server, tmp_path):
    tffs.configure(workers=4)
    for index in range(20):
        (tmp_path / str(index)).write_bytes(b"x")
    with pytest.raises(FileNotFoundError, match="left the rest untried"):
        gs.put(tmp_path, "no-such-bucket/up", recursive=True)
    assert len(server.log.of("upload")) == 3


def test_a_missing_source_among_several_is_reported_as_missing(gs, server, tmp_path):
    server.put("a", b"a")
    with pytest.raises(FileNotFoundError) as caught:
        gs.get([f"{server.bucket}/gone", f"{server.bucket}/a"], f"{tmp_path}/")
    assert (list(caught.value.failures), (tmp_path / "a").read_bytes()) == ([server.url("gone")], b"a")
