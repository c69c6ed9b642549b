"""An interrupted download of a large file goes on where it stopped."""

import os
import subprocess
import sys

import pytest

import tffs
from tests.core.conftest import settled, until
from tests.support.faults import Gate, Status
from tffs import errors
from tffs._base import process
from tffs._cli import main

MIB = 1 << 20
SIZE, STOP = 9 * MIB, 5 * MIB


def from_the_stop_on(record):
    return int(record.range[6:].split("-")[0]) >= STOP


def received():
    """Counted by the client, since the server may see a request of the interrupted copy late."""
    return tffs.stats()["bytes_read"]


def parts(folder):
    return sorted(folder.glob(".tffs-part-*"))


@pytest.fixture
def data(server, tmp_path):
    """The content of d/f, whose download to tmp_path/f has broken off."""
    tffs.configure(retry_deadline=0, cache_size=0)
    content = server.put_random("d/f", SIZE)
    (tmp_path / "f").write_bytes(b"old")
    server.faults.add(Status(503), kind="download", where=from_the_stop_on, times=None)
    with pytest.raises(errors.UnavailableError):
        tffs.copy(server.url("d/f"), tmp_path / "f")
    assert (tmp_path / "f").read_bytes() == b"old"
    settled()
    server.faults.clear()
    process.reset()
    return content


@pytest.mark.parametrize(
    "again",
    [
        lambda url, folder: tffs.copy(f"{url}/f", folder / "f"),
        lambda url, folder: tffs.sync(url, folder, delete=True),
    ],
    ids=["copy", "sync"],
)
def test_only_the_rest_is_fetched(server, tmp_path, data, again):
    again(server.url("d"), tmp_path)
    assert (tmp_path / "f").read_bytes() == data
    assert received() == SIZE - STOP
    assert os.listdir(tmp_path) == ["f"]


def test_another_version_starts_again(server, tmp_path, data):
    server.put("d/f", new := data[::-1])
    tffs.copy(server.url("d/f"), tmp_path / "f")
    assert (tmp_path / "f").read_bytes() == new
    assert (received(), os.listdir(tmp_path)) == (SIZE, ["f"])


@pytest.mark.parametrize("size", [STOP, SIZE, SIZE + 1])
def test_kept_bytes_that_are_wrong_are_fetched_again(server, tmp_path, data, size):
    parts(tmp_path)[0].write_bytes(bytes(size))
    tffs.copy(server.url("d/f"), tmp_path / "f")
    assert (tmp_path / "f").read_bytes() == data
    assert os.listdir(tmp_path) == ["f"]


def test_a_link_in_the_place_of_the_kept_bytes_is_not_written_through(server, tmp_path, data):
    part, other = parts(tmp_path)[0], tmp_path / "other"
    other.write_bytes(b"mine")
    part.unlink()
    part.symlink_to(other)
    tffs.copy(server.url("d/f"), tmp_path / "f")
    assert ((tmp_path / "f").read_bytes(), other.read_bytes()) == (data, b"mine")


def test_a_killed_command_is_resumed_and_a_running_one_is_left_alone(server, tmp_path):
    data, arguments = server.put_random("f", SIZE), ["cp", server.url("f"), str(tmp_path / "f")]
    gate = server.faults.add(Gate(), kind="download", where=from_the_stop_on, times=SIZE // MIB - STOP // MIB)
    with subprocess.Popen([sys.executable, "-m", "tffs", *arguments]) as command:
        try:
            gate.wait(4)
            until(lambda: parts(tmp_path) and parts(tmp_path)[0].stat().st_size == STOP)
            assert not (tmp_path / "f").exists()
            tffs.copy(server.url("f"), tmp_path / "f")
            assert (tmp_path / "f").read_bytes() == data
        finally:
            command.kill()
    (tmp_path / "f").unlink()
    process.reset()
    assert main(arguments) == 0
    assert (tmp_path / "f").read_bytes() == data
    assert (received(), os.listdir(tmp_path)) == (SIZE - STOP, ["f"])
