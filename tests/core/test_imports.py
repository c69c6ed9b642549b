"""What is imported, and when."""

import subprocess
import sys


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
