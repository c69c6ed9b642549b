"""Starts and stops the benchmark's servers, each in a process of its own."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from benchmarks.network import certificates

CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class RunningLink:
    endpoint: str
    upstream: str
    environment: dict[str, str]
    """What a client needs in its environment to trust the link."""
    questions: IO[str]
    answers: IO[str]

    def traffic(self, since: float) -> dict[str, Any]:
        print(since, file=self.questions, flush=True)
        return json.loads(self.answers.readline())


@contextmanager
def _module(name: str, *arguments: str) -> Iterator[Any]:
    command = [sys.executable, "-m", name, *arguments]
    with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def _announced_url(process: Any) -> str:
    if url := process.stdout.readline().strip():
        return url
    raise RuntimeError(f"{process.args[2]} did not start")


@contextmanager
def link(*, upstream: str, emulator: str, delay: float, tls: bool, directory: Path) -> Iterator[RunningLink]:
    arguments = ["--upstream", upstream, "--emulator", emulator, "--delay", str(delay)]
    environment = {}
    if tls:
        authority, server = certificates.issue(directory)
        arguments += ["--certificate", str(server)]
        environment = dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), str(authority))
    with _module("benchmarks.network.link", *arguments) as process:
        yield RunningLink(_announced_url(process), upstream, environment, process.stdin, process.stdout)


@contextmanager
def synthetic_store() -> Iterator[str]:
    with _module("benchmarks.network.synthetic") as process:
        yield _announced_url(process)


@contextmanager
def rule_keeping_proxy(upstream: str) -> Iterator[str]:
    """The test suite's proxy, which keeps the rules of GCS, and holds uploads itself at a cost linear in their size."""
    with _module("tests.support.proxy", "--upstream", upstream, "--hold-from", "0") as process:
        yield _announced_url(process)
