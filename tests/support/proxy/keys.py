"""KMS keys: which one a new object gets, and what a listing hides of an object that has one."""

from tests.support.proxy.calls import Call
from tests.support.proxy.errors import Refusal
from tests.support.rules import Rules


def kms_field(call: Call, rules: Rules) -> dict:
    """Give the new object's `kmsKeyName`. It comes from the query or the bucket, and never from a source."""
    key = call.query.get("destinationKmsKeyName" if call.kind == "rewrite" else "kmsKeyName")
    # Google's client repeats the query's key in the body of a rewrite.
    if not key and "kmsKeyName" in (call.json.get("destination") or call.json):
        raise Refusal(400, "kmsKeyName must be given as a query parameter.")
    key = key or rules.default_kms_key
    if key and "/cryptoKeyVersions/" in key:
        raise Refusal(400, "A Cloud KMS key version cannot be named.", reason="cloudKmsBadKey")
    if not key and rules.require_kms_key:
        message = "Request violates constraint 'constraints/gcp.restrictNonCmekServices'"
        raise Refusal(412, message, reason="orgPolicyConstraintFailed")
    return {"kmsKeyName": key and f"{key}/cryptoKeyVersions/1"}


def as_listed(resource: dict) -> dict:
    if "kmsKeyName" not in resource:
        return resource
    return {key: value for key, value in resource.items() if key not in ("crc32c", "md5Hash")}
