"""Sources that change, targets that are no plain file, streams that pause, and the command's own cases of these."""

import contextlib
import io
import mmap
import os
import stat
import subprocess
import sys
import time
from unittest import mock

import pytest

import tffs
from tests.faults.helpers import CHUNK, contents, noise
from tests.promises.adapters import Api, Command, Fsspec, Gfile, through
from tests.support.faults import Call
from tffs import errors
from tffs_local._atomic import AtomicUpload

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's descriptors and pipes")

COMMAND = [sys.executable, "-m", "tffs"]
SIZE = 9 << 20


@pytest.fixture
def mapped(tmp_path):
    """A file, and a function that changes its two ends and leaves its time as it is."""
    (tmp_path / "d").mkdir()
    path = tmp_path / "d/f"
    path.write_bytes(b"a" * SIZE)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        view[0] = view[-1] = ord("a")  # only the first write to a page sets the time

        def change():
            view[0] = view[-1] = ord("b")

        yield path, change


def ends(data):
    return data[:1] + data[-1:]


@through("copy")
def test_a_source_that_is_changed_through_a_map_is_not_uploaded_mixed(adapter, server, mapped):
    source, change = mapped
    changed = server.faults.add(Call(change), kind="chunk")
    try:
        adapter.copy(str(source), server.url("f"))
    except errors.FileChangedError:
        assert server.names() == []
    else:
        assert ends(server.get("f")) == b"bb"
    assert changed.fired


@pytest.mark.parametrize("call", [tffs.sync, tffs.copytree, tffs.rename], ids=lambda call: call.__name__)
def test_nor_is_it_by_a_call_on_its_directory(server, mapped, call):
    source, change = mapped
    server.faults.add(Call(change), kind="chunk")
    try:
        call(source.parent, server.url("d"))
    except errors.FileChangedError:
        assert server.get("d/f") is None and source.exists()
    else:
        assert ends(server.get("d/f")) == b"bb"


@pytest.mark.parametrize("how", ["copy", "get_file"])
def test_nor_is_it_on_its_way_to_another_local_file(mapped, tmp_path, how):
    source, change = mapped
    write, copy = AtomicUpload.write, tffs.copy if how == "copy" else tffs.fsspec.filesystem("file").get_file
    with mock.patch.object(AtomicUpload, "write", lambda *given: (change(), write(*given))):
        try:
            copy(str(source), str(tmp_path / "copy"))
        except errors.FileChangedError:
            assert not (tmp_path / "copy").exists()
        else:
            assert ends((tmp_path / "copy").read_bytes()) == b"bb"


@pytest.fixture
def log(tmp_path):
    """A file, and a name for a descriptor that appends to it, as `/dev/stdout` is after `>> log`."""
    (tmp_path / "log").write_bytes(b"old ")
    with (tmp_path / "log").open("ab") as file:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{file.fileno()}")
        yield tmp_path / "log", str(tmp_path / "stdout")


@pytest.mark.parametrize("adapter", [Api(), Gfile(), Fsspec()], ids=lambda adapter: adapter.name)
def test_a_copy_never_replaces_the_file_behind_a_descriptor(adapter, server, log):
    server.put("f", b"new")
    with pytest.raises(errors.FailedPreconditionError, match="descriptor"):
        adapter.copy(server.url("f"), log[1])
    assert log[0].read_bytes() == b"old "


@pytest.mark.parametrize("adapter", [Api(), Gfile(), Command()], ids=lambda adapter: adapter.name)
def test_a_move_onto_a_descriptor_or_a_pipe_is_refused(adapter, tmp_path, log):
    (tmp_path / "f").write_bytes(b"only")
    os.mkfifo(tmp_path / "pipe")
    for target in log[1], str(tmp_path / "pipe"):
        with pytest.raises(errors.FailedPreconditionError):
            adapter.rename(str(tmp_path / "f"), target)
    assert (tmp_path / "f").read_bytes() == b"only" and stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)


def test_the_command_adds_to_a_descriptor_and_writes_into_a_pipe(server, tmp_path, log):
    server.put("f", b"new ")
    Command().copy(server.url("f"), log[1])
    Command().write(log[1], b"input")
    assert log[0].read_bytes() == b"old new input"
    with pytest.raises(errors.InvalidArgumentError, match="output file"):
        Command().copy(str(log[0]), log[1])

    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        Command().copy(server.url("f"), str(tmp_path / "pipe"))
        assert pipe.read() == b"new "


@pytest.mark.parametrize("scheme", ["ram", "memory"])
@pytest.mark.parametrize("command", [["mv"], ["cp", "-r"], ["sync"]], ids=lambda words: words[0])
def test_the_command_refuses_a_store_that_ends_with_it(tmp_path, scheme, command):
    (tmp_path / "f").write_bytes(b"only")
    with pytest.raises(errors.InvalidArgumentError, match="nothing would be kept"):
        Command()._run(*command, str(tmp_path), f"{scheme}://x")
    assert (tmp_path / "f").read_bytes() == b"only"


def test_a_pause_in_non_blocking_input_is_not_its_end(server):
    first, (source, sink) = noise(4 * CHUNK), os.pipe()
    os.set_blocking(source, False)
    with subprocess.Popen([*COMMAND, "cp", "-", server.url("f")], stdin=source) as process:
        os.close(source)
        with open(sink, "wb") as pipe:
            pipe.write(first)  # more than the pipe holds, so the command is reading
            pipe.flush()
            time.sleep(0.2)
            pipe.write(b"rest")
    assert (process.returncode, contents(server)) == (0, {"f": first + b"rest"})


@pytest.mark.parametrize("command", ["cat", "ls"])
def test_non_blocking_output_gets_everything(tmp_path, command):
    names = [f"{number:0200}" for number in range(1000)]
    for name in names:
        (tmp_path / name).write_text(name)
    source, sink = os.pipe()
    os.set_blocking(sink, False)
    arguments, environment = [*COMMAND, command, f"{tmp_path}/*"], os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(arguments, stdout=sink, env=environment) as process, open(source, "rb", buffering=0) as pipe:
        os.close(sink)
        first = pipe.read(1)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.5)  # lets the pipe fill
        output = (first + pipe.readall()).decode()
    assert (process.returncode, output.replace(f"{tmp_path}/", "").replace("\n", "")) == (0, "".join(names))


def test_a_raw_stream_that_takes_part_of_each_write_gets_everything(server):
    class Sipping(io.RawIOBase):
        taken = b""

        def write(self, data):
            self.taken += data[:100]
            return len(data[:100])

    data, target = server.put_random("f", 1000), Sipping()
    Fsspec().fs.get_file(server.url("f"), outfile=target)
    assert target.taken == data
