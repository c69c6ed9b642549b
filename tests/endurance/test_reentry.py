"""A call that begins on a thread which is inside another one finishes, and so does the other."""

import asyncio
import gc
import itertools
import logging
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tests.endurance.lines import entered_at_each_line
from tests.endurance.stores import EVERY_LINE, REMOTE, on_remote_stores, plain_plugin, until
from tests.faults.helpers import CHUNK, LARGE, SMALL, noise, write
from tests.support.faults import Gate, Status
from tests.support.timing import LOG_PATIENCE
from tffs import gfile
from tffs.errors import FailedPreconditionError

RANGES = noise(40_000, 3)  # three ranges, and a request for the checksum

if EVERY_LINE:
    pytestmark = pytest.mark.timeout(1200)


class Nested:
    """What a handler or a finalizer might do. Each call checks its result."""

    def __init__(self, root, folder):
        self.root, self.folder, self.numbers = root, folder, itertools.count()
        for name, data in {"small": SMALL, "ranges": RANGES, "open": RANGES, "tree/a": SMALL, "tree/b": b""}.items():
            tffs.makedirs(f"{root}/{name}".rpartition("/")[0], exist_ok=True)
            tffs.write_bytes(f"{root}/{name}", data)
        tffs.makedirs(f"{root}/out")
        self.reader, self.turn = tffs.open(f"{root}/open", "rb"), threading.Lock()
        self.log, self.logged = tffs.open(f"{root}/log", "wb"), []
        self.calls = [self.write, self.same_file, self.read_many, self.sync, self.open_files, self.new_filesystem]

    def write(self):
        url = f"{self.root}/out/{next(self.numbers)}"
        tffs.write_bytes(url, SMALL, atomic=True)
        assert tffs.read_bytes(url) == SMALL
        tffs.remove(url)

    def same_file(self):
        assert tffs.read_bytes(f"{self.root}/ranges") == RANGES
        assert tffs.stat(f"{self.root}/small").size == len(SMALL)

    def read_many(self):
        assert list(tffs.read_many([f"{self.root}/small", f"{self.root}/ranges"])) == [SMALL, RANGES]

    def sync(self):
        target = self.folder / str(next(self.numbers))
        tffs.sync(f"{self.root}/tree", target)
        assert (target / "a").read_bytes() == SMALL

    def open_files(self):
        with self.turn:
            start = next(self.numbers) * 7919 % len(RANGES)
            self.reader.seek(start)
            assert self.reader.read(100) == RANGES[start : start + 100]
            self.logged.append(self.log.write(b"line\n"))
            self.log.flush()

    def new_filesystem(self):
        scheme = self.root.partition("://")[0] if "://" in self.root else "file"
        assert tffs.filesystem(scheme, timeout=20 + next(self.numbers)).exists(f"{self.root}/small")

    def close(self):
        self.reader.close()
        self.log.close()
        assert tffs.read_bytes(f"{self.root}/log") == b"line\n" * len(self.logged)


def use_everything(root, folder):
    tffs.flush_caches()
    assert tffs.read_bytes(f"{root}/ranges") == RANGES
    assert tffs.stat(f"{root}/small").size == len(SMALL)
    tffs.flush_caches()
    assert list(tffs.read_many([f"{root}/small", f"{root}/ranges"])) == [SMALL, RANGES]
    tffs.flush_caches()
    with tffs.open(f"{root}/ranges", "rb") as file:
        file.seek(30_000)
        assert file.read(10) == RANGES[30_000:30_010]
    tffs.write_bytes(f"{root}/large", LARGE, atomic=True)
    write(f"{root}/large", SMALL, "ab")
    tffs.rename(f"{root}/large", f"{root}/moved")
    assert tffs.read_ranges(f"{root}/moved", [(-600, None)]) == [(LARGE + SMALL)[-600:]]
    tffs.sync(f"{root}/tree", folder / "down")
    tffs.sync(folder / "down", f"{root}/up")
    assert [names for _, _, names in tffs.walk(f"{root}/up")] in ([["a", "b"]], [["b", "a"]])
    tffs.rmtree(f"{root}/up")
    assert asyncio.run(tffs.aio.read_bytes(f"{root}/small")) == SMALL
    with gfile.GFile(f"{root}/small", "rb") as file:
        assert file.read() == SMALL


