"""The adapters, each behind the same blocking calls on full paths, so that one test can drive them all.

`Api` defines the calls. Any other adapter has each of them, or says in `lacks` why it has not.
"""

import asyncio
import contextlib
import inspect
import json
import sys
import tempfile
from functools import partial
from importlib.metadata import entry_points
from unittest import mock

import pytest

import tffs
from tffs import errors, gfile


# One line for each call, so that the adapters read as a table.
# fmt: off
# ruff: noqa: RUF012
class Api:
    name, lacks, fs = "api", {}, tffs

    def read(self, url): return self.fs.read_bytes(url)
    def read_range(self, url, start, stop): return self.fs.read_ranges(url, [(start, stop)])[0]
    def read_many(self, urls): return b"".join(self.fs.read_many(urls))
    def open(self, url, mode): return self.fs.open(url, mode)
    def sync(self, file): file.sync()
    def abort(self, file): file.abort()
    def write(self, url, data): self.fs.write_bytes(url, data)
    def create(self, url, data): write_through(self.open(url, "xb"), data)
    def append(self, url, data): write_through(self.open(url, "ab"), data)
    def replace(self, url, data, version): self.fs.write_bytes(url, data, if_version=version)
    def size(self, url): return self.fs.stat(url).size
    def exists(self, url): return self.fs.exists(url)
    def isdir(self, url): return self.fs.isdir(url)
    def listdir(self, url): return self.fs.listdir(url)
    def walk(self, url): return files_of(self.fs.walk(url))
    def glob(self, url, pattern): return self.fs.glob(f"{url}/{pattern}")
    def remove(self, url): self.fs.remove(url)
    def rmtree(self, url): self.fs.rmtree(url)
    def rename(self, source, target): self.fs.rename(source, target)
    def rename_new(self, source, target): self.fs.rename(source, target, overwrite=False)
    def copy(self, source, target): self.fs.copy(source, target)
    def copy_new(self, source, target): self.fs.copy(source, target, overwrite=False)
    def copytree(self, source, target): self.fs.copytree(source, target)


class Path:
    name = "path"
    lacks = {
        "read_many": "a Path is one file",
        "rename_new": "pathlib's rename always overwrites",
        "rmtree": "pathlib removes only empty directories",
        **dict.fromkeys(["copy", "copy_new", "copytree"], "it follows pathlib of Python 3.11, which cannot copy"),
    }
    sync, abort, create, append = Api.sync, Api.abort, Api.create, Api.append

    def read(self, url): return tffs.Path(url).read_bytes()
    def read_range(self, url, start, stop): return read_through(self.open(url, "rb"), start, stop)
    def open(self, url, mode): return tffs.Path(url).open(mode)
    def write(self, url, data): tffs.Path(url).write_bytes(data)
    def replace(self, url, data, version): tffs.Path(url).write_bytes(data, if_version=version)
    def size(self, url): return tffs.Path(url).stat().st_size
    def exists(self, url): return tffs.Path(url).exists()
    def isdir(self, url): return tffs.Path(url).is_dir()
    def listdir(self, url): return [path.name for path in tffs.Path(url).iterdir()]
    def walk(self, url): return sorted(str(top / name) for top, _, names in tffs.Path(url).walk() for name in names)
    def glob(self, url, pattern): return list(map(str, tffs.Path(url).glob(pattern)))
    def remove(self, url): tffs.Path(url).unlink()
    def rename(self, source, target): tffs.Path(source).rename(target)


