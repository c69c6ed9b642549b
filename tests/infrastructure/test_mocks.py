"""The token endpoint, the metadata server, the TLS front and the forward proxy."""

import contextlib

import google.auth
import pytest
import urllib3
from google.auth.exceptions import DefaultCredentialsError, RefreshError
from google.cloud import storage

from tests.support.tls import REMOTE_HOST


def discovered_client():
    credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    return contextlib.closing(storage.Client(project="tffs", credentials=credentials))


def media_url(endpoint, server):
    server.put("x", b"data")
    return f"{endpoint}/storage/v1/b/{server.bucket}/o/x?alt=media"


@pytest.mark.parametrize("source", ["service_account_file", "authorized_user_file", "metadata_server"])
def test_credentials_are_found_and_refreshed(request, server, oauth, monkeypatch, source):
    if source == "metadata_server":
        request.getfixturevalue(source)
    else:
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", getattr(oauth, source)())
    server.put("x", b"data")

    with discovered_client() as client:
        blob = client.bucket(server.bucket).blob("x")
        assert (blob.download_as_bytes(), blob.exists(), oauth.refreshes) == (b"data", True, 1)
        oauth.revoke()
        assert (blob.exists(), oauth.refreshes) == (True, 2)
    assert [record.status for record in server.log] == [200, 200, 401, 200]


def test_refused_login(server, oauth, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", oauth.authorized_user_file(refresh_token="revoked"))

    with discovered_client() as client, pytest.raises(RefreshError, match="invalid_grant"):
        client.bucket(server.bucket).blob("x").exists()
    assert (len(oauth.requests), oauth.refreshes, server.log) == (1, 0, [])


def test_no_credentials_are_found_by_default():
    with pytest.raises(DefaultCredentialsError):
        google.auth.default()


def test_anonymous_callers_read_only_public_objects(server, oauth, raw):
    server.put_many(["public", "private"], b"data")
    server.rules.public.add("public")

    assert raw.download("public").data == b"data"
    assert raw.download("private").status == raw.call("GET", "/o").status == 401
    assert raw.download("public", headers={"Authorization": "Bearer expired"}).status == 401


@pytest.mark.parametrize(("option", "attribute"), [("ca_certs", "ca_file"), ("ca_cert_dir", "ca_dir")])
def test_tls_front_is_trusted_only_through_its_authority(server, tls, option, attribute):
    url = media_url(tls.endpoint, server)

    with urllib3.PoolManager(**{option: getattr(tls, attribute)}) as pool:
        assert pool.request("GET", url).data == b"data"
        start = pool.request(
            "POST", f"{tls.endpoint}/upload/storage/v1/b/{server.bucket}/o?uploadType=resumable&name=y"
        )
        assert start.headers["location"].startswith(tls.endpoint)
    with urllib3.PoolManager(ca_certs=None, retries=False) as pool, pytest.raises(urllib3.exceptions.SSLError):
        pool.request("GET", url)
    assert server.log.kinds == ["download", "start"]


def test_forward_proxy_carries_plain_requests_and_tunnels(server, tls, forward_proxy):
    forward_proxy.routes[REMOTE_HOST] = tls.port
    plain = media_url(server.endpoint, server)

    with urllib3.ProxyManager(forward_proxy.endpoint, ca_certs=tls.ca_file, retries=False) as pool:
        assert pool.request("GET", plain).data == b"data"
        assert pool.request("GET", media_url(f"https://{REMOTE_HOST}", server)).data == b"data"
        assert pool.request("GET", "http://unrouted.test/").status == 502
        forward_proxy.login = "user:password"
        assert pool.request("GET", plain).status == 407
    carried = [(request.method, request.target) for request in forward_proxy.log[:2]]
    assert carried == [("GET", plain), ("CONNECT", f"{REMOTE_HOST}:443")]
