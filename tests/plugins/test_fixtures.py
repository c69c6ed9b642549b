"""The fixtures for applications, in a pytest run of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

APPLICATION = """
import os, sys
import pytest

LOADED = {name for name in sys.modules if name.startswith("tffs")}
import tffs

REAL, CONFIGURED = os.environ["STORAGE_EMULATOR_HOST"], os.environ["CONFIGURED"]
held = tffs.filesystem("gs")
tffs.configure("gs", endpoint=REAL, anonymous=True)
roots, emulators = [], set()

def test_loading_the_fixtures_is_light():
    assert LOADED - {"tffs._base", "tffs._base.setup"} == {"tffs", "tffs._fixtures"}

def test_before():
    assert tffs.read_text(CONFIGURED) == held.read_text(CONFIGURED) == "real"

@pytest.mark.parametrize("fixture", ["tffs_ram", "tffs_bucket"] * 2)
def test_root_is_new_and_empty(fixture, request):
    root = request.getfixturevalue(fixture)
    assert root not in roots and tffs.listdir(root) == []
    roots.append(root)
    tffs.write_text(f"{root}/d/a", "x")
    if fixture == "tffs_bucket":
        emulators.add(os.environ["STORAGE_EMULATOR_HOST"])
        assert held.listdir(root) == ["d"]
        tffs.configure("gs", endpoint="http://127.0.0.1:1")

def test_root_may_be_removed(tffs_ram, tffs_bucket):
    tffs.rmtree(tffs_ram)
    tffs.rmtree(tffs_bucket)

def test_after():
    assert len(emulators) == 1 and REAL not in emulators
    assert os.environ["STORAGE_EMULATOR_HOST"] == REAL
    assert tffs.read_text(CONFIGURED) == held.read_text(CONFIGURED) == "real"
    assert not tffs.exists(roots[0])
    assert tffs.filesystem("gs", endpoint=emulators.pop()).listdir(roots[1]) == []
"""


def test_fixtures_take_tffs_to_the_emulator_and_back(server, tmp_path):
    server.put("a", "real")
    (tmp_path / "test_application.py").write_text(APPLICATION)
    page = (Path(__file__).parents[2] / "docs/testing.md").read_text()
    (tmp_path / "test_page.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])

    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "tffs._fixtures"],
        cwd=tmp_path,
        env={**os.environ, "CONFIGURED": server.url("a"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )

    assert "10 passed" in run.stdout, run.stdout + run.stderr
    assert run.returncode == 0
    assert {record.name for record in server.log} == {"a"}