class Gfile:
    name = "gfile"
    lacks = {
        "abort": "as in TensorFlow, a GFile publishes however it ends, and at each flush",
        **dict.fromkeys(["read_many", "create", "replace", "copytree"], "tf.io.gfile has no such call"),
    }
    append, read_range = Api.append, Path.read_range

    def read(self, url): return read_through(self.open(url, "rb"))
    def open(self, url, mode): return gfile.GFile(url, mode)
    def sync(self, file): file.flush()
    def write(self, url, data): write_through(self.open(url, "wb"), data)
    def size(self, url): return gfile.stat(url).length
    def exists(self, url): return gfile.exists(url)
    def isdir(self, url): return gfile.isdir(url)
    def listdir(self, url): return gfile.listdir(url)
    def walk(self, url): return files_of(gfile.walk(url))
    def glob(self, url, pattern): return gfile.glob(f"{url}/{pattern}")
    def remove(self, url): gfile.remove(url)
    def rmtree(self, url): gfile.rmtree(url)
    def rename(self, source, target): gfile.rename(source, target, overwrite=True)
    def rename_new(self, source, target): gfile.rename(source, target)
    def copy(self, source, target): gfile.copy(source, target, overwrite=True)
    def copy_new(self, source, target): gfile.copy(source, target)


class Fsspec:
    name = "fsspec"
    lacks = {
        "sync": "an fsspec file publishes once, at close",
        **dict.fromkeys(["copy_new", "rename_new"], "fsspec's copy and mv always overwrite"),
    }
    append = Api.append

    @property
    def fs(self): return tffs.fsspec.filesystem("gs")
    def read(self, url): return self.fs.cat_file(url)
    def read_range(self, url, start, stop): return self.fs.cat_file(url, start, stop)
    def read_many(self, urls): return b"".join(self.fs.cat_ranges(urls, None, None, on_error="raise"))
    def open(self, url, mode): return self.fs.open(url, mode)
    def abort(self, file): getattr(file, "buffer", file).discard()
    def write(self, url, data): self.fs.pipe_file(url, data)
    def create(self, url, data): self.fs.pipe_file(url, data, mode="create")
    def replace(self, url, data, version): self.fs.pipe_file(url, data, if_generation_match=int(version))
    def size(self, url): return self.fs.size(url)
    def exists(self, url): return self.fs.exists(url)
    def isdir(self, url): return self.fs.isdir(url)
    def listdir(self, url): return last_parts(self.fs.ls(url, detail=False))
    def walk(self, url): return [f"gs://{path}" for path in self.fs.find(url)]
    def glob(self, url, pattern): return [f"gs://{path}" for path in self.fs.glob(f"{url}/{pattern}")]
    def remove(self, url): self.fs.rm_file(url)
    def rmtree(self, url): self.fs.rm(f"{url}/", recursive=True)
    def rename(self, source, target): self.fs.mv(source, target, recursive=True)
    def copy(self, source, target): self._transfer(source, target)(source, target)
    def copytree(self, source, target): self._transfer(source, target)(f"{source}/", target, recursive=True)

    def _transfer(self, source, target):
        return self.fs.put if "://" not in source else self.fs.get if "://" not in target else self.fs.copy


class Awaiting:
    """Makes an object's coroutines and asynchronous iterators blocking: each call gets an event loop of its own."""

    def __init__(self, adapter, wrapped, prefix=""):
        self._adapter, self._wrapped, self._prefix = adapter, wrapped, prefix

    def __getattr__(self, name):
        return partial(self._call, self._prefix + name)

    def __enter__(self):
        self._call("__aenter__")
        return self

    def __exit__(self, *exception):
        self._call("__aexit__", *exception)

    def _call(self, name, *arguments, **options):
        async def main():
            self._adapter.task = asyncio.current_task()
            results.append(await awaited(getattr(self._wrapped, name)(*arguments, **options)))

        results = []  # asyncio.run would make a repr of its task's result
        asyncio.run(main())
        result = results.pop()
        return Awaiting(self._adapter, result) if isinstance(result, tffs.aio.File) else result


class Aio(Api):
    name, task = "aio", None

    @property
    def fs(self): return Awaiting(self, tffs.aio)


class FsspecCoroutines(Fsspec):
    name, task = "fsspec_async", None
    lacks = {**Fsspec.lacks, **dict.fromkeys(["open", "abort", "append"], "tffs has no open_async")}

    @property
    def fs(self): return Awaiting(self, tffs.fsspec.filesystem("gs", asynchronous=True), "_")


