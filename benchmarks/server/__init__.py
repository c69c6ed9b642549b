"""Builds, starts and steers the Go program in this directory: a stand-in for GCS behind a simulated link."""

import json
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import certifi
import urllib3

from benchmarks import CHECKOUT
from benchmarks.content import Blob
from benchmarks.link import Link
from benchmarks.server import certificates

_TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "TENSORSTORE_CA_BUNDLE")


class Server:
    def __init__(self, endpoint: str, bundle: Path) -> None:
        self.endpoint = endpoint
        self.http = urllib3.PoolManager(ca_certs=str(bundle), retries=False)
        self.environment = {"STORAGE_EMULATOR_HOST": endpoint, **dict.fromkeys(_TRUST_VARIABLES, str(bundle))}
        """Sends a client here, and makes it trust the server."""

    def set_link(self, link: Link | None) -> None:
        """Also forgets the traffic so far. None is a link with no delay and no limit, which a new server has."""
        self._control("PUT", "link", json.dumps(asdict(link) if link else {}).encode())

    def traffic(self, since: float = 0) -> dict[str, int]:
        """Count what began after a `time.time()`. Bytes are those of bodies, sent and received by the client."""
        return self._control("GET", f"traffic?since={since}").json()

    def add(self, directory: str, blobs: Iterable[Blob]) -> None:
        """Put files under `bucket` or `bucket/prefix`. Only their patterns travel, so their size hardly matters."""
        bucket, _, prefix = f"{directory}/".partition("/")
        by_pattern = defaultdict(list)
        for blob in blobs:
            by_pattern[blob.pattern].append({"Name": prefix + blob.name, "Size": blob.size, "Phase": blob.phase})
        for pattern, listed in by_pattern.items():
            self._control("POST", f"objects?bucket={bucket}", json.dumps(listed).encode() + b"\n" + pattern)

    def clear(self, bucket: str) -> None:
        self._control("DELETE", f"objects?bucket={bucket}")

    def _control(self, method: str, call: str, body: bytes | None = None) -> Any:
        reply = self.http.request(method, f"{self.endpoint}/_control/{call}", body=body)
        if reply.status != 200:
            raise OSError(f"the server refused {method} {call}: {reply.data.decode()}")
        return reply


@contextmanager
def running() -> Iterator[Server]:
    program = _build()
    with tempfile.TemporaryDirectory(prefix="tffs-bench-") as directory:
        authority, key = certificates.issue(Path(directory))
        # A bundle of the usual size, since a client may parse it for every connection.
        bundle = Path(directory, "bundle.pem")
        bundle.write_bytes(Path(certifi.where()).read_bytes() + authority.read_bytes())
        # In a group of its own, it outlives Ctrl-C until the clean-up is done. It ends when its input closes.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([program, key], **pipes, text=True, process_group=0) as process:
            if not (endpoint := process.stdout.readline().strip()):
                raise SystemExit("The benchmark's server did not start.")
            yield Server(endpoint, bundle)


def _build() -> Path:
    if not shutil.which("go"):
        raise SystemExit(
            "The benchmark's server needs Go 1.19 or later, and `go` is not on PATH. "
            "Install it with `apt install golang-go` or `dnf install golang`, or from https://go.dev/dl."
        )
    program = Path(CHECKOUT, "build", "benchmark-server")
    subprocess.run(["go", "build", "-o", program, *sorted(Path(__file__).parent.glob("*.go"))], check=True)
    return program
