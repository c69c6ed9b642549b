"""What is served from disk, what is asked first, and what is fetched again."""

import gzip
import random
import stat

import pytest

import tffs
from tests.disk.conftest import KIB, MIB, downloaded, entries
from tests.support.faults import Flip
from tffs.errors import DataLossError, InvalidArgumentError, NotFoundError, PermissionDeniedError

pytestmark = pytest.mark.usefixtures("cache")

SIZES = [0, 1, 16 * KIB, MIB, MIB + 1, 3 * MIB + 12345]


def streamed(url):
    with tffs.open(url, "rb") as file:
        return b"".join(iter(lambda: file.read(100_000), b""))


def read_at(url, start, size):
    with tffs.open(url, "rb") as file:
        file.seek(start)
        return file.read(size)


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("read", [tffs.read_bytes, streamed, lambda url: next(tffs.read_many([url]))])
def test_a_new_process_asks_for_the_version_and_under_immutable_for_nothing(server, anew, read):
    files = {server.url(f"d/{size}"): server.put_random(f"d/{size}", size) for size in SIZES}
    assert {url: read(url) for url in files} == files
    assert downloaded(server) == sum(SIZES)
    assert (tffs.stats()["disk_hits"], tffs.stats()["disk_misses"]) == (0, 10)
    anew()
    assert {url: read(url) for url in files} == files
    assert server.log.kinds == ["metadata"] * len(files)
    assert tffs.stats()["disk_bytes_read"] == sum(SIZES)
    assert tffs.stats()["disk_hits"] > 0 == tffs.stats()["disk_misses"]
    anew(immutable=server.url("d/"))
    assert {url: read(url) for url in files} == files
    assert server.log == []


@pytest.mark.parametrize("block_size", [3000, 64 * KIB, 2 * MIB])
def test_ranges_of_any_shape_are_right_and_are_fetched_once(server, anew, block_size):
    data, generator = server.put_random("f", 5 * MIB + 777), random.Random(block_size)
    starts = [generator.randrange(len(data)) for _ in range(12)]
    ranges = [(start, start + generator.choice([1, 5000, 200_000, 2 * MIB])) for start in starts]
    for warm in False, True:
        for some in ranges[:1], ranges, [(-100, None)]:
            anew()
            tffs.configure(block_size=block_size)
            assert tffs.read_ranges(server.url("f"), some) == [data[start:stop] for start, stop in some]
            for start, stop in ranges[:4]:
                assert read_at(server.url("f"), start, stop - start) == data[start:stop]
            assert not (warm and downloaded(server))


def test_a_footer_and_a_stat_need_no_request_under_immutable(server, anew):
    data, small = server.put_random("table", 4 * MIB, contentType="a/b", metadata={"k": "v"}), server.url("small")
    server.put("small", b"x")
    found = []
    for _ in range(2):
        anew(immutable=server.url())
        assert tffs.read_ranges(server.url("table"), [(3 * MIB, 3 * MIB + 5)]) == [data[3 * MIB :][:5]]
        assert tffs.read_ranges(server.url("table"), [(-8, None)]) == [data[-8:]]
        assert tffs.read_bytes(small) == b"x"
        found.append((tffs.stat(server.url("table")), tffs.stat(small), tffs.exists(small)))
    assert server.log == []
    assert found[0] == found[1]
    assert found[1][0].metadata == {"k": "v"}


def test_a_gzipped_object_is_still_decoded(server, anew):
    server.put("f", gzip.compress(b"text"), contentEncoding="gzip")
    for _ in range(2):
        anew(immutable=server.url())
        assert tffs.read_bytes(server.url("f")) == b"text"
    assert server.log == []


def test_only_the_overwritten_object_is_fetched_and_it_takes_the_old_ones_place(server, anew, cache):
    files = {name: server.put_random(name, 2 * MIB) for name in "abc"}
    assert list(tffs.read_many(map(server.url, files))) == list(files.values())
    before = entries(cache)
    files["b"] = server.put_random("b", 2 * MIB)
    anew()
    assert list(tffs.read_many(map(server.url, files))) == list(files.values())
    assert ({record.name for record in server.log.downloads}, downloaded(server)) == ({"b"}, 2 * MIB)
    assert entries(cache) == before


def test_a_deleted_object_is_not_served(server, anew):
    server.put("f", b"x")
    tffs.read_bytes(server.url("f"))
    server.delete("f")
    for variables in {}, {"immutable": server.url()}:
        anew(**variables)
        with pytest.raises(NotFoundError):
            tffs.read_bytes(server.url("f"))


@pytest.mark.parametrize("listed", [False, True])
def test_a_refused_login_gets_nothing_even_if_it_may_list(server, anew, listed):
    server.put("d/f", b"secret")
    tffs.read_bytes(server.url("d/f"))
    anew()
    server.rules.denied = {"objects.get"}
    if listed:
        assert tffs.listdir(server.url("d")) == ["f"]
    for _ in range(2):
        with pytest.raises(PermissionDeniedError):
            tffs.read_bytes(server.url("d/f"))


DAMAGE = {
    "a bit of the data": lambda path: flip(path, min(path.stat().st_size - 1, 300_000)),
    "a bit of the header": lambda path: flip(path, 40),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 4]),
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


