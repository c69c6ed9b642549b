"""Runs scenarios on `tffs.gfile`. Trees are set up and inspected without it.

An outcome holds "returns" or "raises" and, if the scenario changes its starting tree, "tree": each path that differs,
with its new content ("<dir>" for a directory, None for a path that is gone). The scenario's directory shows as <root>.
"""

import json
import os
import tempfile
import uuid
import zlib
from functools import partial
from pathlib import Path

import tffs
from tests.gfile.scenarios import attempt, scenarios
from tffs import gfile

RECORDED = json.loads(Path(__file__).with_name("tensorflow.json").read_text())["scenarios"]
SCENARIOS = {name: (tree, action) for name, tree, action in scenarios()}
NOBODY = 65534


def describe(value):
    if not isinstance(value, bytes):
        return f"<{type(value).__name__}>"
    return repr(value) if len(value) < 100 else f"<{len(value)} bytes, crc32 {zlib.crc32(value):08x}>"


class Disk:
    def __init__(self, top):
        self.top = os.path.realpath(top)

    def build(self, root, tree):
        os.mkdir(root)
        for path, entry in tree.items():
            if entry is None:
                os.mkdir(f"{root}/{path}")
            elif isinstance(entry, bytes):
                Path(root, path).write_bytes(entry)
            else:
                os.symlink(entry, f"{root}/{path}")

    def snapshot(self, root):
        found = {}
        for directory, directories, files in os.walk(root, followlinks=True):
            for path in (Path(directory, name) for name in directories + files):
                content = "<dir>" if path.is_dir() else describe(path.read_bytes()) if path.exists() else "<unreadable>"
                found[str(path.relative_to(root))] = content
        return found


class Flat:
    """A store in which a directory is a marker or a prefix, so that a name can be a directory and a file."""

    def build(self, root, tree):
        for path, entry in tree.items():
            self.put(f"{root}/{path}" + ("/" if entry is None else ""), entry or b"")

    def snapshot(self, root):
        objects = dict(self.objects(root))
        found = {name[:end]: "<dir>" for name in objects for end, letter in enumerate(name) if letter == "/"}
        for name, content in objects.items():
            if not name.endswith("/"):
                found[name] = ("<dir> and " if name in found else "") + describe(content)
        return found


class Memory(Flat):
    top = "ram://probe"

    def put(self, url, content):
        if url.endswith("/"):
            tffs.mkdir(url)
        else:
            tffs.write_bytes(url, content)

    def objects(self, root):
        for url in tffs.glob(f"{root}/**/*"):
            if tffs.isfile(url):
                yield url.removeprefix(f"{root}/"), tffs.read_bytes(url)
            if tffs.isdir(url):
                yield url.removeprefix(f"{root}/") + "/", b""


class Bucket(Flat):
    def __init__(self, server):
        self.server, self.top = server, server.url("probe")

    def put(self, url, content):
        self.server.put_many([url.removeprefix(self.server.url())], content)

    def objects(self, root):
        prefix = root.removeprefix(self.server.url()) + "/"
        return [(name[len(prefix) :], self.server.get(name)) for name in self.server.names() if name.startswith(prefix)]


def run(store, name):
    tree, action = SCENARIOS[name]
    root = f"{store.top}/{uuid.uuid4().hex}"
    store.build(root, tree)
    before = store.snapshot(root)
    outcome = attempt(partial(action, gfile, root))
    after = store.snapshot(root)
    if before != after:
        outcome["tree"] = {path: after.get(path) for path in before | after if before.get(path) != after.get(path)}
    return json.loads(json.dumps(outcome, default=describe).replace(json.dumps(root)[1:-1], "<root>"))


def run_all_on_disk():
    with tempfile.TemporaryDirectory() as top:
        return {name: run(Disk(top), name) for name in SCENARIOS}


def print_unprivileged_outcomes():
    """For a process of its own, since it gives up root for good."""
    if os.geteuid() == 0:
        run_all_on_disk()  # imports all that is needed while the interpreter's files can be read
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        tempfile.tempdir = None  # root's may be closed to others
    print(json.dumps({"user": os.geteuid(), "outcomes": run_all_on_disk()}))
