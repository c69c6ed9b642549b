"""Finding credentials, keeping them fresh, and failing to."""

import base64
import json
import logging
import os
import shutil
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from google.oauth2 import credentials as user
from google.oauth2 import service_account

import tffs
from tests.support.faults import Gate, Reset, Status
from tffs import _mounts
from tffs.errors import InvalidArgumentError, UnauthenticatedError, UnavailableError

CHUNK = 256 << 10
LOGIN = "gcloud auth application-default login"


def info_of(path):
    return json.loads(Path(path).read_text())


def all_that_shows(error):
    """A traceback, and the repr of every error in the chain, whether Python would print it or not."""
    text = "".join(traceback.format_exception(error))
    while error is not None:
        text, error = text + repr(error), error.__cause__ or error.__context__
    return text


def assert_logged_in_once(cloud, oauth):
    tffs.write_bytes(cloud.url("new"), b"new")
    assert tffs.read_bytes(cloud.url("private")) == b"private"
    assert [request.headers["authorization"] for request in cloud.log] == [f"Bearer {oauth.issued[0]}"] * 2
    assert oauth.refreshes == 1


def test_key_named_in_the_environment(cloud, oauth, key):
    assert_logged_in_once(cloud, oauth)


def test_gcloud_login_with_its_quota_project(cloud, oauth, tmp_path, monkeypatch):
    shutil.copy(oauth.authorized_user_file(quota_project_id="mine"), tmp_path / "application_default_credentials.json")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.setattr("google.auth._cloud_sdk.get_project_id", lambda: None)  # it would run an installed gcloud

    assert_logged_in_once(cloud, oauth)
    assert cloud.log[0].headers["x-goog-user-project"] == "mine"


def test_metadata_server(cloud, oauth, metadata_server):
    assert_logged_in_once(cloud, oauth)


@pytest.mark.parametrize(
    "make",
    [
        lambda oauth: oauth.service_account_file(),
        lambda oauth: Path(oauth.authorized_user_file()),
        lambda oauth: info_of(oauth.service_account_file()),
        lambda oauth: service_account.Credentials.from_service_account_file(oauth.service_account_file()),
    ],
    ids=["key file", "user file", "dict", "object without scopes"],
)
def test_explicit_credentials_win_over_the_environment(cloud, oauth, monkeypatch, make):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/no/such/key.json")
    tffs.configure("gs", credentials=make(oauth))

    assert oauth.requests == []
    assert_logged_in_once(cloud, oauth)


def test_anonymous_looks_for_nothing_and_sends_nothing(cloud, oauth, key):
    fs = tffs.filesystem("gs", anonymous=True)

    assert fs.read_bytes(cloud.url("public")) == b"public"
    with pytest.raises(UnauthenticatedError, match="anonymous"):
        fs.exists(cloud.url("private"))
    assert oauth.requests == []


def test_without_credentials_public_data_reads_and_private_data_says_how_to_log_in(cloud, caplog):
    assert tffs.read_bytes(cloud.url("public")) == b"public"
    for _ in range(2):
        with pytest.raises(PermissionError, match=LOGIN) as caught:
            tffs.read_bytes(cloud.url("private"))

    assert caught.value.filename == cloud.url("private")
    assert len(cloud.log) == 3
    [warning] = [record for record in caplog.records if record.name == "tffs"]
    assert warning.levelname == "WARNING"
    assert "only public data" in warning.getMessage()


def test_first_401_searches_again(cloud, metadata_server):
    metadata_server.available = False
    assert tffs.read_bytes(cloud.url("public")) == b"public"
    metadata_server.available = True

    assert tffs.read_bytes(cloud.url("private")) == b"private"
    assert [request.status for request in cloud.log] == [206, 401, 206]


