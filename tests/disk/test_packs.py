"""Small entries, which share files once the cache is half full."""

import errno
import os
import random
import signal

import pytest

import tffs
from tests.disk.conftest import KIB, MIB, downloaded, space
from tests.disk.test_reads import DAMAGE
from tests.processes.children import Forked
from tffs._cache.disk import directory, locks, usage
from tffs._cache.disk.cache import DiskCache
from tffs._cache.disk.layout import Description, entry_key

LIMIT = 2 * MIB
BALLAST = -1


def key(number):
    return entry_key(b"", str(number), 0)


def content(number, size):
    return random.Random(number).randbytes(size)


def put(disk, number, size):
    stat = tffs.Stat(path="", size=size, version="1700000000000000", crc32c=1 << 31, mtime_ns=1 << 60)
    disk.put(key(number), Description(stat, True, None), content(number, size), disk.note_miss(key(number), size, 1)[0])


def has(disk, number, size):
    found = disk.get(key(number), "", 0, size)
    assert found is None or found.data == content(number, size)
    return found is not None


def packs(cache):
    return sorted(cache.rglob("pack-*"))


@pytest.fixture
def sizes():
    return {number: 100 + 997 * number % 9000 for number in range(150)}


@pytest.fixture
def disk(cache, sizes):
    """More than half full with one large entry, and with all of `sizes` in packs on two levels or more."""
    disk = DiskCache(str(cache), LIMIT)
    put(disk, BALLAST, MIB)
    for number, size in sizes.items():
        put(disk, number, size)
    assert 4 < len(packs(cache)) < 30
    return disk


@pytest.mark.parametrize("size", [8 * KIB, 16 * KIB, 17_000, 32 * KIB])
def test_small_files_of_twice_the_cache_keep_a_stable_share(cache, monkeypatch, size):
    monkeypatch.setattr(os, "urandom", bytes)  # it chooses the shard at which eviction starts to look
    limit, generator, shares = 256 * size, random.Random(0), []
    for _ in range(3):
        disk, hits = DiskCache(str(cache), limit), 0
        for index, number in enumerate(generator.sample(range(512), 512)):
            if has(disk, number, size):
                hits += 1
            else:
                put(disk, number, size)
            assert index % 64 or space(cache) <= limit
        shares.append(hits / 512)
    assert min(shares[1:]) >= 0.42


def test_a_cache_with_room_to_spare_has_no_packs(cache):
    disk = DiskCache(str(cache), LIMIT)
    for number in range(20):
        put(disk, number, 100)
    assert packs(cache) == []


def test_removing_entries_keeps_the_others_and_frees_their_space(disk, sizes, cache):
    order = random.Random(0).sample(list(sizes), len(sizes))
    for first in range(0, len(order), 50):
        for number in order[first : first + 50]:
            disk.remove(key(number))
        assert {number for number in sizes if has(disk, number, sizes[number])} == set(order[first + 50 :])
        assert usage.count(str(cache), clear=False)[0] == 1 + len(order[first + 50 :])
    assert packs(cache) == []
    assert disk._directory.used() < MIB + 16 * KIB


def test_a_read_keeps_an_entry_from_eviction_but_not_its_neighbours(disk, sizes):
    read = [number for number in sizes if number % 2 and has(disk, number, sizes[number])]
    assert has(disk, BALLAST, MIB)
    put(disk, -2, 250 * KIB)
    kept = {number for number in sizes if has(disk, number, sizes[number])}
    assert set(read) <= kept < set(sizes)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("damaged", ["pack-*", "ledger"])
def test_damage_gives_no_wrong_byte_and_is_mended(disk, sizes, cache, damaged, damage):
    for path in cache.rglob(damaged):
        DAMAGE[damage](path)
    disk = DiskCache(str(cache), LIMIT)
    for _ in range(3):
        missing = [number for number, size in sizes.items() if not has(disk, number, size)]
        for number in missing:
            put(disk, number, sizes[number])
    assert (missing, disk.failed) == ([], False)
    assert space(cache) <= disk._directory.used() + directory.OVERHEAD + 32 * KIB <= LIMIT + 32 * KIB


