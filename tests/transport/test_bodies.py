"""Where the bytes of a request go, and what a reply's status and headers become."""

import email.utils
import gc
import time
import tracemalloc

import pytest

from tests.transport.rig import DATA, STAT, head, honest, ranged, read, whole
from tffs.errors import FileChangedError, PermissionDeniedError, ThrottledError, UnauthenticatedError, UnavailableError
from tffs.plugin import CreateOptions, ReadOptions

SPANS = [(0, 0), (0, 1), (5, 300), (0, 64 << 10), (9, 1 << 20), (70, 2 << 20), (2 << 20, 5 << 20), (0, 4 << 20)]


@pytest.mark.parametrize("version", [None, "7"])
def test_ranges_share_one_connection(serve, version):
    connections = set()
    driver = serve(lambda request, connection: (connections.add(connection.id), honest(request, connection)))

    for start, stop in SPANS:
        assert read(driver, start, stop, version=version) == (DATA[start:stop], None)

    assert (len(connections), driver.context.requests) == (1, len(SPANS))


def test_a_body_goes_straight_into_the_buffer_and_nowhere_beside_it(serve):
    memory = bytearray(b"\xaa" * (2 << 20))
    into = memoryview(memory)[10:-10]

    download = serve(honest).read("b/f", ReadOptions(start=3, stop=3 + len(into), into=into))

    assert all(piece.obj is memory for piece in download.body)
    assert memory == b"\xaa" * 10 + DATA[3 : 3 + len(into)] + b"\xaa" * 10
    assert download.close and not download.close()
    del download, into
    memory.clear()  # raises while anything still has a view of it


def test_a_small_file_costs_no_more_memory_than_it_has(serve):
    driver = serve(lambda request, connection: connection.send(*ranged(request, DATA[:16000])))
    read(driver, 0, 1)
    tracemalloc.start()
    try:
        [piece] = driver.read("b/f", ReadOptions(start=0, stop=1 << 20)).body
        assert tracemalloc.get_traced_memory()[1] < 300_000
    finally:
        tracemalloc.stop()
    assert type(piece) is bytes and piece == DATA[:16000]


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("buffered", [False, True])
def test_a_server_that_ignores_the_range(serve, chunked, buffered):
    framing = head(200, "Transfer-Encoding: chunked", f"X-Goog-Stored-Content-Length: {len(DATA)}")
    reply = b"%s%x\r\n%s\r\n0\r\n\r\n" % (framing, len(DATA), DATA) if chunked else whole(200, DATA)
    driver = serve(lambda request, connection: connection.send(reply))

    for start, stop in [*SPANS, (len(DATA) - 1, len(DATA)), (4 << 20, 5 << 20)]:
        into = memoryview(bytearray(stop - start)) if buffered else None
        assert read(driver, start, stop, into=into) == (DATA[start:stop], None)


@pytest.mark.parametrize("transport", ["curl"], indirect=True)
def test_a_range_too_long_to_hold_comes_in_turns_from_one_version(serve, monkeypatch):
    generations, gone = [], []

    def handle(request, connection):
        generations.append(request.query.get("generation"))
        connection.send(whole(404, b"")) if gone and generations[-1] else honest(request, connection)

    driver = serve(handle)
    monkeypatch.setattr(driver._client.origin, "longest_window", 1 << 20)

    assert read(driver, 1, 1 << 40) == (DATA[1:], None)
    assert generations == [None, "7", "7"]
    gone.append(True)
    got, error = read(driver, 0, 1 << 40)
    assert (got, type(error)) == (DATA[: 1 << 20], FileChangedError)


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("padding", [0, 3 << 20])
def test_an_error_keeps_its_class_whatever_its_length(serve, size, padding):
    driver = serve(lambda request, connection: connection.send(whole(403, b"Not you" + b" " * padding)))

    _, error = read(driver, 0, size, into=memoryview(bytearray(size)))

    assert type(error) is PermissionDeniedError and (padding or "Not you" in str(error))


@pytest.mark.parametrize("size", [0, 1, 300_000, len(DATA)])
def test_an_upload_arrives_as_it_is_and_leaves_nothing_for_the_next_request(serve, size):
    seen = []
    driver = serve(lambda request, connection: (seen.append(request), honest(request, connection)))

    driver._client.send("PUT", "/a/../b/./c", None, [memoryview(DATA)[:size]]).read()
    driver.stat("b/f")

    assert [(each.method, each.body) for each in seen] == [("PUT", DATA[:size]), ("GET", b"")]
    assert seen[0].target == "/a/../b/./c"
    assert [set(each.headers) - {"host", "user-agent"} for each in seen] == [{"content-length"}, set()]
    assert driver.context.transfers[0].moved() == size


def test_a_request_that_died_on_a_used_connection_is_not_sent_again(serve):
    methods = []

    def handle(request, connection):
        methods.append(request.method)
        honest(request, connection) if request.method == "GET" else connection.close()

    driver = serve(handle)
    driver.stat("b/f")

    with pytest.raises(UnavailableError) as caught:
        driver.create("b/f", CreateOptions(size=0)).commit()

    assert type(caught.value) is UnavailableError, "it may have been applied"
    assert methods == ["GET", "POST"]


def test_interim_replies_and_repeated_headers(serve):
    reply = b"HTTP/1.1 100 Continue\r\nA: 0\r\n\r\n" + whole(200, STAT, "A: 1", "a:2 ")

    response = serve(lambda request, connection: connection.send(reply))._client.send("GET", "/")

    assert (response.status, response.headers["a"], response.read()) == (200, "1, 2", STAT)


@pytest.mark.parametrize("token", ["secret\n", "secret\r\nX: y", "secret\0", "secret\u20ac"])
def test_a_token_cannot_add_headers(serve, token):
    driver = serve(honest)

    with pytest.raises(UnauthenticatedError) as caught:
        driver._client.send("GET", "/", {"authorization": f"Bearer {token}"})

    assert "secret" not in str(caught.value) and driver.context.requests == 0


def test_refusals_say_when_to_come_back(serve):
    replies = []
    driver = serve(lambda request, connection: connection.send(replies[-1]))
    in_an_hour = email.utils.formatdate(time.time() + 3600, usegmt=True)
    waits = {
        "3": 3,
        in_an_hour: pytest.approx(3600, abs=100),
        "Sun, 06 Nov 1994 08:49:37 GMT": 0,
        "-1": None,
        "nan": None,
    }

    for status, kind in (429, ThrottledError), (503, UnavailableError), (500, UnavailableError):
        for text, seconds in waits.items():
            replies.append(whole(status, b"", f"Retry-After: {text}"))
            with pytest.raises(UnavailableError) as caught:
                driver.stat("b/f")
            for error in caught.value, read(driver, 0, 9)[1]:
                assert (type(error), error.overloaded, error.retry_after) == (kind, status != 500, seconds)


@pytest.mark.parametrize("sent", [0, 2 << 20])
def test_kept_errors_keep_no_buffers(serve, sent):
    def handle(request, connection):
        start, body = ranged(request)
        connection.send(start[: sent or 20], body[:sent])
        connection.close()

    def failure():
        try:
            sum(map(len, driver.read("b/f", ReadOptions(start=0, stop=len(DATA))).body))
        except UnavailableError as error:
            return error

    driver = serve(handle)
    tracemalloc.start()
    try:
        errors = [failure() for _ in range(4)]
        gc.collect()
        ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*/tests/*")])
    finally:
        tracemalloc.stop()
    assert all(errors) and sum(trace.size for trace in ours.traces) < 1 << 20
