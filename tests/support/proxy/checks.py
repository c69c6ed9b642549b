"""Who may do what, and on which conditions."""

import time

from tests.support.proxy.calls import Call
from tests.support.proxy.errors import Refusal, integer, no_such_object, precondition_failed
from tests.support.proxy.store import Bucket, Object
from tests.support.rules import Rules

_SESSION_KINDS = ("chunk", "status", "cancel")
_PERMISSIONS = {
    "metadata": ["objects.get"],
    "download": ["objects.get"],
    "list": ["objects.list"],
    "layout": ["objects.list"],
    "patch": ["objects.update"],
    "delete": ["objects.delete"],
    "upload": ["objects.create"],
    "start": ["objects.create"],
    "compose": ["objects.get", "objects.create"],
    "rewrite": ["objects.get", "objects.create"],
    "restore": ["objects.restore", "objects.create"],
    "move": ["objects.get", "objects.delete", "objects.create"],
}
_ACLS = ("private", "projectPrivate", "publicRead", "authenticatedRead", "bucketOwnerRead", "bucketOwnerFullControl")
_BUCKET_VERBS = {"GET": "get", "POST": "create", "DELETE": "delete"}


def check_name(name: str | None) -> str:
    if not name:
        raise Refusal(400, "Required parameter: name")
    legal = (
        len(name.encode(errors="replace")) <= 1024
        and not any(character in "\r\n" or "\ud800" <= character <= "\udfff" for character in name)
        and name not in (".", "..")
        and not name.startswith(".well-known/acme-challenge/")
    )
    if not legal:
        raise Refusal(400, "The specified object name is not valid.")
    return name


def check_preconditions(conditions: dict, found: Object | None, *, side: str = "") -> None:
    """Judge ifGenerationMatch and its kin or, with `side="Source"`, ifSourceGenerationMatch and its kin."""
    for what in ("Generation", "Metageneration"):
        actual = int(found.resource[what.lower()]) if found else 0
        match, differ = f"if{side}{what}Match", f"if{side}{what}NotMatch"
        if conditions.get(match) is not None and integer(conditions[match], match) != actual:
            raise precondition_failed()
        if conditions.get(differ) is not None and integer(conditions[differ], differ) == actual:
            raise Refusal(304, "Not Modified")


def forbidden(permission: str) -> Refusal:
    return Refusal(
        403,
        f"tester@example.com does not have storage.{permission} access to the Google Cloud Storage resource. "
        f"Permission 'storage.{permission}' denied on resource (or it may not exist).",
    )


class Checks:
    """The checks that depend on a test's rules."""

    def __init__(self, rules: Rules):
        self._rules = rules
        self._changed: dict[tuple[str, str], float] = {}

    def admit(self, call: Call) -> None:
        """Judge the caller's token, billing project and permissions."""
        permissions = _permissions(call)
        self._authenticate(call, permissions)
        billed = call.kind not in (*_SESSION_KINDS, "batch", "other") and call.bucket is not None
        if self._rules.requester_pays and billed and not call.query.get("userProject"):
            raise Refusal(400, "Bucket is a requester pays bucket but no user project provided.")
        for permission in permissions:
            self.require(permission)
        if self._rules.zonal and call.kind in ("upload", "start"):
            raise Refusal(400, "This bucket requires appendable objects.")
        if self._rules.zonal and call.kind in ("compose", "rewrite"):
            raise Refusal(400, f"Rapid storage class objects do not support {call.kind}.")

    def acl_field(self, call: Call) -> dict:
        """Give a predefined ACL as the field `acl`, which on real GCS is a list that only a full projection shows."""
        acl = call.query.get("destinationPredefinedAcl" if call.kind in ("compose", "rewrite") else "predefinedAcl")
        if acl is not None:
            if acl not in _ACLS:
                raise Refusal(400, f"Invalid value for predefinedAcl: {acl!r}")
            if self._rules.uniform_access:
                raise Refusal(
                    400, "Cannot insert legacy ACL for an object when uniform bucket-level access is enabled."
                )
            self.require("objects.setIamPolicy")
        return {"acl": acl}

    def require(self, permission: str) -> None:
        if self._denied(permission):
            raise forbidden(permission)

    def existing(self, bucket: Bucket, name: str, generation: str | None = None) -> Object:
        """Find the live object or, if `generation` is given, that one, which may be noncurrent."""
        found = bucket.find(check_name(name))
        if generation is not None and integer(generation, "generation") != (found and found.generation):
            found = bucket.find_old(name, int(generation))
        if found is None:
            if self._rules.hide_missing and self._denied("objects.list"):
                raise forbidden("objects.get")
            raise no_such_object(bucket.name, name)
        return found

    def writable(self, bucket: Bucket, name: str, conditions: dict) -> None:
        """Judge a write to `name`. The caller holds the bucket's lock, and writes next."""
        found = bucket.find(check_name(name))
        check_preconditions(conditions, found)
        if found is not None:
            self.require("objects.delete")
        self.pace(bucket, name)

    def pace(self, bucket: Bucket, name: str) -> None:
        """Count a change of `name`, unless it comes too soon after the last."""
        if not self._rules.write_interval:
            return
        now, last = time.monotonic(), self._changed.get((bucket.name, name))
        if last is not None and now - last < self._rules.write_interval:
            raise Refusal(
                429,
                f"The object {bucket.name}/{name} exceeded the rate limit for object mutation operations "
                "(create, update, and delete). Please reduce your request rate.",
            )
        self._changed[bucket.name, name] = now

    def _denied(self, permission: str) -> bool:
        return permission in self._rules.denied or f"storage.{permission}" in self._rules.denied

    def _authenticate(self, call: Call, permissions: list[str]) -> None:
        rules = self._rules
        if rules.tokens is None:
            return
        challenge = {"www-authenticate": 'Bearer realm="storage"'}
        if (given := call.request.headers.get("authorization")) is not None:
            scheme, _, token = given.partition(" ")
            if scheme != "Bearer" or token not in rules.tokens:
                raise Refusal(401, "Invalid Credentials", headers=challenge)
            return
        # A session's URL and a signed URL are credentials themselves. Signatures are not verified.
        if call.kind in _SESSION_KINDS or "X-Goog-Signature" in call.query:
            return
        if permissions == ["objects.get"] and (rules.public_bucket or call.name in rules.public):
            return
        if permissions == ["objects.list"] and rules.public_bucket:
            return
        needed = f"storage.{permissions[0]} " if permissions else ""
        message = f"Anonymous caller does not have {needed}access to the Google Cloud Storage resource."
        raise Refusal(401, message, headers=challenge)


def _permissions(call: Call) -> list[str]:
    if call.kind == "bucket":
        listing = call.bucket is None and call.request.method == "GET"
        return ["buckets.list" if listing else f"buckets.{_BUCKET_VERBS.get(call.request.method, 'update')}"]
    if call.kind == "managed":
        return ["managedFolders.get" if call.name else "managedFolders.list"]
    if call.kind == "folder":
        return ["bucketOperations.get" if call.verb == "poll" else f"folders.{call.verb}"]
    return _PERMISSIONS.get(call.kind, [])
