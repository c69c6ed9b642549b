"""What is imported, and when."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tffs


def imported_by(code, *arguments):
    script = f"import sys, tffs\n{code}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    return done.stdout.split()


def among(modules, *packages):
    return [name for name in modules if name.startswith(packages)]


def test_import_loads_nothing_else():
    assert among(imported_by(""), "tffs", "dataclasses", "importlib.metadata") == [
        "tffs._base",
        "tffs._base.setup",
        "tffs",
    ]


def test_local_and_memory_use_load_no_cloud_library(tmp_path):
    code = """
for root in sys.argv[1], "ram://x":
    tffs.makedirs(root + "/a")
    tffs.write_text(root + "/a/f", "x", atomic=True)
    with tffs.open(root + "/a/f", "a") as file:
        file.write("y")
    tffs.copytree(root + "/a", root + "/b")
    tffs.sync(root + "/a", root + "/b")
    assert list(tffs.read_many(tffs.glob(root + "/**/f"))) == [b"xy"] * 2
    tffs.rmtree(root + "/a")
"""
    heavy = "google", "urllib3", "fsspec", "asyncio", "rich", "typer", "tffs_gcs", "tffs_fsspec", "http"
    assert among(imported_by(code, str(tmp_path)), *heavy) == []


def test_reading_a_bucket_loads_no_other_client(server):
    server.put("f", b"x")
    modules = imported_by("tffs.read_bytes(sys.argv[1])", server.url("f"))
    assert among(modules, "google.cloud", "requests", "fsspec", "asyncio", "rich") == []


@pytest.mark.parametrize("adapter", ["fsspec", "gfile", "aio", "_path", "_cli"])
def test_no_adapter_reaches_a_store_through_an_attribute(adapter):
    """import-linter sees only imports."""
    files = list((Path(tffs.__file__).parent / adapter).rglob("*.py"))
    uses = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr in ("store", "_store", "stores", "driver", "_driver")
    ]
    assert files and uses == []
