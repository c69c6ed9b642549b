"""The scenarios that `tensorflow.json` holds TensorFlow's answers to. Changing one makes its answer worthless.

Each is a name, a starting tree, and an action on a module with the interface of `tf.io.gfile`. Those named local/...
need a local directory, and those named denied/... also a user bound by permission bits.
"""

from __future__ import annotations

import contextlib
import csv
import gzip
import io
import json
import os
import pickle
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

Tree = dict[str, "bytes | str | None"]  # a file's content, a symbolic link's target, or None for a directory
Action = Callable[[Any, str], Any]  # takes the module and a path

# An exception is recorded under the first of these names among its classes, so a finer subclass still agrees.
STATUSES = "NotFound AlreadyExists FailedPrecondition InvalidArgument OutOfRange PermissionDenied Unimplemented Unknown"
STATUS_ERRORS = {f"{status}Error" for status in STATUSES.split()}

TREE: Tree = {"f": b"one\ntwo\n", "g": b"other", "e": None, "d": None, "d/x": b"x", "d/s": None, "d/s/y": b"y"}
LINKED: Tree = {**TREE, "to_f": "f", "to_d": "d", "broken": "nowhere", "holder": None, "holder/to_d": "../d"}
NAMES = "a1 a2 ab b1 A1 .h a- a* a^ a[1] {a,b} \xe91 d/a1 d/.h d/s/a1"
GLOBBED: Tree = {"d": None, "d/s": None, "e": None, **dict.fromkeys(NAMES.split(), b"")}
LINES, ACCENTS, CRLF = b"one\ntwo\nthree", "h\xe9\u20ac\n\U0001f600".encode(), b"a\r\nb\r\n"
BIG = bytes(range(14, 256)) * 2500  # longer than a 512 KiB read buffer, and without a line end
VALUE = {"k": ["\xe9", 13, None]}
ROWS = [["a", "\xe9"], ["x,y", "two\nlines"]]


@dataclass(frozen=True)
class Wrapped:
    """A PathLike that leaves a URI intact, which pathlib does not."""

    path: str

    def __fspath__(self) -> str:
        return self.path


def attempt(call: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"returns": call()}
    except Exception as error:  # every exception is an outcome
        names = [cls.__name__ for cls in type(error).__mro__]
        return {"raises": next((name for name in names if name in STATUS_ERRORS), names[0])}


def opened(g: Any, path: Any, mode: str, use: Callable[[Any], Any]) -> Any:
    with g.GFile(path, mode) as f:
        return use(f)


def get(g: Any, path: Any) -> Any:
    return opened(g, path, "rb", lambda f: f.read())


def put(g: Any, path: Any, data: bytes = b"new", mode: str = "wb") -> None:
    opened(g, path, mode, lambda f: f.write(data))


def stat(g: Any, path: Any) -> Any:
    info = g.stat(path)
    return [info.is_directory] + ([] if info.is_directory else [info.length, info.mtime_nsec > 10**18])


def walk(g: Any, top: Any, **options: Any) -> Any:
    """Keeps the order of the entries: no directory that a scenario walks has two subdirectories."""
    return [(path, sorted(dirs), sorted(files)) for path, dirs, files in g.walk(top, **options)]


def walk_errors(g: Any, top: str) -> Any:
    errors: list[Exception] = []
    return walk(g, top, onerror=errors.append), len(errors)


def peek(g: Any, f: Any) -> Any:
    """What a second handle sees while f is open."""
    return attempt(lambda: get(g, f.name))


def restricted(g: Any, root: str, path: str, bits: int, action: Action) -> Any:
    os.chmod(f"{root}/{path}", bits)
    try:
        return action(g, root)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.chmod(f"{root}/{path}", 0o700)


def zip_dump(f: Any) -> None:
    with zipfile.ZipFile(f, "w") as archive:
        archive.writestr("m", LINES)


def tar_dump(f: Any) -> None:
    with tarfile.open(fileobj=f, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("m"))


def gzip_dump(f: Any) -> None:
    with gzip.GzipFile(fileobj=f, mode="wb") as stream:
        stream.write(LINES)


