"""A sound remote driver with every optional part, on a store in memory that can refuse, fail and stall."""

import threading
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import google_crc32c

from tests.conformance.minimal import FILES, RemoteMinimal, held, keep
from tffs import errors
from tffs.plugin import CreateOptions, DeleteOptions, Download, Page, Stat

LEAST = 512 << 10
TROUBLE = []  # what the store does to a request, while anything is here
UNFINISHED = {}  # by path: the key and the bytes
_lock = threading.RLock()


@contextmanager
def trouble(kind):
    TROUBLE.append(kind)
    try:
        yield
    finally:
        TROUBLE.clear()


class CompleteHooks:
    other_store_settings = {"endpoint": "elsewhere"}  # noqa: RUF012

    def store_refuses(self, url):
        return trouble("refuse")

    def store_fails(self, url):
        return trouble("fail")

    def store_stalls(self, url):
        return trouble("stall")


class Request:
    def __init__(self, size):
        self.size, self.stopped = size, threading.Event()

    def moved(self):
        return self.size

    def interrupt(self):
        self.stopped.set()

    def wait(self, timeout):
        while "stall" in TROUBLE:
            if self.stopped.wait(0.005):
                raise errors.CancelledError("it was interrupted")
            if (timeout := timeout - 0.005) < 0:
                raise TimeoutError


class Upload:
    def __init__(self, driver, path, options):
        self.driver, self.path, self.options, self.pieces = driver, path, options, []

    def write(self, data):
        self.driver.request()
        if self.pieces and len(self.pieces[-1]) < LEAST:
            raise errors.InvalidArgumentError("a part before the last is too small")
        self.pieces.append(bytes(data))

    def commit(self):
        return self.driver.publish(self.path, b"".join(self.pieces), self.options)

    def abort(self):
        self.pieces.clear()


class Resumed(Upload):
    def __init__(self, driver, path, key, options):
        super().__init__(driver, path, options)
        self.key, (kept_key, pieces) = key, UNFINISHED.pop(path, (None, []))
        self.pieces = pieces if kept_key == key else []

    def kept(self):
        return list(self.pieces)

    def suspend(self):
        UNFINISHED[self.path] = self.key, self.pieces


class Pipeline:
    def __init__(self, driver):
        self.driver, self.sent = driver, []

    def send(self, path, options):
        self.sent.append((transfer := Request(0), partial(self.driver.read, path, options)))
        return transfer

    def receive(self, seconds):
        ended, self.sent = self.sent, []
        return ended

    def close(self):
        self.sent.clear()


class Complete(RemoteMinimal):
    supports_if_absent = supports_if_version = supports_metadata = counts_requests = interruptible = True
    least_chunk_size = LEAST
    upload, resumed, transfer, reads = Upload, Resumed, Request, Pipeline

    def __init__(self, context, *, endpoint="here", secret_key=None):
        super().__init__(context)
        self.endpoint, self.secret_key = endpoint, secret_key

    def request(self, size=0):
        self.context.count_request()
        with self.context.watch(request := self.transfer(size)):
            request.wait(self.context.timeout)
        self.check()

    def check(self):
        if "refuse" in TROUBLE:
            raise errors.PermissionDeniedError("the store said 403")
        if "fail" in TROUBLE:
            raise errors.UnavailableError("the store said 503")

    def describe(self):
        return {"endpoint": self.endpoint}

    def cache_identity(self):
        return self.endpoint

    def signed_url(self, path, options):
        return f"https://store.invalid/{quote(path)}?{options.method}&{options.expires}"

    def stat(self, path):
        self.request()
        return held(path)[0]

    def read(self, path, options):
        self.request(len(FILES.get(path, (None, b""))[1][options.start : options.stop]))
        stat, data = held(path)
        body = data[options.start : options.stop]
        if options.into is not None:
            options.into[: len(body)] = body
            body = options.into[: len(body)]
        return Download(stat=stat, body=[body])

    def pipeline(self):
        return self.reads(self)

    def list_buckets(self, options):
        return [Stat(path="top", is_dir=True)]

    def list(self, path, options):
        """In pages of five, which leave out the checksum."""
        for index, entry in enumerate(super().list(path, options) or [None]):
            if index % 5 == 0:
                self.request()
            if entry is not None:
                yield replace(entry, crc32c=None, abridged=not entry.is_dir)

    def list_tree(self, path):
        self.request()
        return [stat for name, (stat, _) in sorted(FILES.copy().items()) if name.startswith(path)]

    def list_range(self, path, options):
        entries = Complete.list_tree(self, path) if options.recursive else Complete.list(self, path, None)
        named = {entry.path + "/" * entry.is_dir: entry for entry in entries}
        start, size = options.token or options.start or "", options.limit or 1000
        names = sorted(name for name in named if start <= name and (options.end is None or name < options.end))
        return Page(entries=[named[name] for name in names[:size]], token=names[size] if names[size:] else None)

    def list_siblings(self, paths):
        return {path: Complete.list_tree(self, path) for path in paths}

    def create(self, path, options):
        return self.upload(self, path, options)

    def resume(self, path, key, options):
        return self.resumed(self, path, key, options)

    def publish(self, path, data, options):
        self.request()
        with _lock:
            if options.if_absent and path in FILES:
                raise errors.AlreadyExistsError("it exists")
            if options.if_version is not None and (path not in FILES or held(path)[0].version != options.if_version):
                raise errors.FileChangedError("it has changed")
            given = {name: getattr(options, name) for name in ("content_type", "content_encoding", "metadata")}
            return keep(path, data, crc32c=google_crc32c.value(data), **given)

    def content(self, file):
        self.request()
        stat, data = held(file.path)
        if stat.version != file.version:
            raise errors.FileChangedError("it has changed")
        return data

    def delete(self, path, options):
        self.request()
        with _lock:
            if options.if_version not in (None, held(path)[0].version):
                raise errors.FileChangedError("it has changed")
            del FILES[path]

    def delete_many(self, files):
        def delete(file):
            try:
                Complete.delete(self, file.path, DeleteOptions(if_version=file.version))
            except OSError as error:
                return error

        return list(map(delete, files))

    def copy(self, source, path, options):
        return self.publish(path, self.content(source), options)

    def compose(self, parts, path, options):
        return self.publish(path, b"".join(map(self.content, parts)), options)

    def rename(self, source, path, options):
        kept = {name: getattr(source, name) for name in ("content_type", "content_encoding", "metadata")}
        with _lock:
            self.publish(path, self.content(source), CreateOptions(if_absent=options.if_absent, **kept))
            del FILES[source.path]

    def rename_tree(self, source, target):
        with _lock:
            if Complete.list_tree(self, target):
                raise errors.AlreadyExistsError("it exists")
            self.move(source, target)

    def move(self, source, target):
        for name in [name for name in FILES if name.startswith(source)]:
            stat, data = FILES.pop(name)
            FILES[target + name[len(source) :]] = replace(stat, path=target + name[len(source) :]), data
