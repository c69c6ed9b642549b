"""The guard and the scrubbed environment. The guard sees only audit events raised by hand: nothing is sent."""

import os
import subprocess
import sys

import pytest

from tests.support import environment, guard


@pytest.mark.parametrize(
    "event",
    [
        ("socket.connect", None, ("192.0.2.1", 80)),
        ("socket.connect", None, ("2001:db8::1", 80, 0, 0)),
        ("socket.sendto", None, ("192.0.2.1", 53)),
        ("socket.getaddrinfo", "host.invalid", 443, 0, 0, 0),
        ("socket.getaddrinfo", b"127.0.0.1.invalid", 443, 0, 0, 0),
        ("socket.gethostbyname", "host.invalid"),
        ("socket.getnameinfo", ("192.0.2.1", 80)),
    ],
)
def test_guard_refuses_other_hosts(event, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(guard, "violations", [])
        with pytest.raises(guard.NetworkAccessError):
            sys.audit(*event)
        assert len(guard.violations) == 1


def test_guard_lets_loopback_through():
    for address in [("127.0.0.1", 80), ("127.8.0.1", 80), ("::1", 80, 0, 0), ("localhost", 80), "unix.sock"]:
        sys.audit("socket.connect", None, address)
    assert guard.violations == []


def test_guard_reaches_subprocesses():
    code = "import sys; sys.audit('socket.gethostbyname', 'host.invalid')"
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "NetworkAccessError" in child.stderr


def test_credentials_proxies_and_settings_are_scrubbed():
    scrubbed = ["GOOGLE_APPLICATION_CREDENTIALS", "https_proxy", "NO_PROXY", "GCS_STAT_CACHE_MAX_AGE", "TFFS_ANY"]
    assert list(filter(environment.is_scrubbed, [*scrubbed, "TFFS_TEST_ENDPOINT", "PATH"])) == scrubbed
    assert not set(scrubbed) & set(os.environ)
    assert os.environ["GCE_METADATA_IP"].startswith("127.0.0.1:")
    assert os.listdir(os.environ["CLOUDSDK_CONFIG"]) == []
