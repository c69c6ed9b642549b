"""Signed URLs. The mock server takes any signature, so these tests verify it themselves."""

import base64
import hashlib
import json
import urllib.request
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15

import tffs
from tests.support.oauth import ACCOUNT
from tests.support.wire import Listener, json_reply
from tffs.errors import InvalidArgumentError, UnauthenticatedError, UnimplementedError


@pytest.fixture
def private_key(oauth):
    pem = json.loads(Path(oauth.service_account_file()).read_text())["private_key"]
    return serialization.load_pem_private_key(pem.encode(), None, unsafe_skip_rsa_key_validation=True)


def verified(link, method, private_key):
    """The link's query, if its V4 signature holds for this method."""
    parts = urlsplit(link)
    signed, _, signature = parts.query.partition("&X-Goog-Signature=")
    query = dict(parse_qsl(signed))
    request = "\n".join([method, parts.path, signed, f"host:{parts.netloc}\n", "host", "UNSIGNED-PAYLOAD"])
    account, scope = query["X-Goog-Credential"].split("/", 1)
    text = "\n".join(["GOOG4-RSA-SHA256", query["X-Goog-Date"], scope, hashlib.sha256(request.encode()).hexdigest()])
    private_key.public_key().verify(bytes.fromhex(signature), text.encode(), PKCS1v15(), hashes.SHA256())
    assert account == ACCOUNT
    return query


def test_link_opens_a_private_object_of_any_name(cloud, oauth, key, private_key):
    name = "d/a b#c?d%20+é.txt"
    cloud.put(name, b"data")

    link = tffs.signed_url(cloud.url(name))

    assert verified(link, "GET", private_key)["X-Goog-Expires"] == "3600"
    assert unquote(urlsplit(link).path) == f"/{cloud.bucket}/{name}"
    assert cloud.log == []
    assert not any(token in link for token in oauth.issued)
    assert link.startswith(f"{cloud.endpoint}/")
    with urllib.request.urlopen(link) as reply:
        assert reply.read() == b"data"


def test_method_lifetime_and_payer_are_signed(cloud, key, private_key):
    fs = tffs.filesystem("gs", user_project="payer")

    query = verified(fs.signed_url(cloud.url("new"), expires=timedelta(days=7), method="put"), "PUT", private_key)

    assert (query["X-Goog-Expires"], query["userProject"]) == ("604800", "payer")


@pytest.fixture
def iam(oauth, private_key, monkeypatch):
    """IAM's signBlob. Each status in the list that this yields answers one request instead."""
    failures = []

    def sign(request, connection):
        if failures or request.headers["authorization"].removeprefix("Bearer ") not in oauth.valid:
            return connection.reply(json_reply({"error": {"message": "Denied"}}, failures.pop() if failures else 401))
        signature = private_key.sign(base64.b64decode(json.loads(request.body)["payload"]), PKCS1v15(), hashes.SHA256())
        return connection.reply(json_reply({"signedBlob": base64.b64encode(signature).decode()}))

    with Listener(sign) as listener:
        monkeypatch.setattr("google.auth.iam._IAM_SIGN_ENDPOINT", listener.endpoint + "/{}:signBlob")
        yield failures


def test_vm_has_iam_sign_for_it(cloud, metadata_server, iam, private_key):
    assert verified(tffs.signed_url(cloud.url("private"), expires=60), "GET", private_key)["X-Goog-Expires"] == "60"


def test_vm_that_may_not_sign_is_told_the_permission(cloud, metadata_server, iam):
    iam.append(403)

    with pytest.raises(UnauthenticatedError, match=r"Denied.*iam\.serviceAccounts\.signBlob"):
        tffs.signed_url(cloud.url("private"))


def test_only_a_service_account_signs(cloud, oauth):
    for settings in ({}, {"anonymous": True}, {"credentials": oauth.authorized_user_file()}):
        with pytest.raises(UnauthenticatedError, match="service account") as caught:
            tffs.filesystem("gs", **settings).signed_url(cloud.url("private"))
        assert caught.value.filename == cloud.url("private")


@pytest.mark.parametrize(
    ("name", "options"),
    [("", {}), ("a\nb", {}), ("a", {"expires": 0}), ("a", {"expires": timedelta(days=8)}), ("a", {"method": "GET /"})],
)
def test_bad_arguments(server, name, options):
    with pytest.raises(InvalidArgumentError):
        tffs.signed_url(server.url(name), **options)


def test_other_stores_refuse(tmp_path):
    for path in ("ram://a", tmp_path / "a"):
        with pytest.raises(UnimplementedError, match="signed URLs"):
            tffs.signed_url(path)
