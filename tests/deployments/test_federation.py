"""Logins that go through STS or IAM, and what the driver says of the login in use."""

import json

import pytest
from google.auth import impersonated_credentials
from google.oauth2 import credentials as user

import tffs
from tests.support.oauth import ACCOUNT
from tests.support.tls import Authority
from tests.support.wire import Listener, Reply, json_reply
from tffs import _mounts, errors


@pytest.fixture(params=["STS", "IAM"])
def statuses(request, cloud, oauth, tmp_path, monkeypatch):
    """Log in through a service that answers with these statuses first."""
    statuses = []

    def answer(asked, connection):
        if statuses:
            connection.reply(Reply(statuses.pop(0), b"<html>Try later</html>"))
        else:
            token = oauth.issue(asked).json()
            expiry = "2999-01-01T00:00:00Z"
            connection.reply(json_reply(token | {"accessToken": token["access_token"], "expireTime": expiry}))

    authority = Authority(tmp_path / "tls")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority.ca_file)
    with Listener(answer, tls=authority.context) as service:
        if request.param == "STS":
            (tmp_path / "subject").write_text("subject-token")
            account = {
                "type": "external_account",
                "audience": "audience",
                "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
                "token_url": f"{service.endpoint}/token",
                "credential_source": {"file": str(tmp_path / "subject")},
            }
            (tmp_path / "account.json").write_text(json.dumps(account))
            monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
        else:
            url = f"{service.endpoint}/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken"
            login = impersonated_credentials.Credentials(
                user.Credentials("source"), ACCOUNT, ["scope"], iam_endpoint_override=url
            )
            tffs.configure("gs", credentials=login)
        yield statuses


def login():
    return _mounts.default("gs").store.describe()["login"]


def test_an_outage_is_ridden_out(cloud, statuses):
    statuses += [503, 429, 408, 500]
    assert tffs.read_bytes(cloud.url("private")) == b"private"
    assert not statuses and login().startswith(("identity federation", "impersonation"))


def test_a_refusal_is_not_retried(cloud, statuses):
    statuses += [403] * 9
    with pytest.raises(errors.UnauthenticatedError):
        tffs.read_bytes(cloud.url("private"))
    assert (tffs.stats()["retries"], len(statuses)) == (0, 8)


def test_a_key_signs_without_a_token(cloud, oauth, key):
    oauth.failures += [400] * 9
    assert "X-Goog-Signature=" in tffs.signed_url(cloud.url("private"))
    assert oauth.requests == []


def test_login_is_described_without_a_request(cloud, oauth, key):
    assert login() == f"the file in GOOGLE_APPLICATION_CREDENTIALS ({key!r})"
    assert oauth.requests == []
    tffs.stat(cloud.url("private"))
    assert login() == f"a service account's key, as {ACCOUNT}"


def test_metadata_servers_login_is_described(cloud, metadata_server):
    assert login().startswith("the metadata server's if") and metadata_server.requests == []
    tffs.stat(cloud.url("private"))
    assert login() == f"the metadata server, as {ACCOUNT}"


def test_description_holds_no_secret(cloud, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", '{"private_key": "secret"}')
    assert login() == "the file in GOOGLE_APPLICATION_CREDENTIALS (missing)"
    tffs.configure("gs", credentials=user.Credentials("secret"))
    assert login() == "a user's login or a token"


def test_an_emulator_gets_no_login(server):
    assert login() == "anonymous"
