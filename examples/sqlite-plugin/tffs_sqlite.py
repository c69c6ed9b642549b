"""`sqlite://path/to/files.db/name`: each file is a row of an SQLite database."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from tffs.errors import AlreadyExistsError, FileChangedError, InvalidArgumentError, NotFoundError, UnknownError
from tffs.plugin import CreateOptions, DeleteOptions, Download, Driver, ListOptions, ReadOptions, Stat

# AUTOINCREMENT never gives a number twice, which makes the row's id a version.
SCHEMA = """CREATE TABLE IF NOT EXISTS files (
    version INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE NOT NULL, mtime_ns INTEGER NOT NULL, data BLOB NOT NULL
)"""
DESCRIBE = "SELECT name, length(data), mtime_ns, version FROM files"


class SqliteDriver(Driver):
    api_version = 1
    supports_if_absent = supports_if_version = True

    def stat(self, path: str) -> Stat:
        with transaction(path) as (db, name):
            return find(db, path, name)

    def read(self, path: str, options: ReadOptions) -> Download:
        with transaction(path) as (db, name):
            stat = find(db, path, name)
            with db.blobopen("files", "data", int(stat.version or 0), readonly=True) as blob:
                return Download(stat=stat, body=[blob[options.start : options.stop]])

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        entries: dict[str, Stat] = {}
        with transaction(path) as (db, prefix):
            for name, size, mtime_ns, version in db.execute(f"{DESCRIBE} WHERE name >= ? ORDER BY name", [prefix]):
                if not name.startswith(prefix):
                    break
                child, slash, _ = name.removeprefix(prefix).partition("/")
                file = Stat(path=path + child, size=size, mtime_ns=mtime_ns, version=str(version))
                entries[child + slash] = Stat(path=path + child, is_dir=True) if slash else file
        return entries.values()

    def create(self, path: str, options: CreateOptions) -> "SqliteUpload":
        return SqliteUpload(path, options)

    def delete(self, path: str, options: DeleteOptions) -> None:
        with transaction(path, write=True) as (db, name):
            if options.if_version not in (None, find(db, path, name).version):
                raise FileChangedError(f"it is no longer at version {options.if_version}")
            db.execute("DELETE FROM files WHERE name = ?", [name])


class SqliteUpload:
    def __init__(self, path: str, options: CreateOptions) -> None:
        self.path, self.options, self.data = path, options, bytearray()

    def write(self, data: bytes) -> None:
        self.data += data

    def commit(self) -> Stat:
        with transaction(self.path, write=True) as (db, name):
            old = db.execute("SELECT version FROM files WHERE name = ?", [name]).fetchone()
            if self.options.if_absent and old:
                raise AlreadyExistsError("it exists already")
            if self.options.if_version not in (None, str(old[0]) if old else ""):
                raise FileChangedError(f"it is no longer at version {self.options.if_version}")
            db.execute("REPLACE INTO files VALUES (NULL, ?, ?, ?)", [name, time.time_ns(), self.data])
            return find(db, self.path, name)

    def abort(self) -> None:
        self.data.clear()


@contextmanager
def transaction(path: str, *, write: bool = False) -> Iterator[tuple[sqlite3.Connection, str]]:
    """A connection for each call, so that no thread or forked child shares one, and the path's name inside it."""
    stem, suffix, name = f"{path}/".partition(".db/")
    if not suffix:
        raise InvalidArgumentError("it names no database; write sqlite://path/to/files.db/name")
    # Looking must not leave an empty database behind.
    database = f"{stem}.db" if write or os.path.lexists(f"{stem}.db") else ":memory:"
    try:
        with closing(sqlite3.connect(database, timeout=60)) as db, db:
            db.execute(SCHEMA)
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db, name[:-1]
    except sqlite3.Error as error:
        raise UnknownError(f"SQLite cannot use {database!r}: {error}") from error


def find(db: sqlite3.Connection, path: str, name: str) -> Stat:
    row = db.execute(f"{DESCRIBE} WHERE name = ?", [name]).fetchone()
    if row is None:
        raise NotFoundError("no such file")
    return Stat(path=path, size=row[1], mtime_ns=row[2], version=str(row[3]))
