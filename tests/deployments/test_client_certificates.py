"""Mutual TLS, as GOOGLE_API_USE_CLIENT_CERTIFICATE asks for it."""

import json
import ssl
from urllib.parse import urlsplit

import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

import tffs
from tests.support.faults import Status
from tests.support.tls import Authority
from tests.support.wire import Listener
from tffs import _mounts, errors


@pytest.fixture
def device(tmp_path, monkeypatch):
    """The authority of a client certificate that google-auth finds."""
    authority = Authority(tmp_path / "device")
    key, begin, rest = (tmp_path / "device/server.pem").read_text().partition("-----BEGIN CERTIFICATE")
    (tmp_path / "key.pem").write_text(key)
    (tmp_path / "cert.pem").write_text(begin + rest)
    workload = {"cert_path": str(tmp_path / "cert.pem"), "key_path": str(tmp_path / "key.pem")}
    (tmp_path / "config.json").write_text(json.dumps({"version": 1, "cert_configs": {"workload": workload}}))
    monkeypatch.setenv("GOOGLE_API_CERTIFICATE_CONFIG", str(tmp_path / "config.json"))
    monkeypatch.setenv("GOOGLE_API_USE_CLIENT_CERTIFICATE", "true")
    monkeypatch.delenv("STORAGE_EMULATOR_HOST", raising=False)
    tffs.configure(retry_deadline=0)
    return authority


@pytest.fixture
def demanding(device, tmp_path, monkeypatch):
    """A server's TLS context that lets in only those who present that certificate."""
    authority = Authority(tmp_path / "server")
    authority.context.load_verify_locations(device.ca_file)
    authority.context.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority.ca_file)
    return authority.context


def facts():
    return _mounts.default("gs").store.describe()


def test_storage_and_token_requests_present_it(server, oauth, demanding, transport):
    with Listener(server.proxy.handle, tls=demanding) as front, Listener(oauth._exchange, tls=demanding) as tokens:
        key = oauth.service_account_file(token_uri=f"{tokens.endpoint}/token")
        tffs.configure("gs", endpoint=front.endpoint, credentials=key)

        tffs.write_bytes(server.url("a"), b"data")

        assert tffs.read_bytes(server.url("a")) == b"data"
        assert (oauth.refreshes, facts()["endpoint"], facts()["client certificate"]) == (1, front.endpoint, "presented")


def test_it_is_not_presented_unasked(server, demanding, transport, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_USE_CLIENT_CERTIFICATE", "false")
    with Listener(server.proxy.handle, tls=demanding) as front, pytest.raises(errors.UnavailableError):
        tffs.filesystem("gs", endpoint=front.endpoint, anonymous=True).read_bytes(server.url("a"))
    assert server.log == []


def test_a_redirect_does_not_take_it_along(server, demanding, transport):
    with Listener(server.proxy.handle, tls=demanding) as front, Listener(server.proxy.handle, tls=demanding) as other:
        server.faults.add(Status(307, headers={"location": f"{other.endpoint}/x"}))
        with pytest.raises(errors.UnavailableError):
            tffs.filesystem("gs", endpoint=front.endpoint, anonymous=True).read_bytes(server.url("a"))
    assert len(server.log) == 1


@pytest.mark.parametrize(
    ("use", "mode", "host"),
    [
        ("true", "auto", "storage.mtls.googleapis.com"),
        ("true", "never", "storage.googleapis.com"),
        ("false", "auto", "storage.googleapis.com"),
    ],
)
def test_the_default_endpoint_is_that_of_googles_client(device, monkeypatch, use, mode, host):
    """Neither client makes a request here."""
    monkeypatch.setenv("GOOGLE_API_USE_CLIENT_CERTIFICATE", use)
    monkeypatch.setenv("GOOGLE_API_USE_MTLS_ENDPOINT", mode)
    theirs = storage.Client(project="tffs", credentials=AnonymousCredentials())
    assert theirs._http is not None  # which loads the certificate
    assert facts()["endpoint"] == theirs._connection.get_api_base_url_for_mtls() == f"https://{host}"


@pytest.mark.parametrize(("mode", "mtls"), [("auto", False), ("always", True)])
def test_without_a_certificate(device, monkeypatch, mode, mtls):
    monkeypatch.delenv("GOOGLE_API_CERTIFICATE_CONFIG")
    monkeypatch.setenv("GOOGLE_API_USE_MTLS_ENDPOINT", mode)
    assert ("mtls" in facts()["endpoint"], "client certificate" in facts()) == (mtls, False)


def test_a_signed_url_is_for_those_who_have_none(oauth, key, device):
    assert urlsplit(tffs.signed_url("gs://bucket/a")).netloc == "storage.googleapis.com"
    assert oauth.requests == []


@pytest.mark.parametrize("variable", ["GOOGLE_API_USE_CLIENT_CERTIFICATE", "GOOGLE_API_USE_MTLS_ENDPOINT"])
def test_a_misspelt_value_is_named(device, monkeypatch, variable):
    monkeypatch.setenv(variable, "yes")
    with pytest.raises(errors.InvalidArgumentError, match=variable):
        facts()


def test_a_damaged_key_is_an_error_that_does_not_show_it(device, tmp_path):
    lines = (tmp_path / "key.pem").read_text().splitlines()
    (tmp_path / "key.pem").write_text("\n".join([lines[0], lines[2], lines[-1], ""]))
    with pytest.raises(errors.UnauthenticatedError, match="client certificate cannot be used") as raised:
        facts()
    assert lines[2] not in str(raised.value) and raised.value.__context__ is None
