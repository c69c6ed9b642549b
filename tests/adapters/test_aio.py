"""The calls of `tffs.aio`, and how they share threads."""

import asyncio
import inspect
import io
import pickle
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tffs
from tests.adapters.loops import on_loop, until
from tests.support.faults import Gate, Status
from tffs import aio
from tffs._base.setup import setup_lock
from tffs_ram import RamDriver


def test_every_call_is_there():
    names = {name for name in vars(tffs.FileSystem) if not name.startswith("_")}
    assert names == set(aio.__all__) - {"File", "FileSystem", "filesystem"}
    for name in names - {"open", "read_many"}:
        assert inspect.signature(getattr(aio, name)) == inspect.signature(getattr(tffs, name))
        assert inspect.iscoroutinefunction(getattr(aio, name)) == (
            name not in ("scandir", "walk", "local_path", "staged")
        )


@on_loop
async def test_calls(root):
    await aio.makedirs(f"{root}/a/sub")
    await aio.mkdir(f"{root}/empty")
    assert await aio.write_text(tffs.Path(root) / "a/text", "héllo") == 5
    assert await aio.write_bytes(f"{root}/a/sub/data", b"0123456789") == 10
    await aio.copytree(f"{root}/a", f"{root}/b")
    await aio.copy(f"{root}/b/text", f"{root}/b/copy")
    await aio.rename(f"{root}/b/copy", f"{root}/b/moved")
    await aio.remove(f"{root}/b/text")
    await aio.sync(f"{root}/b", f"{root}/a", delete=True)
    await aio.rmtree(f"{root}/b")
    await aio.rmdir(f"{root}/empty")

    assert await aio.listdir(root) == ["a"]
    assert await aio.glob(f"{root}/a/*") == [f"{root}/a/moved", f"{root}/a/sub"]
    assert await aio.read_text(f"{root}/a/moved") == "héllo"
    data = f"{root}/a/sub/data"
    assert await aio.read_bytes(data) == await aio.mmap(data) == b"0123456789"
    assert await aio.read_ranges(data, [(1, 3), (-1, None)]) == [b"12", b"9"]
    assert (await aio.stat(data)).size == 10
    assert await asyncio.gather(aio.exists(data), aio.isfile(data), aio.isdir(data)) == [True, True, False]
    with pytest.raises(tffs.errors.NotFoundError, match="missing"):
        await aio.read_bytes(f"{root}/missing")


@on_loop
async def test_a_filesystem_has_its_own_settings(server):
    server.put("x", b"data")
    made = await aio.filesystem("gs", retry_deadline=0)
    for fs in (made, pickle.loads(pickle.dumps(made)), aio.FileSystem(tffs.filesystem("gs", retry_deadline=0))):
        server.faults.add(Status(503))
        with pytest.raises(tffs.errors.UnavailableError):
            await fs.read_bytes(server.url("x"))
    assert await made.read_bytes(server.url("x")) == b"data"
    with pytest.raises(TypeError, match=r"aio\.filesystem"):
        aio.FileSystem("gs")


@on_loop
async def test_iterators(root):
    names = ["a", "keep/b", "skip/c"]
    for name in ("keep", "skip"):
        tffs.makedirs(f"{root}/{name}")
    for name in names:
        tffs.write_text(f"{root}/{name}", name)
    assert {entry.path async for entry in aio.scandir(root)} == {f"{root}/{name}" for name in ("a", "keep", "skip")}

    seen = []
    async for _, directories, files in aio.walk(root):
        seen += files
        directories[:] = [name for name in directories if name != "skip"]
    assert seen == ["a", "b"]

    paths = [f"{root}/{name}" for name in (*names, "missing")]
    *found, missing = [data async for data in aio.read_many(paths, return_exceptions=True)]
    assert (found, type(missing)) == ([name.encode() for name in names], tffs.errors.NotFoundError)
    contents = aio.read_many(paths)
    assert await anext(contents) == b"a"
    await contents.aclose()
    assert [data async for data in contents] == []


