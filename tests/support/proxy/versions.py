"""Listing noncurrent and soft-deleted generations, and restoring the latter."""

from tests.support.proxy import keys
from tests.support.proxy.calls import Call
from tests.support.proxy.checks import Checks
from tests.support.proxy.errors import Refusal, integer, no_such_object
from tests.support.proxy.store import Bucket, Object
from tests.support.rules import Rules


def page(call: Call, bucket: Bucket, rules: Rules) -> dict:
    """By name, and the oldest generation first. A page may end among the generations of one name."""
    query, soft = call.query, call.flag("softDeleted")
    if soft and call.flag("versions"):
        raise Refusal(400, "softDeleted and versions cannot both be set.")
    if soft and not rules.soft_delete:
        raise Refusal(400, "Soft delete policy is required to list soft-deleted versions")
    if query.get("delimiter"):
        raise Refusal(501, "The proxy lists versions without a delimiter only.")
    with bucket.lock:
        found = [each for kept in bucket.old.values() for each in kept if ("softDeleteTime" in each.resource) == soft]
        found += () if soft else bucket.objects.values()
    first, end = query.get("startOffset", ""), query.get("endOffset")
    found = [each for each in found if each.name.startswith(call.name) and first <= each.name]
    found = sorted(
        (each for each in found if not end or each.name < end), key=lambda each: (each.name, each.generation)
    )
    start = integer(query.get("pageToken", 0), "pageToken")
    stop = start + min(integer(query.get("maxResults", 1000), "maxResults"), rules.page_size)
    reply = {
        "items": [keys.as_listed(each.resource) for each in found[start:stop]],
        "nextPageToken": stop < len(found) and str(stop),
    }
    return {"kind": "storage#objects"} | {key: value for key, value in reply.items() if value}


def restore(call: Call, bucket: Bucket, checks: Checks) -> Object:
    if not bucket.rules.soft_delete:
        raise Refusal(412, "The bucket has no soft delete policy.", reason="softDeletePolicyNotSet")
    generation = integer(call.query.get("generation"), "generation")
    with bucket.lock:
        if (found := bucket.find_old(call.name, generation, soft_deleted=True)) is None:
            checks.existing(bucket, call.name, generation)
            raise Refusal(412, "The object is not soft-deleted.", reason="objectNotSoftDeleted")
        if call.query.get("restoreToken") != found.resource.get("restoreToken"):
            raise no_such_object(bucket.name, call.name)
        checks.writable(bucket, call.name, call.query)
        return keys.described(call, bucket.copy(bucket, found, call.name, found.resource))
