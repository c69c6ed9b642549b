"""Compose, rewrite and move."""

import secrets

from tests.support.proxy.calls import Call
from tests.support.proxy.checks import Checks, check_preconditions, forbidden
from tests.support.proxy.errors import Refusal
from tests.support.proxy.keys import check_key, key_fields, supplied_key
from tests.support.proxy.store import WRITABLE_FIELDS, Bucket, Object, Store
from tests.support.rules import Rules


class Copies:
    def __init__(self, rules: Rules, checks: Checks, store: Store):
        self._rules, self._checks, self._store = rules, checks, store
        # For each rewrite token: the calls made so far, and the generation being copied.
        self._rewrites: dict[str, tuple[int, str]] = {}

    def compose(self, call: Call, bucket: Bucket) -> Object:
        wanted = call.json.get("sourceObjects") or []
        if not 1 <= len(wanted) <= 32:
            raise Refusal(400, f"The number of source components provided ({len(wanted)}) must be from 1 to 32.")
        with bucket.lock:
            sources = []
            for source in wanted:
                sources.append(self._checks.existing(bucket, source.get("name"), source.get("generation")))
                check_preconditions(source.get("objectPreconditions") or {}, sources[-1])
                check_key(supplied_key(call), sources[-1])
            if len({source.resource["storageClass"] for source in sources}) > 1:
                raise Refusal(400, "All source components must have the same storage class.")
            live = {source.name for source in sources if "timeDeleted" not in source.resource}
            spent = live - {call.name} if call.json.get("deleteSourceObjects") else ()
            if spent:
                self._checks.require("objects.delete")
            self._checks.writable(bucket, call.name, call.query)
            composite = bucket.write(
                call.name,
                [bucket.read(source) for source in sources],
                (call.json.get("destination") or {}) | key_fields(call, self._rules) | self._checks.acl_field(call),
                components=sum(source.resource.get("componentCount", 1) for source in sources),
            )
            for name in spent:
                bucket.remove(name)
            return composite

    def rewrite(self, call: Call, bucket: Bucket) -> Object | dict:
        target = self._store.bucket(call.destination_bucket)
        calls, generation = 0, call.query.get("sourceGeneration")
        if token := call.query.get("rewriteToken"):
            if token not in self._rewrites:
                raise Refusal(400, "Invalid rewrite token.")
            if self._rules.expired_rewrites:
                self._rules.expired_rewrites -= 1
                raise Refusal(410, "The rewrite token has expired.")
            calls, generation = self._rewrites[token]
        first, second = sorted((bucket, target), key=lambda each: each.name)
        with first.lock, second.lock:
            source = self._checks.existing(bucket, call.name, generation)
            check_preconditions(call.query, source, side="Source")
            check_key(supplied_key(call, "x-goog-copy-source-encryption"), source)
            progress = {"kind": "storage#rewriteResponse", "objectSize": str(source.size)}
            if call.verb == "rewriteTo" and calls < self._rules.rewrite_tokens:
                check_preconditions(call.query, target.find(call.destination))
                token = secrets.token_hex(8) + "+/="
                self._rewrites[token] = calls + 1, str(source.generation)
                copied = source.size * (calls + 1) // (self._rules.rewrite_tokens + 1)
                return progress | {"totalBytesRewritten": str(copied), "done": False, "rewriteToken": token}
            self._checks.writable(target, call.destination, call.query)
            # Fields in the body replace all of the source's; they are not merged with them.
            fields = call.json if any(key in call.json for key in WRITABLE_FIELDS) else source.resource
            copy = target.copy(
                bucket, source, call.destination, fields | key_fields(call, self._rules) | self._checks.acl_field(call)
            )
        if call.verb == "copyTo":
            return copy
        return progress | {"totalBytesRewritten": str(source.size), "done": True, "resource": copy.resource}

    def move(self, call: Call, bucket: Bucket) -> Object:
        if not self._rules.move:
            undecoded = Refusal(400, "Metadata in the request couldn't decode", reason="Bad Request")
            raise Refusal(404, "Not Found") if call.request.body else undecoded
        if call.name == call.destination:
            raise Refusal(400, "The source and destination object names must be different.")
        with bucket.lock:
            if self._rules.move_missing_is_403 and bucket.find(call.name) is None:
                raise forbidden("objects.move")
            source = self._checks.existing(bucket, call.name)
            check_preconditions(call.query, source, side="Source")
            self._checks.writable(bucket, call.destination, call.query)
            moved = bucket.copy(bucket, source, call.destination, source.resource)
            bucket.remove(call.name)
            return moved
