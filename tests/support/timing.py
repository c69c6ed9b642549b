"""Keeps what a test sees from depending on how busy the machine is, or on the tests before it."""

import contextlib
import contextvars
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace

from tffs._base import log, process
from tffs._cache import invalidation
from tffs._store.hedging import Hedger, Request
from tffs._store.link import Direction

LOG_PATIENCE = log._PATIENCE_SECONDS

_lags = Hedger._lags
_test: contextvars.ContextVar[SimpleNamespace] = contextvars.ContextVar("test")  # the tasks of tffs inherit it


def install() -> None:
    """For the whole run."""
    log._PATIENCE_SECONDS = 10  # so a call returns only once `caplog` has its records
    invalidation.time = SimpleNamespace(monotonic=lambda: time.monotonic() / 100)  # so the stat TTL outlasts a test
    log.log.filters.insert(0, lambda _: _test.get(None) is None or _test.get().running)


@contextlib.contextmanager
def own_background() -> Iterator[None]:
    """Work that a test leaves behind is not retried, and puts nothing into a later test's log."""
    token = _test.set(test := SimpleNamespace(running=True))
    try:
        yield
    finally:
        test.running = False
        _test.reset(token)
        for reference in process.active.stores.data.copy() if process.active else ():  # a thread may be adding one
            if calls := getattr(reference(), "_calls", None):
                calls.policy.enabled = False


def fast_link(monkeypatch) -> None:
    """Have each transfer measured as fast, since windows and ranges shrink after a slow one."""
    monkeypatch.setattr(Direction, "record", lambda direction, *_: setattr(direction, "total", 1e9))


def hedge_only_if(monkeypatch, condition: Callable[[Request], object]) -> None:
    """Look for stragglers only among requests that meet `condition`, since a busy machine can make any late."""
    monkeypatch.setattr(Hedger, "_lags", lambda self, request, now: condition(request) and _lags(self, request, now))
