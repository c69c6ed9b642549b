"""The way to the server: its address, TLS and proxies."""

import socket
import threading
import traceback

import certifi
import pytest

import tffs
from tests.support.tls import REMOTE_HOST, TlsFront
from tffs.errors import FailedPreconditionError, InvalidArgumentError, PermissionDeniedError, UnreachableError


def round_trip(fs, server):
    data = bytes(range(256)) * 2400
    fs.write_bytes(server.url("out"), data)
    assert fs.read_bytes(server.url("out")) == server.get("out") == data


@pytest.fixture(autouse=True)
def _small(transport):
    tffs.configure(chunk_size=256 << 10, retry_deadline=0)


@pytest.mark.parametrize("form", ["{}", "http://{}", "http://{}/", " {} ", "http://{}/storage/v1/"])
def test_emulator_host_with_or_without_a_scheme_needs_no_login(server, monkeypatch, form):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", form.format(server.endpoint.removeprefix("http://")))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/no/such/key.json")

    round_trip(tffs, server)

    assert not any("authorization" in request.headers for request in server.log)


@pytest.mark.parametrize("value", ["ftp://localhost", "localhost:port", "http://", "local host", "me:secret@localhost"])
def test_bad_emulator_host_is_named(monkeypatch, value):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", value)

    with pytest.raises(InvalidArgumentError, match=r"STORAGE_EMULATOR_HOST.*host:port") as caught:
        tffs.exists("gs://bucket/name")

    assert "secret" not in str(caught.value)


