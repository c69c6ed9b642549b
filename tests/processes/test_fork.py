"""A forked child works whatever its parent was doing, and leaves the parent's work alone."""

import gc
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tests.processes.children import PATIENCE, Forked, forked, held_by_another_thread
from tests.support.faults import Gate, Stall
from tffs import _mounts
from tffs.errors import FailedPreconditionError, FileChangedError

KIB = 1 << 10
CHUNK = 256 * KIB

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.fixture(autouse=True)
def _small():
    tffs.configure(block_size=4 * KIB, chunk_size=CHUNK)


def use_everything(url):
    tffs.write_bytes(f"{url}child", b"from the child")
    tffs.flush_caches()
    return tffs.read_bytes(f"{url}data"), tffs.listdir(url), tffs.stat(f"{url}child").size


def gcs_client():
    return _mounts.default("gs").store._driver._client


LOCKS = {
    "credentials": lambda: gcs_client().identity._lock,
    "tls": lambda: gcs_client().origin._tls_lock,
}


@pytest.mark.parametrize("lock", LOCKS)
def test_child_needs_no_lock_that_another_thread_held(server, oauth, tls, monkeypatch, lock):
    monkeypatch.setenv("SSL_CERT_FILE", tls.ca_file)
    tffs.configure("gs", endpoint=tls.endpoint, credentials=oauth.service_account_file())
    data = server.put_random("data", 100 * KIB)
    assert tffs.read_bytes(server.url("data")) == data
    oauth.revoke()

    with held_by_another_thread(LOCKS[lock]()):
        assert forked(lambda: use_everything(server.url())) == (data, ["child", "data"], 14)


def test_fork_waits_for_a_lock_whose_data_the_child_keeps():
    lock = _mounts.default("ram").store._driver.context.lock
    tffs.write_bytes("ram://forks/data", b"kept")

    with held_by_another_thread(lock) as release:
        threading.Timer(0.1, release.set).start()
        child = Forked(lambda: (release.is_set(), use_everything("ram://forks/")))

    assert child.result() == (True, (b"kept", ["child", "data"], 14))
    assert tffs.listdir("ram://forks") == ["data"]
    tffs.rmtree("ram://forks")


def test_pool_of_forked_workers_reads_on_connections_of_its_own(server):
    contents = [server.put_random(f"shard-{number}", 50 * KIB) for number in range(12)]
    urls = [server.url(f"shard-{number}") for number in range(12)]
    assert list(tffs.read_many(urls)) == contents
    parents = {request.connection for request in server.log}
    server.log.clear()

    with multiprocessing.get_context("fork").Pool(3) as pool:
        assert pool.map_async(tffs.read_bytes, urls).get(PATIENCE) == contents

    assert server.log.downloads
    assert not parents & {request.connection for request in server.log}
    server.log.clear()
    tffs.listdir(server.url())
    assert server.log[0].connection in parents


def test_child_keeps_the_settings_and_counts_for_itself(server):
    server.rules.requester_pays = True
    tffs.configure("gs", user_project="payer")
    tffs.write_bytes(server.url("a"), b"a")

    assert forked(lambda: (tffs.stats()["requests"], tffs.read_bytes(server.url("a")))) == (0, b"a")


@pytest.mark.parametrize("fault", [Gate, lambda: Stall(after=100)], ids=["before the reply", "inside the body"])
def test_open_reader_goes_on_in_both_with_read_ahead_in_flight(server, fault):
    data = server.put_random("data", 600 * KIB)
    with tffs.open(server.url("data"), "rb") as file:
        held = server.faults.add(
            fault(), kind="download", where=lambda request: int(request.range[6:].split("-")[0]) >= 128 * KIB
        )
        head = file.read(64 * KIB)
        held.wait()

        assert head + forked(file.read) == data

        held.release()
        assert head + file.read() == data


def test_inherited_reader_stays_on_its_version(server):
    server.put_random("data", 600 * KIB)
    with tffs.open(server.url("data"), "rb") as file:
        file.read(10)
        server.put_random("data", 600 * KIB)

        def read_on():
            with pytest.raises(FileChangedError):
                file.read()

        forked(read_on)


