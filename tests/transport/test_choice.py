"""Which transport serves, what it loads, and whom it trusts."""

import json
import sys

import pytest

import tffs
from tests.processes.children import run
from tests.support import guard
from tests.support.tls import Authority
from tests.support.wire import Listener
from tests.transport.rig import Context, driver_for, honest
from tffs.errors import FailedPreconditionError, InvalidArgumentError
from tffs_gcs import GcsDriver

linux = pytest.mark.skipif(sys.platform != "linux", reason="libcurl is used only on Linux")


def chosen(**settings):
    return GcsDriver(Context(20), anonymous=True, **settings).describe()["transport"]


@linux
def test_the_setting_wins_over_the_variable_and_that_over_the_default(monkeypatch):
    monkeypatch.delenv("TFFS_TRANSPORT", raising=False)
    assert chosen().startswith("curl (libcurl/") and chosen().endswith("the default")
    monkeypatch.setenv("TFFS_TRANSPORT", "http.client")
    assert chosen() == "http.client, as TFFS_TRANSPORT asks"
    assert chosen(transport="curl").endswith("as the setting transport asks")


def test_a_wrong_choice_is_named(monkeypatch):
    with pytest.raises(InvalidArgumentError, match=r"setting transport is 'h2'.*'http.client'"):
        tffs.filesystem("gs", transport="h2")
    monkeypatch.setenv("TFFS_TRANSPORT", "h2")
    with pytest.raises(InvalidArgumentError, match="TFFS_TRANSPORT is 'h2'"):
        chosen()


WITHOUT_CTYPES = """
import sys, tffs
sys.modules["ctypes"] = None
fs = tffs.filesystem("gs", transport="auto")
print(fs.read_text(sys.argv[1]))
try:
    tffs.filesystem("gs", transport="curl")
except tffs.errors.FailedPreconditionError as error:
    print(error)
"""


def test_without_libcurl_the_default_still_works_and_curl_is_refused(server):
    server.put("f", "content")

    content, refusal = run(WITHOUT_CTYPES, server.url("f")).splitlines()

    assert content == "content" and "is 'curl', but" in refusal


def test_the_command_says_which_and_why(transport):
    command = "from tffs._cli import main; main()"

    rows = {row["scheme"]: row for row in map(json.loads, run(command, "plugins", "--json").splitlines())}

    assert rows["gs"]["transport"].startswith(transport) and rows["ram"]["transport"] is None
    assert "as TFFS_TRANSPORT asks" in run(command, "plugins")


@linux
def test_libcurl_needs_no_other_client(server, tls, monkeypatch):
    server.put("f", "content")
    monkeypatch.setenv("TFFS_TRANSPORT", "curl")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", tls.endpoint)
    monkeypatch.setenv("SSL_CERT_FILE", tls.ca_file)

    modules = run("import sys, tffs; tffs.read_bytes(sys.argv[1]); print(*sys.modules)", server.url("f")).split()

    assert "ctypes" in modules and not {"ssl", "http.client", "pycurl"} & set(modules)


def test_the_guard_of_these_tests_sees_each_connection(transport, monkeypatch):
    monkeypatch.setattr(guard, "is_loopback", lambda host: False)
    with Listener(honest) as server, pytest.raises(guard.NetworkAccessError):
        driver_for(server.endpoint).stat("b/f")
    guard.violations.clear()


def test_a_certificate_error_names_the_bundle_and_a_mended_bundle_is_read_again(
    transport, authority, tmp_path, monkeypatch
):
    bundle = Authority(tmp_path).ca_file
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", bundle)
    with Listener(honest, tls=authority.context) as server:
        with pytest.raises(FailedPreconditionError, match="not trusted") as caught:
            driver_for(server.endpoint).stat("b/f")
        assert f"{bundle} (REQUESTS_CA_BUNDLE)" in str(caught.value)

        with open(bundle, "w") as file, open(authority.ca_file) as right:
            file.write(right.read() + "\n")

        assert driver_for(server.endpoint).stat("b/f").version == "7"


@pytest.mark.parametrize("content", ["", "no certificate"])
def test_a_file_that_is_no_bundle_is_named(transport, authority, tmp_path, monkeypatch, content):
    (tmp_path / "bundle").write_text(content)
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "bundle"))

    with Listener(honest, tls=authority.context) as server, pytest.raises(InvalidArgumentError, match="CURL_CA_BUNDLE"):
        driver_for(server.endpoint).stat("b/f")


def test_a_bundle_is_parsed_once_for_all_connections(transport, tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority.ca_file)
    with Listener(lambda *both: (honest(*both), both[1].close()), tls=authority.context) as server:
        driver = driver_for(server.endpoint)
        driver.stat("b/f")
        driver._client.origin.drop_idle()
        (tmp_path / "authorities").rename(tmp_path / "gone")

        assert driver.stat("b/f").version == "7"
