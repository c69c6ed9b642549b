"""Answers each call as real GCS would."""

from datetime import datetime
from urllib.parse import quote

from tests.support.proxy import batch, fields, keys, listing, media, versions
from tests.support.proxy.calls import Call
from tests.support.proxy.checks import Checks, check_preconditions
from tests.support.proxy.copies import Copies
from tests.support.proxy.errors import Refusal
from tests.support.proxy.folders import Folders
from tests.support.proxy.store import WRITABLE_FIELDS, Bucket, Object, Store, timestamp
from tests.support.proxy.uploads import Uploads
from tests.support.rules import Rules
from tests.support.wire import Reply, json_reply


class Keeper:
    """The rules and the unfinished calls of one test. A handler gives a reply, or the JSON for a 200."""

    def __init__(self, store: Store):
        self.store = store
        self.rules = Rules()
        store.follow(self.rules)
        self._checks = Checks(self.rules)
        self.uploads = Uploads(self.rules, self._checks)
        copies = Copies(self.rules, self._checks, store)
        folders = Folders(self.rules)
        self._first_replies: dict[str, Reply] = {}
        self._handlers = {
            "metadata": lambda call, bucket: keys.described(call, self._current(call, bucket)),
            "restore": lambda call, bucket: versions.restore(call, bucket, self._checks),
            "patch": self._patch,
            "delete": self._delete,
            "download": self._download,
            "list": self._list,
            "upload": self.uploads.whole,
            "start": self.uploads.start,
            "chunk": self.uploads.resume,
            "status": self.uploads.resume,
            "cancel": self.uploads.resume,
            "compose": copies.compose,
            "rewrite": copies.rewrite,
            "move": copies.move,
            "folder": folders.answer,
            "managed": folders.managed,
            "layout": folders.layout,
        }

    def answer(self, call: Call) -> Reply:
        token = call.request.headers.get("x-goog-gcs-idempotency-token")
        if not (token and self.rules.idempotency):
            return self._answer(call)
        reply = self._first_replies.get(token) or self._answer(call)
        if reply.status < 400:
            self._first_replies[token] = reply
        return reply

    def _answer(self, call: Call) -> Reply:
        try:
            result = self._dispatch(call)
            if isinstance(result, Reply):
                return result
            result = _linked(result.resource, call.request.origin) if isinstance(result, Object) else result
            return json_reply(fields.select(result, call.query.get("fields")))
        except Refusal as refusal:
            return refusal.reply(plain=call.kind == "download")

    def _dispatch(self, call: Call) -> Reply | Object | dict:
        if call.flaw is not None:
            raise call.flaw
        if call.request.path.startswith("/_internal/"):
            return self._pass_on(call)
        self._checks.admit(call)
        if call.kind == "batch":
            return batch.run(call, self.answer, self.rules)
        if call.kind == "bucket":
            return self._bucket(call)
        if call.kind == "other":
            raise Refusal(404, "Not Found")
        return self._handlers[call.kind](call, self.store.bucket(call.bucket))

    def _current(self, call: Call, bucket: Bucket) -> Object:
        found = self._checks.existing(bucket, call.name, call.query.get("generation"))
        check_preconditions(call.query, found)
        if call.kind == "download":
            keys.check_key(keys.supplied_key(call), found)
        return found

    def _list(self, call: Call, bucket: Bucket) -> dict:
        lists_old = call.flag("versions") or call.flag("softDeleted")
        return (versions if lists_old else listing).page(call, bucket, self.rules)

    def _download(self, call: Call, bucket: Bucket) -> Reply:
        # Downloads run outside the lock. One that loses its version to a writer is judged again, inside it.
        if (reply := media.serve(call, bucket, self._current(call, bucket), self.rules)) is not None:
            return reply
        with bucket.lock:
            reply = media.serve(call, bucket, self._current(call, bucket), self.rules)
        if reply is None:
            raise Refusal(503, "The object was changed in the emulator, behind the proxy.")
        return reply

    def _patch(self, call: Call, bucket: Bucket) -> Object:
        with bucket.lock:
            found = self._current(call, bucket)
            old = found.resource
            new = old | {key: call.json[key] for key in WRITABLE_FIELDS if key in call.json and key != "storageClass"}
            new |= _without_nulls(self._checks.acl_field(call))
            if "customTime" in old and (not new["customTime"] or _time(new) < _time(old)):
                raise Refusal(400, "Custom time cannot be removed or decreased.")
            if call.json.get("metadata"):
                new["metadata"] = _without_nulls(old.get("metadata", {}) | call.json["metadata"])
            new |= {"metageneration": str(int(old["metageneration"]) + 1), "updated": timestamp()}
            return keys.described(call, bucket.index(Object(_without_nulls(new), found.held)))

    def _delete(self, call: Call, bucket: Bucket) -> Reply:
        with bucket.lock:
            found = self._current(call, bucket)
            self._checks.pace(bucket, call.name)
            if "timeDeleted" in found.resource:
                bucket.remove_old(found)
            else:
                bucket.remove(call.name, versioned="generation" not in call.query)
        return Reply(204)

    def _bucket(self, call: Call) -> Reply | dict:
        if call.bucket is None:
            return self._pass_on(call)
        bucket = self.store.bucket(call.bucket)
        if call.request.method == "DELETE":
            bucket.refresh("")
            if bucket.names:
                raise Refusal(409, "The bucket you tried to delete is not empty.")
            self.store.destroy(bucket.name)
            return Reply(204)
        reply = self._pass_on(call)
        if reply.status == 200 and self.rules.has_folders:
            return reply.json() | {"hierarchicalNamespace": {"enabled": True}}
        return reply

    def _pass_on(self, call: Call) -> Reply:
        request = call.request
        return self.store.upstream.send(request.method, request.target, request.headers, request.body)


def _linked(resource: dict, origin: str) -> dict:
    path = f"/storage/v1/b/{resource['bucket']}/o/{quote(resource['name'], safe='')}"
    media_link = f"{origin}/download{path}?generation={resource['generation']}&alt=media"
    return resource | {"selfLink": origin + path, "mediaLink": media_link}


def _time(resource: dict) -> datetime:
    return datetime.fromisoformat(resource["customTime"])


def _without_nulls(mapping: dict) -> dict:
    return {key: value for key, value in mapping.items() if value is not None}
