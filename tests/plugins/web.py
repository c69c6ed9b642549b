"""A web server whose manners a test can choose."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Web(ThreadingHTTPServer):
    """Serves `files` by request target. The next requests get the `statuses`, or a body that is cut for "cut"."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.statuses = []
        self.requests = []
        self.headers = {}
        self.ranges = self.etags = self.lengths = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that has its range hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        web = self.server
        web.requests.append(self.headers)
        planned = web.statuses.pop(0) if web.statuses else None
        data = web.files.get(self.path)
        if isinstance(planned, int) or data is None:
            self.send_error(planned or 404)
            return
        status, headers = 200, dict(web.headers)
        if web.etags:
            headers["ETag"] = f'"{hashlib.md5(data).hexdigest()}"'
        if web.ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            start, last = int(asked[1]), min(int(asked[2]), len(data) - 1)
            if start > last:
                self.send_error(416)
                return
            status, headers["Content-Range"], data = 206, f"bytes {start}-{last}/{len(data)}", data[start : last + 1]
        if web.lengths:
            headers["Content-Length"] = len(data)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if planned == "cut" else data)

    def log_message(self, *args):
        pass