def test_whatever_a_table_holds_its_space_comes_back(disk, sizes, cache):
    generator = random.Random(0)
    for path in packs(cache):
        data = bytearray(path.read_bytes())
        for _ in range(generator.choice([1, 2, 50])):
            data[generator.randrange(200)] ^= 0xC0
        path.write_bytes(data)
    for number, size in sizes.items():
        has(disk, number, size)
    for number in range(1000, 1030):
        put(disk, number, 100 * KIB)
    assert (packs(cache), disk.failed) == ([], False)


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("change", ["append", "remove"])
@pytest.mark.parametrize("step", range(3))
def test_a_writer_that_ends_or_stops_inside_a_pack_harms_nobody(disk, sizes, cache, monkeypatch, step, change, sent):
    def write():
        steps = iter(range(3))

        def interrupted(real):
            return lambda *args: os.kill(os.getpid(), sent) if next(steps) == step else real(*args)

        own = DiskCache(str(cache), LIMIT)
        directory.packs.write_at, os.ftruncate = interrupted(directory.packs.write_at), interrupted(os.ftruncate)
        put(own, 1000, 5000) if change == "append" else own.remove(key(0))

    monkeypatch.setattr(directory, "_PATIENCE_SECONDS", 0.02)
    writer = Forked(write).process
    assert os.waitid(os.P_PID, writer.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT).si_status == sent
    try:
        assert sum(has(disk, number, size) for number, size in sizes.items()) >= len(sizes) - 32
        for number in range(1000, 1012):
            put(disk, number, 5000)
            assert has(disk, number, 5000)
        disk.remove(key(0))
        assert not has(disk, 0, sizes[0])
        assert space(cache) <= LIMIT
    finally:
        writer.kill()
        writer.join()
    for number in range(2000, 2030):
        put(disk, number, 100 * KIB)
    assert (packs(cache), disk.failed) == ([], False)


def test_a_read_only_pack_serves(disk, sizes, cache, monkeypatch):
    def open_to_read(path, flags, *args, real=os.open, **named):
        if flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return real(path, flags, *args, **named)

    monkeypatch.setattr(os, "open", open_to_read)
    disk = DiskCache(str(cache), LIMIT)
    assert all(has(disk, number, size) for number, size in sizes.items())


def test_clear_deletes_packs_and_spares_other_files(disk, sizes, cache):
    theirs = packs(cache)[0].with_name("pack-list")
    theirs.touch()
    assert usage.count(str(cache), clear=True)[0] == 1 + len(sizes)
    assert packs(cache) == [theirs]


def test_a_packed_file_is_served_replaced_and_dropped(server, anew, cache):
    server.put_random("ballast", MIB)
    files = {server.url(f"d/{index}"): server.put_random(f"d/{index}", 3000) for index in range(6)}
    anew(disk_cache_size=LIMIT)
    list(map(tffs.read_bytes, [server.url("ballast"), *files]))
    assert packs(cache)
    files[server.url("d/0")] = server.put_random("d/0", 4000)
    anew()
    assert (list(map(tffs.read_bytes, files)), downloaded(server)) == (list(files.values()), 4000)
    files[server.url("d/1")] = b"new"
    tffs.write_bytes(server.url("d/1"), b"new")
    anew(immutable=server.url("d/"))
    assert (list(map(tffs.read_bytes, files)), downloaded(server)) == (list(files.values()), 3)


def test_a_lock_that_keeps_changing_hands_is_busy_and_not_stuck(tmp_path, monkeypatch):
    """The first packs have few locks, which many threads want at once."""

    class Clock:
        now = 0

        def monotonic(self):
            return self.now

    def pass_on(_):
        clock.now += 1
        shared.holds.pop(0)
        if clock.now < 10:
            shared.holds[0] = locks.Hold(shared)

    monkeypatch.setattr(locks, "time", clock := Clock())
    monkeypatch.setattr(locks, "sleep", pass_on)
    with open(tmp_path / "locks", "w") as file:
        shared = locks.Locks(file.fileno())
        shared.holds[0] = locks.Hold(shared)
        with locks.Hold(shared) as hold:
            assert (hold.take(0, patience=2), clock.now) == (True, 10)
