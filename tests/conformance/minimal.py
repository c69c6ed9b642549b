"""The least that a plugin can be, in memory: three methods to read, and two more to write."""

import itertools

from tffs.errors import NotFoundError
from tffs.plugin import Download, Driver, Stat

FILES = {}  # by path: the stat and the content
_versions = itertools.count(1)


def keep(path, data, **more):
    stat = Stat(path=path, size=len(data), version=str(next(_versions)), **more)
    FILES[path] = stat, data
    return stat


def held(path):
    try:
        return FILES[path]
    except KeyError:
        raise NotFoundError("no such file") from None


class ReadOnly(Driver):
    api_version = 1

    def stat(self, path):
        return held(path)[0]

    def read(self, path, options):
        stat, data = held(path)
        return Download(stat=stat, body=[data[options.start : options.stop]])

    def list(self, path, options):
        entries = set()
        for name, (stat, _) in FILES.copy().items():
            if name.startswith(path):
                first, slash, _ = name[len(path) :].partition("/")
                entries.add(Stat(path=path + first, is_dir=True) if slash else stat)
        return entries


class Upload:
    def __init__(self, path, options):
        self.path, self.options, self.pieces = path, options, []

    def write(self, data):
        self.pieces.append(data)

    def commit(self):
        return keep(self.path, b"".join(self.pieces))

    def abort(self):
        self.pieces.clear()


class Minimal(ReadOnly):
    upload = Upload

    def create(self, path, options):
        return self.upload(path, options)

    def delete(self, path, options):
        if FILES.pop(path, None) is None:
            raise NotFoundError("no such file")


class RemoteMinimal(Minimal):
    remote = True
