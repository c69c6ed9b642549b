"""A proxy that makes the emulator look like GCS from a VM: a delay before each reply, and limits on the rate.

It prints its URL. Then it answers each line of standard input, a `time.monotonic()`, with the traffic since then.
"""

import argparse
import fcntl
import json
import os
import re
import socket
import ssl
import sys
import threading
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from benchmarks.network.wire import Wire, body_length, listen, serve, with_length

CONNECTION_RATE = 100e6
TOTAL_RATE = 1000e6

_PIECE = 1 << 20
_SMALL = 1 << 16
_PAGE = 1000
_HOST = re.compile(rb"\r\nhost:[^\r]*", re.IGNORECASE)
_EXPECT = re.compile(rb"\r\nexpect: *100-continue", re.IGNORECASE)
_JSON = re.compile(rb"\r\ncontent-type: *application/json", re.IGNORECASE)
_XML = re.compile(rb"\r\ncontent-type: *\w+/xml", re.IGNORECASE)
_CONTENT_ID = re.compile(rb"\ncontent-id:", re.IGNORECASE)
_BATCH_PART = re.compile(rb"Content-Type: application/http(\r?\n)")
_UNENDED_PART = re.compile(rb"\n\n--(?<=[^\n]\n\n--)")
_CLOSE = re.compile(rb"\r\nconnection: *close", re.IGNORECASE)
_COMPOSE = re.compile(rb"POST \S+/compose[? ]")
_LISTING = re.compile(rb"GET (/storage/v1/b/[^/]+/o)/?(?:\?(\S*))? ")


@dataclass(slots=True)
class Exchange:
    """One request and its reply. Sizes count bodies only."""

    began: float
    is_compose: bool
    sent: int = 0
    received: int = 0


class Pace:
    """Hands out the moments at which bytes may arrive, at a given rate."""

    def __init__(self, rate: float, slack: float) -> None:
        # `slack` is how much lost time may be made up, since the scheduler wakes a sleeper late.
        self._rate = rate
        self._slack = slack
        self._lock = threading.Lock()
        self.free_at = 0.0

    def book(self, size: int, now: float) -> float:
        with self._lock:
            self.free_at = max(self.free_at, now - self._slack) + size / self._rate
            return self.free_at


class Link:
    def __init__(self, *, upstream: str, emulator: str, origin: str, delay: float, tls: ssl.SSLContext | None) -> None:
        self.upstream = urlsplit(upstream)
        self.delay = delay
        self.up = Pace(TOTAL_RATE, slack=0.005)
        self.down = Pace(TOTAL_RATE, slack=0.005)
        self.log: list[Exchange] = []
        self._tls = tls
        self._host = b"\r\nHost: " + urlsplit(emulator).netloc.encode()
        self._inner_origins = {upstream.encode(), emulator.encode()}
        self._origin = origin.encode()

    def handle(self, sock: socket.socket) -> None:
        if self._tls:
            sock = self._tls.wrap_socket(sock, server_side=True)
        with sock, socket.create_connection((self.upstream.hostname, self.upstream.port)) as upstream:
            Connection(self, Wire(sock), Wire(upstream), can_splice=not self._tls).run()

    def inward(self, head: bytes) -> bytes:
        """Address a request to the emulator, and ask it for pages no longer than those of GCS."""
        if listing := _LISTING.match(head):
            query = dict(field.partition(b"=")[::2] for field in (listing[2] or b"").split(b"&") if field)
            query[b"maxResults"] = b"%d" % min(int(query.get(b"maxResults", _PAGE)), _PAGE)
            head = b"GET %s?%s %s" % (listing[1], b"&".join(map(b"=".join, query.items())), head[listing.end() :])
        return _HOST.sub(self._host, head, count=1)

    def outward(self, text: bytes) -> bytes:
        """Point the URLs in a reply at the link, so that no client follows one around it."""
        for inner in self._inner_origins:
            text = text.replace(inner, self._origin)
        return text

    def traffic(self, since: float) -> dict[str, float | None]:
        """Sum up the exchanges that began after `since`, and forget all."""
        log, self.log = self.log, []
        exchanges = [exchange for exchange in log if exchange.began >= since]
        return {
            "requests": len(exchanges),
            "bytes_sent": sum(exchange.sent for exchange in exchanges),
            "bytes_received": sum(exchange.received for exchange in exchanges),
            "composed_at": max((exchange.began for exchange in exchanges if exchange.is_compose), default=None),
        }


