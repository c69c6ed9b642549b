"""Long listings, which are split into ranges of names."""

import bisect
import dataclasses
import hashlib
import itertools
import pickle
import random

import pytest

import tffs
from tests.core.conftest import settled
from tests.processes.children import forked
from tests.support.faults import Gate, Status
from tffs import _mounts
from tffs._base import registry
from tffs._store import ranges
from tffs.errors import PluginError, UnavailableError, UnimplementedError
from tffs.plugin import Driver, Page, Stat

ALPHABETS = [
    "0123456789",
    "0123456789abcdef",
    "ab/",
    "a/0.-",  # the neighbours of the slash
    "\t\x0b\x0c\x0e !",  # those of the line breaks
    "\ud7fe\ud7ff\ue000\uffff\U00010000\U0010ffff",  # those of the surrogates, where UTF-16 has another order
    "aé日😀/%+&#",
]


def random_names(rng, most):
    names = set()
    for _ in range(rng.randint(1, 4)):
        letters = rng.choice(ALPHABETS) + rng.choice(["", "", "/", *ALPHABETS])
        stem = rng.choice(["", "", "m/", "part-", "é" * 480])
        shortest = rng.randint(1, 5)
        for number in range(rng.randint(1, most)):
            drawn = "".join(rng.choices(letters, k=rng.randint(shortest, 6)))
            names.add(stem + (f"{number:04}" if letters == ALPHABETS[0] else drawn))
    return sorted((f"d/{name}" for name in names | set(rng.choice([[], [""]]))), key=str.encode)


def direct(names):
    """What a listing of `d/` holds, each directory with its slash."""
    return list(dict.fromkeys("d/" + "".join(name[2:].partition("/")[:2]) for name in names))


def listed(store, top, *, recursive):
    entries = store.list_tree(f"{top}d/") if recursive else store.list(f"{top}d/")
    return [ranges.position(entry).removeprefix(top) for entry in entries]


@pytest.fixture
def paged(monkeypatch):
    """A store that compares bytes and refuses the bounds that GCS would."""

    class Paged(Driver):
        api_version = 1
        remote = True
        names, size, asked = (), 10, []

        def stat(self, path):
            raise NotImplementedError

        def read(self, path, options):
            raise NotImplementedError

        def list(self, path, options):
            return [Stat(path=f"{path}whole", version="1")]

        def list_range(self, path, options):
            self.asked.append(options)
            for bound in filter(None, (options.start, options.end)):
                assert bound.startswith(path)
                assert len(bound.encode()) <= 1024
                assert not {"\n", "\r", "\0"} & set(bound)
            resume, _, bounds = (options.token or "").partition("\0")
            assert options.token is None or bounds == repr((options.start, options.end))
            first = bisect.bisect_left(self.names, (resume or options.start or path).encode(), key=str.encode)
            found = {}
            for name in itertools.islice(self.names, first, None):
                if options.end is not None and name.encode() >= options.end.encode():
                    break
                cut = -1 if options.recursive else name.find("/", len(path))
                entry = Stat(path=name, version="1") if cut < 0 else Stat(path=name[:cut], is_dir=True)
                if entry not in found and len(found) >= self.room():
                    return Page(entries=[*found][::-1], token=f"{name}\0{options.start, options.end!r}")
                found[entry] = None
            return Page(entries=[*found][::-1])

        def room(self):
            return self.size

    monkeypatch.setattr(registry, "_drivers", dict(registry._drivers))
    tffs.register("paged", Paged)
    tffs.configure(hedging=False, retry_delay=0.001)
    return Paged


def store_of(scheme):
    return _mounts.default(scheme).store


@pytest.mark.parametrize("workers", [1, 8])
def test_each_name_comes_once_and_in_order_for_a_bounded_number_of_requests(paged, workers):
    tffs.configure(workers=workers)
    split = 0
    for seed in range(20):
        rng = random.Random(seed + 100 * workers)
        paged.names, paged.size = random_names(rng, 80), rng.choice([1, 2, 3, 7, 25])
        for recursive, expected in (True, paged.names), (False, direct(paged.names)):
            paged.asked.clear()
            assert listed(store_of("paged"), "", recursive=recursive) == expected, seed
            pages = -(-len(expected) // paged.size)
            assert len(paged.asked) <= (pages if pages <= 3 else 2 * pages + 1 if paged.size > 7 else 3 * pages), seed
            split += any(options.end for options in paged.asked)
    assert split > 15


def test_short_pages_and_failures_lose_no_name(paged):
    rng = random.Random(0)

    def room(self):
        if rng.random() < 0.01:
            raise UnavailableError("try again")
        return rng.randint(1, 12)

    paged.room = room
    for seed in range(8):
        paged.names = random_names(random.Random(seed), 120)
        assert listed(store_of("paged"), "", recursive=True) == paged.names
        assert listed(store_of("paged"), "", recursive=False) == direct(paged.names)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["flat", "empty pages", "hierarchical", "bare"])
