"""Simple, multipart and resumable uploads. A session's bytes stay here until one commit stores them."""

import re
import secrets
import threading
from dataclasses import dataclass, field
from urllib.parse import urlencode

import google_crc32c

from tests.support.proxy.calls import Call
from tests.support.proxy.checks import Checks, check_name
from tests.support.proxy.errors import Refusal
from tests.support.proxy.fields import select
from tests.support.proxy.keys import check_same_key, key_fields, supplied_key
from tests.support.proxy.store import Bucket, Object, crc32c, encode_crc32c, md5
from tests.support.rules import Rules
from tests.support.wire import Headers, Reply

QUANTUM = 256 * 1024
_CONTENT_RANGE = re.compile(r"bytes (?:\*|(\d+)-(\d+))/(?:\*|(\d+))")


@dataclass
class Session:
    """`outcome` is what every request gets once the session has ended."""

    start: Call
    pieces: list[memoryview] = field(default_factory=list)
    size: int = 0
    checksum: int = 0
    chunks: int = 0
    outcome: dict | Refusal | None = None
    lock: threading.RLock = field(default_factory=threading.RLock)

    def end(self, outcome: dict | Refusal) -> None:
        with self.lock:
            if self.outcome is None:
                self.outcome, self.pieces = outcome, []


class Uploads:
    def __init__(self, rules: Rules, checks: Checks):
        self._rules, self._checks = rules, checks
        self.sessions: dict[str, Session] = {}

    def whole(self, call: Call, bucket: Bucket) -> Object:
        pieces = [memoryview(call.request.body)[slice(*call.data_span)]]
        if call.verb == "multipart":
            declared = call.json.get("contentType")
            if declared and call.data_type and declared != call.data_type:
                raise Refusal(
                    400,
                    f"Content-Type specified in the upload ({call.data_type}) does not match "
                    f"Content-Type specified in metadata ({declared}).",
                )
            _check_hashes(call.json, crc32c(pieces), pieces)
        return self._commit(call, bucket, pieces)

    def start(self, call: Call, bucket: Bucket) -> Reply:
        key = secrets.token_hex(16)
        query = urlencode(call.query | {"name": check_name(call.name), "upload_id": key})
        self.sessions[key] = Session(call)
        location = f"{call.request.origin}{call.request.path}?{query}"
        return Reply(200, headers=Headers({"location": location, "x-guploader-uploadid": key}))

    def resume(self, call: Call, bucket: Bucket) -> Reply | dict:
        """Answer a chunk, a status query or a cancellation."""
        session = self.sessions.get(call.query["upload_id"])
        if session is None:
            raise Refusal(404, "No such upload.")
        if call.kind == "chunk":
            check_same_key(supplied_key(call), supplied_key(session.start))
        with session.lock:
            if call.kind == "cancel":
                session.end(Refusal(499, "The upload was cancelled."))
            elif self._rules.session_chunks is not None and session.chunks >= self._rules.session_chunks:
                session.end(Refusal(410, "The upload session has expired."))
            if session.outcome is None and self._take(call, session):
                self._finish(call, bucket, session)
            if isinstance(session.outcome, Refusal):
                return session.outcome.reply()
            if session.outcome is not None:
                return session.outcome
            return Reply(308, headers=Headers({"range": f"bytes=0-{session.size - 1}"} if session.size else {}))

    def expire(self, status: int) -> None:
        for session in list(self.sessions.values()):
            session.end(Refusal(status, "The upload session has expired."))

    def _take(self, call: Call, session: Session) -> bool:
        """Keep what is new in a chunk, and tell whether the object is complete."""
        body = memoryview(call.request.body)
        try:
            first, total = _position(call.request.headers.get("content-range"), len(body))
        except Refusal as refusal:
            session.end(refusal)
            raise
        if total is not None and total < session.size:
            raise Refusal(400, f"Invalid request. The size {total} is less than the {session.size} bytes uploaded.")
        if body:
            if first > session.size:
                raise Refusal(
                    400,
                    f"Invalid request. According to the Content-Range header, the upload offset is {first} byte(s), "
                    f"which exceeds already uploaded size of {session.size} byte(s).",
                )
            if first + len(body) != total:
                if len(body) < QUANTUM:
                    raise Refusal(
                        400,
                        f"Invalid request. The number of bytes uploaded is required to be equal or greater than "
                        f"{QUANTUM}, except for the final request. The received request contained {len(body)} bytes.",
                    )
                body = body[: len(body) - len(body) % QUANTUM]
            new = body[session.size - first :][: self._rules.accept_at_most]
            session.pieces.append(new)
            session.size += len(new)
            session.checksum = google_crc32c.extend(session.checksum, new)
            session.chunks += 1
        return session.size == total

    def _finish(self, call: Call, bucket: Bucket, session: Session) -> None:
        sent = dict(item.strip().partition("=")[::2] for item in call.request.headers.get("x-goog-hash", "").split(","))
        try:
            for claims in (session.start.json, {"crc32c": sent.get("crc32c"), "md5Hash": sent.get("md5")}):
                _check_hashes(claims, encode_crc32c(session.checksum), session.pieces)
            stored = self._commit(session.start, bucket, session.pieces)
            session.end(select(stored.resource, session.start.query.get("fields")))
        except Refusal as refusal:
            if refusal.status != 429:
                session.end(refusal)
            raise

    def _commit(self, call: Call, bucket: Bucket, pieces: list[memoryview]) -> Object:
        implied = {"contentType": call.data_type, "contentEncoding": call.query.get("contentEncoding")}
        with bucket.lock:
            self._checks.writable(bucket, call.name, call.query)
            given = {k: v for k, v in call.json.items() if v is not None}
            return bucket.write(
                call.name, pieces, implied | given | key_fields(call, self._rules) | self._checks.acl_field(call)
            )


def _position(header: str | None, length: int) -> tuple[int, int | None]:
    """Read a Content-Range as the body's offset and the object's size, if that is known."""
    if header is None:
        return 0, length
    if found := _CONTENT_RANGE.fullmatch(header):
        first, last, total = (None if text is None else int(text) for text in found.groups())
        if first is None and length == 0:
            return 0, total
        if first is not None and 0 < length == last - first + 1 and (total is None or last < total):
            return first, total
    raise Refusal(400, f"Failed to parse Content-Range header {header!r} for a body of {length} bytes.")


def _check_hashes(claims: dict, checksum: str, pieces: list[memoryview]) -> None:
    if (claimed := claims.get("crc32c")) and claimed != checksum:
        raise Refusal(400, f'Provided CRC32C "{claimed}" doesn\'t match calculated CRC32C "{checksum}".')
    if (claimed := claims.get("md5Hash")) and claimed != (digest := md5(pieces)):
        raise Refusal(400, f'Provided MD5 hash "{claimed}" doesn\'t match calculated MD5 hash "{digest}".')
