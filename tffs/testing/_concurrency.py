"""Threads and forked processes."""

from __future__ import annotations

import multiprocessing
import pickle
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import pytest

from tffs.errors import AlreadyExistsError, FileChangedError, UnimplementedError
from tffs.plugin import CreateOptions, ListOptions, ReadOptions
from tffs.testing._expect import expect, raises, same_bytes
from tffs.testing._kit import CHUNK, Kit, noise
from tffs.testing._rules import rule

_T = TypeVar("_T")

_THREADS = 6
_MEETING = 1.0  # seconds that one thread waits for another
_PATIENCE = 60  # seconds after which a child has hung


def _together(work: Callable[[int], _T], count: int = _THREADS) -> list[_T]:
    """Call `work` with each number, on threads that start at one moment."""
    barrier = threading.Barrier(count)

    def start(index: int) -> _T:
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(start, range(count)))


def in_forked_child(work: Callable[[], None]) -> None:
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def report() -> None:
        try:
            work()
        except BaseException:
            sender.send(traceback.format_exc())
        else:
            sender.send("")

    child = context.Process(target=report)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forking beside threads
        child.start()
    sender.close()
    try:
        failure = receiver.recv() if receiver.poll(_PATIENCE) else "it hung, as on a lock that it inherited"
        child.join(0 if failure else _PATIENCE)
    except EOFError:
        failure = "it died"
    finally:
        child.kill()
        child.join()
        receiver.close()
    if failure:
        raise AssertionError(f"expected no error in the forked child, got this: {failure}")


class ConcurrencyRules:
    @rule("read", "stat", "list")
    def test_threads_read_at_once(self, kit: Kit) -> None:
        """The driver is called from many threads at once, and each gets its own bytes."""
        data = noise(CHUNK)
        kit.put("d/file", data)

        def read(index: int) -> None:
            for start in range(index * 1000, len(data), len(data) // 3):
                same_bytes(kit.read("d/file", start, start + 50_000)[1], data[start : start + 50_000])
            expect([stat.size for stat in (kit.stat("d/file"), *map(kit.in_full, kit.list("d/")))], [len(data)] * 2)

        _together(read)

    @rule("read", "list")
    def test_same_call_runs_twice_at_once(self, kit: Kit) -> None:
        """The core may hedge a slow read or listing with a second one that is just the same. Each is complete."""
        data, names = noise(5 * CHUNK), ["d/a", "d/b", "d/file"]
        kit.plant({**dict.fromkeys(names, b""), "d/file": data})
        barrier = threading.Barrier(2)

        def meet() -> None:
            with suppress(threading.BrokenBarrierError):  # a driver may serve one call after the other
                barrier.wait(_MEETING)

        def read() -> bytes:
            download = kit.driver.read(kit.path("d/file"), ReadOptions(start=1, stop=len(data)))
            try:
                return b"".join(map(bytes, halting(download.body)))
            finally:
                kit.close(download)

        def halting(items: Iterable[_T]) -> Iterator[_T]:
            rest = iter(items)
            meet()
            first = list(islice(rest, 1))
            meet()
            yield from chain(first, rest)

        def both(_: int) -> None:
            same_bytes(kit.call(read), data[1:], "the body")
            listed = kit.call(lambda: list(halting(kit.driver.list(kit.path("d/"), ListOptions()))))
            expect(sorted(entry.path for entry in listed), list(map(kit.path, names)))

        _together(both, 2)

    @rule("Upload.commit")
    def test_threads_write_at_once(self, kit: Kit) -> None:
        """Threads that write at once lose nothing, and of one file a reader only ever gets one write, whole."""
        kit.require_writable()
        contents = [noise(20_000 + index, index) for index in range(_THREADS)]
        kit.write("shared", contents[0])

        def write(index: int) -> None:
            for name in (f"own{index}", "shared"):
                kit.call(kit.write, name, contents[index])  # a store may turn away writes of one name for a moment
            with suppress(FileChangedError):
                stat, body = kit.read("shared")
                expect((stat.size, contents.count(body)), (len(body), 1))

        _together(write)
        tree = kit.tree()
        expect(contents.count(tree.pop("shared")), 1)
        expect(tree, {f"own{index}": data for index, data in enumerate(contents)})

    @rule("Upload.write", "Upload.commit")
    def test_upload_moves_between_threads(self, kit: Kit) -> None:
        """An upload gets one call at a time, but each may come from another thread."""
        kit.require_writable()
        data = noise(kit.chunk + 1)
        upload = kit.call(kit.driver.create, kit.path("file"), CreateOptions())
        for step in (partial(upload.write, data[: kit.chunk]), partial(upload.write, data[kit.chunk :]), upload.commit):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(step).result()
        same_bytes(kit.read("file")[1], data)

    @pytest.mark.parametrize("precondition", ["if_absent", "if_version"])
    @rule("Upload.commit")
    def test_one_of_racing_commits_wins(self, kit: Kit, precondition: str) -> None:
        """Checking a precondition and publishing are one step: of commits that race, exactly one goes through."""
        kit.require_writable()
        version = kit.write("file", b"old").version if precondition == "if_version" else None
        if not getattr(kit.driver, f"supports_{precondition}"):
            with raises(UnimplementedError, match="cannot guarantee"):
                kit.open("file", "xb", atomic=True) if version is None else kit.open("file", "wb", if_version=version)
            return
        uploads = [
            kit.begin("file", b"%d" % index, size=1, if_absent=version is None, if_version=version)
            for index in range(_THREADS)
        ]

        def commit(index: int) -> bool:
            with suppress(AlreadyExistsError, FileChangedError):
                kit.commit(uploads[index])
                return True
            return False

        won = _together(commit)
        expect(won.count(True), 1)
        expect(kit.tree(), {"file": b"%d" % won.index(True)})

    @rule("__init__")
    def test_forked_child_reads_and_writes(self, kit: Kit) -> None:
        """A forked child builds its own driver, and can use files that its parent opened to read. So can the parent."""
        data = noise(5 * CHUNK)
        kit.put("d/file", data)
        with kit.open("d/file", "rb") as for_child, kit.open("d/file", "rb") as for_parent:
            expect([for_child.read(10), for_parent.read(10)], [data[:10]] * 2)

            def work() -> None:
                same_bytes(for_child.read(), data[10:])
                fs = pickle.loads(pickle.dumps(kit.fs))
                expect(fs.listdir(kit.url("d")), ["file"])
                if kit.writable:
                    fs.write_bytes(kit.url("child"), b"bytes")
                    expect(fs.read_bytes(kit.url("child")), b"bytes")

            in_forked_child(work)
            same_bytes(for_parent.read(), data[10:])

    @rule("Upload.abort")
    def test_forked_child_leaves_a_writer_alone(self, kit: Kit) -> None:
        """A child neither commits nor aborts an upload that its parent began."""
        kit.require_writable()
        data = noise(2 * kit.chunk)
        with kit.open("file", "wb", atomic=True) as file:
            file.write(data[: kit.chunk + 70_000])
            file.flush()

            def work() -> None:
                with raises(OSError, match="fork"):
                    file.close()

            in_forked_child(work)
            expect(kit.content("file"), None)
            file.write(data[kit.chunk + 70_000 :])
        same_bytes(kit.read("file")[1], data)