def exchange(g: Any, root: str, mode: str, dump: Callable[[Any], Any], load: Callable[[Any], Any]) -> Any:
    """Passes a value through a format, with a GFile on the side that mode names and memory on the other."""
    path, raw = f"{root}/f", io.BytesIO()
    memory = raw if "b" in mode else io.TextIOWrapper(raw, "utf-8", newline="", write_through=True)
    try:
        if "r" in mode:
            dump(memory)
            put(g, path, raw.getvalue())
            return opened(g, path, mode, load)
        opened(g, path, mode, dump)
        raw.write(get(g, path))
        memory.seek(0)
        return load(memory)
    finally:
        with contextlib.suppress(Exception):
            g.remove(path)  # the encoded bytes vary with the Python version


# fmt: off
OPERATIONS: dict[str, Action] = {
    "exists": lambda g, p: g.exists(p), "isdir": lambda g, p: g.isdir(p), "stat": stat, "walk": walk,
    "listdir": lambda g, p: sorted(g.listdir(p)), "mkdir": lambda g, p: g.mkdir(p),
    "makedirs": lambda g, p: g.makedirs(p), "remove": lambda g, p: g.remove(p), "rmtree": lambda g, p: g.rmtree(p),
    "read": get, "write": put, "append": partial(put, mode="ab"),
}
SITUATIONS = {
    "file": "f", "dir": "d", "empty_dir": "e", "missing": "m", "parent_missing": "m/n", "parent_is_file": "f/n",
    "dir_slash": "d/",
}
PAIRS = {  # source, destination, overwrite
    "new": ("f", "m", False), "existing": ("f", "g", False), "overwrite": ("f", "g", True),
    "onto_itself": ("f", "f", False), "onto_itself_overwrite": ("f", "f", True), "missing": ("m", "g", True),
    "parent_missing": ("f", "m/n", False), "parent_is_file": ("f", "g/n", False),
    "source_under_file": ("f/n", "m", False), "onto_dir": ("f", "e", False), "onto_dir_overwrite": ("f", "e", True),
    "dir": ("d", "m", False), "dir_onto_file": ("d", "g", True), "dir_onto_empty_dir": ("d", "e", True),
    "dir_onto_full_dir": ("e", "d", True), "dir_into_itself": ("d", "d/s/n", False),
}
PATTERNS = r"""* a* a? ?1 ??1 a1 m m* m/* a1/* d d/ d/* */ */a1 */*/* ** **/a1 .* [ab]1 [a-b]1 a[^1] a[!1] a[1-] a[1^]
    a[*] a\* a[1] a\[1\] a[ {a,b} d//a1 d//a* d/./a* d/../a? \d/a*"""