class Command:
    """Runs in this process, and so only on its main thread. A failure raises the error that the command printed."""

    name = "command"
    lacks = {
        **dict.fromkeys(["open", "sync", "abort", "read_range"], "it handles whole files"),
        **dict.fromkeys(["create", "append", "replace", "copy_new", "rename_new"], "cp and mv always overwrite"),
    }
    _main = staticmethod(entry_points(group="console_scripts")["tffs"].load())

    def read(self, url): return self._run("cat", url)
    def read_many(self, urls): return self._run("cat", *urls)
    def write(self, url, data): self._run("cp", "-", url, given=data)
    def size(self, url): return self._records("stat", url)[0]["size"]
    def exists(self, url): return bool(self._stat_if_any(url))
    def isdir(self, url): return any(each["is_dir"] for each in self._stat_if_any(f"{url}/"))
    def listdir(self, url): return last_parts(each["path"] for each in self._records("ls", url))
    def walk(self, url): return [each["path"] for each in self._records("ls", "-R", url) if not each["is_dir"]]
    def glob(self, url, pattern): return [each["path"].rstrip("/") for each in self._records("ls", f"{url}/{pattern}")]
    def remove(self, url): self._run("rm", url)
    def rmtree(self, url): self._run("rm", "-r", f"{url}/")
    def rename(self, source, target): self._run("mv", source, target)
    def copy(self, source, target): self._run("cp", source, target)
    def copytree(self, source, target): self._run("cp", "-r", source, target)

    def _stat_if_any(self, url):
        with contextlib.suppress(FileNotFoundError):
            return self._records("stat", url)
        return []

    def _records(self, *arguments):
        return list(map(json.loads, self._run(*arguments, "--json").splitlines()))

    def _run(self, *arguments, given=b""):
        spelled, spell = [], errors.OpError.__str__

        def spell_and_keep(error):
            spelled.append(error)
            return spell(error)

        with contextlib.ExitStack() as stack:
            names = "stdin", "stdout", "stderr"
            streams = {name: stack.enter_context(tempfile.TemporaryFile("w+")) for name in names}
            streams["stdin"].buffer.write(given)
            streams["stdin"].seek(0)
            with mock.patch.multiple(sys, **streams), mock.patch.object(errors.OpError, "__str__", spell_and_keep):
                status = self._main(arguments)
            for stream in streams.values():
                stream.seek(0)
            output, complaints = streams["stdout"].buffer.read(), streams["stderr"].read()
        if status == 130:
            raise KeyboardInterrupt
        printed = [error for error in spelled if f"tffs: {error}" in complaints]
        assert status == bool(printed), f"exit status {status}: {complaints}"
        if printed:
            raise printed[0]
        return output
# fmt: on


ADAPTERS = [Api, Path, Gfile, Fsspec, FsspecCoroutines, Aio, Command]
CALLS = {name for name, value in vars(Api).items() if inspect.isfunction(value)}


def having(*calls):
    assert set(calls) <= CALLS
    return [kind for kind in ADAPTERS if not kind.lacks.keys() & calls]


def through(*calls):
    """Run a test with each adapter that has these calls."""
    return pytest.mark.parametrize("adapter", [pytest.param(kind(), id=kind.name) for kind in having(*calls)])


async def awaited(result):
    return [item async for item in result] if hasattr(result, "__anext__") else await result


def write_through(file, data):
    with file:
        file.write(data)


def read_through(file, start=0, stop=None):
    with file:
        if start:
            file.seek(start)
        return file.read() if stop is None else file.read(stop - start)


def files_of(steps):
    return sorted(f"{top}{'' if top.endswith('/') else '/'}{name}" for top, _, names in steps for name in names)


def last_parts(paths):
    return sorted({path.rstrip("/").rpartition("/")[2] for path in paths})
