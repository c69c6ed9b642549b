"""Works out which call of the JSON API a request is."""

import contextlib
import io
import json
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from tests.support.log import Record
from tests.support.proxy import multipart
from tests.support.proxy.errors import Refusal
from tests.support.wire import Request, read_head

_API = re.compile(r"(/upload|/download)?/storage/v1/b(?:/([^/]*)(/.*)?)?")
_XML = re.compile(r"/([a-z0-9][^/]*)/(.+)")
_COPY = re.compile(r"/o/([^/]+)/(rewriteTo|copyTo)/b/([^/]+)/o/([^/]+)")
_MOVE = re.compile(r"/o/([^/]+)/moveTo/o/([^/]+)")
_COMPOSE = re.compile(r"/o/([^/]+)/compose")
_RESTORE = re.compile(r"/o/([^/]+)/restore")
_OBJECT = re.compile(r"/o/([^/]+)")
_FOLDER = re.compile(r"/folders(?:/([^/]*)(?:/renameTo/folders/([^/]+))?)?")
_OBJECT_KINDS = {"GET": "metadata", "HEAD": "metadata", "DELETE": "delete", "PATCH": "patch"}


@dataclass
class Call:
    """A request, understood. `data_span` is where an object's data lies in the body; `flaw` is why it is malformed."""

    request: Request
    kind: str = "other"
    verb: str | None = None
    bucket: str | None = None
    name: str | None = None
    destination_bucket: str | None = None
    destination: str | None = None
    json: dict = field(default_factory=dict)
    data_span: tuple[int, int] = (0, 0)
    data_type: str | None = None
    parts: list["Call"] = field(default_factory=list)
    content_id: str | None = None
    flaw: Refusal | None = None
    record: Record = field(init=False)

    @property
    def query(self) -> dict[str, str]:
        return self.request.query

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"


def understand(request: Request) -> Call:
    call = Call(request, data_span=(0, len(request.body)))
    try:
        _route(call)
    except Refusal as flaw:
        call.flaw = flaw
    call.record = Record(
        call.kind,
        request.method,
        call.name,
        range=request.headers.get("range") or request.headers.get("content-range"),
        bytes_in=len(request.body),
        bucket=call.bucket,
        destination=call.destination,
        query=request.query,
        headers=request.headers,
        json=call.json,
        parts=[part.record for part in call.parts],
    )
    return call


def _route(call: Call) -> None:
    request = call.request
    if request.path == "/batch/storage/v1":
        _route_batch(call)
    elif api := _API.fullmatch(request.path):
        call.bucket = _decode(api[2]) or None
        if api[1] == "/upload":
            _route_upload(call)
        else:
            _route_resource(call, api[3] or "")
            if call.kind != "other":
                call.json = _json(request.body)
    elif request.method in ("GET", "HEAD") and (xml := _XML.fullmatch(request.path)):
        call.kind, call.bucket, call.name = "download", xml[1], _decode(xml[2])


def _route_resource(call: Call, rest: str) -> None:
    method = call.request.method
    if rest in ("", "/"):
        call.kind = "bucket"
    elif rest in ("/o", "/o/") and method == "GET":
        call.kind, call.name = "list", call.query.get("prefix", "")
    elif rest == "/storageLayout":
        call.kind = "layout"
    elif rest.startswith("/managedFolders") and method == "GET":
        call.kind, call.name = "managed", _decode(rest.removeprefix("/managedFolders")[1:]) or None
    elif rest.startswith("/operations/"):
        call.kind, call.verb, call.name = "folder", "poll", rest.rpartition("/")[2]
    elif found := _FOLDER.fullmatch(rest):
        call.kind, call.name, call.destination = "folder", _decode(found[1]) or None, _decode(found[2])
        if call.name is None:
            call.verb = "create" if method == "POST" else "list"
            call.name = _json(call.request.body).get("name")
        else:
            call.verb = "rename" if call.destination else "delete" if method == "DELETE" else "get"
    elif (found := _OBJECT.fullmatch(rest)) and method in _OBJECT_KINDS:
        media = _OBJECT_KINDS[method] == "metadata" and call.query.get("alt") == "media"
        call.kind, call.name = "download" if media else _OBJECT_KINDS[method], _decode(found[1])
    elif method == "POST" and (found := _COMPOSE.fullmatch(rest)):
        call.kind, call.name = "compose", _decode(found[1])
    elif method == "POST" and (found := _RESTORE.fullmatch(rest)):
        call.kind, call.name = "restore", _decode(found[1])
    elif method == "POST" and (found := _COPY.fullmatch(rest)):
        call.kind = "rewrite"
        call.name, call.verb, call.destination_bucket, call.destination = map(_decode, found.groups())
    elif method == "POST" and (found := _MOVE.fullmatch(rest)):
        call.kind = "move"
        call.name, call.destination = map(_decode, found.groups())


def _route_upload(call: Call) -> None:
    request = call.request
    call.name = call.query.get("name")
    if "upload_id" in call.query:
        asks = request.headers.get("content-range") == "bytes */*"
        call.kind = "cancel" if request.method == "DELETE" else "status" if asks else "chunk"
        return
    call.verb = call.query.get("uploadType", "media")
    call.kind = "start" if call.verb == "resumable" else "upload"
    if call.verb == "resumable":
        call.json, call.data_type = _json(request.body), request.headers.get("x-upload-content-type")
    elif call.verb == "multipart":
        parts = multipart.split(request)
        if len(parts) != 2:
            raise Refusal(400, f"Invalid multipart request with {len(parts)} mime parts.")
        call.json = _json(request.body[parts[0].start : parts[0].stop])
        call.data_span, call.data_type = (parts[1].start, parts[1].stop), parts[1].headers.get("content-type")
    else:
        call.data_type = request.headers.get("content-type")
    call.name = call.name or call.json.get("name")


def _route_batch(call: Call) -> None:
    outer = call.request
    call.kind = "batch"
    for part in multipart.split(outer):
        stream = io.BytesIO(outer.body[part.start : part.stop] + b"\n")
        line, headers = read_head(stream)
        if part.headers.get("content-type") != "application/http" or len(line.split()) < 2:
            raise Refusal(400, "Failed to parse batch request.")
        method, url = line.split()[:2]
        # A part inherits the outer request's query and credentials.
        target = urlsplit(url)
        for inherited in ("authorization", "host"):
            if inherited in outer.headers:
                headers.setdefault(inherited, outer.headers[inherited])
        query = f"{outer.target.partition('?')[2]}&{target.query}"
        inner = understand(Request(method, f"{target.path}?{query}", headers, stream.read().strip(), outer.scheme))
        inner.content_id = part.headers.get("content-id")
        call.parts.append(inner)
        call.bucket = call.bucket or inner.bucket


def _decode(segment: str | None) -> str | None:
    try:
        return segment and unquote(segment, errors="strict")
    except UnicodeDecodeError:
        raise Refusal(400, "The specified object name is not valid.") from None


def _json(body: bytes) -> dict:
    with contextlib.suppress(ValueError):
        value = json.loads(body.strip() or b"{}")
        if isinstance(value, dict | None):
            return value or {}
    raise Refusal(400, "Parse Error")
