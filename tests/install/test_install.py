"""tffs and plugins for it, installed as users do: into a clean environment outside the checkout.

Everything comes from the folder of wheels that `make test` fills, so no index is needed. It is one test, since the
steps share an environment that is slow to make, and parallel workers would each make their own.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.plugins import manual
from tests.support import guard

CHECKOUT = Path(__file__).parents[2]
WHEELHOUSE = Path(sys.prefix) / "wheelhouse"
SOURCES = ["pyproject.toml", "README.md", "docker-compose.yml", ".gitignore", "tffs", "plugins"]

MAIN_JOB = """
import importlib.metadata, importlib.resources, sys, tffs

assert tffs.__file__.startswith(sys.prefix), tffs.__file__
for package in "tffs", "tffs_local", "tffs_ram", "tffs_gcs", "tffs_fsspec":
    assert importlib.resources.files(package).joinpath("py.typed").is_file(), package
assert importlib.resources.files("tffs").joinpath("docker-compose.yml").is_file()
for url in sys.argv[1], "memory://bridged":
    with tffs.open(url, "w") as file:
        file.write("installed")
    tffs.flush_caches()
    assert tffs.read_text(url) == "installed"
print(importlib.metadata.distribution("tffs-vfs").read_text("direct_url.json"))
"""


class Environment:
    def __init__(self, home):
        venv.create(home / "venv", symlinks=True)
        self.home = home
        self.bin = home / "venv/bin"
        self.python = self.bin / "python"
        self.variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTEST_", "GIT_"))
        }
        self.variables.update(PIP_CONFIG_FILE=os.devnull, GIT_CONFIG_GLOBAL=os.devnull, PIP_NO_CACHE_DIR="1")
        self.variables["PYTHONPATH"] = str(Path(guard.__file__).parent)  # the network guard, and never a checkout

    def run(self, *command, cwd=None):
        done = subprocess.run(command, cwd=cwd or self.home, env=self.variables, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
        return done.stdout

    def install(self, *arguments):
        options = ["--no-index", "--find-links", WHEELHOUSE, "--no-compile", "--disable-pip-version-check"]
        self.run(sys.executable, "-m", "pip", "--python", self.python, "install", *options, *arguments)


def copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    else:
        shutil.copy(source, target)
    return target


@pytest.mark.timeout(1200)  # it takes about a minute, and many times that on a busy machine
def test_wheel_then_plugins_then_git_url(tmp_path, server, subtests):
    assert WHEELHOUSE.is_dir(), f"{WHEELHOUSE} is missing; `make test` fills it"
    clean, repository = Environment(tmp_path), tmp_path / "repository"
    repository.mkdir()
    for name in SOURCES:
        copy(CHECKOUT / name, repository / name)

    clean.run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist", cwd=repository)
    [wheel] = (tmp_path / "dist").iterdir()
    clean.install(wheel)
    with subtests.test("the wheel, with only what it depends on"):
        assert wheel.name in clean.run(clean.python, "-c", MAIN_JOB, server.url("wheel"))
        assert server.get("wheel") == b"installed"
    if sys.platform == "linux":
        with subtests.test("the fast transport"):
            clean.variables.pop("TFFS_TRANSPORT", None)
            assert "from pycurl's wheel), the default" in clean.run(clean.bin / "tffs", "plugins")

    example, blobs = copy(CHECKOUT / "examples/sqlite-plugin", tmp_path / "example"), tmp_path / "blobs"
    blobs.mkdir()
    for name, text in manual.files().items():
        (blobs / name).write_text(text)
    clean.install(f"{wheel}[testing]", "hatchling")
    clean.install("--no-build-isolation", f"{example}[test]", f"{blobs}[test]")
    for project, module in (example, "tffs_sqlite.py"), (blobs, "tffs_blobs.py"):
        with subtests.test(f"the kit on {module}"):
            (project / module).unlink()  # only the entry point can lead to the driver now
            assert " passed" in clean.run(clean.bin / "pytest", "-q", cwd=project)

    clean.run("git", "init", cwd=repository)
    clean.run("git", "add", ".", cwd=repository)
    clean.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All", cwd=repository)
    clean.install("--force-reinstall", "--no-deps", "--no-build-isolation", f"git+{repository.as_uri()}")
    shutil.rmtree(repository)
    with subtests.test("a git URL"):
        assert '"vcs": "git"' in clean.run(clean.python, "-c", MAIN_JOB, server.url("git"))
        assert server.get("git") == b"installed"