@pytest.mark.parametrize("immutable", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_every_file_is_mended_for_a_partial_read_too(server, anew, cache, warned, damage, immutable):
    data, url = server.put_random("f", 3 * MIB), server.url("f")
    tffs.read_bytes(url)
    anew(immutable=url if immutable else "")
    for path in cache.rglob("*"):
        if path.is_file():
            DAMAGE[damage](path)
    start = MIB + 299_000
    assert read_at(url, start, 2000) == data[start : start + 2000]
    assert downloaded(server) >= MIB
    assert tffs.read_bytes(url) == data
    anew()
    assert (tffs.read_bytes(url), downloaded(server), warned()) == (data, 0, [])


def test_entries_that_change_places_are_not_served(server, anew, cache):
    data = server.put_random("f", 2 * MIB)
    tffs.read_bytes(server.url("f"))
    one, other = (path for path in entries(cache) if path.stat().st_size > MIB)
    contents = one.read_bytes(), other.read_bytes()
    other.write_bytes(contents[0]), one.write_bytes(contents[1])
    anew()
    assert tffs.read_ranges(server.url("f"), [(0, 9), (MIB, MIB + 9)]) == [data[:9], data[MIB : MIB + 9]]


@pytest.mark.parametrize("immutable", [False, True])
@pytest.mark.parametrize(("size", "all_cached"), [(1000, True), (3 * MIB, False), (3 * MIB, True)])
def test_bytes_that_the_network_damaged_do_not_outlive_a_whole_read(server, anew, size, all_cached, immutable):
    data, url = server.put_random("f", size), server.url("f")
    anew(immutable=url if immutable else "")
    server.faults.add(flipped := Flip(), kind="download", nth=1)
    tffs.read_ranges(url, [(max(0, size - 500_000), size - 1)])
    assert flipped.fired
    if size > MIB and all_cached:
        tffs.read_ranges(url, [(1, size)])
    anew()
    if size > MIB:
        with pytest.raises(DataLossError):
            tffs.read_bytes(url)
        anew()
    assert tffs.read_bytes(url) == data


CHANGES = {
    "write": lambda fs, url: fs.write_bytes(url, b"new"),
    "copy": lambda fs, url: fs.copy(f"{url}-new", url),
    "rename": lambda fs, url: fs.rename(f"{url}-new", url),
    "remove": lambda fs, url: (fs.remove(url), fs.open(url, "xb").close()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_own_changes_under_immutable_are_seen_now_and_later(server, anew, change):
    url, expected = server.url("f"), b"" if change == "remove" else b"new"
    server.put_random("f", 2 * MIB), server.put("f-new", b"new")
    for later in False, True:
        anew(immutable=server.url())
        if not later:
            tffs.read_bytes(url), tffs.stat(url)
            CHANGES[change](tffs.filesystem("gs", immutable=[]), url)
            assert tffs.stat(url).size == len(expected)
        assert tffs.read_bytes(url) == expected


def test_a_broken_promise_never_mixes_versions(server, anew):
    url = server.url("f")
    server.put_random("f", 3 * MIB)
    anew(immutable=url)
    tffs.read_ranges(url, [(0, 10)])
    new = server.put_random("f", 3 * MIB)
    anew()
    assert tffs.read_bytes(url) == new


@pytest.mark.parametrize("flushed", ["d/f", "d"])
def test_flushing_a_path_makes_an_immutable_file_be_asked_for(server, anew, flushed):
    server.put("d/f", b"old")
    anew(immutable=server.url())
    tffs.read_bytes(server.url("d/f"))
    server.put("d/f", b"new")
    assert tffs.read_bytes(server.url("d/f")) == b"old"
    tffs.flush_caches(server.url(flushed))
    assert tffs.read_bytes(server.url("d/f")) == b"new"


@pytest.mark.parametrize(
    ("prefixes", "asked"),
    [
        ("{0}data", {"data2/f", "a, b/f"}),
        ("{0}data/f", {"data2/f", "a, b/f"}),
        ("{0}dat*", {"a, b/f"}),
        ("{0}a, b/, {0}data2/ s3://other/,", {"data/f"}),
        ("gcs://", set()),
    ],
)
def test_which_files_a_prefix_covers(server, anew, prefixes, asked):
    server.put_many(names := ["data/f", "data2/f", "a, b/f"], b"x")
    for variables in {}, {"immutable": prefixes.format(server.url())}:
        anew(**variables)
        assert list(tffs.read_many(map(server.url, names))) == [b"x"] * 3
    assert {record.name for record in server.log} == asked


def test_immutable_without_a_disk_cache_spares_the_stat(server):
    server.put("f", b"x")
    tffs.configure(disk_cache=None, stat_ttl=0, immutable=tffs.Path(server.url()))
    assert tffs.read_bytes(server.url("f")) == tffs.read_bytes(server.url("f")) == b"x"
    assert server.log.kinds == ["download"]


def test_the_directory_is_private_and_names_nothing(server, oauth, cache, monkeypatch):
    name = "../../escape/\u2603"
    server.put(name, b"x")
    tffs.filesystem("gs", credentials=str(oauth.service_account_file())).read_bytes(server.url(name))
    assert len(entries(cache)) == 1
    for path in cache, *cache.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
        content = str(path).encode() + (b"" if path.is_dir() else path.read_bytes())
        assert not any(word.encode() in content for word in ("escape", server.bucket, *oauth.valid))


@pytest.mark.parametrize(
    ("text", "size"),
    [("50GiB", 50 << 30), ("1.5 gb", 1_500_000_000), ("2M", 2 << 20), ("1_000", 1000), (5e9, 5 * 10**9)],
)
def test_sizes_as_people_write_them(text, size):
    tffs.configure(disk_cache_size=text)
    assert tffs._base.process.current().settings.disk_cache_size == size


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("disk_cache", value) for value in (True, "gs://bucket/cache", "a\0")),
        *(("disk_cache_size", value) for value in (-1, "much", "5 GiBs", True, None, float("inf"))),
        *(("immutable", value) for value in (True, "bucket/data", ["gs://a/", 3], "gs:/a")),
    ],
)
def test_wrong_settings_are_refused(name, value):
    with pytest.raises(InvalidArgumentError, match=f"the setting {name} is"):
        tffs.configure(**{name: value})