class Connection:
    """Relays the requests of one client connection."""

    def __init__(self, link: Link, client: Wire, server: Wire, *, can_splice: bool) -> None:
        self._link = link
        self._client = client
        self._server = server
        self._can_splice = can_splice
        self._pace = Pace(CONNECTION_RATE, slack=0.02)
        self._pipe: tuple[int, ...] = ()

    def run(self) -> None:
        try:
            while True:
                request = self._client.head()
                exchange = Exchange(time.monotonic(), is_compose=bool(_COMPOSE.match(request)))
                self._link.log.append(exchange)
                self._relay_request(request, exchange)
                # The emulator works during the delay, which stands for the work of GCS too.
                due = time.monotonic() + self._link.delay
                reply = self._server.head()
                self._pace.free_at = max(due, time.monotonic())
                self._relay_reply(request, reply, exchange)
                if _CLOSE.search(reply):
                    return
        finally:
            for descriptor in self._pipe:
                os.close(descriptor)

    def _relay_request(self, head: bytes, exchange: Exchange) -> None:
        head, expects = _EXPECT.subn(b"", self._link.inward(head))
        if expects:
            self._client.socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._pace.free_at = exchange.began
        length = body_length(head)
        if length == 0:
            self._server.socket.sendall(head)
        elif length is None or length <= _SMALL:
            body = self._client.body(head)
            exchange.sent = len(body)
            if head.startswith(b"POST /batch/"):
                body = _strict_batch(body)
            self._wait(len(body), self._link.up)
            self._server.socket.sendall(with_length(head, len(body)) + body)
        else:
            self._server.socket.sendall(head)
            while exchange.sent < length:
                exchange.sent += self._move(self._client, self._server, length - exchange.sent, self._link.up)

    def _relay_reply(self, request: bytes, head: bytes, exchange: Exchange) -> None:
        head = self._link.outward(head)
        length = 0 if request.startswith(b"HEAD ") else body_length(head)
        is_json, is_xml = _JSON.search(head), _XML.search(head)
        if request.startswith(b"DELETE ") and head.startswith(b"HTTP/1.1 200"):
            # GCS answers 204, and blobfile accepts nothing else.
            self._server.body(head)
            head, length = b"HTTP/1.1 204 No Content\r\n\r\n", 0
        if length != 0 and (length is None or length <= _SMALL or is_json or is_xml):
            body = self._server.body(head)
            body = self._link.outward(body) if is_json else body
            exchange.received = len(body)
            if is_xml:
                # The emulator sends an XML listing whole. GCS would take a round trip for each page.
                self._pace.free_at += self._link.delay * (max(body.count(b"<Contents>") - 1, 0) // _PAGE)
            self._wait(len(body), self._link.down)
            self._client.socket.sendall(with_length(head, len(body)) + body)
            return
        self._wait(0, self._link.down)
        self._client.socket.sendall(head)
        while exchange.received < length:
            exchange.received += self._move(self._server, self._client, length - exchange.received, self._link.down)

    def _move(self, source: Wire, sink: Wire, remaining: int, shared: Pace) -> int:
        """Pass on one piece of a body, within the kernel where that is possible. Return its size."""
        if source.pending or not self._can_splice:
            piece = source.some(min(remaining, _PIECE))
            self._wait(len(piece), shared)
            sink.socket.sendall(piece)
            return len(piece)
        if not self._pipe:
            self._pipe = os.pipe()
            fcntl.fcntl(self._pipe[1], fcntl.F_SETPIPE_SZ, _PIECE)
        size = left = os.splice(source.socket.fileno(), self._pipe[1], min(remaining, _PIECE))
        if not size:
            raise EOFError
        self._wait(size, shared)
        while left:
            left -= os.splice(self._pipe[0], sink.socket.fileno(), left)
        return size

    def _wait(self, size: int, shared: Pace) -> None:
        now = time.monotonic()
        pause = max(self._pace.book(size, now), shared.book(size, now)) - now
        if pause > 0:
            time.sleep(pause)


def _strict_batch(body: bytes) -> bytes:
    """Give each part an ID and a closing blank line. GCS needs neither, and some clients leave them out."""
    if not _CONTENT_ID.search(body):
        body = _BATCH_PART.sub(rb"\g<0>Content-ID: <part>\1", body)
    return _UNENDED_PART.sub(b"\n\n\n--", body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", required=True, help="URL to relay to: the emulator, or a proxy before it")
    parser.add_argument("--emulator", required=True, help="URL by which the emulator knows itself")
    parser.add_argument("--delay", type=float, required=True, help="seconds before each reply")
    parser.add_argument("--certificate", help="PEM file with a key and a certificate: serve HTTPS")
    options = parser.parse_args()

    tls = None
    if options.certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(options.certificate)
    listener = listen()
    origin = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
    link = Link(upstream=options.upstream, emulator=options.emulator, origin=origin, delay=options.delay, tls=tls)
    serve(listener, link.handle)
    print(origin, flush=True)
    for line in sys.stdin:
        print(json.dumps(link.traffic(float(line))), flush=True)


if __name__ == "__main__":
    main()
