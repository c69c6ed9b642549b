"""Trees as dicts of relative names, on any scheme."""

import os

import tffs

TREE = {"a": b"alpha", "empty": b"", "sub/b": b"beta", "sub/deep/c": b"gamma", "odd #?%41 [x]*/é": b"odd"}


def write(root, files):
    for name, data in files.items():
        path = f"{root}/{name}"
        if "://" not in path:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        tffs.write_bytes(path, data)
    return root


def read(root):
    tffs.flush_caches()
    paths = [f"{directory}/{name}" for directory, _, names in tffs.walk(root) for name in names]
    return {path[len(str(root)) + 1 :]: tffs.read_bytes(path) for path in paths}