def test_later_401s_search_again_after_a_pause_of_30_seconds_at_most(cloud, metadata_server, monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("tffs_gcs._credentials.time", clock)
    metadata_server.available = False
    for searches in range(2, 10):
        for _ in range(3):
            with pytest.raises(UnauthenticatedError):
                tffs.stat(cloud.url("private"))
        assert len(metadata_server.requests) == searches
        clock.now += 30
    metadata_server.available = True

    assert tffs.read_bytes(cloud.url("private")) == b"private"


def test_many_threads_make_one_login_and_one_refresh(cloud, oauth, key):
    urls = [cloud.url(f"file-{number}") for number in range(16)]
    cloud.put_many([f"file-{number}" for number in range(16)], b"data")
    gate = cloud.faults.add(Gate(), times=16)

    with ThreadPoolExecutor(16) as threads:
        reads = threads.map(tffs.read_bytes, urls)
        gate.wait(16)
        logins = oauth.refreshes
        oauth.revoke()
        gate.release()
        assert list(reads) == [b"data"] * 16

    assert (logins, oauth.refreshes) == (1, 2)


def test_token_near_its_end_is_replaced_before_it_is_refused(cloud, oauth, key):
    oauth.lifetime = 100
    tffs.stat(cloud.url("private"))
    oauth.revoke()

    tffs.stat(cloud.url("public"))

    assert [request.status for request in cloud.log] == [200, 200]


@pytest.mark.parametrize("size", [10, 3 * CHUNK])
def test_token_expires_between_open_and_close(cloud, oauth, key, size):
    data = os.urandom(size)
    tffs.stat(cloud.url("private"))
    with tffs.open(cloud.url("out"), "wb") as file:
        file.write(data)
        oauth.revoke()

    assert cloud.get("out") == data
    assert oauth.refreshes == 2


def test_second_401_is_an_error(cloud, oauth, key):
    oauth.honoured = False

    with pytest.raises(UnauthenticatedError, match="even when refreshed"):
        tffs.write_bytes(cloud.url("private"), b"new")

    assert (len(cloud.log), oauth.refreshes, cloud.get("private")) == (2, 2, b"private")


def test_bare_token_that_has_expired_is_an_error(cloud):
    with pytest.raises(UnauthenticatedError, match="could not get an access token"):
        tffs.filesystem("gs", credentials=user.Credentials("expired")).stat(cloud.url("private"))


CALLS = {
    "exists": tffs.exists,
    "listdir": tffs.listdir,
    "read": tffs.read_bytes,
    "write": lambda url: tffs.write_bytes(url, bytes(2 * CHUNK)),
}


@pytest.mark.parametrize("call", CALLS)
def test_refused_login_is_not_retried(cloud, oauth, key, call):
    oauth.failures = [400]

    with pytest.raises(UnauthenticatedError, match=f"invalid_grant.*{LOGIN}"):
        CALLS[call](cloud.url("private"))

    assert (len(oauth.requests), cloud.log, tffs.stats()["retries"]) == (1, [], 0)
    assert tffs.exists(cloud.url("private"))


def test_vm_without_a_service_account_is_not_retried(cloud, oauth, metadata_server):
    oauth.failures = [404]

    with pytest.raises(UnauthenticatedError, match="anonymous=True"):
        tffs.read_bytes(cloud.url("public"))

    assert len(oauth.requests) == 1


class Turnstile:
    """A lock that lets nobody in until `count` threads are waiting for it."""

    def __init__(self, count):
        self._all_waiting, self._lock = threading.Barrier(count, timeout=20), threading.Lock()

    def __enter__(self):
        self._all_waiting.wait()
        self._lock.acquire()

    def __exit__(self, *exception):
        self._lock.release()


def test_threads_that_wait_for_a_failing_login_share_its_failure(cloud, oauth, key):
    oauth.failures = [400] * 8
    _mounts.default("gs").store._driver._client.identity._lock = Turnstile(8)
    urls = [cloud.url(str(number)) for number in range(8)]

    errors = list(tffs.read_many(urls, return_exceptions=True))

    assert [(type(error), error.filename) for error in errors] == [(UnauthenticatedError, url) for url in urls]
    assert len(oauth.requests) == 1


@pytest.mark.parametrize("source", ["key", "metadata_server"])
def test_outage_of_the_token_service_is_ridden_out(cloud, oauth, request, source):
    request.getfixturevalue(source)
    oauth.failures = [503] * 7

    assert tffs.read_bytes(cloud.url("private")) == b"private"


@pytest.mark.parametrize("call", CALLS)
def test_token_service_that_was_never_reached_gets_the_short_deadline(cloud, oauth, key, monkeypatch, call):
    monkeypatch.setattr("tffs._store.retry._NEVER_REACHED_DEADLINE", 0)
    tffs.configure(retry_deadline=2)
    oauth.close()

    with pytest.raises(UnavailableError, match=f"access token.*{oauth.address}"):
        CALLS[call](cloud.url("private"))

    assert tffs.stats()["retries"] == 0


BROKEN_KEYS = {
    "missing": lambda path, info: None,
    "directory": lambda path, info: path.mkdir(),
    "empty": lambda path, info: path.write_text(""),
    "cut short": lambda path, info: path.write_text(json.dumps(info)[:-40]),
    "binary": lambda path, info: path.write_bytes(b"\xff\xfe" + info["private_key"].encode()),
    "a list": lambda path, info: path.write_text(json.dumps([info])),
    "unknown type": lambda path, info: path.write_text(json.dumps(info | {"type": "other"})),
    "damaged key": lambda path, info: path.write_text(json.dumps(info | {"private_key": info["private_key"][:500]})),
    "null key": lambda path, info: path.write_text(json.dumps(info | {"private_key": None})),
}


@pytest.mark.parametrize("damage", BROKEN_KEYS)
def test_broken_key_file_never_becomes_anonymous_or_missing(cloud, key, tmp_path, monkeypatch, damage):
    path, info = tmp_path / "key.json", info_of(key)
    BROKEN_KEYS[damage](path, info)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))

    for _ in range(3):
        with pytest.raises(UnauthenticatedError, match=r"key\.json") as found:
            tffs.exists(cloud.url("public"))
    with pytest.raises(InvalidArgumentError, match="`credentials` setting") as given:
        tffs.filesystem("gs", credentials=path)

    assert cloud.log == []
    assert info["private_key"].splitlines()[1] not in all_that_shows(found.value) + all_that_shows(given.value)