@pytest.mark.parametrize(
    ("store", "on_disk"), [*((name, False) for name in [*REMOTE, "ram", "local"]), ("plugin", True)], indirect=["store"]
)
def test_a_call_can_begin_at_any_line_of_another(store, on_disk, tmp_path):
    tffs.configure(disk_cache=tmp_path / "cache" if on_disk else None)
    tffs.configure(stat_ttl=0, cache_size=0)  # so that each nested read needs the store
    nested = Nested(store.root, tmp_path)
    with entered_at_each_line(nested.calls, one_in=64) as lines:
        use_everything(store.root, tmp_path)
    nested.close()
    assert {on_main for _, _, on_main in lines} == {True, False}


def test_a_call_can_begin_at_any_line_of_a_login_or_a_handshake(server, oauth, tls, transport, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", tls.ca_file)
    server.put_many(["tree/a", "tree/b"], SMALL)
    settings = {"endpoint": tls.endpoint, "credentials": oauth.service_account_file(), "stat_ttl": 0}
    fs, urls = tffs.filesystem("gs", **settings), [server.url("tree/a"), server.url("tree/b")]
    driver = fs._mount.store._driver

    def in_parallel():
        driver._client.identity._credentials.token = None
        driver._client.origin.drop_idle()
        assert list(fs.read_many(urls)) == [SMALL, SMALL]
        assert fs.glob(server.url("tree/**/a")) == urls[:1]

    only = ("tffs_gcs._credentials", "tffs_gcs._listing", "tffs_gcs._transport.turn")
    with entered_at_each_line([in_parallel], one_in=12, modules=only) as lines:
        assert fs.glob(server.url("tree/**/b")) == urls[1:]
    assert lines


@on_remote_stores
def test_a_signal_handler_saves_and_reads_the_file_that_is_being_waited_for(store):
    tffs.write_bytes(f"{store.root}/data", RANGES)
    tffs.flush_caches()
    got = []

    def handler(*_):
        threading.Timer(0.05, store.recover).start()
        tffs.write_bytes(f"{store.root}/checkpoint", SMALL)
        got.append(tffs.read_bytes(f"{store.root}/data"))

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        store.fall_silent()
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        assert tffs.read_bytes(f"{store.root}/data") == RANGES
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (got, tffs.read_bytes(f"{store.root}/checkpoint")) == ([RANGES], SMALL)


@pytest.mark.parametrize("method", ["read", "open_current"], ids=["in a request", "before it"])
def test_a_finalizer_is_not_cancelled_with_the_call_that_it_runs_in(server, transport, monkeypatch, method):
    server.put("data", SMALL)
    fs, saved = tffs.filesystem("gs"), []
    owner = fs._mount.store._driver if method == "read" else fs._mount.store
    gate, read = server.faults.add(Gate(), kind="upload"), getattr(owner, method)

    class Saver:
        def __del__(self):
            saved.append(fs.write_bytes(server.url("saved"), SMALL))

    def collecting(*arguments):
        cycle = Saver()
        cycle.me = cycle
        del cycle
        gc.collect()
        return read(*arguments)

    async def cancel():
        task = asyncio.create_task(tffs.aio.read_bytes(server.url("data")))
        await asyncio.to_thread(gate.wait)
        task.cancel()
        await asyncio.wait([task])

    monkeypatch.setattr(owner, method, collecting)
    asyncio.run(cancel())
    gate.release()
    until(lambda: saved)
    assert server.get("saved") == SMALL


@pytest.mark.parametrize("store", ["plugin"], indirect=True)
def test_a_file_that_is_closed_from_inside_its_own_upload_raises(store, monkeypatch):
    monkeypatch.setattr("tffs._base.pool._UNCLAIMED_SECONDS", 0)
    monkeypatch.setattr("tffs._files.writer._ABORT_WAIT", 0)
    file, written, errors = tffs.open(f"{store.root}/file", "wb"), threading.Event(), []

    def close(*_):
        written.wait()
        with pytest.raises(FailedPreconditionError, match="own transfer") as error:
            file.close()
        errors.append(error)

    monkeypatch.setattr("tffs_ram._Upload.write", close)
    file.write(bytes(CHUNK + 100_000))
    written.set()
    until(lambda: errors)
    assert not tffs.exists(f"{store.root}/file")


def test_a_plugin_that_reads_through_tffs_fetches_each_byte_once(server):
    data, plugin = server.put_random("inner", 200_000), plain_plugin()
    tffs.register("wrapper", plugin, replace=True)
    tffs.write_bytes("wrapper://bucket/file", b"")
    tffs.flush_caches()
    got = []
    plugin.before = staticmethod(lambda: got.append(tffs.read_bytes(server.url("inner"))))
    tffs.configure(hedging=False)
    tffs.stat("wrapper://bucket/file")
    assert (got, sum(record.bytes_out for record in server.log.downloads)) == ([data], len(data))


@pytest.fixture
def logging_to(monkeypatch):
    """Give the root logger a handler on this file."""
    monkeypatch.setattr("tffs._base.log._PATIENCE_SECONDS", LOG_PATIENCE)
    root, level, handlers = logging.getLogger(), logging.getLogger().level, []

    def attach(file):
        handlers.append(logging.StreamHandler(file))
        root.addHandler(handlers[0])
        root.setLevel(logging.DEBUG)

    def detach():
        root.setLevel(level)
        with handlers[0].lock:
            root.removeHandler(handlers[0])

    attach.detach = detach
    yield attach
    detach()


@pytest.mark.parametrize("opener", [tffs.open, gfile.GFile], ids=["open", "gfile"])
@pytest.mark.parametrize("threaded", [False, True], ids=["main thread", "another thread"])
def test_a_log_in_a_bucket_survives_the_retries_of_its_own_upload(server, transport, logging_to, opener, threaded):
    lines = [f"line {number} {'x' * 200_000}" for number in range(4)]
    for kind in "upload", "chunk":
        fault = server.faults.add(Status(503), kind=kind, times=2)
    with opener(server.url("log"), "w") as file:
        logging_to(file)
        with ThreadPoolExecutor(1) as thread:
            list((thread.map if threaded else map)(logging.getLogger("job").info, lines))
        until(lambda: not tffs._base.log._thread.busy)
        logging_to.detach()
    stored = server.get("log").decode().splitlines()
    assert [line for line in stored if line.startswith("line")] == lines
    assert tffs.stats()["retries"] and (fault.fired or opener is gfile.GFile)


def test_a_log_in_a_bucket_survives_what_google_auth_logs(server, oauth, logging_to, monkeypatch):
    from tffs_gcs._credentials import AuthRequest

    def noisy(*arguments, call=AuthRequest.__call__, **options):
        logging.getLogger("google.auth.compute_engine._metadata").warning("the metadata server is slow")
        return call(*arguments, **options)

    monkeypatch.setattr(AuthRequest, "__call__", noisy)
    # google-auth cuts its loggers off from the root at its first request, unless the program has set them up.
    monkeypatch.setattr(logging.getLogger("google"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("google"), "level", logging.WARNING)
    tffs.configure("gs", credentials=oauth.service_account_file())
    with gfile.GFile(server.url("log"), "w") as file:
        logging_to(file)
        logging.getLogger("job").info("first")
        until(lambda: not tffs._base.log._thread.busy)
        logging_to.detach()
    assert server.get("log").decode().splitlines()[:2] == ["first", "the metadata server is slow"]


def test_a_shared_failure_leaves_a_waiters_generator_alone(server):
    """One error object for both would have a traceback that leads from one's clean-up into the other's frames."""
    server.put("file", RANGES)

    def loader():
        for _ in range(2):
            try:
                yield tffs.read_bytes(server.url("file"))
            except PermissionError as error:
                yield error

    gate, loaders = server.faults.add(Gate(), kind="download", nth=2, times=None), [loader(), loader()]
    server.faults.add(Status(403), kind="download", nth=2, times=None)
    with ThreadPoolExecutor(2) as threads:
        errors = threads.map(next, loaders)
        gate.wait()
        threading.Timer(0.1, gate.release).start()
        first, second = errors
    server.faults.clear()
    assert first is not second
    assert [next(each) for each in loaders] == [RANGES, RANGES]
