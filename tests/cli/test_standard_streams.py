"""The command with its standard streams closed, full, broken, non-blocking, or in another encoding."""

import array
import fcntl
import os
import shlex
import subprocess
import sys
import termios
import time

import pytest

COMMAND = [sys.executable, "-m", "tffs"]


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "a").write_bytes(b"alpha")

    def run(line, **variables):
        line = f"{shlex.join(COMMAND)} {line}"
        done = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, env=os.environ | variables)
        return done.returncode, done.stdout, done.stderr.decode()

    return run


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cp - b <&-", "standard input is closed"),
        ("cp /dev/stdin b <&-", "standard input is closed"),
        ("cp - b 0>/dev/null", "cannot read standard input"),
        ("cat a >&-", "standard output is closed"),
        ("cp a /dev/stdout >&-", "standard output is closed"),
        ("cat a >/dev/full", "cannot write to standard output: No space"),
        ("--help >/dev/full", "cannot write to standard output: No space"),
    ],
)
def test_bytes_with_no_way_in_or_out_are_an_error(shell, tmp_path, line, words):
    status, _, said = shell(line)
    assert (status, words in said, said.count("\n"), os.listdir(tmp_path)) == (1, True, 1, ["a"])


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_an_error_that_cannot_be_shown_stops_nothing_and_stays_out_of_the_data(shell, redirection):
    assert shell(f"cat missing a {redirection}") == (1, b"alpha", "")


def test_all_three_closed(shell, server):
    assert shell(f"-v sync . {server.url()} <&- >&- 2>&-") == (0, b"", "")
    assert server.get("a") == b"alpha"


@pytest.mark.parametrize(("stream", "status"), [("stdout", 141), ("stderr", 1)])
def test_a_reader_that_has_gone(tmp_path, stream, status):
    reading, writing = os.pipe()
    os.close(reading)
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: writing}
    assert subprocess.run([*COMMAND, "ls", "/", tmp_path / "missing"], **streams).returncode == status
    os.close(writing)


@pytest.mark.skipif(sys.platform != "linux", reason="sets the size of a pipe")
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_non_blocking_pipe_gets_every_line(tmp_path, stream):
    names = [f"{number:0200}" for number in range(100)]
    for name in names if stream == "stdout" else ():
        (tmp_path / name).touch()
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, False)
    with (
        subprocess.Popen([*COMMAND, "ls", *names], cwd=tmp_path, **{stream: writing}) as process,
        open(reading) as pipe,
    ):
        os.close(writing)
        held = array.array("i", [0])
        while held[0] < 3000 and process.poll() is None:  # let it fill
            time.sleep(0.05)
            fcntl.ioctl(reading, termios.FIONREAD, held)
        lines = pipe.read().splitlines()
    assert len(lines) == 100 and all(name in line for name, line in zip(names, lines, strict=True))


@pytest.mark.parametrize(
    "variables", [{"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, {"PYTHONIOENCODING": "ascii"}]
)
def test_names_survive_an_ascii_locale(shell, server, tmp_path, variables):
    server.put("é/日本", b"x")
    assert shell(f"ls {server.url('é')}", **variables) == (0, server.url("é/日本\n").encode(), "")
    assert shell(f"cp -r {server.url('é')} ü .", **variables)[0] == 1
    assert (tmp_path / "é/日本").read_bytes() == b"x"
