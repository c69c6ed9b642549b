"""A forward proxy, as HTTP_PROXY and HTTPS_PROXY name one. It goes nowhere but loopback."""

import base64
import contextlib
import socket
import threading
from urllib.parse import urlsplit

from tests.support.guard import is_loopback
from tests.support.wire import Client, Connection, Headers, Listener, Reply, Request, connect


class ForwardProxy(Listener):
    """`log` holds each request: a CONNECT's `target` is `host:port`, and any other's the whole URL.

    `routes` maps a made-up host name to the loopback port that stands for it.
    If `login` is set to `user:password`, a request without it gets 407.
    """

    def __init__(self):
        self.log: list[Request] = []
        self.routes: dict[str, int] = {}
        self.login: str | None = None
        super().__init__(self._carry)

    def _carry(self, request: Request, connection: Connection) -> None:
        self.log.append(request)
        expected = self.login and f"Basic {base64.b64encode(self.login.encode()).decode()}"
        if expected and request.headers.get("proxy-authorization") != expected:
            connection.reply(Reply(407, headers=Headers({"proxy-authenticate": 'Basic realm="proxy"'})))
            return
        url = urlsplit(f"//{request.target}" if request.method == "CONNECT" else request.target)
        port = self.routes.get(url.hostname) or (url.port if url.hostname and is_loopback(url.hostname) else None)
        try:
            if port is None:
                connection.reply(Reply(502, b"This proxy has no route to that host."))
            elif request.method == "CONNECT":
                _tunnel(connection, port)
            else:
                target = request.target.removeprefix(f"{url.scheme}://{url.netloc}")
                headers = {name: value for name, value in request.headers.items() if not name.startswith("proxy-")}
                with contextlib.closing(Client(f"http://127.0.0.1:{port}")) as client:
                    connection.reply(client.send(request.method, target, headers, request.body))
        except ConnectionError:
            connection.reply(Reply(502, b"The host did not answer."))


def _tunnel(connection: Connection, port: int) -> None:
    with connect("127.0.0.1", port) as far:
        connection.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
        back = threading.Thread(target=_pump, args=(far, connection.socket), name="mock-tunnel", daemon=True)
        back.start()
        _pump(connection.socket, far)
        back.join()
    connection.close()


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(256 * 1024):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
