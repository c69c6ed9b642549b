"""Up to 100 deletes in one request."""

from __future__ import annotations

import email
import os
import re
from collections.abc import Sequence

from tffs.errors import OpError, UnavailableError
from tffs_gcs._client import Client, error_for

_REPLY = re.compile(rb"\s*HTTP/\S+ (\d{3}).*?(?:\r?\n\r?\n(.*))?\Z", re.DOTALL)
_ID = re.compile(r"<response-(\d+)>")


def delete(client: Client, targets: Sequence[str]) -> list[OpError | None]:
    """Each target's own outcome: the status of the whole says nothing about them."""
    boundary = os.urandom(16).hex()
    parts = "".join(
        f"--{boundary}\r\nContent-Type: application/http\r\nContent-ID: <{number}>\r\n\r\n"
        f"DELETE {target} HTTP/1.1\r\n\r\n\r\n"
        for number, target in enumerate(targets)
    )
    headers = {"Content-Type": f"multipart/mixed; boundary={boundary}"}
    body = [f"{parts}--{boundary}--\r\n".encode()]
    response = client.send("POST", client.target("/batch/storage/v1", {}), headers, body)
    reply = response.read()
    if response.status == 404:
        raise error_for(501, b"this server takes no batches")  # and it must not pass for "already deleted"
    if response.status != 200:
        raise error_for(response.status, reply, None, response.headers)
    outcomes: list[OpError | None] = [UnavailableError("the batch's reply left this delete out") for _ in targets]
    message = email.message_from_bytes(f"Content-Type: {response.headers.get('content-type')}\r\n\r\n".encode() + reply)
    for part in message.walk():
        payload = part.get_payload(decode=True)
        number = _ID.fullmatch(str(part.get("Content-ID", "")))
        answer = _REPLY.match(payload) if isinstance(payload, bytes) else None
        if number and answer and int(number[1]) < len(targets):
            status = int(answer[1])
            guarded = "ifGenerationMatch=" in targets[int(number[1])]
            failed = not 200 <= status < 300
            outcomes[int(number[1])] = error_for(status, answer[2] or b"", guarded=guarded) if failed else None
    return outcomes