JOINS: dict[str, tuple[Any, ...]] = {
    "one": ("a",), "many": ("a", "b", "c"), "slash": ("a/", "b/"), "absolute": ("a", "/b"), "empty": ("", "a", ""),
    "dots": ("a", "..", "b"), "uri": ("ram://a", "b", "c"), "uri_bare": ("ram://", "a"),
    "uri_absolute": ("ram://a", "/b"), "bytes": (b"a", b"b"), "mixed": ("a", b"b"),
    "pathlike": (PurePosixPath("a"), PurePosixPath("b")),
}
READS: dict[str, tuple[str, bytes, Callable[[Any], Any]]] = {  # mode, content, use
    "read_twice": ("r", LINES, lambda f: [f.read(), f.read()]),
    "read_counts": ("rb", LINES, lambda f: [f.read(0), f.read(2), f.read(n=3), f.tell(), f.read(99), f.read(1)]),
    "read_none": ("rb", LINES, lambda f: f.read(None)),
    "read_negative": ("rb", LINES, lambda f: [f.read(-1), attempt(lambda: f.read(-2))]),
    "read_empty": ("r", b"", lambda f: [f.read(), f.readline(), f.readlines(), list(f), f.size()]),
    "read_big": ("rb", BIG, lambda f: [f.read(3), f.read(550_000), f.seek(1), f.readline(), f.tell()]),
    "read_after_close": ("r", LINES, lambda f: [f.read(4), f.close(), f.read()]),
    "readline": ("r", LINES, lambda f: [f.readline(), f.tell(), f.read(1), f.readline(), f.readline(), f.readline()]),
    "readline_limit": ("rb", LINES, lambda f: f.readline(2)),
    "readlines": ("rb", b"a\n\n\0b\n", lambda f: [f.readlines(), f.readlines()]),
    "iterate": ("r", LINES, lambda f: [iter(f) is f, next(f), f.tell(), f.next(), list(f), attempt(f.next)]),
    "accents": ("r", ACCENTS, lambda f: [f.readline(), f.tell(), f.read(), f.size()]),
    "accents_count": ("r", ACCENTS, lambda f: [f.read(3), f.tell()]),
    "accents_split": ("r", ACCENTS, lambda f: f.read(2)),
    "not_utf8": ("r", b"\xff", lambda f: f.read()),
    "byte_order_mark": ("r", b"\xef\xbb\xbfa", lambda f: f.read()),
    "crlf_read": ("r", CRLF, lambda f: f.read()),
    "crlf_lines": ("r", CRLF, lambda f: [f.readline(), f.tell(), list(f)]),
    "crlf_lines_binary": ("rb", CRLF, lambda f: f.readlines()),
    "lone_cr_lines": ("r", b"a\rb\n", lambda f: f.readlines()),
    "seek": ("r", LINES, lambda f: [f.seek(4), f.read(3), f.seek(offset=0), f.read(3), f.seek(position=8), f.read()]),
    "seek_relative": ("rb", LINES, lambda f: [f.seek(2, 1), f.seek(-1, 1), f.tell(), f.seek(-3, whence=2), f.read()]),
    "seek_end": ("rb", LINES, lambda f: [f.seek(0, 2), f.tell(), f.read()]),
    "seek_past_end": ("rb", LINES, lambda f: [f.seek(99), f.tell(), f.read(1)]),
    "seek_negative": ("rb", LINES, lambda f: f.seek(-1)),
    "seek_bad_whence": ("rb", LINES, lambda f: f.seek(0, 3)),
    "seek_no_offset": ("rb", LINES, lambda f: f.seek()),
    "attributes": ("rb", LINES, lambda f: [f.name, f.mode, f.seekable(), f.size(), f.flush(), attempt(f.fileno)]),
    "closed": ("r", LINES, lambda f: [f.closed, f.close(), f.closed, f.close()]),
    "text_wrapper": ("rb", CRLF, lambda f: io.TextIOWrapper(f, "utf-8").read()),
}
STEPS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {  # mode, use; the file starts as TREE["f"]
    "write_str_and_bytes": ("w", lambda g, f: [f.write("\xe9\r\n"), f.write(b"\xff"), f.tell()]),
    "write_str_to_binary": ("wb", lambda g, f: f.write("\xe9")),
    "write_bytearray": ("wb", lambda g, f: f.write(bytearray(b"new"))),
    "write_memoryview": ("wb", lambda g, f: f.write(memoryview(b"new"))),
    "write_number": ("a", lambda g, f: f.write(1)),
    "write_nothing": ("w", lambda g, f: f.write("")),
    "write_big": ("wb", lambda g, f: [f.write(BIG), f.write(file_content=BIG), f.tell()]),
    "write_is_lazy": ("w", lambda g, f: [peek(g, f), f.flush(), peek(g, f)]),
    "write_then_raise": ("w", lambda g, f: [f.write("part"), 1 / 0]),
    "write_after_close": ("w", lambda g, f: [f.write("first"), f.close(), f.write("second")]),
    "append_after_close": ("a", lambda g, f: [f.write("first"), f.close(), f.write("second")]),
    "append_tell": ("a", lambda g, f: [f.tell(), f.write("new"), f.tell()]),
    "flush": ("w", lambda g, f: [f.write("a"), f.flush(), peek(g, f), f.size(), f.write("b")]),
    "close_twice": ("w", lambda g, f: [f.write("a"), f.close(), f.close(), f.flush(), f.closed]),
    "tell_after_close": ("w", lambda g, f: [f.write("a"), f.close(), f.tell()]),
    "print": ("w", lambda g, f: print("a", 1, file=f, flush=True)),
    "seek_writer": ("w", lambda g, f: [f.write("abc"), f.seek(0)]),
    "read_back": ("w+", lambda g, f: [f.write("abc"), f.flush(), f.seek(0), f.read()]),
    "seek_then_write": ("w+", lambda g, f: [f.write("abc"), f.flush(), f.seek(0), f.write("X")]),
    "follow_growth": ("r", lambda g, f: [f.read(), put(g, f.name, mode="a"), f.read()]),
    "append_read_back": ("a+", lambda g, f: [f.write("new"), f.flush(), f.seek(0), f.read()]),
}
FORMATS: dict[str, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {  # "b" or "", dump, load
    "json": ("", lambda f: json.dump(VALUE, f, ensure_ascii=False), json.load),
    "csv": ("", lambda f: csv.writer(f).writerows(ROWS), lambda f: list(csv.reader(f))),
    "pickle": ("b", lambda f: pickle.dump([VALUE, BIG], f, 4), pickle.load),
    "pickle0": ("b", lambda f: pickle.dump(VALUE, f, 0), pickle.load),
    "gzip": ("b", gzip_dump, lambda f: gzip.GzipFile(fileobj=f, mode="rb").readlines()),
    "zipfile": ("b", zip_dump, lambda f: zipfile.ZipFile(f).read("m")),
    "tarfile": ("b", tar_dump, lambda f: tarfile.TarFile(fileobj=f).getnames()),
}
OTHERS: dict[str, Action] = {  # these take the scenario's directory, which starts as TREE
    "copy/bytes_and_pathlike": lambda g, r: g.copy(src=f"{r}/f".encode(), dst=Wrapped(f"{r}/m")),
    "rename/bytes_and_pathlike": lambda g, r: g.rename(src=Wrapped(f"{r}/f"), dst=f"{r}/m".encode()),
    "glob/list": lambda g, r: g.glob([f"{r}/g", f"{r}/f*", f"{r}/m", f"{r}/g".encode()]),
    "glob/iterator": lambda g, r: g.glob(pattern=iter([f"{r}/f"])),
    "glob/bytes": lambda g, r: g.glob(f"{r}/f*".encode()),
    "glob/pathlike": lambda g, r: g.glob(Wrapped(f"{r}/f*")),
    "walk/bottom_up": lambda g, r: walk(g, f"{r}/d", topdown=False),
    "walk/prune": lambda g, r: [(path, dirs.clear()) for path, dirs, _ in g.walk(top=f"{r}/d")],
    "walk/onerror": lambda g, r: walk_errors(g, f"{r}/m"),
    "exists/file_slash": lambda g, r: g.exists(path=f"{r}/f/"),
    "exists/dots": lambda g, r: [g.exists(f"{r}/{path}") for path in ("d//x", "./f", "d/../f", "m/../f")],
    "exists/none": lambda g, r: g.exists(None),
    "write/missing_slash": lambda g, r: put(g, f"{r}/m/"),
    "write/odd_names": lambda g, r: [put(g, f"{r}/e/{name}") for name in ("\xe9 \u20ac", "a%20b+c", "a?b#c", "a:b")],
    "remove/nul_in_name": lambda g, r: g.remove(f"{r}/f\0.tmp"),
    "name/empty": lambda g, r: [attempt(partial(call, "")) for call in (g.exists, g.isdir, g.glob, g.makedirs)],
    "name/unknown_scheme": lambda g, r: [attempt(partial(call, "nope://a/b")) for call in (g.exists, g.isdir, g.glob)],
    "gfile/open_is_lazy": lambda g, r: [g.GFile(name=f"{r}/m").mode, opened(g, f"{r}/m/n", "r", lambda f: f.name)],
    "gfile/create_empty": lambda g, r: [g.GFile(f"{r}/{mode}", mode=mode).close() for mode in ("w", "a", "r+")],
    "gfile/never_closed": lambda g, r: g.GFile(f"{r}/m", "w").write("new"),
    "gfile/size_missing": lambda g, r: g.GFile(f"{r}/m").size(),
    "gfile/bad_modes": lambda g, r: [attempt(partial(g.GFile, f"{r}/f", mode)) for mode in ("", "x", "rw", "rt", "wt")],
}
LOCAL: dict[str, Action] = {  # these start as LINKED
    "copy/onto_own_link": lambda g, r: g.copy(f"{r}/f", f"{r}/to_f", overwrite=True),
    "copy/link": lambda g, r: [g.copy(f"{r}/to_f", f"{r}/m"), os.path.islink(f"{r}/m")],
    "copy/bits": lambda g, r: [os.chmod(f"{r}/f", 0o700), g.copy(f"{r}/f", f"{r}/m"), oct(os.stat(f"{r}/m")[0])],
    "rename/link": lambda g, r: [g.rename(f"{r}/to_f", f"{r}/m"), os.path.islink(f"{r}/m")],
    "glob/through_link": lambda g, r: sorted(g.glob([f"{r}/*/x", f"{r}/b*"])),
    "exists/dots_after_link": lambda g, r: g.exists(f"{r}/holder/to_d/../f"),
    "file_uri": lambda g, r: [get(g, f"file://{r}/f"), g.glob(f"file://{r}/f*"), walk(g, f"file://{r}/d/s")],
}
LINK_CASES = {  # the entry of LINKED, and the operations that are tried on it
    "to_f": "stat write remove rmtree", "to_d": "isdir remove rmtree", "broken": "exists stat remove rmtree",
    "holder": "walk rmtree",
}
DENIED: dict[str, tuple[str, int, Action]] = {  # the path that is restricted, its permission bits, the action
    "read": ("f", 0, lambda g, r: get(g, f"{r}/f")),
    "write": ("f", 0o400, lambda g, r: put(g, f"{r}/f")),
    "exists": ("d", 0, lambda g, r: g.exists(f"{r}/d/x")),
    "listdir": ("d", 0, lambda g, r: g.listdir(f"{r}/d")),
    "glob": ("d", 0, lambda g, r: g.glob(f"{r}/*/x")),
    "mkdir": ("d", 0o500, lambda g, r: g.mkdir(f"{r}/d/m")),
    "rmtree": ("d/s", 0o500, lambda g, r: g.rmtree(f"{r}/d")),
}
# fmt: on


def at(path: str, action: Action, wrap: Callable[[str], Any] = str) -> Action:
    return lambda g, root: action(g, wrap(f"{root}/{path}"))


def using(mode: str, use: Callable[[Any, Any], Any]) -> Action:
    return lambda g, root: opened(g, f"{root}/f", mode, partial(use, g))


def transfer(g: Any, root: str, verb: str, pair: tuple[str, str, bool]) -> Any:
    return getattr(g, verb)(f"{root}/{pair[0]}", f"{root}/{pair[1]}", overwrite=pair[2])


def scenarios() -> Iterator[tuple[str, Tree, Action]]:
    for verb, action in OPERATIONS.items():
        for name, path in SITUATIONS.items():
            yield f"{verb}/{name}", TREE, at(path, action)
        path = {"listdir": "d", "walk": "d", "rmtree": "d", "mkdir": "m", "makedirs": "m/n"}.get(verb, "f")
        yield f"{verb}/bytes", TREE, at(path, action, str.encode)
        yield f"{verb}/pathlike", TREE, at(path, action, Wrapped)
    for verb in ("copy", "rename"):
        for name, pair in PAIRS.items():
            yield f"{verb}/{name}", TREE, partial(transfer, verb=verb, pair=pair)
    for pattern in PATTERNS.split():
        yield f"glob/{pattern}", GLOBBED, at(pattern, lambda g, p: sorted(g.glob(p)))
    for name, parts in JOINS.items():
        yield f"join/{name}", {}, lambda g, r, parts=parts: g.join(*parts)
    for mode in ("r", "rb", "w", "wb", "a", "ab", "r+", "r+b", "w+", "wb+", "a+", "a+b"):
        yield f"mode/{mode}/read", {"f": LINES}, using(mode, lambda g, f: f.read())
        yield f"mode/{mode}/write", {"f": LINES}, using(mode, lambda g, f: f.write("new"))
    for name, (mode, content, use) in READS.items():
        yield f"gfile/{name}", {"f": content}, using(mode, lambda g, f, use=use: use(f))
    for name, (mode, step) in STEPS.items():
        yield f"gfile/{name}", {"f": TREE["f"]}, using(mode, step)
    for name, (kind, dump, load) in FORMATS.items():
        for mode in ("r" + kind, "w" + kind):
            yield f"{name}/{mode}", {}, partial(exchange, mode=mode, dump=dump, load=load)
    yield from ((name, TREE, action) for name, action in OTHERS.items())
    yield from ((f"local/{name}", LINKED, action) for name, action in LOCAL.items())
    for link, verbs in LINK_CASES.items():
        yield from ((f"local/{verb}/{link}", LINKED, at(link, OPERATIONS[verb])) for verb in verbs.split())
    for name, (path, bits, action) in DENIED.items():
        yield f"denied/{name}", TREE, partial(restricted, path=path, bits=bits, action=action)
