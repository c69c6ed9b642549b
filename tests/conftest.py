"""Fixtures for every test, and the isolation that they all run in."""

import contextlib
import gc
import logging
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support import environment, guard, timing
from tests.support.forward import ForwardProxy
from tests.support.oauth import MetadataServer, TokenServer
from tests.support.server import Server
from tests.support.tls import TlsFront
from tffs import _emulator
from tffs._base import pool, process

# Entered on import, because Google's libraries read some of their variables as they are imported.
_isolation = contextlib.ExitStack()
_isolation.enter_context(environment.isolated())
timing.install()

settings.register_profile(
    "tffs",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("tffs")


def pytest_collection_finish():
    # A full collection of all that has been imported would hold up every thread of a test, for up to a second.
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    _isolation.close()


def pytest_report_header():
    try:
        return f"GCS emulator: {_emulator.find_route().words}"
    except _emulator.EmulatorError as error:
        return f"GCS emulator: {error}"


@pytest.fixture(autouse=True)
def _loopback_only():
    """Fail a test that tried to leave the machine, even if something swallowed the guard's exception."""
    yield
    attempts, guard.violations[:] = list(guard.violations), []
    assert not attempts, f"the test tried to reach beyond loopback: {attempts}"


@pytest.fixture(autouse=True)
def _fresh_process():
    """Start each test with no caches, drivers, counters or configured settings."""
    process.reset()
    log = logging.getLogger("tffs")
    level, handlers, propagate = log.level, log.handlers.copy(), log.propagate
    with timing.own_background():
        yield
    log.setLevel(level)  # TFFS_LOG sets these for the whole process
    log.handlers, log.propagate = handlers, propagate


@pytest.fixture
def spare():
    """The pool of spare threads, without those that earlier tests have left in it."""
    pool.spare.forget_threads()
    return pool.spare


@pytest.fixture(scope="session")
def emulator():
    with _emulator.running() as running:
        yield running


@pytest.fixture(scope="session")
def _rule_keeper(emulator):
    with Server(emulator.endpoint) as server:
        yield server


@pytest.fixture(scope="session")
def _bare_proxy(emulator):
    with Server(emulator.endpoint, bare=True) as server:
        yield server


@pytest.fixture
def server(_rule_keeper, monkeypatch):
    """GCS with its real rules, a fresh bucket, a log of requests, and faults on demand."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", _rule_keeper.endpoint)
    yield _rule_keeper
    _rule_keeper.reset()


@pytest.fixture
def bare(_bare_proxy, monkeypatch):
    """The emulator as it is, with a fresh bucket, a log of requests, and faults on demand."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", _bare_proxy.endpoint)
    yield _bare_proxy
    _bare_proxy.reset()


@pytest.fixture
def oauth(server, tmp_path_factory, monkeypatch):
    """A token endpoint. From here on `server` wants one of its tokens."""
    with TokenServer(tmp_path_factory.mktemp("credentials")) as tokens:
        server.rules.tokens = tokens.valid
        # google-auth puts this address in place of the one in an authorized-user file.
        monkeypatch.setattr("google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", tokens.token_uri)
        yield tokens


@pytest.fixture
def metadata_server(oauth, monkeypatch):
    """Make this process and its children believe that they run on a VM, whose tokens come from `oauth`."""
    with MetadataServer(oauth) as metadata:
        # google-auth reads these two on import, so they are patched before the environment changes.
        monkeypatch.setattr("google.auth.compute_engine._metadata._NO_GCE_CHECK", False)
        monkeypatch.setattr("google.auth.compute_engine._metadata._GCE_METADATA_HOST", metadata.address)
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"):
            monkeypatch.setenv(name, metadata.address)
        monkeypatch.delenv("NO_GCE_CHECK")
        yield metadata


@pytest.fixture
def tls(server, tmp_path_factory):
    """`server` over HTTPS. Nothing trusts its authority until the test says so."""
    with TlsFront(server.proxy, tmp_path_factory.mktemp("tls")) as front:
        yield front


@pytest.fixture(params=["curl", "http.client"])
def transport(request, monkeypatch):
    """Run the test on each transport of the GCS driver."""
    if request.param == "curl" and sys.platform != "linux":
        pytest.skip("libcurl is used only on Linux")
    monkeypatch.setenv("TFFS_TRANSPORT", request.param)
    return request.param


@pytest.fixture
def forward_proxy():
    """A forward proxy. Nothing uses it until the test says so."""
    with ForwardProxy() as proxy:
        yield proxy
