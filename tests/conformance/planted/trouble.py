"""Faults that show only when the store refuses, fails or stalls."""

import socket
from contextlib import suppress

from tests.conformance import complete
from tests.conformance.complete import Complete, Request
from tests.conformance.minimal import RemoteMinimal
from tests.conformance.planted import caught_by
from tffs import errors
from tffs.plugin import Page

REFUSAL, OUTAGE = "refusal_is_reported_as_one", "outage_is_reported_as_one"


def _plant_hiding(method, instead):
    def call(self, *args):
        try:
            result = getattr(Complete, method)(self, *args)
            return list(result) if method == "list" else result
        except (errors.PermissionDeniedError, errors.UnavailableError):
            if instead == "missing":
                raise errors.NotFoundError("no such file") from None
            return instead

    name = f"{method.title().replace('_', '')}{'SaysMissing' if instead == 'missing' else 'HidesTheError'}"
    caught_by(REFUSAL)(caught_by(OUTAGE)(type(name, (Complete,), {method: call})))


for _method in ("stat", "read", "list", "delete", "stat_version", "copy", "rename", "compose"):
    _plant_hiding(_method, "missing")
for _method, _instead in {"list": [], "list_tree": [], "list_range": Page(entries=[]), "delete": None}.items():
    _plant_hiding(_method, _instead)


@caught_by(REFUSAL)
@caught_by(OUTAGE)
class BulkDeleteHidesItsErrors(Complete):
    def delete_many(self, files):
        return [None for _ in super().delete_many(files)]


@caught_by(REFUSAL)
class RefusalIsRetried(Complete):
    def check(self):
        if complete.TROUBLE:
            raise errors.UnavailableError("it failed")


@caught_by(OUTAGE)
class OutageIsNotRetried(Complete):
    def check(self):
        if complete.TROUBLE:
            raise errors.UnknownError("it failed")


@caught_by(OUTAGE)
class LetsItsClientsErrorThrough(Complete):
    def check(self):
        if complete.TROUBLE:
            raise RuntimeError("the client's own error")


class Connecting(RemoteMinimal):
    """A sound driver that opens a connection, to a listener of its own, for each request."""

    def _connect(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()

    def stat(self, path):
        self._connect()
        return super().stat(path)

    def list(self, path, options):
        self._connect()
        return super().list(path, options)


@caught_by(OUTAGE)
class NoConnectionIsMissing(Connecting):
    """The test class has no hook for this one."""

    def stat(self, path):
        try:
            return super().stat(path)
        except OSError:
            raise errors.NotFoundError("no such file") from None


@caught_by(OUTAGE)
class NoConnectionIsEmpty(Connecting):
    def list(self, path, options):
        with suppress(OSError):
            yield from super().list(path, options)


@caught_by("large_directory_is_listed_and_removed_whole")
class LaterPageFailsQuietly(Complete):
    def list(self, path, options):
        entries = super().list(path, options)
        if (first := next(entries, None)) is not None:
            yield first
        with suppress(errors.UnavailableError):
            yield from entries


@caught_by("upload_that_breaks_off_publishes_nothing")
class DropsAChunkThatFailed(Complete):
    class upload(complete.Upload):
        def write(self, data):
            with suppress(errors.UnavailableError):
                super().write(data)


@caught_by("some_calls_need_no_store")
class ConstructorMakesARequest(Complete):
    def __init__(self, context, **settings):
        super().__init__(context, **settings)
        self.check()


def _plant_request_in(method):
    def call(self, *args):
        self.request()
        return getattr(Complete, method)(self, *args)

    name = f"{method.title().replace('_', '')}MakesARequest"
    caught_by("some_calls_need_no_store")(type(name, (Complete,), {method: call}))


for _method in ("check_name", "describe", "cache_identity"):
    _plant_request_in(_method)


@caught_by("silence_ends_in_a_timeout", patience=0.3)
class IgnoresTheTimeout(Complete):
    class transfer(Request):
        def wait(self, timeout):
            super().wait(3600)


@caught_by("interruptible_driver_is_watched")
class WaitsUnwatched(Complete):
    def request(self, size=0):
        self.transfer(size).wait(self.context.timeout)


@caught_by("interruptible_driver_is_watched")
class RetriesACancellation(Complete):
    def request(self, size=0):
        try:
            super().request(size)
        except errors.CancelledError:
            raise errors.UnavailableError("it failed") from None


@caught_by("interruptible_driver_is_watched")
class NeverMoves(Complete):
    class transfer(Request):
        def moved(self):
            return 0


@caught_by("interruptible_driver_is_watched")
class LateInterruptHitsTheNextRequest(Complete):
    closed = False

    def transfer(self, size):
        if self.closed:
            raise errors.CancelledError("the connection is closed")
        request = Request(size)
        request.interrupt = lambda: setattr(self, "closed", True)
        return request


@caught_by("interrupt_ends_a_blocked_call", patience=0.3)
class InterruptDoesNothing(Complete):
    class transfer(Request):
        def interrupt(self):
            pass