def test_child_does_not_join_a_request_of_its_parents(server):
    server.put("a", b"abc")
    gate = server.faults.add(Gate(), kind="metadata")
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(tffs.stat, server.url("a"))
        gate.wait()
        try:
            assert forked(lambda: tffs.stat(server.url("a")).size) == 3
        finally:
            gate.release()
        assert waiting.result().size == 3


def test_inherited_listing_does_not_share_its_parents_connection(server):
    server.rules.page_size = 2
    server.put_many("abcdef")
    entries = tffs.scandir(server.url())
    parents = server.log[0].connection
    server.log.clear()

    assert forked(lambda: [entry.path[-1] for entry in entries]) == list("abcdef")

    assert parents not in {request.connection for request in server.log}
    assert [entry.path[-1] for entry in entries] == list("abcdef")


@pytest.mark.parametrize("count", [2, 300])
def test_inherited_read_many_raises_instead_of_waiting_for_ever(server, count):
    server.put_many("ab", b"data")
    gate = server.faults.add(Gate(), kind="download", name="b")
    contents = tffs.read_many([server.url("a")] + [server.url("b")] * (count - 1))
    assert next(contents) == b"data"
    gate.wait()

    def go_on():
        with pytest.raises(FailedPreconditionError, match="before a fork"):
            next(contents)

    forked(go_on)
    gate.release()
    assert list(contents) == [b"data"] * (count - 1)


def test_inherited_local_walk_goes_on(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    steps = tffs.walk(tmp_path)
    next(steps)

    assert forked(lambda: [os.path.basename(top) for top, _, _ in steps]) == ["a", "b"]


def refused(action):
    def attempt(files):
        with pytest.raises(FailedPreconditionError, match="before a fork"):
            action(files[0])

    return attempt


def drop(files):
    files.clear()
    gc.collect()


CHILDS_ACTS = {
    "close": refused(lambda file: file.close()),
    "write": refused(lambda file: file.write(bytes(CHUNK))),
    "abort": lambda files: files[0].abort(),
    "drop": drop,
}


@pytest.mark.parametrize("act", CHILDS_ACTS)
@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_child_neither_commits_nor_aborts_a_remote_writer(server, mode, act):
    server.put("out", b"old")
    data = os.urandom(2 * CHUNK - 100)
    gate = server.faults.add(Gate(), kind="chunk")
    files = [tffs.open(server.url("out"), mode)]
    files[0].write(data)
    gate.wait()
    server.log.clear()

    forked(lambda: CHILDS_ACTS[act](files))

    assert server.log == []
    gate.release()
    files[0].close()
    assert server.get("out") == (b"old" + data if mode == "ab" else data)


@pytest.mark.parametrize("act", CHILDS_ACTS)
@pytest.mark.parametrize("nameless", [True, False], ids=["nameless", "named"])
def test_child_neither_commits_nor_aborts_a_local_atomic_writer(tmp_path, monkeypatch, nameless, act):
    if not nameless:
        monkeypatch.setattr("tffs_local._atomic._NAMELESS", 0)
    path, data = tmp_path / "out", os.urandom(CHUNK)
    path.write_bytes(b"old")
    files = [tffs.open(path, "wb", atomic=True)]
    files[0].write(data)
    files[0].write(b"buffered")

    forked(lambda: CHILDS_ACTS[act](files))

    assert path.read_bytes() == b"old"
    files[0].close()
    assert path.read_bytes() == data + b"buffered"
    assert os.listdir(tmp_path) == ["out"]


def test_forks_at_arbitrary_moments_of_busy_threads(server):
    tffs.configure(cache_size=64 * KIB, stat_ttl=0)
    url, data = server.url("data"), server.put_random("data", 100 * KIB)
    over = threading.Event()

    def keep_reading():
        while not over.is_set():
            assert tffs.read_bytes(url) == data

    with ThreadPoolExecutor(3) as threads:
        readers = [threads.submit(keep_reading) for _ in range(3)]
        try:
            for _ in range(4):
                assert forked(lambda: forked_again(url)) == data
        finally:
            over.set()
    for reader in readers:
        reader.result()


def forked_again(url):
    """Read in this process, and once more in a child of its own."""
    data = tffs.read_bytes(url)
    multiprocessing.current_process().daemon = False
    assert forked(lambda: tffs.read_bytes(url)) == data
    return data
