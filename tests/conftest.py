"""Fixtures for every test, and the isolation that they all run in."""

import contextlib

import pytest
from hypothesis import HealthCheck, settings

from tests.support import environment, guard
from tests.support.server import Server
from tffs import _emulator

# Entered on import, because Google's libraries read some of their variables as they are imported.
_isolation = contextlib.ExitStack()
_isolation.enter_context(environment.isolated())

settings.register_profile(
    "tffs",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("tffs")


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
