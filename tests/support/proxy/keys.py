"""KMS and customer-supplied keys: which one a new object gets, and what is hidden of an object that has one."""

import base64
import hashlib

from tests.support.proxy.calls import Call
from tests.support.proxy.errors import Refusal
from tests.support.proxy.store import Object
from tests.support.rules import Rules


def key_fields(call: Call, rules: Rules) -> dict:
    """Give the new object's key. It comes from the request or the bucket, and never from a source."""
    key = call.query.get("destinationKmsKeyName" if call.kind == "rewrite" else "kmsKeyName")
    # Google's client repeats the query's key in the body of a rewrite.
    if not key and "kmsKeyName" in (call.json.get("destination") or call.json):
        raise Refusal(400, "kmsKeyName must be given as a query parameter.")
    if supplied := supplied_key(call):
        if key:
            raise Refusal(400, "A customer-supplied key and a Cloud KMS key cannot both be given.")
        return {"kmsKeyName": None, "customerEncryption": {"encryptionAlgorithm": "AES256", "keySha256": supplied}}
    key = key or rules.default_kms_key
    if key and "/cryptoKeyVersions/" in key:
        raise Refusal(400, "A Cloud KMS key version cannot be named.", reason="cloudKmsBadKey")
    if not key and rules.require_kms_key:
        message = "Request violates constraint 'constraints/gcp.restrictNonCmekServices'"
        raise Refusal(412, message, reason="orgPolicyConstraintFailed")
    return {"kmsKeyName": key and f"{key}/cryptoKeyVersions/1", "customerEncryption": None}


def supplied_key(call: Call, prefix: str = "x-goog-encryption") -> str | None:
    """Give the SHA-256 of the key in the request's headers, if there is one."""
    algorithm, key, sha256 = (
        call.request.headers.get(f"{prefix}-{part}") for part in ("algorithm", "key", "key-sha256")
    )
    if not (algorithm or key or sha256):
        return None
    raw = base64.b64decode(key or "")
    if algorithm != "AES256" or len(raw) != 32 or base64.b64encode(hashlib.sha256(raw).digest()).decode() != sha256:
        raise Refusal(400, "Missing or invalid encryption headers.", reason="customerEncryptionKeyFormatIsInvalid")
    return sha256


def check_key(given: str | None, found: Object) -> None:
    check_same_key(given, found.resource.get("customerEncryption", {}).get("keySha256"))


def check_same_key(given: str | None, needed: str | None) -> None:
    if given == needed:
        return
    if given and needed:
        raise Refusal(400, "The provided encryption key is incorrect.", reason="customerEncryptionKeyIsIncorrect")
    raise Refusal(
        400,
        f"The target object is {'' if needed else 'not '}encrypted by a customer-supplied encryption key.",
        reason=f"resource{'Is' if needed else 'Not'}EncryptedWithCustomerEncryptionKey",
    )


def described(call: Call, found: Object) -> Object:
    """A stat needs no key, but has no hashes without it."""
    if given := supplied_key(call):
        check_key(given, found)
    elif "customerEncryption" in found.resource:
        return Object(as_listed(found.resource))
    return found


def as_listed(resource: dict) -> dict:
    if "kmsKeyName" not in resource and "customerEncryption" not in resource:
        return resource
    return {key: value for key, value in resource.items() if key not in ("crc32c", "md5Hash")}
