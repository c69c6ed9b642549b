"""The folders of a hierarchical bucket, and managed folders."""

import secrets
from dataclasses import dataclass

from tests.support.proxy.calls import Call
from tests.support.proxy.checks import check_name
from tests.support.proxy.errors import Refusal, integer
from tests.support.proxy.store import Bucket, under
from tests.support.rules import Rules
from tests.support.wire import Reply


class Folders:
    def __init__(self, rules: Rules):
        self._rules = rules
        self._operations: dict[str, _Rename] = {}

    def layout(self, call: Call, bucket: Bucket) -> dict:
        layout = {
            "kind": "storage#storageLayout",
            "bucket": bucket.name,
            "location": "US-CENTRAL1",
            "locationType": "zone" if self._rules.zonal else "region",
        }
        return layout | ({"hierarchicalNamespace": {"enabled": True}} if self._rules.has_folders else {})

    def managed(self, call: Call, bucket: Bucket) -> dict:
        """Get or list managed folders, which a flat bucket can have too."""
        if call.name is None:
            names = bucket.managed_folders[under(bucket.managed_folders, call.query.get("prefix", ""))]
            return {"items": [{"name": name} for name in names]} if names else {}
        if call.name not in bucket.managed_folders:
            raise Refusal(404, "The managed folder does not exist.")
        return {"kind": "storage#managedFolder", "name": call.name}

    def answer(self, call: Call, bucket: Bucket) -> Reply | dict:
        if not self._rules.has_folders:
            raise Refusal(409, "The bucket does not support hierarchical namespace.")
        with bucket.lock:
            for rename in self._operations.values():
                self._advance(rename)
            if call.verb == "poll":
                return self._status(call.name)
            if call.verb == "list":
                return self._list(call, bucket)
            name = _folder_name(call.name)
            if call.verb == "create":
                _check_vacant(bucket, name, parents=call.flag("recursive"))
                bucket.add_folders(name)
            elif not bucket.has_folder(name):
                raise Refusal(404, "The folder does not exist.")
            elif call.verb == "rename":
                return self._rename(bucket, name, _folder_name(call.destination))
            elif call.verb == "delete":
                if bucket.names[under(bucket.names, name)] or bucket.folders[under(bucket.folders, name)] != [name]:
                    raise Refusal(409, "The folder you tried to delete is not empty.")
                bucket.folders.remove(name)
                bucket.managed_folders[:] = [each for each in bucket.managed_folders if each != name]
                return Reply(204)
            return _resource(bucket, name)

    def _list(self, call: Call, bucket: Bucket) -> dict:
        prefix, resume = call.query.get("prefix", ""), call.query.get("pageToken", "")
        limit = min(integer(call.query.get("pageSize", 1000), "pageSize") or 1000, self._rules.page_size)
        names = [name for name in bucket.folders[under(bucket.folders, prefix)] if name >= resume]
        if call.query.get("delimiter"):
            names = [name for name in names if "/" not in name[len(prefix) : -1]]
        reply = {"kind": "storage#folders"}
        if names:
            reply["items"] = [_resource(bucket, name) for name in names[:limit]]
        return reply | ({"nextPageToken": names[limit]} if len(names) > limit else {})

    def _rename(self, bucket: Bucket, old: str, new: str) -> dict:
        if new.startswith(old):
            raise Refusal(400, "A folder cannot be renamed into itself.")
        if any(each.outcome is None and each.old == old for each in self._operations.values()):
            raise Refusal(409, "The folder is being renamed.")
        _check_vacant(bucket, new, parents=False)
        key = secrets.token_hex(8)
        self._operations[key] = _Rename(bucket, old, new, self._rules.operation_polls + 1)
        self._advance(self._operations[key])
        return self._status(key)

    def _advance(self, rename: "_Rename") -> None:
        rename.steps_left -= 1
        if rename.outcome is None and rename.steps_left <= 0:
            error = self._rules.operation_error
            rename.outcome = {"error": error} if error else {"response": rename.apply()}

    def _status(self, key: str) -> dict:
        if (rename := self._operations.get(key)) is None:
            raise Refusal(404, "The operation does not exist.")
        operation = {"kind": "storage#operation", "name": f"projects/_/buckets/{rename.bucket.name}/operations/{key}"}
        return operation | {"done": rename.outcome is not None} | (rename.outcome or {})


@dataclass
class _Rename:
    """Nothing shows of it until it is done."""

    bucket: Bucket
    old: str
    new: str
    steps_left: int
    outcome: dict | None = None

    def apply(self) -> dict:
        bucket, old, new = self.bucket, self.old, self.new
        for name in bucket.names[under(bucket.names, old)]:
            found = bucket.objects[name]
            bucket.copy(bucket, found, new + name[len(old) :], found.resource)
            bucket.remove(name)
        for name in bucket.folders[under(bucket.folders, old)]:
            bucket.add_folders(new + name[len(old) :])
        del bucket.folders[under(bucket.folders, old)]
        return _resource(bucket, new)


def _folder_name(name: str | None) -> str:
    return check_name(name).removesuffix("/") + "/"


def _check_vacant(bucket: Bucket, name: str, *, parents: bool) -> None:
    if bucket.has_folder(name):
        raise Refusal(409, "The folder you tried to create already exists.")
    parent = name[: name.rfind("/", 0, -1) + 1]
    if parent and not parents and not bucket.has_folder(parent):
        raise Refusal(409, "The parent folder does not exist.")


def _resource(bucket: Bucket, name: str) -> dict:
    identity = f"{bucket.name}/{name}"
    return {"kind": "storage#folder", "id": identity, "bucket": bucket.name, "name": name, "metageneration": "1"}
