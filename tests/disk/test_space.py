"""The bound, what is evicted, and a disk that fails."""

import errno
import os
import random
import shutil
import zlib

import pytest

import tffs
from tests.disk.conftest import KIB, MIB, downloaded, entries, space
from tests.processes.children import forked, run
from tffs._cache.disk import cache as cache_module
from tffs._cache.disk import usage
from tffs._cache.disk.cache import DiskCache
from tffs._cache.disk.directory import Directory
from tffs._cache.disk.layout import Description, entry_key

pytestmark = pytest.mark.usefixtures("cache")

SIZE = 250_000


def dataset(server, name, count, size=SIZE):
    return {server.url(f"{name}/{index}"): server.put_random(f"{name}/{index}", size) for index in range(count)}


@pytest.fixture
def epoch(server, anew, cache):
    """Read files in a new order in a new process, and give the share of their bytes that was not fetched."""
    generator = random.Random(0)

    def epoch(files, limit, shuffled=True):
        anew(disk_cache_size=limit)
        for index, url in enumerate(generator.sample(list(files), len(files)) if shuffled else files):
            assert tffs.read_bytes(url) == files[url]
            assert index % 8 or space(cache) <= limit
        assert space(cache) <= limit
        return 1 - downloaded(server) / sum(map(len, files.values()))

    return epoch


@pytest.mark.parametrize(("count", "size", "shuffled"), [(48, SIZE, True), (48, SIZE, False), (12, 3 * MIB, True)])
def test_data_twice_the_cache_keeps_a_stable_share(server, epoch, count, size, shuffled):
    files = dataset(server, "a", count, size)
    shares = [epoch(files, count * size // 2, shuffled) for _ in range(5)]
    assert shares[0] == 0
    assert min(shares[1:]) >= 0.42


def test_a_new_data_set_gets_in_at_once_and_an_evicted_one_once_the_other_lies_unread(server, epoch):
    first, second, limit = dataset(server, "a", 16), dataset(server, "b", 16), 18 * SIZE
    assert [epoch(first, limit) for _ in range(2)] == [0, 1]
    assert [epoch(second, limit) > 0.8 for _ in range(2)] == [False, True]
    assert [epoch(first, limit) for _ in range(5)][-1] > 0.8


def test_a_small_read_is_not_widened_for_a_chunk_that_will_not_be_kept(server, epoch, anew):
    files = dataset(server, "a", 6, MIB)
    epoch(files, 3 * MIB, shuffled=False)
    anew()
    url = next(iter(files))
    assert tffs.read_ranges(url, [(70_000, 70_010)]) == [files[url][70_000:70_010]]
    assert downloaded(server) == 64 * KIB


def test_a_new_version_takes_the_old_ones_space_in_a_full_cache(server, epoch):
    files, limit = dataset(server, "a", 8), int(4.5 * SIZE)
    epoch(files, limit, shuffled=False)
    kept = dict(list(files.items())[4:])
    kept[server.url("a/7")] = server.put_random("a/7", SIZE)
    assert [epoch(kept, limit) for _ in range(2)] == [0.75, 1]


def test_a_scan_leaves_a_long_file_to_the_disk_and_a_short_one_in_memory_too(server):
    for size, kept in (12 * MIB, False), (3 * MIB, True):
        tffs.flush_caches()
        data = server.put_random("f", size)
        assert tffs.read_bytes(server.url("f")) == data
        assert (tffs.stats()["cached_bytes"] >= size) == kept
    hits = tffs.stats()["disk_hits"]
    assert (tffs.read_bytes(server.url("f")), tffs.stats()["disk_hits"]) == (data, hits)


def test_a_lowered_limit_is_met(server, epoch):
    files = dataset(server, "a", 16)
    epoch(files, 8 * MIB)
    assert 0 < epoch(files, MIB) < 0.3


@pytest.mark.parametrize("limit", [20_000, 300_000])
def test_a_cache_too_small_for_a_chunk_changes_nothing(server, epoch, warned, limit):
    files = dataset(server, "a", 2, 2 * MIB)
    assert [epoch(files, limit) for _ in range(2)] == [0, 0]
    assert warned() == []


@pytest.mark.parametrize("loss", ["entries", "ledger", "writer"])
def test_space_that_was_lost_comes_back_and_none_is_made_up(server, epoch, cache, loss):
    files, limit = dataset(server, "a", 8), 9 * SIZE
    epoch(dataset(server, "old", 8), limit)
    for path in entries(cache):
        if loss == "entries":
            path.unlink()
        elif loss == "writer":  # as if it had been killed before the rename
            path.rename(path.with_name("unfinished"))
    if loss == "ledger":
        (cache / "tffs-cache-1" / "ledger").unlink()
    assert [epoch(files, limit) for _ in range(2)] == [0, 1]


def test_eviction_spares_what_tffs_did_not_write(server, epoch, cache):
    epoch(dataset(server, "a", 3), MIB)
    cache.chmod(0o755)
    theirs = [cache / "notes", cache / "ab" / ("ab" * 16), cache / "tffs-cache-2" / "x", entries(cache)[0].parent / "x"]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.touch()
        os.utime(path, (0, 0))
    tffs.flush_caches()
    list(tffs.read_many(dataset(server, "b", 8)))
    assert all(path.exists() for path in theirs)
    assert cache.stat().st_mode & 0o777 == 0o755


def test_a_choice_looks_at_no_more_entries_in_a_large_cache(cache, monkeypatch):
    def fill(disk, numbers, data=bytes(3900)):
        for number in numbers:
            disk.put(entry_key(b"", str(number), 0), Description(tffs.Stat(path="", size=1), True, None), data)

    def contents(*args, real=Directory.contents, **named):
        seen.extend((found := real(*args, **named)).entries)
        return found

    limit, seen = 16 * MIB, []
    fill(DiskCache(str(cache), limit), range(4000))
    count = usage.count(str(cache), clear=False)[0]
    monkeypatch.setattr(Directory, "contents", contents)
    disk = DiskCache(str(cache), limit)
    assert seen == []
    fill(disk, range(-20, 0))
    assert 0 < len(seen) < 700 < count // 4


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS, errno.EACCES])
@pytest.mark.parametrize("call", ["writev", "pwrite", "rename"])
def test_a_disk_that_takes_no_writes_warns_once_and_still_serves(server, anew, warned, monkeypatch, call, number):
    def fail(*args, **named):
        raise OSError(number, os.strerror(number))

    old, new = dataset(server, "old", 2), dataset(server, "new", 4)
    list(tffs.read_many(old))
    anew()
    monkeypatch.setattr(cache_module, "_PAUSE_SECONDS", 0)
    with monkeypatch.context() as patches:
        patches.setattr(os, call, fail)
        assert list(tffs.read_many([*new, *old])) == [*new.values(), *old.values()]
    assert downloaded(server) == 4 * SIZE
    assert len(warned()) == 1
    assert os.strerror(number) in warned()[0]
    for _ in range(2):  # the disk has recovered
        tffs.flush_caches()
        server.log.clear()
        list(map(tffs.read_bytes, new))
    assert downloaded(server) == 0


