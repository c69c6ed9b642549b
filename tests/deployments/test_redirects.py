"""A GET follows redirects, and the login stays with the endpoint."""

from urllib.parse import urlsplit

import pytest

import tffs
from tests.support.faults import Status
from tests.support.wire import Headers, Listener, Reply
from tffs import errors

pytestmark = pytest.mark.usefixtures("transport")


def redirect(server, location, **when):
    return server.faults.add(Status(307, headers={"location": location}), **when)


def media(server, name):
    return f"/download/storage/v1/b/{server.bucket}/o/{name}?alt=media"


@pytest.mark.parametrize("absolute", [False, True])
def test_on_the_same_server_the_token_goes_along(cloud, key, absolute):
    cloud.put("other", b"other")
    redirect(cloud, (cloud.endpoint if absolute else "") + media(cloud, "other"), kind="download")

    assert tffs.read_bytes(cloud.url("private")) == b"other"

    first, second = cloud.log.downloads
    assert first.headers == second.headers and "authorization" in first.headers


def test_another_server_gets_the_range_and_no_token(cloud, key, monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "billed")
    seen = []

    def send_back(request, connection):
        seen.append(request.headers)
        connection.reply(Reply(307, headers=Headers({"location": cloud.endpoint + media(cloud, "public")})))

    with Listener(send_back) as elsewhere:
        redirect(cloud, f"{elsewhere.endpoint}/x", kind="download")
        assert tffs.read_bytes(cloud.url("public")) == b"public"

    assert set(seen[0]) == set(cloud.log[1].headers) == {"host", "user-agent", "range", "accept-encoding"}


def test_googles_client_follows_alike(server, witness):
    server.put("other", b"other")
    redirect(server, media(server, "other"), name="moved", kind="download", times=2)
    assert tffs.read_bytes(server.url("moved")) == witness.blob("moved").download_as_bytes() == b"other"
    assert [request.name for request in server.log] == ["moved", "other"] * 2


def test_a_loop_ends(server):
    redirect(server, f"/storage/v1/b/{server.bucket}/o/a", times=99)
    with pytest.raises(errors.FailedPreconditionError, match="more than 5 times"):
        tffs.stat(server.url("a"))
    assert len(server.log) == 6


def test_no_step_down_to_http(server, tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", tls.ca_file)
    redirect(server, server.endpoint + media(server, "a"))
    with pytest.raises(errors.FailedPreconditionError, match="plain HTTP"):
        tffs.filesystem("gs", endpoint=tls.endpoint, anonymous=True).read_bytes(server.url("a"))
    assert len(server.log) == 1


@pytest.mark.parametrize("location", ["ftp://{}/secret", "http://me:secret@{}/", "http://{}x/secret"])
def test_a_location_that_cannot_be_used_is_not_quoted(server, location):
    redirect(server, location.format(urlsplit(server.endpoint).netloc))
    with pytest.raises(errors.FailedPreconditionError, match="cannot be used") as raised:
        tffs.read_bytes(server.url("a"))
    assert "secret" not in str(raised.value)


def test_a_write_is_not_redirected(server):
    redirect(server, "/elsewhere")
    with pytest.raises(errors.UnknownError, match="307"):
        tffs.write_bytes(server.url("a"), b"data")
    assert len(server.log) == 1
