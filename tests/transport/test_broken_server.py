"""A server that breaks the protocol gets a clear error: never a wrong byte, a crash, or a write past a buffer."""

import random

import pytest

from tests.transport.rig import DATA, head, honest, ranged, read
from tffs.errors import OpError, UnavailableError

MARGIN = b"\xaa" * 64


def chunks(body, generator):
    step = generator.randint(1 + len(body) // 20, 1 + len(body))
    parts = (body[start : start + step] for start in range(0, len(body), step))
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts) + b"0\r\n\r\n"


def damaged(request, generator):
    """A reply whose framing may lie. Each byte that it puts at a place in the range is the right one."""
    right, body = ranged(request)
    span = right.decode().split("\r\n")[2]
    start = int(span.split()[2].split("-")[0])
    excess = generator.choice([0, 0, 1, -1, -len(body) // 2, 70_000, 1 << 20])
    sent = DATA[start : start + len(body) + excess]
    framing = generator.choice(["length", "length", "true length", "chunked", "none", "nonsense"])
    lines = {
        "length": [f"Content-Length: {len(body)}"],
        "true length": [f"Content-Length: {len(sent)}"],
        "chunked": ["Transfer-Encoding: chunked"],
        "none": [],
        "nonsense": [f"Content-Length: {generator.choice(['-1', 'x', '9' * 30, '1, 2', ''])}"],
    }[framing]
    start = head(206, span, *lines)
    reply = start + (chunks(sent, generator) if framing == "chunked" else sent)
    return generator.choice(
        [
            reply,
            reply,
            reply[: generator.randrange(len(reply))],
            reply[: generator.randrange(len(start) + 3)],
            generator.randbytes(generator.randrange(300)),
            start[: generator.randrange(17)] + generator.randbytes(50) + b"\r\n\r\n",
        ]
    )


def test_any_damage_to_a_reply(serve):
    seeds, outcomes = [], set()

    def handle(request, connection):
        if seeds[-1] is None:
            return honest(request, connection)
        generator = random.Random(seeds[-1])
        connection.send(damaged(request, generator))
        return generator.choice([connection.close, connection.reset])()

    driver = serve(handle)
    for seed in range(150):
        generator = random.Random(-seed - 1)
        start, size = generator.randrange(1000), generator.choice([1, 2, 999, 65535, 65536, 200_001, (1 << 20) + 1])
        memory = bytearray(MARGIN + bytes(size) + MARGIN)
        options = generator.choice([{}, {"version": "7"}, {"into": memoryview(memory)[64:-64]}])
        seeds.append(seed)

        got, error = read(driver, start, start + size, **options)

        assert len(got) <= size and got == DATA[start : start + len(got)], seed
        assert error is None or isinstance(error, OpError), seed
        assert error is not None or len(got) == size, seed
        assert memory[:64] == memory[-64:] == MARGIN, seed
        outcomes.add((error is None, bool(got)))
        driver._client.origin.drop_idle()
    seeds.append(None)
    assert outcomes == {(True, True), (False, True), (False, False)}
    assert read(driver, 0, 999) == (DATA[:999], None)


ENDLESS = {
    "headers": (b"HTTP/1.1 200 OK\r\n", b"A: b\r\n"),
    "one header": (b"HTTP/1.1 200 OK\r\nA: ", b"b"),
    "interim replies": (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
    "trailers": (head(200, "Transfer-Encoding: chunked") + b"0\r\n", b"A: " + b"b" * 999 + b"\r\n"),
    "body": (head(200), b" "),
    "chunks": (head(200, "Transfer-Encoding: chunked"), b"1000\r\n" + b" " * 4096 + b"\r\n"),
}


@pytest.mark.parametrize("part", ENDLESS)
def test_a_reply_without_end(serve, monkeypatch, part):
    for module in "curl", "stdlib":
        monkeypatch.setattr(f"tffs_gcs._transport.{module}.LONGEST_DOCUMENT", 1 << 20)
    start, more = ENDLESS[part]

    def handle(request, connection):
        connection.send(start)
        while True:
            connection.send(more * (1 + 50_000 // len(more)))

    with pytest.raises(UnavailableError):
        serve(handle).stat("b/f")
