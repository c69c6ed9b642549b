"""Cuts the test process and its children off from real credentials, settings and hosts."""

import contextlib
import os
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from tests.support import guard

_PREFIXES = ("AWS_", "AZURE_", "CLOUDSDK_", "FSSPEC_", "GCE_", "GCLOUD_", "GCS_", "GCSFS_", "GOOGLE_", "TFFS_")
_NAMES = {
    "APPENGINE_RUNTIME",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "STORAGE_EMULATOR_HOST",
}


def is_scrubbed(name: str) -> bool:
    """Tell whether the variable `name` could carry a credential or change what a test sees."""
    if name in ("TFFS_TEST_ENDPOINT", "TFFS_TRANSPORT"):  # the second runs the whole suite on one transport
        return False
    return name.startswith(_PREFIXES) or name in _NAMES or name.lower().endswith("_proxy")


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Scrub the environment and install the guard. Enter it before Google's libraries are imported."""
    for name in list(filter(is_scrubbed, os.environ)):
        del os.environ[name]
    hosts = _emulator_hosts()
    guard.install(hosts)
    search_path = [str(Path(guard.__file__).parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    # A port that is bound and never listens refuses every connection, and cannot be anyone else's.
    with socket.socket() as refusing, tempfile.TemporaryDirectory(prefix="tffs-config-") as empty:
        refusing.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{refusing.getsockname()[1]}"
        os.environ.update(
            {
                guard.ALLOWED_VARIABLE: " ".join(hosts),
                "PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, search_path))),
                # On a busy machine a hedge would upset a count of requests. The tests of hedging turn it on.
                "TFFS_HEDGING": "0",
                "NO_GCE_CHECK": "true",
                "GCE_METADATA_HOST": nowhere,
                "GCE_METADATA_IP": nowhere,
                "GCE_METADATA_ROOT": nowhere,
                "CLOUDSDK_CONFIG": empty,
                "FSSPEC_CONFIG_DIR": empty,
                "AWS_CONFIG_FILE": os.path.join(empty, "none"),
                "AWS_SHARED_CREDENTIALS_FILE": os.path.join(empty, "none"),
                "AWS_EC2_METADATA_DISABLED": "true",
                # Otherwise gcsfs asks for the bucket's layout over gRPC, which the guard cannot see.
                "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
                # Otherwise Google's client fetches the bucket in the background, into any log that a test reads.
                "DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA": "true",
            }
        )
        yield


def _emulator_hosts() -> list[str]:
    """List the name and addresses of an emulator that TFFS_TEST_ENDPOINT places on another host."""
    hosts = []
    with contextlib.suppress(ValueError, OSError):
        host = urlsplit("//" + os.environ.get("TFFS_TEST_ENDPOINT", "").rpartition("://")[2]).hostname
        if host and not guard.is_loopback(host):
            hosts.append(host)
            hosts.extend(found[4][0] for found in socket.getaddrinfo(host, None))
    return hosts
