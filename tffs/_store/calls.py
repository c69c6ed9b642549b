"""How one call of a driver is made: on which thread, how often, and what is measured of it."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from logging import DEBUG
from types import ModuleType
from typing import Any, Generic, TypeVar

from tffs._base.cancellation import Watch, check_cancelled, current
from tffs._base.counters import REQUESTS_OF, waited
from tffs._base.log import log
from tffs._base.pool import Task, on_main_thread, spare
from tffs._base.process import Process
from tffs._base.registry import name_of
from tffs._base.settings import CHUNK_STEP, StoreSettings, resolve
from tffs._base.setup import setup_lock
from tffs._store.hedging import Hedger, Request
from tffs._store.link import Link
from tffs._store.request_log import Span, Trace
from tffs._store.retry import Backoff, RetryPolicy, may_have_applied
from tffs._store.throttle import Throttles
from tffs._store.translation import Translator
from tffs.errors import CancelledError, OpError, UnavailableError
from tffs.plugin import Driver, Transfer

_T = TypeVar("_T")

_HEDGES = 2  # of one try: its own hedge, and that one's


@dataclass(slots=True)
class Call(Generic[_T]):
    """A call of a driver, with what hedging, the counters and the log need to know of it.

    Attributes:
        operation: one of `counters.OPERATIONS`.
        hedged: it is a read, a stat or a listing that is safe to make twice at once.
        size: the bytes that it downloads or uploads, if that is known.
        span: the range of a read, for the log.
        rest: does what `run` does, less a number of bytes that have arrived.
        counted: False if it only goes on with an earlier call.
        depth: 1 for a hedge, and 2 for the hedge of a hedge.
    """

    path: str
    run: Callable[[], _T]
    operation: str = "other"
    _: KW_ONLY
    hedged: bool = False
    size: int = 0
    span: Span | None = None
    rest: Callable[[int], _T] | None = None
    counted: bool = True
    depth: int = 0

    def hedge(self, arrived: int) -> Call[_T]:
        """The same call, for what is missing once this many bytes have arrived."""
        hedge = replace(self, depth=self.depth + 1)
        if (rest := self.rest) is not None:
            hedge.run, hedge.rest = partial(rest, arrived), lambda more: rest(arrived + more)
            hedge.size, hedge.span = self.size - arrived, self.span and (self.span[0] + arrived, self.span[1])
        return hedge


class Calls:
    """Runs the calls of one driver. It holds no reference to the driver, which holds one to it."""

    def __init__(self, scheme: str, plugin: str, settings: StoreSettings, process: Process) -> None:
        self.settings = settings
        self.process = process
        self.errors = Translator(scheme, plugin)
        self.policy = RetryPolicy(settings, process.counters)
        self.link = Link()
        self.remote = self.interruptible = self.logging = False
        self.counts, self._latencies = process.counters.counts, process.counters.latencies
        self._throttles = process.attached(Throttles)

    def adapt_to(self, driver: Driver) -> None:
        self.remote = self.errors.remote = self.policy.enabled = driver.remote
        self.interruptible = driver.interruptible
        if driver.least_chunk_size is not None:
            least = self.link.upload_limit.least = max(1, -(-driver.least_chunk_size // CHUNK_STEP)) * CHUNK_STEP
            self.settings = replace(self.settings, chunk_size=max(least, self.settings.chunk_size))
        if driver.remote and self.settings.bandwidth_limit is not None:
            self.link.limit(self.settings.bandwidth_limit)
        self._counts_requests = not driver.counts_requests
        self._hedger = Hedger(
            self.link, self.process.counters, enabled=self.settings.hedging, follows_bodies=driver.interruptible
        )

    def direct(self, path: str | None, call: Callable[..., _T], *args: Any) -> _T:
        """A call on this thread, with its errors translated."""
        try:
            return call(*args)
        except Exception as error:
            raise self.errors.translate(error, path)  # noqa: B904 - translate sets the cause

    def retry(self, call: Call[_T], sent: Request[_T] | None = None) -> _T:
        """A call that is safe to repeat. `sent` is its first try, as in `once`."""
        backoff: Backoff | None = None
        while True:
            try:
                return self.once(call, backoff.tries if backoff else 0, sent)
            except OpError as error:
                sent = None
                backoff = backoff or Backoff(self.policy)
                if not backoff.pause(error):
                    raise

    def once(self, call: Call[_T], retries: int = 0, sent: Request[_T] | None = None) -> _T:
        """One try. For a remote store that is a request, under the bucket's limit.

        Args:
            retries: the number of earlier tries, for the log.
            sent: this try, if a pipeline has sent it and has its reply.
        """
        path, operation, counted = call.path, call.operation, call.counted
        if not self.remote:
            return self.direct(path, call.run)
        request = sent or self._request(call, call.run)
        throttle, request.operation = request.throttle, operation
        self.logging = log.isEnabledFor(DEBUG)
        if self.logging:
            request.trace = Trace(operation, self.errors.url(path), call.span, retries, is_hedge=call.depth > 0)
        entered = time.monotonic()
        try:
            if sent is None:
                throttle.enter(request, self.settings.retry_deadline)
                self._hedger.add(request)
            if sent is not None or (counted and self._counts_requests):
                request.sent = 1
                self.counts["requests"] += 1
                self.counts[REQUESTS_OF[operation]] += 1
            with Watch(request):
                if on_main_thread() or (call.hedged and not self.interruptible):
                    self._run_elsewhere(request)
                else:
                    request.run()
            if request.rival is not None and request.beaten:
                check_cancelled()
                return request.rival.result()
            if request.error is not None:
                raise self._failure(request, path)
            if counted:
                self.policy.reached |= call.hedged  # any other call may have made no request
                self._hedger.note_success(request)
                throttle.note_success()
            return request.result()
        finally:
            request.stop()
            self.release(request)
            now = time.monotonic()
            if current.get() is None:  # a thread of the program's own
                waited.seconds += now - entered
            if request.sent and not (request.cancelled or request.backing_off):
                ended = now if sent is None else request.replied or now  # a pipeline's reply waits for its turn
                self._latencies.append((ended - request.started) / request.sent)
            if request.sent and request.trace is not None:
                self._log(request, request.trace, now)

    def may_pipeline(self, path: str) -> bool:
        """Not if the request has to wait for its turn or for bandwidth, or is to have a line in the log."""
        has_room = self.link.pacer is None and self._throttles.of(self.errors.scheme, path).has_room()
        return has_room and not log.isEnabledFor(DEBUG)

    def sent_read(self, call: Call[_T], finish: Callable[[], _T]) -> Request[_T]:
        """A read that a pipeline has sent, in flight until `release`. It runs `finish`, and its hedge runs `call`."""
        request = self._request(call, finish)
        request.throttle.enter(request, 0)
        self._hedger.add(request)
        return request

    def release(self, request: Request[Any]) -> None:
        request.throttle.leave(request)
        self._hedger.remove(request)

    def note_body(self, size: int) -> None:
        """Called inside a download, when this many bytes of its body have arrived and no more will."""
        self.counts["bytes_read"] += size
        if self.logging and isinstance(request := current.get(), Request) and request.trace is not None:
            request.trace.received += size

    def note_reply(self) -> None:
        """Called inside a download, once its reply has begun."""
        if isinstance(request := current.get(), Request) and request.replied is None:
            request.replied = time.monotonic()

    def learn_from(self, error: OpError, request: Request[Any]) -> None:
        """Adapt to a try that has failed: send fewer requests at once, or fewer bytes in each."""
        if isinstance(error, UnavailableError) and error.overloaded:
            request.throttle.note_refusal(error, in_flight=request in request.throttle)
        elif request.operation == "write" and may_have_applied(error):
            limit = self.link.upload_limit
            limit.note_failure(min(request.size, limit.size or request.size))

    def _log(self, request: Request[Any], trace: Trace, now: float) -> None:
        """One line for the whole call, unless the driver describes its requests itself."""
        if trace.reported or not (request.done or self._counts_requests):
            return
        status = trace.failure or ("ok" if request.done and request.error is None else CancelledError.__name__)
        size = trace.received if request.operation == "read" else request.size
        trace.write(status, now - request.started, size, trace.span)

    def _run_elsewhere(self, request: Request[_T]) -> None:
        """This thread only waits. On the main thread, that keeps Ctrl-C and signal handlers out of the driver's code.

        It also lets a caller leave when a hedge wins or it is cancelled, though its driver cannot be interrupted.
        """
        try:
            spare.start(request).join(unless_stopped=not self.interruptible)
        except CancelledError:
            if not request.beaten:
                raise

    def _failure(self, request: Request[_T], path: str) -> OpError:
        assert isinstance(request.error, Exception)
        error, request.error = self.errors.translate(request.error, path), None  # its traceback will hold the request
        if request.trace is not None:
            request.trace.failure = type(error).__name__
        if not error._final:  # or `Context.retry` has seen it
            self.learn_from(error, request)
        return error

    def _request(self, call: Call[_T], run: Callable[[], _T]) -> Request[_T]:
        kind = call.operation if call.hedged and call.depth < _HEDGES else None
        throttle = self._throttles.of(self.errors.scheme, call.path)
        return Request(run, throttle, kind, call.size, lambda arrived: self.once(call.hedge(arrived)))


class _Context:
    """The `tffs.plugin.Context` of one driver."""

    lock = setup_lock

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self.scheme = calls.errors.scheme
        self.timeout = calls.settings.timeout

    @property
    def upload_limit(self) -> int | None:
        return self._calls.link.upload_limit.size

    def retry(self, call: Callable[[], _T]) -> _T:
        calls, request = self._calls, current.get()
        backoff, trace = Backoff(calls.policy), request.trace if isinstance(request, Request) else None
        while True:
            try:
                result = calls.direct(None, call)
            except OpError as error:
                if isinstance(request, Request):
                    request.backing_off = True
                    calls.learn_from(error, request)
                if not backoff.pause(error):
                    raise
                if trace is not None:
                    trace.retries = backoff.tries
            else:
                if trace is not None and backoff.tries:
                    trace.retries = 0
                calls.policy.reached = True
                if isinstance(request, Request) and request.kind is None:
                    calls.link.upload_limit.note_success(request.size)
                return result

    def submit(self, call: Callable[[], _T]) -> Task[_T]:
        return self._calls.process.pool.submit(partial(_on_behalf_of, _calling(), call))

    def watch(self, transfer: Transfer) -> Watch:
        return Watch(transfer)

    def import_module(self, name: str) -> ModuleType:
        with setup_lock:
            return importlib.import_module(name)

    def count_request(self) -> None:
        counts, request = self._calls.counts, scope if isinstance(scope := current.get(), Request) else _caller.get()
        counts["requests"] += 1
        counts[REQUESTS_OF["other" if request is None else request.operation]] += 1
        if request is scope and request is not None:
            request.sent += 1

    @property
    def logs_requests(self) -> bool:
        return self._calls.logging

    def log_request(
        self, status: int | str, *, seconds: float, size: int = 0, span: Span | None = None, step: str | None = None
    ) -> None:
        if (request := _calling()) is not None and (trace := request.trace) is not None:
            trace.reported = True
            trace.write(status, seconds, size, span, step)


_caller: ContextVar[Request[Any] | None] = ContextVar("caller", default=None)  # in a task that a driver has submitted


def _calling() -> Request[Any] | None:
    """The call of the driver that this thread is working for."""
    return request if isinstance(request := current.get(), Request) else _caller.get()


def _on_behalf_of(request: Request[Any] | None, call: Callable[[], _T]) -> _T:
    _caller.set(request)
    return call()


def connect(
    scheme: str, kind: type[Driver], settings: Mapping[str, Any], own: Mapping[str, Any], process: Process
) -> tuple[Driver, Calls]:
    """Build a driver with its `own` settings, and what runs its calls with the core's."""
    calls = Calls(scheme, name_of(kind), resolve(StoreSettings, settings), process)
    driver = calls.direct(None, partial(kind, _Context(calls), **own))
    calls.adapt_to(driver)
    return driver, calls
