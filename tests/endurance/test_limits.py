"""At a limit of the system or the store, a call still works."""

import asyncio
import gc
import os

import pytest

import tffs
from tests.faults.helpers import LARGE, SMALL, write
from tests.support.threads import refuse_threads
from tffs import aio, gfile
from tffs._base import process


@pytest.fixture
def no_threads(monkeypatch):
    refuse_threads(monkeypatch)


@pytest.mark.parametrize("first_use", [True, False])
def test_aio_works_where_no_thread_can_be_started(no_threads, store, first_use, tmp_path):
    async def use(root):
        await aio.write_bytes(f"{root}/large", LARGE)
        async with aio.open(f"{root}/small", "wb") as file:
            await file.write(SMALL)
        urls = [f"{root}/large", f"{root}/small"]
        assert await asyncio.gather(*map(aio.read_bytes, urls)) == [LARGE, SMALL]
        assert [data async for data in aio.read_many(urls)] == [LARGE, SMALL]
        assert len([entry async for entry in aio.scandir(root)]) == 2
        await aio.sync(root, tmp_path / "copy")
        assert await tffs.fsspec.filesystem("file", asynchronous=True)._cat_file(f"{tmp_path}/copy/small") == SMALL

    if first_use:
        process.active = None
    asyncio.run(use(store.root))


def test_a_collected_gfile_is_closed_where_no_thread_can_be_started(no_threads, server):
    cycle = [gfile.GFile(server.url("file"), "wb")]
    cycle[0].write(SMALL)
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert server.get("file") == SMALL


NAMES = {
    "in one part": "n" * 1012,
    "in a long directory": f"{'d' * 1010}/n",
    "in two": f"{'d' * 1000}/{'e' * 21}/n",
    "not ASCII": f"top/{'é' * 505}/n",
}


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_a_name_near_the_limit_can_be_appended_to_and_written_in_parts(server, name):
    tffs.configure(composite_uploads=True)
    write(server.url(name), LARGE)
    write(server.url(name), SMALL, "ab")
    with gfile.GFile(server.url(name), "ab") as file:
        for _ in range(2):
            file.write(b"x")
            file.flush()
    assert (server.get(name), server.names()) == (LARGE + SMALL + b"xx", [name])
    assert len(server.log.of("compose")) == 4
    tffs.rename(server.url(name), server.url(f"{name[:-1]}m"))
    assert not tffs.exists(server.url(name))


def test_the_longest_local_name_can_be_replaced(tmp_path):
    path = f"{tmp_path}/{'n' * os.pathconf(tmp_path, 'PC_NAME_MAX')}"
    tffs.write_bytes(path, b"old", atomic=True)
    tffs.write_bytes(path, b"new", atomic=True)
    tffs.write_bytes("ram://limits/file", SMALL)
    tffs.copy("ram://limits/file", path)
    tffs.rmtree("ram://limits")
    assert (tffs.read_bytes(path), os.listdir(os.path.dirname(path))) == (SMALL, [os.path.basename(path)])


@pytest.fixture(params=["absolute", "relative", "through links", "in a working directory beyond the limit"])
def longest_path(request, tmp_path, monkeypatch):
    """A path that the built-in `open` takes, in a directory whose own path has no room for another name."""
    most = os.pathconf(tmp_path, "PC_PATH_MAX") - 1
    monkeypatch.chdir(tmp_path)
    top = str(tmp_path) if request.param == "absolute" else "top"
    room = most - len(f"{top}//f")
    directory = f"{top}/" + f"{'d' * 199}/" * ((room - 1) // 200) + "e" * ((room - 1) % 200 + 1)
    os.makedirs(directory)
    if request.param == "through links":
        os.symlink("f", f"{directory}/g")
        os.symlink(f"{directory}/g", "link")
        return "link", directory, ["f", "g"]
    if request.param.startswith("in a"):
        os.chdir(directory)
        return "f", ".", ["f"]
    return f"{directory}/f", directory, ["f"]


def open_directories():
    """Not all descriptors, since other threads open sockets at any time."""
    return sum(os.path.isdir(f"/dev/fd/{number}") for number in os.listdir("/dev/fd"))


@pytest.mark.parametrize("nameless", [True, False], ids=["nameless", "named"])
def test_the_longest_local_path_can_be_replaced(server, longest_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.setattr("tffs_local._atomic._NAMELESS", 0)
    path, directory, names = longest_path
    descriptors = open_directories()
    for data in b"old", b"new":
        tffs.write_bytes(path, data, atomic=True)
    with pytest.raises(KeyError), tffs.open(path, "wb", atomic=True) as file:
        file.write(b"discarded")
        raise KeyError
    with open(path, "rb") as file:
        assert file.read() == b"new"
    assert open_directories() <= descriptors

    tffs.configure(block_size=64 << 10)
    data = server.put_random("file", 8 << 20)  # enough for a download that can be resumed
    tffs.copy(server.url("file"), path)
    assert (tffs.read_bytes(path) == data, sorted(os.listdir(directory))) == (True, names)