def test_broken_gcloud_login_never_becomes_anonymous(cloud, tmp_path, monkeypatch):
    (tmp_path / "application_default_credentials.json").write_text("{")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))

    with pytest.raises(UnauthenticatedError, match="application_default_credentials"):
        tffs.read_bytes(cloud.url("public"))


@pytest.mark.parametrize("encode", [str, lambda text: base64.b64encode(text.encode()).decode()], ids=["json", "base64"])
def test_key_given_where_its_path_belongs_is_not_repeated(cloud, key, monkeypatch, caplog, encode):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "google")
    text = encode(Path(key).read_text())
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", text)

    with pytest.raises(UnauthenticatedError, match="names no file") as found:
        tffs.exists(cloud.url("public"))
    with pytest.raises(InvalidArgumentError) as given:
        tffs.filesystem("gs", credentials=text)

    assert text[:100] not in all_that_shows(found.value) + all_that_shows(given.value) + caplog.text


def test_key_of_another_universe_is_refused(cloud, oauth):
    with pytest.raises(UnauthenticatedError, match="GOOGLE_CLOUD_UNIVERSE_DOMAIN"):
        tffs.filesystem("gs", credentials=oauth.service_account_file(universe_domain="other.test"))


@pytest.mark.parametrize("source", ["key", "user", "metadata server"])
def test_no_secret_reaches_a_log_an_error_or_a_repr(cloud, oauth, metadata_server, caplog, source):
    for logger in (None, "google", "tffs"):
        caplog.set_level(logging.DEBUG, logger)
    files = {"key": oauth.service_account_file(), "user": oauth.authorized_user_file()}
    fs = tffs.filesystem("gs", **({"credentials": info_of(files[source])} if source in files else {}))
    shown = [repr(fs)]
    cloud.faults.add(Reset(), kind="chunk")
    with fs.open(cloud.url("out"), "wb") as file:
        file.write(bytes(2 * CHUNK))
        shown.append(repr(file))
    cloud.faults.add(Status(403), kind="chunk")
    oauth.failures = [200, 400]
    for _ in range(3):  # forbidden; refused with a new token; a refused login
        with pytest.raises(PermissionError) as caught:
            fs.write_bytes(cloud.url("out"), bytes(2 * CHUNK))
        shown.append(all_that_shows(caught.value))
        oauth.revoke()
        oauth.honoured = False

    text = repr([shown, caplog.text, [vars(record) for record in caplog.records]])
    assert "retrying" in text
    sessions = [request.query["upload_id"] for request in cloud.log.of("chunk")]
    for secret in (*oauth.issued, *sessions, "mock-secret", "mock-refresh-token", "PRIVATE KEY"):
        assert secret not in text


def test_token_that_is_no_header_value_is_not_quoted(cloud):
    fs = tffs.filesystem("gs", credentials=user.Credentials("secret-" + "token\n"))

    with pytest.raises(UnauthenticatedError, match="line break") as caught:
        fs.stat(cloud.url("private"))

    assert "secret-token" not in all_that_shows(caught.value)
    assert tffs.stats()["retries"] == 0
