"""Every wait has an end, and progress counts."""

import itertools
import threading
import time

import pytest

import tffs
from tests.endurance.stores import on_remote_stores
from tests.faults.helpers import CHUNK, LARGE, SMALL, noise, together, write
from tests.support.faults import Call, Fault, Gate, Stall, Status
from tffs.errors import UnavailableError


class Trickle(Fault):
    """Send the reply's body a byte at a time."""

    def after(self, reply, connection):
        self._fire()
        connection.send(reply.head())
        for byte in reply.body:
            if self._released.wait(0.05):
                break
            try:
                connection.send(bytes([byte]))
            except OSError:
                break
        connection.close()
        return reply


def trickle(store, times):
    def body(data):
        slow = times is None or next(replies) < times
        for start in range(0, len(data), 1 if slow else len(data)):
            time.sleep(0.05 * slow)
            yield data[start : start + 1] if slow else data

    replies = itertools.count()
    if store.server:
        store.server.faults.add(Trickle(), kind="download", times=times)
    else:
        store.plugin.body = staticmethod(body)


@on_remote_stores
def test_a_trickle_is_given_up_and_tried_again(store):
    data = noise(10_000)
    tffs.write_bytes(f"{store.root}/file", data)
    tffs.configure(timeout=0.2, hedging=False)
    trickle(store, times=1)
    assert tffs.read_bytes(f"{store.root}/file") == data
    assert tffs.stats()["retries"]


@on_remote_stores
def test_a_trickle_does_not_renew_the_deadline(store):
    tffs.write_bytes(f"{store.root}/file", noise(10_000))
    tffs.configure(timeout=0.2, retry_deadline=0.1)
    trickle(store, times=None)
    with pytest.raises(UnavailableError, match="gave up"):
        tffs.read_bytes(f"{store.root}/file")


def test_after_48_connections_have_died_the_first_retry_takes_a_new_one(server, transport):
    server.put_many(map(str, range(48)))
    tffs.configure(timeout=1, hedging=False, stat_ttl=0)
    tffs.stat(server.url("0"))
    gate = server.faults.add(Gate(), times=48)
    threading.Thread(target=lambda: (gate.wait(48), gate.release())).start()
    together(lambda number: tffs.stat(server.url(str(number))), 48)
    dead, retries = {record.connection for record in server.log}, tffs.stats()["retries"]
    server.faults.add(Gate(), where=lambda record: record.connection in dead, times=None)
    tffs.stat(server.url("0"))
    assert (len(dead) >= 48, tffs.stats()["retries"] - retries) == (True, 1)


@on_remote_stores
def test_each_try_goes_on_from_the_stall(store):
    def body(rest):
        yield rest[:300_000]
        if len(rest) > 300_000:
            raise TimeoutError

    data = noise(1_000_000)
    tffs.write_bytes(f"{store.root}/file", data)
    tffs.configure(block_size=64 << 10, timeout=0.3, retry_deadline=0.1, hedging=False)
    if store.server:
        store.server.faults.add(Stall(300_000), kind="download", times=3)
    else:
        store.plugin.body = staticmethod(body)
    assert tffs.read_bytes(f"{store.root}/file") == data
    assert tffs.stats()["bytes_read"] == len(data)


@pytest.mark.parametrize(("kind", "data"), [("upload", SMALL), ("chunk", LARGE)], ids=["one request", "resumable"])
def test_a_request_that_took_longer_than_the_deadline_is_retried(server, transport, kind, data):
    tffs.configure(retry_deadline=0.1)
    server.faults.add(Call(lambda: time.sleep(0.15)), kind=kind)
    server.faults.add(Status(503), kind=kind)
    tffs.write_bytes(server.url("file"), data)
    assert (server.get("file"), tffs.stats()["retries"]) == (data, 1)


@on_remote_stores
@pytest.mark.parametrize("outage", ["refuse", "fall_silent"])
@pytest.mark.parametrize(("mode", "composite"), [("wb", False), ("wb", True), ("ab", False)])
def test_an_abort_does_not_wait_for_a_store_that_is_down(store, monkeypatch, outage, mode, composite):
    """The deadline and the timeout outlast the test's own."""
    monkeypatch.setattr("tffs._files.writer._ABORT_WAIT", 0.05)
    tffs.configure(retry_deadline=1000, timeout=1000, retry_delay=0.02, composite_uploads=composite)
    write(f"{store.root}/file", SMALL)
    with pytest.raises(KeyError), tffs.open(f"{store.root}/file", mode) as file:
        getattr(store, outage)()
        file.write(bytes(CHUNK + 100_000))
        raise KeyError
    store.recover()
    assert tffs.read_bytes(f"{store.root}/file") == SMALL
