"""Faults and the log."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from urllib3.exceptions import ProtocolError

from tests.support.faults import Call, Cut, Flip, Gate, Hold, LostReply, Reset, Stall, Status


def test_log_describes_requests_and_omits_the_other_client(server, raw):
    server.put("x", b"0123456789")
    raw.download("x", headers={"Range": "bytes=2-4"})
    raw.upload("y", b"data")

    read, write = server.log
    assert (read.kind, read.name, read.range, read.status, read.bytes_out) == ("download", "x", "bytes=2-4", 206, 3)
    assert (write.kind, write.method, write.query["uploadType"], write.bytes_in) == ("upload", "POST", "media", 4)
    assert read.start <= read.end <= write.start
    assert read.connection == write.connection
    with pytest.raises(ValueError, match="downlaod"):
        server.log.of("downlaod")


def test_fault_strikes_the_chosen_requests(server, raw):
    server.put_many(["x", "y"])
    fault = server.faults.add(Status(503), kind="download", name="x", nth=2, times=2)

    assert raw.call("GET", "/o/x").status == 200
    assert [raw.download(name).status for name in "xyxyxx"] == [200, 200, 503, 200, 503, 200]
    assert fault.fired == 2


@pytest.mark.parametrize(("fault", "stored"), [(Reset, None), (LostReply, b"data")])
def test_broken_connection_before_or_after_the_write(server, raw, fault, stored):
    server.faults.add(fault())

    with pytest.raises(ProtocolError):
        raw.upload("x", b"data")
    assert (server.get("x"), server.log[0].status) == (stored, None)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("after", "sent"), [(4, 4), (99, 9), (None, 0)])
def test_cut_reply_is_always_short(server, raw, chunked, after, sent):
    server.put("x", b"0123456789")
    server.rules.chunked_media = chunked
    server.faults.add(Cut(after))

    with pytest.raises(ProtocolError):
        raw.download("x")
    assert server.log[0].bytes_out == sent


def test_stalled_reply_goes_on_when_released(server, raw):
    server.put("x", b"0123456789")
    stall = server.faults.add(Stall(4))

    reply = raw.download("x", stream=True)
    assert (reply.read(4), server.log[0].bytes_out) == (b"0123", 4)
    stall.release()
    assert reply.read() == b"456789"


def test_flipped_bytes(server, raw):
    server.put("x", bytes(4))
    server.faults.add(Flip("reply", at=1), kind="download")
    server.faults.add(Flip("request", at=-1), kind="upload")

    assert raw.download("x").data == b"\0\xff\0\0"
    raw.upload("x", bytes(4))
    assert server.get("x") == b"\0\0\0\xff"


def test_call_runs_before_the_request(server, raw):
    server.faults.add(Call(lambda: server.put("x", b"just in time")))
    assert raw.download("x").data == b"just in time"


def test_failure_inside_a_call_fails_the_test(server, raw):
    server.faults.add(Call(lambda: 1 / 0))
    raw.download("x")

    with pytest.raises(ZeroDivisionError):
        server.reset()


@pytest.mark.parametrize(("fault", "seen"), [(Gate, b"new"), (Hold, b"old")])
def test_requests_wait_together_until_released(server, raw, fault, seen):
    server.put("x", b"old")
    fault = server.faults.add(fault(), times=None)

    with ThreadPoolExecutor(3) as pool:
        replies = [pool.submit(raw.download, "x") for _ in range(3)]
        fault.wait(3)
        server.put("x", b"new")
        assert [record.status for record in server.log] == [None] * 3
        fault.release()
    assert [reply.result().data for reply in replies] == [seen] * 3


def test_reset_ends_gates_and_keeps_stragglers_out_of_the_next_test(server, raw):
    url = f"{server.endpoint}/storage/v1/b/{server.bucket}/o/x"
    gate = server.faults.add(Gate())
    server.rules.requester_pays = True

    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(raw.send, "GET", url)
        gate.wait()
        server.reset()
    fault = server.faults.add(Status(503))

    assert (held.result().status, raw.send("GET", url).status) == (404, 404)
    assert (server.log, fault.fired, server.rules.requester_pays) == ([], 0, False)