def test_a_directory_that_is_read_only_from_the_start_serves_what_it_has(server, anew, warned, monkeypatch):
    def open_to_read(path, flags, *args, real=os.open, **named):
        if flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return real(path, flags, *args, **named)

    old, new = dataset(server, "old", 2), dataset(server, "new", 2)
    list(tffs.read_many(old))
    anew()
    monkeypatch.setattr(cache_module, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(os, "open", open_to_read)
    assert list(tffs.read_many([*new, *old])) == [*new.values(), *old.values()]
    assert (downloaded(server), len(warned())) == (2 * SIZE, 1)


def test_a_real_limit_on_file_size_leaves_no_half_written_entry(server, cache):
    data = server.put_random("f", 2 * MIB)
    program = """
        import logging, resource, sys, zlib, tffs
        logging.basicConfig(stream=sys.stdout, format="%(levelname)s")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        print(zlib.crc32(tffs.read_bytes(sys.argv[1])))
    """
    assert sorted(run(program, server.url("f")).split()) == [str(zlib.crc32(data)), "WARNING"]
    assert space(cache) < 50_000


def test_a_deleted_directory_warns_once_and_is_made_again(server, cache, warned, monkeypatch):
    monkeypatch.setattr(cache_module, "_PAUSE_SECONDS", 0)
    files = dataset(server, "a", 3)
    for _ in range(3):
        assert list(map(tffs.read_bytes, files)) == list(files.values())
        assert entries(cache)
        shutil.rmtree(cache)
        tffs.flush_caches()
    assert len(warned()) == 1


@pytest.mark.parametrize("fault", ["a file", "a link", "another user's"])
def test_a_directory_that_cannot_be_trusted_is_left_alone(server, cache, tmp_path, warned, monkeypatch, fault):
    if fault == "a file":
        cache.write_text("mine")
    elif fault == "a link":
        cache.mkdir()
        (cache / "tffs-cache-1").symlink_to(tmp_path)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    files = dataset(server, "a", 3)
    assert list(tffs.read_many(files)) == list(files.values())
    assert len(warned()) == 1
    assert not list(tmp_path.rglob("ledger"))


def test_a_relative_directory_stays_where_it_was_configured(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tffs.configure(disk_cache="here")
    server.put("f", b"x")
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    assert forked(lambda: tffs.read_bytes(server.url("f"))) == b"x"
    assert len(entries(tmp_path / "here")) == 1
