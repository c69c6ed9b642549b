"""The launcher's routes, and scripts/offline. PATH holds only stand-ins, so no real Docker engine is asked."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.wire import Client
from tffs import _emulator
from tffs._emulator import EmulatorError, find_route, running

BINARY = _emulator.packaged_binary()
UNSHARE, IP = shutil.which("unshare"), shutil.which("ip")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Empty PATH, and give a function that puts a shell script on it."""
    directory = tmp_path / "bin"
    directory.mkdir()
    (directory / "sh").symlink_to("/bin/sh")
    monkeypatch.setenv("PATH", str(directory))
    monkeypatch.delenv("TFFS_TEST_ENDPOINT", raising=False)

    def install(name, script):
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)

    return install


def run_with_arguments(*command):
    return f'exec {shlex.join(map(str, command))} "$@"'


@pytest.fixture(params=["docker compose", "on PATH", "python-wrapper"])
def route(request, install, tmp_path):
    if request.param == "docker compose":
        stand_in = Path(__file__).with_name("docker_stand_in.py")
        install("docker", run_with_arguments(sys.executable, "-I", "-S", stand_in, BINARY, tmp_path))
    if request.param != "python-wrapper":
        install("fake-gcs-server", run_with_arguments(BINARY))
    return request.param


def stops(endpoint):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", urlsplit(endpoint).port)):
                return True
        time.sleep(0.02)
    return False


def test_each_route_gives_separate_emulators_and_stops_them(route):
    with running() as first, running() as second:
        first.create_bucket("mine")
        first.create_bucket("mine")
        for emulator, status in [(first, 200), (second, 404)]:
            with contextlib.closing(Client(emulator.endpoint)) as client:
                assert client.send("GET", "/storage/v1/b/mine").status == status
    assert route in first.route
    assert stops(first.endpoint) and stops(second.endpoint)


def test_emulator_dies_with_a_killed_parent(route):
    code = "from tffs._emulator import running\nwith running() as e: print(e.endpoint, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        endpoint = parent.stdout.readline().decode().strip()
        parent.kill()
    assert stops(endpoint)


def test_given_endpoint_comes_first_and_stays_up(emulator, install, monkeypatch):
    install("docker", "exit 0")
    monkeypatch.setenv("TFFS_TEST_ENDPOINT", emulator.endpoint.removeprefix("http://") + "/")

    for _ in range(2):
        with running() as given:
            assert (given.endpoint, "TFFS_TEST_ENDPOINT" in given.route) == (emulator.endpoint, True)


def test_bad_or_silent_endpoint_names_the_variable(monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        for value in [f"127.0.0.1:{refusing.getsockname()[1]}", "http://127.0.0.1:port", "ftp://127.0.0.1"]:
            monkeypatch.setenv("TFFS_TEST_ENDPOINT", value)
            with pytest.raises(EmulatorError, match="TFFS_TEST_ENDPOINT"), running():
                pass


def test_no_route_gives_the_remedies(install, monkeypatch):
    install("docker", '[ "$1" != info ]')
    monkeypatch.setattr(_emulator, "_WRAPPER", "not_installed")

    with pytest.raises(EmulatorError, match=r"Start Docker.*PATH.*`emulator` extra.*TFFS_TEST_ENDPOINT"):
        find_route()


@pytest.mark.parametrize("program", ["docker", "fake-gcs-server"])
def test_failed_start_quotes_the_cause(install, program):
    install(program, 'case "$*" in info|"compose version") ;; *) echo out of order >&2; exit 1;; esac')

    with pytest.raises(EmulatorError, match="out of order"), running():
        pass


def test_taken_port_is_refused(install):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(EmulatorError, match=f"port {port}"), running(port):
            pass


def offline(pytestconfig, *command):
    return subprocess.run([pytestconfig.rootpath / "scripts/offline", *command], capture_output=True, text=True)


@pytest.mark.parametrize("reason", ["TFFS_TEST_ENDPOINT", "Docker", "cannot make a network namespace"])
def test_offline_says_why_it_keeps_the_network(install, monkeypatch, pytestconfig, reason):
    if reason == "TFFS_TEST_ENDPOINT":
        monkeypatch.setenv(reason, "http://127.0.0.1:4443")
    if reason == "Docker":
        install("docker", "exit 0")

    done = offline(pytestconfig, "sh", "-c", 'echo "$0"; exit 3', "two words")

    assert (done.returncode, done.stdout) == (3, "two words\n")
    assert reason in done.stderr


def test_offline_makes_a_namespace_with_loopback_or_says_it_cannot(install, pytestconfig):
    for program in filter(None, [UNSHARE, IP]):
        install(os.path.basename(program), run_with_arguments(program))
    code = (
        "import os, socket; server = socket.create_server(('127.0.0.1', 0));"
        "socket.create_connection(server.getsockname());"
        "print(os.path.exists('/proc/self/ns/net') and os.readlink('/proc/self/ns/net'))"
    )

    done = offline(pytestconfig, sys.executable, "-c", code)

    assert done.returncode == 0
    assert "cannot make" in done.stderr or done.stdout.strip() != os.readlink("/proc/self/ns/net")