@pytest.mark.parametrize("count", [100, 250])
@on_loop
async def test_scandir_gives_each_entry_once(server, count):
    server.put_many(f"d/{number:03}" for number in range(count))
    entries = aio.scandir(server.url("d"))

    async def share():
        return [entry.path async for entry in entries]

    first, second = await asyncio.gather(share(), share())
    assert sorted(first + second) == [server.url(name) for name in server.names()]


@on_loop
async def test_a_listing_that_breaks_off_raises_after_its_entries(server):
    server.rules.page_size = 2
    server.put_many(["d/a", "d/b", "d/c"])
    server.faults.add(Status(403), kind="list", nth=2)
    seen = []
    with pytest.raises(PermissionError):
        async for entry in aio.scandir(server.url("d")):
            seen.append(entry.path)
    assert seen == [server.url("d/a"), server.url("d/b")]


@on_loop
async def test_files(root):
    path = f"{root}/file"
    async with aio.open(path, "w", encoding="latin-1") as file:
        assert await file.write("é\n") == 2
        await file.writelines(["two\n", "three"])
        await file.sync()
        assert tffs.read_bytes(path) == b"\xe9\ntwo\nthree"
    assert file.closed
    file = await aio.open(path, "rb")
    assert (file.name, file.mode, await file.readline(), await file.tell()) == (path, "rb", b"\xe9\n", 2)
    assert await file.readlines() == [b"two\n", b"three"]
    assert (await file.seek(-5, io.SEEK_END), await file.read(2)) == (6, b"th")
    await file.close()
    with pytest.raises(ValueError, match="closed"):
        await file.read()
    with pytest.raises(FileNotFoundError):
        await aio.open(f"{root}/missing")


@on_loop
async def test_an_exception_or_abort_keeps_the_old_file(root):
    path = f"{root}/file"
    tffs.write_text(path, "old")
    with pytest.raises(KeyError):
        async with aio.open(path, "w", atomic=True) as file:
            await file.write("new")
            raise KeyError
    assert file.closed
    async with await aio.open(path, "w", atomic=True) as file:
        await file.write("new")
        await file.abort()
    assert (tffs.read_text(path), tffs.listdir(root)) == ("old", ["file"])


@on_loop
async def test_abort_says_when_it_cannot_undo(tmp_path):
    file = await aio.open(tmp_path / "file", "w")
    with pytest.raises(io.UnsupportedOperation, match="atomic=True"):
        await file.abort()
    assert file.closed


@on_loop
async def test_version(server):
    async with aio.open(server.url("x"), "wb") as writer:
        await writer.write(b"data")
    async with aio.open(server.url("x")) as reader:
        assert reader.version == writer.version == server.resource("x")["generation"]
    assert reader.version == writer.version  # None here would turn `if_version=` off


@pytest.mark.parametrize("mode", ["r", "rb"])
@given(steps=st.lists(st.tuples(st.integers(0, 40), st.sampled_from(["read", "readline", "tell", "seek"])), max_size=6))
@on_loop
async def test_iteration_mixes_with_other_calls(mode, steps):
    tffs.write_text("ram://aio-lines", "".join(f"é{number}\r\n" for number in range(150)))
    with tffs.open("ram://aio-lines", mode) as model:
        async with aio.open("ram://aio-lines", mode) as file:
            for lines, name in steps:
                for _ in range(lines):
                    assert await anext(file, None) == (model.readline() or None)
                args = {"read": [3], "seek": [0]}.get(name, [])
                assert await getattr(file, name)(*args) == getattr(model, name)(*args)
            assert [line async for line in file] == list(model)


@on_loop
async def test_lines_before_a_bad_byte_come_before_the_error():
    tffs.write_bytes("ram://aio-bad", b"line\n" * 20_000 + b"\xff")
    expected, seen = [], []
    with pytest.raises(UnicodeDecodeError), tffs.open("ram://aio-bad") as model:
        expected.extend(model)
    with pytest.raises(UnicodeDecodeError):
        async with aio.open("ram://aio-bad") as file:
            async for line in file:
                seen.append(line)
    assert seen == expected != []


@on_loop
async def test_concurrent_calls_on_one_file_run_in_order(root):
    lines = [f"{number:0999}\n" for number in range(100)]
    file = await aio.open(f"{root}/file", "w")
    await asyncio.gather(*map(file.write, lines), file.close())
    async with aio.open(f"{root}/file") as file:
        calls = [file.read(1000) if number % 10 == 9 else anext(file) for number in range(100)]
        assert await asyncio.gather(*calls) == lines


