"""Freshness: a process sees its own changes at once, and others' within the TTL."""

import pytest

import tffs
from tests.support.faults import Call, Hold, Status
from tffs._cache import invalidation


def size(server, name="f", fs=tffs):
    return fs.stat(server.url(name)).size


def test_an_entry_is_good_for_the_ttl_and_hits_do_not_renew_it(server, clock):
    server.put("f", b"1")
    assert size(server) == 1
    server.put("f", b"22")
    clock.now += 5
    assert size(server) == 1
    clock.now += 0.01
    assert size(server) == 2


def test_the_ttl_runs_from_when_the_request_was_sent(server, clock):
    server.put("f", b"1")
    server.faults.add(Call(lambda: setattr(clock, "now", clock.now + 6), applied=True))
    assert size(server) == 1
    server.put("f", b"22")
    assert size(server) == 2


def test_a_ttl_of_zero_caches_no_stat_but_keeps_the_blocks(server, monkeypatch):
    monkeypatch.setenv("GCS_STAT_CACHE_MAX_AGE", "0")
    server.put("f", b"1")
    assert tffs.read_bytes(server.url("f")) == tffs.read_bytes(server.url("f")) == b"1"
    assert server.log.kinds == ["download", "metadata"]
    server.put("f", b"2")
    assert tffs.read_bytes(server.url("f")) == b"2"


@pytest.mark.parametrize(("limit", "asked_again"), [("2", ["b"]), ("0", [])])
def test_the_least_recently_used_entry_goes(server, monkeypatch, limit, asked_again):
    monkeypatch.setenv("GCS_STAT_CACHE_MAX_ENTRIES", limit)
    tffs.configure(stat_ttl=600)
    server.put_many("abc")
    for name in "abac":
        size(server, name)
    server.log.clear()
    for name in "acb":
        size(server, name)
    assert [record.name for record in server.log] == asked_again


def test_missing_and_failure_are_never_cached(server, clock):
    assert not tffs.exists(server.url("f"))
    server.put("f", b"1")
    server.faults.add(Status(403))
    with pytest.raises(PermissionError):
        tffs.exists(server.url("f"))
    assert tffs.exists(server.url("f"))


def test_a_listing_always_asks(server, clock):
    server.put("in/old")
    assert tffs.listdir(server.url("in")) == ["old"]
    server.put("in/new")
    assert tffs.listdir(server.url("in")) == ["new", "old"]
    assert tffs.glob(server.url("in/*")) == [server.url("in/new"), server.url("in/old")]


def test_a_read_reply_serves_opens_but_not_stat(server, clock):
    server.put("f", b"1", metadata={"k": "v"})
    tffs.read_bytes(server.url("f"))
    assert tffs.stat(server.url("f")).metadata == {"k": "v"}


def test_a_caller_cannot_change_the_cached_metadata(server, clock):
    server.put("f", b"1", metadata={"k": "v"})
    tffs.stat(server.url("f")).metadata.clear()
    assert tffs.stat(server.url("f")).metadata == {"k": "v"}


@pytest.mark.parametrize("fixture", ["server", "bare"])
def test_own_changes_show_at_once_through_any_filesystem(request, fixture, clock):
    server = request.getfixturevalue(fixture)
    other, f, g = tffs.filesystem("gcs", timeout=19), server.url("d/f"), server.url("d/g")
    for data in b"1", b"2":
        tffs.write_bytes(f, data)
        assert other.read_bytes(f) == tffs.read_bytes(f) == data
    with tffs.open(f, "ab") as file:
        file.write(b"3")
    assert other.read_bytes(f) == b"23"
    tffs.write_bytes(g, b"old")
    assert other.read_bytes(g) == b"old"
    tffs.rename(f, g)
    assert (other.exists(f), other.read_bytes(g)) == (False, b"23")
    tffs.write_bytes(f, b"4")
    tffs.copy(f, g)
    assert other.read_bytes(g) == other.read_bytes(f) == b"4"
    tffs.remove(f)
    assert not other.exists(f)
    tffs.rmtree(server.url("d"))
    assert not other.exists(g)


@pytest.mark.parametrize(
    "fill", [tffs.stat, tffs.read_bytes, lambda url: tffs.listdir(url.removesuffix("f"))], ids=["stat", "read", "list"]
)
def test_a_fill_from_before_a_write_neither_lands_nor_is_joined(server, threads, clock, fill):
    server.put("f", b"old")
    hold = server.faults.add(Hold())
    stale = threads.submit(fill, server.url("f"))
    hold.wait()
    tffs.filesystem("gs", timeout=19).write_bytes(server.url("f"), b"newer")
    assert (tffs.read_bytes(server.url("f")), size(server)) == (b"newer", 5)
    hold.release()
    stale.result()
    assert (tffs.read_bytes(server.url("f")), size(server)) == (b"newer", 5)


def test_the_slower_reply_of_two_commits_is_not_cached(server, threads, clock):
    hold = server.faults.add(Hold())
    first = threads.submit(tffs.write_bytes, server.url("f"), b"1")
    hold.wait()
    tffs.write_bytes(server.url("f"), b"22")
    hold.release()
    first.result()
    assert size(server) == 2


def test_changing_calls_do_not_trust_the_cache(server, clock):
    server.put("f", b"old")
    size(server)
    server.put("f", b"newer")
    tffs.copy(server.url("f"), server.url("g"))
    assert server.get("g") == b"newer"
    server.delete("g")
    with tffs.open(server.url("g"), "xb") as file:
        file.write(b"mine")
    assert server.get("g") == b"mine"


@pytest.mark.parametrize(
    ("path", "fresh"),
    [("a/f", ["a/f"]), ("a", ["a/f", "a/s/f"]), ("a/", ["a/f", "a/s/f"]), (None, ["a/f", "a/s/f", "ab"])],
)
def test_flush_drops_a_file_a_directory_or_everything(server, clock, path, fresh):
    names = ["a/f", "a/s/f", "ab"]
    server.put_many(names, b"1")
    list(tffs.read_many(map(server.url, names)))
    server.log.clear()
    tffs.flush_caches(path and server.url(path))
    assert list(tffs.read_many(map(server.url, names))) == [b"1"] * 3
    assert sorted(record.name for record in server.log.downloads) == fresh


def test_a_change_that_is_no_longer_remembered_still_counts(monkeypatch):
    monkeypatch.setattr(invalidation, "_REMEMBERED", 4)
    record = invalidation.InvalidationLog()
    before = record.stamp()
    record.record("gs", "b/f")
    for number in range(20):
        assert record.changed("gs", "b/f", before.sequence)
        record.record("gs", f"b/{number}")
    recent = record.stamp()
    record.record("gs", "b/other")
    assert not record.changed("gs", "b/f", recent.sequence)
