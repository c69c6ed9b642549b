"""Shell completion."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.support.faults import Status


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tffs c", "c cache cat completion cp"),
        ("tffs -v cache cl", "cl clear"),
        ("tffs cp -r --inc", "--inc --include"),
        ("tffs completion z", "z zsh"),
        ("tffs ls loc", "loc"),
    ],
)
def test_commands_and_options(cli, line, expected):
    assert cli("complete", "--", line).lines == expected.split()


def test_remote_paths(cli, server):
    server.put_many(["data/x", "day one", "d\x1b[2J", "other"])
    for typed in server.url("d"), f"'{server.url('d')}":
        assert cli("complete", f"tffs cp a {typed}").lines == [server.url(name) for name in ("d", "data/", "day one")]
    server.faults.add(Status(503), times=None)
    assert cli("complete", f"tffs ls {server.url()}").lines == [server.url()]
    cli("completion", "csh").failed("bash, zsh or fish", 2)


def test_buckets(cli, bare):
    assert cli("complete", f"tffs ls {bare.url()[:-2]}").lines[1:] == [bare.url()]


def test_the_script_for_bash_quotes_names_and_runs_none(server, tmp_path):
    server.put_many(["data/x", "d $(touch hit)"])
    line = f"tffs ls {server.url('d')}"
    script = f"""
        tffs() {{ {shlex.quote(sys.executable)} -m tffs "$@"; }}
        eval "$(tffs completion bash)"
        COMP_LINE='{line}' COMP_POINT={len(line)} _tffs tffs //{server.bucket}/d
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    offered = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True).splitlines()
    assert offered == [rf"//{server.bucket}/d\ \$\(touch\ hit\)", f"//{server.bucket}/data/"]
    assert os.listdir(tmp_path) == []
