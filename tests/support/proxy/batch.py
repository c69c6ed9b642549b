"""Batches: each part is a call of its own, with its own status."""

import secrets
from collections.abc import Callable

from tests.support.proxy.calls import Call
from tests.support.proxy.errors import Refusal
from tests.support.rules import Rules
from tests.support.wire import Headers, Reply

_MOST_PARTS = 100
_MOST_BYTES = 10_000_000
_NOT_BATCHED = ("batch", "download", "upload", "start", "chunk", "status", "cancel")


def run(call: Call, answer: Callable[[Call], Reply], rules: Rules) -> Reply:
    if not 1 <= len(call.parts) <= _MOST_PARTS or len(call.request.body) >= _MOST_BYTES:
        raise Refusal(400, f"A batch holds from 1 to {_MOST_PARTS} calls, in less than 10 MB.")
    boundary = f"batch_{secrets.token_hex(12)}"
    pieces = []
    for part in call.parts:
        if part.kind in _NOT_BATCHED:
            reply = Refusal(400, "Uploads and downloads cannot be batched.").reply()
        elif failures := rules.batch_failures.get(part.name):
            reply = Refusal(failures.pop(0), "Injected fault.").reply()
        else:
            reply = answer(part)
        part.record.status = reply.status
        echo = f"Content-ID: <response-{part.content_id.strip('<>')}>\r\n" if part.content_id else ""
        pieces += [f"--{boundary}\r\nContent-Type: application/http\r\n{echo}\r\n".encode(), reply.head(), reply.body]
        pieces.append(b"\r\n")
    pieces.append(f"--{boundary}--\r\n".encode())
    return Reply(200, b"".join(pieces), Headers({"content-type": f"multipart/mixed; boundary={boundary}"}))