def test_endpoint_setting_wins_over_the_emulator_and_means_https(server, tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", tls.ca_file)

    round_trip(tffs.filesystem("gs", endpoint=tls.address), server)

    assert {request.headers["host"] for request in server.log} == {tls.address}


@pytest.mark.parametrize(
    ("variable", "form"),
    [
        ("REQUESTS_CA_BUNDLE", "ca_file"),
        ("REQUESTS_CA_BUNDLE", "ca_dir"),
        ("CURL_CA_BUNDLE", "ca_file"),
        ("SSL_CERT_FILE", "ca_file"),
        ("SSL_CERT_DIR", "ca_dir"),
    ],
)
def test_ca_bundle_variables(server, tls, monkeypatch, variable, form):
    monkeypatch.setenv(variable, getattr(tls, form))

    round_trip(tffs.filesystem("gs", endpoint=tls.endpoint), server)


def test_unknown_authority_is_refused_at_once(server, tls):
    with pytest.raises(FailedPreconditionError, match=r"not trusted.*REQUESTS_CA_BUNDLE"):
        tffs.filesystem("gs", endpoint=tls.endpoint, retry_deadline=60).exists(server.url("a"))

    assert (server.log, tffs.stats()["retries"]) == ([], 0)


def test_a_refused_certificate_names_the_bundle_in_use(server, tls, transport, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", certifi.where())
    with pytest.raises(FailedPreconditionError, match="CA bundle in use") as caught:
        tffs.filesystem("gs", endpoint=tls.endpoint).exists(server.url("a"))

    assert certifi.where() in str(caught.value) and "CURL_CA_BUNDLE" in str(caught.value)


def test_certificate_for_another_host_is_refused(server, tmp_path, monkeypatch):
    with TlsFront(server.proxy, tmp_path, hosts=[REMOTE_HOST]) as front:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", front.ca_file)
        with pytest.raises(FailedPreconditionError, match="mismatch"):
            tffs.filesystem("gs", endpoint=front.endpoint).exists(server.url("a"))


def test_missing_ca_bundle_is_named_and_is_no_missing_object(server, tls, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/no/such/bundle.pem")

    with pytest.raises(InvalidArgumentError, match="REQUESTS_CA_BUNDLE"):
        tffs.filesystem("gs", endpoint=tls.endpoint).exists(server.url("a"))


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
def test_https_is_tunnelled_with_the_proxys_login(server, tls, forward_proxy, monkeypatch, variable):
    forward_proxy.routes[REMOTE_HOST], forward_proxy.login = tls.port, "me:p@ss"
    monkeypatch.setenv(variable, f"http://me:p%40ss@{forward_proxy.address}")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", tls.ca_file)

    round_trip(tffs.filesystem("gs", endpoint=f"https://{REMOTE_HOST}", anonymous=True), server)

    assert {(request.method, request.target) for request in forward_proxy.log} == {("CONNECT", f"{REMOTE_HOST}:443")}
    assert {request.headers["host"] for request in server.log} == {REMOTE_HOST}
    assert not any("proxy-authorization" in request.headers for request in server.log)


def test_token_requests_take_the_proxy_too(cloud, oauth, key, forward_proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", forward_proxy.address)

    round_trip(tffs.filesystem("gs", timeout=19), cloud)

    assert forward_proxy.log[0].target == oauth.token_uri
    assert len(forward_proxy.log) == len(cloud.log) + 1


def test_metadata_server_is_never_asked_through_a_proxy(cloud, metadata_server, forward_proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", forward_proxy.endpoint)

    round_trip(tffs.filesystem("gs", timeout=19), cloud)

    assert len(forward_proxy.log) == len(cloud.log)


@pytest.mark.parametrize(("variable", "hosts"), [("NO_PROXY", "other.test, 127.0.0.1"), ("no_proxy", "*")])
def test_no_proxy(server, forward_proxy, monkeypatch, variable, hosts):
    monkeypatch.setenv("HTTP_PROXY", forward_proxy.endpoint)
    monkeypatch.setenv(variable, hosts)

    round_trip(tffs, server)

    assert forward_proxy.log == []


@pytest.mark.parametrize(
    ("proxy", "kind", "words"),
    [
        ("http://me:hunter2@{}", UnreachableError, "through the proxy.*407"),
        ("socks5://me:hunter2@{}", InvalidArgumentError, "HTTPS_PROXY"),
        ("http://me:hunter2/x@{}", InvalidArgumentError, "percent-encoded"),
        ("http://me:hunter2@{}x", InvalidArgumentError, "HTTPS_PROXY"),
    ],
)
def test_proxy_trouble_is_named_without_the_password(server, tls, forward_proxy, monkeypatch, proxy, kind, words):
    forward_proxy.login = "me:right"
    monkeypatch.setenv("HTTPS_PROXY", proxy.format(forward_proxy.address))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", tls.ca_file)

    with pytest.raises(kind, match=words) as caught:
        tffs.filesystem("gs", endpoint=tls.endpoint).exists(server.url("a"))

    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_plain_proxy_that_wants_a_login_says_so(server, forward_proxy, monkeypatch):
    forward_proxy.login = "me:right"
    monkeypatch.setenv("HTTP_PROXY", forward_proxy.endpoint)

    with pytest.raises(PermissionDeniedError, match="HTTP_PROXY"):
        tffs.exists(server.url("a"))


def test_refusal_sent_before_the_end_of_a_large_body_is_reported():
    def refuse():
        with listener.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 7\r\n\r\nNot you")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
        fs = tffs.filesystem("gs", endpoint=endpoint, anonymous=True, chunk_size=16 << 20)

        with pytest.raises(PermissionDeniedError, match="Not you"):
            fs.write_bytes("gs://bucket/name", bytes(16 << 20))


def test_idle_connection_that_the_server_closed_costs_no_retry(server, tls, monkeypatch):
    monkeypatch.setattr("tffs_gcs._transport.stdlib._TRUSTED_IDLE_SECONDS", 0)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", tls.ca_file)
    fs = tffs.filesystem("gs", endpoint=tls.endpoint)
    fs.write_bytes(server.url("a"), b"")
    fs.write_bytes(server.url("b"), b"")
    for connection in list(tls._accepted):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)

    fs.write_bytes(server.url("c"), b"")

    first, second, third = (request.connection for request in server.log)
    assert first == second != third