@on_loop
async def test_a_hundred_gathered_reads_overlap(server):
    for number in range(100):
        server.put(str(number), str(number))
    gate = server.faults.add(Gate(), kind="download", times=None)
    reads = asyncio.gather(*(aio.read_text(server.url(str(number))) for number in range(100)))
    await until(lambda: gate.fired == 100)
    gate.release()
    assert await reads == list(map(str, range(100)))


@on_loop
async def test_a_long_gather_leaves_threads_for_the_core(server):
    tffs.configure(workers=8)
    server.put_many(map(str, range(20)), b"data")
    gate = server.faults.add(Gate(), kind="download", times=None)
    reads = asyncio.gather(*(aio.read_bytes(server.url(str(number))) for number in range(20)))
    await until(lambda: gate.fired == 7)
    task = tffs._base.process.current().pool.submit(list)
    await until(lambda: task.done)
    gate.release()
    assert await reads == [b"data"] * 20


@on_loop
async def test_one_worker_is_enough(server):
    tffs.configure(workers=1, chunk_size=256 << 10)
    data = server.put_random("source", 3 << 20)
    contents = await asyncio.gather(*(aio.read_bytes(server.url("source")) for _ in range(2)))
    await aio.write_bytes(server.url("target"), contents[1])
    assert [*contents, await anext(aio.read_many([server.url("target")]))] == [data] * 3


@on_loop
async def test_no_driver_is_built_or_called_on_the_loop():
    threads = set()

    class Watched(RamDriver):
        def __getattribute__(self, name):
            threads.add(threading.current_thread())
            return super().__getattribute__(name)

    tffs.register("watched", Watched, replace=True)
    for fs in (await aio.filesystem("watched", stat_ttl=1), aio):
        async with fs.open("watched://d/x", "w") as file:
            await file.write("line\n")
        async with fs.open("watched://d/x") as file:
            assert [line async for line in file] == ["line\n"]
        for items in (fs.scandir("watched://d"), fs.walk("watched://d"), fs.read_many(["watched://d/x"])):
            assert len([item async for item in items]) == 1
        await fs.rmtree("watched://d")
    assert {(thread.name, thread.daemon) for thread in threads} == {("tffs", True)}


@on_loop
async def test_first_use_does_not_hold_the_loop_while_another_thread_imports():
    held, resumed, in_time = threading.Event(), threading.Event(), []

    def importing():
        with setup_lock:
            held.set()
            in_time.append(resumed.wait(20))

    threading.Thread(target=importing).start()
    held.wait()
    call = asyncio.create_task(aio.exists("ram://aio-missing"))
    await asyncio.sleep(0)
    resumed.set()
    assert (await call, in_time) == (False, [True])


@on_loop
async def test_a_bad_setting_reaches_the_first_caller(monkeypatch):
    monkeypatch.setenv("GCS_READ_CACHE_MAX_SIZE_MB", "much")
    with pytest.raises(ValueError, match="GCS_READ_CACHE_MAX_SIZE_MB"):
        await aio.exists("ram://x")


SCRIPT = """
import asyncio, os, sys
from tffs import aio

async def main():
    stuck = asyncio.create_task(aio.read_bytes(sys.argv[1]))
    file = await aio.open(sys.argv[2])
    await asyncio.to_thread(sys.stdin.readline)
    return file, stuck

file, _ = asyncio.run(main())
if os.fork() == 0:
    print(asyncio.run(file.read()), asyncio.run(aio.read_text(sys.argv[2])), flush=True)
    os._exit(0)
os.wait()
"""


def test_a_stuck_call_holds_up_neither_a_forked_child_nor_the_exit(server):
    server.put("free", "data")
    gate = server.faults.add(Gate(), name="stuck", times=None)
    command = [sys.executable, "-c", SCRIPT, server.url("stuck"), server.url("free")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            gate.wait()
            assert (child.communicate("\n", timeout=30)[0], child.returncode) == ("data data\n", 0)
        finally:
            child.kill()