def test_each_name_comes_once_from_gcs(request, monkeypatch, kind, seed):
    server = request.getfixturevalue("bare" if kind == "bare" else "server")
    monkeypatch.setattr("tffs_gcs._listing._PAGE", 4)
    names = {*random_names(random.Random(seed), 20), *(f"d/n{n:02}" + "/x" * (n % 5 == 4) for n in range(70))}
    if kind == "hierarchical":
        server.rules.hierarchical = True
        names = {name for name in names if "//" not in name and name[-1] != "/" and "/." not in name and len(name) < 99}
    if kind == "empty pages":
        server.rules.empty_pages = True
    names = sorted(names, key=str.encode)
    server.put_many(names)
    top = server.url("x").removeprefix("gs://")[:-1]
    assert listed(store_of("gs"), top, recursive=False) == direct(names)
    tree = listed(store_of("gs"), top, recursive=True)
    assert any("endOffset" in record.query for record in server.log)
    assert [name for name in tree if kind != "hierarchical" or name[-1] != "/"] == names


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"f{n:06}.bin",
        lambda n: hashlib.sha1(b"%d" % n).hexdigest(),
        lambda n: f"{'x' * 300}-{n:08}",
        lambda n: "".join(random.Random(n).choices("абвгдежзиклмноп", k=8)),
    ],
    ids=["numbered", "hashed", "long prefix", "cyrillic"],
)
def test_usual_names_are_split_with_little_waste(paged, name):
    paged.names, paged.size = sorted(f"d/{name(n)}" for n in range(6000)), 100
    assert len(tffs.listdir("paged://d")) == 6000
    assert sum(options.token is None for options in paged.asked) >= 30
    assert len(paged.asked) <= 100


def test_a_reader_that_pauses_holds_a_bounded_number_of_pages(paged):
    paged.names = [f"d/{n:05}" for n in range(5000)]
    entries = tffs.scandir("paged://d")
    assert len(list(itertools.islice(entries, 1000))) == 1000
    settled()
    furthest = max(int(options.start[2:].ljust(5, "0")) for options in paged.asked if options.start)
    assert 1000 < furthest <= 1000 + 10 * ranges.MOST_PAGES_HELD


def test_ranges_are_listed_at_once_and_dropped_when_the_reader_leaves(server):
    server.rules.page_size = 10
    server.put_many(f"d/{n:03}" for n in range(200))
    gate = server.faults.add(Gate(), kind="list", nth=4, times=None)
    entries = tffs.scandir(server.url("d"))
    assert len(list(itertools.islice(entries, 30))) == 30
    gate.wait(3)
    del entries
    settled()
    gate.release()


def test_a_forked_child_and_its_parent_both_finish_a_split_listing(server):
    server.rules.page_size = 10
    server.put_many(f"d/{n:03}" for n in range(100))
    entries = tffs.scandir(server.url("d"))
    assert len(list(itertools.islice(entries, 30))) == 30

    def rest():
        return [int(entry.path[-3:]) for entry in entries]

    assert forked(rest) == rest() == list(range(30, 100))


def test_a_range_that_fails_raises_after_the_names_before_it(server):
    server.rules.page_size = 10
    server.put_many(f"d/{n:03}" for n in range(200))
    server.faults.add(Status(403), kind="list", where=lambda r: r.query.get("startOffset", "") > "d/100", times=None)
    names = []
    with pytest.raises(PermissionError):
        names.extend(entry.path for entry in tffs.scandir(server.url("d")))
    assert len(names) > 100
    assert names == [server.url(f"d/{n:03}") for n in range(len(names))]


def test_a_subclass_with_its_own_list_is_not_bypassed(paged):
    class Own(paged):
        def list(self, path, options):
            return [Stat(path=f"{path}own", version="1")]

    tffs.register("own", Own)
    assert tffs.listdir("own://d") == ["own"]


def test_a_driver_may_decline(paged):
    def decline(self, path, options):
        raise UnimplementedError("not here")

    paged.list_range = decline
    assert tffs.listdir("paged://d") == ["whole"]


@pytest.mark.parametrize(
    ("pages", "fault"),
    [
        ([[]], "where a Page"),
        ([Page(entries=[], token="t")] * 2, "same token"),
        ([Page(entries=[Stat(path="d/e/f", version="1")])], "not a direct entry"),
        (
            [Page(entries=[Stat(path="d/b", version="1")], token="t"), Page(entries=[Stat(path="d/a", version="1")])],
            "out of order",
        ),
    ],
)
def test_a_faulty_page_is_the_plugins_error(paged, pages, fault):
    replies = iter(pages)
    paged.list_range = lambda self, path, options: next(replies)
    with pytest.raises(PluginError, match=fault):
        tffs.listdir("paged://d")


def test_a_listed_stat_is_like_any_other(server):
    server.put("d/f", b"abc")
    (stat,) = store_of("gs").list(server.url("d/").removeprefix("gs://"))
    assert (type(stat), stat.size) == (Stat, 3)
    assert stat == dataclasses.replace(stat) == pickle.loads(pickle.dumps(stat))  # each reads every field
    with pytest.raises(dataclasses.FrozenInstanceError):
        stat.size = 0
