"""Every operation that the fault matrix runs, with the bucket before and after it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import tffs
from tests.faults.helpers import BLOCK, CHUNK, LARGE, SMALL, noise, write

OLD = b"the old content"
WIDE = noise(20 * BLOCK + 5, 3)
TWO_CHUNKS = LARGE[: CHUNK + 7]
TREE = {"d/": b"", "d/a": b"first", "d/e/b": b"second", "dd": b"a neighbour"}
NAMES = {"d/a": b"a", "d/b": b"b", "d/e/c": b"c"}


@dataclass
class Operation:
    """`stages` are the states that a failure may leave besides `before`; None if each name goes its own way."""

    name: str
    run: Callable
    before: dict
    after: dict | None = None
    result: object = None
    stages: tuple | None = ()
    rules: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    checked: bool = True  # it reads no part of a file without the rest, so a flipped byte cannot pass

    def __post_init__(self):
        self.after = self.before if self.after is None else self.after


def writing(name, data, mode="wb", *, old=OLD, pinned=False, **more):
    def run(server):
        version = server.resource("f")["generation"] if pinned else None
        write(server.url("f"), data, mode, if_version=version)

    new = (old or b"") + data if mode == "ab" else data
    return Operation(name, run, {} if old is None else {"f": old}, {"f": new}, **more)


def write_sync_write(server):
    with tffs.open(server.url("f"), "wb") as file:
        file.write(b"one,")
        file.sync()
        file.write(b"two")


def between(call, source="s", target="f", **options):
    return lambda server: call(server.url(source), server.url(target), **options)


def on(name, call):
    return lambda server: call(server.url(name))


def stream(url):
    with tffs.open(url, "rb") as file:
        return b"".join(iter(lambda: file.read(3000), b""))


def walk(url):
    return sorted(name for _, _, files in tffs.walk(url) for name in files)


def read_many(server):
    return list(tffs.read_many(server.url(name) for name in ("s", "f")))


PAIR = {"s": SMALL, "f": OLD}
MOVED_TREE = {"m/": b"", "m/a": b"first", "m/e/b": b"second", "dd": b"a neighbour"}
COMPOSITE = {"composite_uploads": True}
NO_MOVE = {"move": False}
PAGED = {"page_size": 2}

WRITES = [
    writing("small", SMALL),
    writing("resumable", LARGE),
    writing("composite", TWO_CHUNKS, settings=COMPOSITE),
    writing("x", SMALL, "xb", old=None),
    writing("x, resumable", TWO_CHUNKS, "xb", old=None),
    writing("if_version", SMALL, pinned=True),
    writing("if_version, resumable", TWO_CHUNKS, pinned=True),
    writing("append", SMALL, "ab"),
    writing("append, missing", SMALL, "ab", old=None),
    writing("append, resumable", TWO_CHUNKS, "ab"),
    Operation("sync", write_sync_write, {"f": OLD}, {"f": b"one,two"}, stages=({"f": b"one,"},)),
    Operation("copy", between(tffs.copy), PAIR, {"s": SMALL, "f": SMALL}),
    Operation(
        "copy, new, in steps",
        between(tffs.copy, overwrite=False),
        {"s": SMALL},
        {"s": SMALL, "f": SMALL},
        rules={"rewrite_tokens": 1},
    ),
    Operation("rename", between(tffs.rename), PAIR, {"f": SMALL}),
    Operation("rename, 403", between(tffs.rename), PAIR, {"f": SMALL}, rules={"move_missing_is_403": True}),
    Operation(
        "rename, no move", between(tffs.rename), PAIR, {"f": SMALL}, stages=({"s": SMALL, "f": SMALL},), rules=NO_MOVE
    ),
    Operation("rename directory", between(tffs.rename, "d", "m"), TREE, MOVED_TREE, stages=None),
    Operation(
        "rename directory, no move", between(tffs.rename, "d", "m"), TREE, MOVED_TREE, stages=None, rules=NO_MOVE
    ),
    Operation("remove", on("f", tffs.remove), PAIR, {"s": SMALL}),
    Operation("rmtree", on("d", tffs.rmtree), TREE, {"dd": TREE["dd"]}, stages=None, rules=PAGED),
]

READS = [
    Operation("stat", on("f", lambda url: tffs.stat(url).size), PAIR, result=len(OLD)),
    Operation("exists", on("d", tffs.exists), NAMES, result=True),
    Operation("listdir", on("d", tffs.listdir), NAMES, result=["a", "b", "e"], rules=PAGED),
    Operation("walk", on("d", walk), NAMES, result=["a", "b", "c"], rules=PAGED),
    Operation("glob", on("d/**/?", lambda url: len(tffs.glob(url))), NAMES, result=4, rules=PAGED),
    Operation("read empty", on("f", tffs.read_bytes), {"f": b""}, result=b""),
    Operation("read whole", on("f", tffs.read_bytes), {"f": WIDE}, result=WIDE),
    Operation("read streamed", on("f", stream), {"f": WIDE}, result=WIDE),
    Operation(
        "read ranges",
        on("f", lambda url: tffs.read_ranges(url, [(5, 50), (-40, None)])),
        {"f": WIDE},
        result=[WIDE[5:50], WIDE[-40:]],
        checked=False,
    ),
    Operation(
        "read ranges, all",
        on("f", lambda url: tffs.read_ranges(url, [(9000, None), (0, 9000)])),
        {"f": WIDE},
        result=[WIDE[9000:], WIDE[:9000]],
    ),
    Operation("read many", read_many, {"s": SMALL, "f": WIDE}, result=[SMALL, WIDE]),
]
