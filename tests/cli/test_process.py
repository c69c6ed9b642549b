"""The command as a process: pipes, signals and terminals."""

import contextlib
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.faults import Gate, Stall

COMMAND = [sys.executable, "-m", "tffs"]
MIB = 1 << 20


@contextlib.contextmanager
def started(*arguments, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *arguments], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_terminal(master, until=None):
    seen = b""
    with contextlib.suppress(OSError):  # Linux reports the end of a terminal as an error
        while (until is None or until not in seen) and (piece := os.read(master, 4096)):
            seen += piece
    return seen


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    master, slave = pty.openpty()
    with open(master, "rb", buffering=0), open(slave, "wb", buffering=0) as screen:
        yield master, screen


def test_standard_input_and_output_carry_bytes(server):
    data = os.urandom(MIB + 1)
    for arguments, given, expected in (["-", server.url("a")], data, b""), ([server.url("a"), "-"], b"", data):
        with started("cp", *arguments) as process:
            assert (process.communicate(given), process.returncode) == ((expected, b""), 0)


def test_closed_pipe_ends_cat_quietly(server):
    server.put_random("big", 3 * MIB)
    with started("cat", server.url("big")) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    ("command", "number"), [("cp", signal.SIGINT), ("sync", signal.SIGINT), ("sync", signal.SIGTERM)]
)
def test_signal_leaves_no_partial_file(server, tmp_path, command, number):
    server.put_random("tree/big", 3 * MIB)
    (tmp_path / "big").write_bytes(b"old")
    stall = server.faults.add(Stall(1000), kind="download", nth=2, times=None)
    name = "big" if command == "cp" else ""
    with started(command, server.url(f"tree/{name}"), tmp_path / name) as process:
        stall.wait()
        process.send_signal(number)
        assert (process.communicate(timeout=15), process.returncode) == ((b"", b""), 128 + number)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"big": b"old"}


def test_interrupted_input_is_not_published(tmp_path):
    with started("cp", "-", tmp_path / "file") as process:
        process.stdin.write(bytes(2 * MIB))  # returns once the command is reading
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        process.stdin.close()
        assert process.wait(15) == 130
    assert os.listdir(tmp_path) == []


def test_names_are_escaped_on_a_terminal_only(tmp_path, terminal):
    master, screen = terminal
    name = b"[red]\x1b[2J\n\xff"
    (tmp_path / os.fsdecode(name)).touch()
    assert subprocess.check_output([*COMMAND, "ls"], cwd=tmp_path) == b"./" + name + b"\n"
    subprocess.run([*COMMAND, "ls"], cwd=tmp_path, stdout=screen, check=True)
    screen.close()
    assert read_terminal(master) == rb"./[red]\x1b[2J\n\udcff" + b"\r\n"


def test_progress_bar_on_a_terminal(server, tmp_path, terminal):
    master, screen = terminal
    server.put_random("tree/a", MIB)
    gate = server.faults.add(Gate, kind="download")
    with started("sync", server.url("tree"), tmp_path, stderr=screen) as process:
        screen.close()
        assert b"0/1 files" in read_terminal(master, until=b"0.0/1.0 MiB")
        gate.release()
        assert b"\x1b[?25h" in read_terminal(master)  # the cursor is back
        assert process.communicate()[0] == b"1 copied (1.0 MiB), 0 deleted, 0 unchanged\n"


def test_emulator_runs_until_interrupted(emulator, monkeypatch):
    monkeypatch.setenv("TFFS_TEST_ENDPOINT", emulator.endpoint)
    with started("emulator") as process:
        assert process.stdout.readline().decode() == f"export STORAGE_EMULATOR_HOST={emulator.endpoint}\n"
        assert b"Ctrl-C" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=15), process.returncode) == ((b"", b""), 130)
