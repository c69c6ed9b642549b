"""What a user could have pickled with the first release, and what each value must still do.

`released.txt` holds those pickles. It was printed by this file, run with the sources of commit f821f86 on the path.
Never record it again with later sources: add a second file for a later release.
"""

import ast
import asyncio
import pickle
from pathlib import Path

import fsspec

import tffs
from tffs import errors, gfile
from tffs.plugin import Download, Driver, Stat

URL, DATA = "ram://kept/a", b"0123456789"


class FixedDriver(Driver):
    """One file, whose version is the same in every process, as a pickled open file needs."""

    api_version = 1

    def stat(self, path):
        return Stat(path=path, size=len(DATA), version="7")

    def read(self, path, options):
        return Download(stat=self.stat(path), body=[DATA[options.start : options.stop]])

    def list(self, path, options):
        return []

    def create(self, path, options):
        raise errors.PermissionDeniedError("read-only")

    def delete(self, path, options):
        raise errors.PermissionDeniedError("read-only")


def prepare():
    tffs.register("fixed", FixedDriver, replace=True)
    tffs.write_bytes(URL, DATA)


def failed(kind):
    error = kind("what to do", "gs://b/dir")
    error.failures = {"gs://b/dir/a": errors.NotFoundError("gone", "gs://b/dir/a")}
    return error


def after_three_bytes(file):
    file.read(3)
    return file


def installed():
    tffs.fsspec.install("ram")
    return fsspec.filesystem("ram")


def entered(opener):
    with opener as file:
        return file.read()


def described(error):
    return type(error), str(error), error.errno, error.error_code, error.message, error.filename, repr(error.failures)


STAT = {
    "path": "gs://b/a",
    "size": 3,
    "mtime_ns": 4,
    "version": "5",
    "crc32c": 6,
    "content_type": "a/b",
    "metadata": {"k": "v"},
}

# Values that must equal one made today.
EQUAL = {
    "FileSystem": lambda: tffs.FileSystem,
    "default filesystem": lambda: tffs.read_bytes.__self__,
    "Path": lambda: tffs.Path("gs://b/dir//a.txt"),
    "relative Path": lambda: tffs.Path("dir/a.txt"),
    "Stat": lambda: tffs.Stat(**STAT, content_encoding="gzip", is_link=True),
    "Stat of a Path": lambda: type(tffs.Path(URL).stat())(**STAT),
    "gfile stat": lambda: type(gfile.stat(URL))(3, 4, False),
    "SyncResult": lambda: tffs.SyncResult(copied=("a",), deleted=("b",), unchanged=2, bytes_copied=3),
    "SyncProgress": lambda: tffs.SyncProgress(files_done=1, files_total=2, bytes_done=3, bytes_total=4),
    "ReadOptions": lambda: tffs.plugin.ReadOptions(start=1, stop=2, version="3"),
    "ListOptions": lambda: tffs.plugin.ListOptions(starts_with="a", limit=2),
    "CreateOptions": lambda: tffs.plugin.CreateOptions(if_version="1", size=2, metadata={"k": "v"}, durable=False),
    "DeleteOptions": lambda: tffs.plugin.DeleteOptions(if_version="1"),
    "SignOptions": lambda: tffs.plugin.SignOptions(method="PUT", expires=2),
    "BucketOptions": lambda: tffs.plugin.BucketOptions(project="p", location="EU"),
    "functions": lambda: [tffs.configure, tffs.filesystem, tffs.flush_caches, tffs.load_plugin, tffs.register],
    "more functions": lambda: [
        tffs.schemes,
        tffs.stats,
        tffs.aio.filesystem,
        tffs.fsspec.filesystem,
        tffs.fsspec.install,
    ],
    "bound functions": lambda: [tffs.open, tffs.read_bytes, tffs.write_bytes, tffs.copy, tffs.sync, tffs.walk],
    "gfile names": lambda: [
        *(gfile.GFile, gfile.copy, gfile.exists, gfile.get_registered_schemes, gfile.glob, gfile.isdir, gfile.join),
        *(gfile.listdir, gfile.makedirs, gfile.mkdir, gfile.remove, gfile.rename, gfile.rmtree, gfile.stat, gfile.walk),
    ],
    "classes": lambda: [tffs.Path, tffs.aio.File, tffs.fsspec.GsFileSystem, tffs.fsspec.RamFileSystem],
}

# Values with which DATA must be read: how each was made, and how it is used. `gs` is an object that holds DATA.
READING = {
    "tffs.read_bytes": (lambda: tffs.read_bytes, lambda read, gs: read(gs)),
    "ram filesystem": (lambda: tffs.filesystem("ram"), lambda fs, gs: fs.read_bytes(URL)),
    "gs filesystem": (lambda: tffs.filesystem("gs", anonymous=True, timeout=3), lambda fs, gs: fs.read_bytes(gs)),
    "method of a filesystem": (lambda: tffs.filesystem("gcs", anonymous=True).read_bytes, lambda read, gs: read(gs)),
    "method of a Path": (lambda: tffs.Path(URL).read_bytes, lambda read, gs: read()),
    "unused GFile": (lambda: gfile.GFile(URL, "rb"), lambda file, gs: entered(file)),
    "aio.read_bytes": (lambda: tffs.aio.read_bytes, lambda read, gs: asyncio.run(read(gs))),
    "aio filesystem": (
        lambda: asyncio.run(tffs.aio.filesystem("gs", anonymous=True)),
        lambda fs, gs: asyncio.run(fs.read_bytes(gs)),
    ),
    "fsspec gs": (lambda: tffs.fsspec.GsFileSystem(token="anon", project="p"), lambda fs, gs: fs.cat_file(gs)),
    "fsspec ram": (lambda: tffs.fsspec.RamFileSystem(), lambda fs, gs: fs.cat_file("kept/a")),
    "fsspec plugin": (lambda: tffs.fsspec.filesystem("fixed"), lambda fs, gs: fs.cat_file("a")),
    "fsspec method": (lambda: tffs.fsspec.RamFileSystem().cat_file, lambda read, gs: read(URL)),
    "fsspec asynchronous": (
        lambda: tffs.fsspec.RamFileSystem(asynchronous=True),
        lambda fs, gs: fs.asynchronous and asyncio.run(fs._cat_file(URL)),
    ),
    "fsspec open file": (
        lambda: after_three_bytes(tffs.fsspec.filesystem("fixed").open("a")),
        lambda file, gs: DATA[:3] + entered(file),
    ),
    "fsspec OpenFile": (lambda: fsspec.open("tffs+" + URL), lambda opener, gs: entered(opener)),
    "fsspec mapper": (lambda: tffs.fsspec.RamFileSystem().get_mapper("kept"), lambda mapper, gs: mapper["a"]),
    "fsspec installed": (installed, lambda fs, gs: fs.cat_file(fs.unstrip_protocol("kept/a"))),
}

OTHER = {
    "errors": lambda: [failed(kind) for kind in (errors.OpError, errors.FileChangedError, errors.UnavailableError)],
    "TensorFlow's form of an error": lambda: errors.OpError(None, None, "what to do", errors.ABORTED),
    "error classes": lambda: [getattr(errors, name) for name in errors.__all__ if name.endswith("Error")],
    "fsspec disk": lambda: tffs.fsspec.filesystem("file"),
}


def load(name):
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return pickle.loads(ast.literal_eval(lines[lines.index(name) + 1].strip()))


if __name__ == "__main__":
    prepare()
    for name, make in (EQUAL | OTHER | {name: make for name, (make, _) in READING.items()}).items():
        print(f"{name}\n    {pickle.dumps(make())!r}")
