"""Carries one exchange: logs the request, lets faults strike, has it answered, sends the reply."""

import sys
import time
import traceback
from collections.abc import Iterable
from dataclasses import replace

from tests.support.faults import Fault, Faults, Interruption
from tests.support.log import Log, Record
from tests.support.proxy.calls import Call, understand
from tests.support.proxy.errors import Refusal
from tests.support.proxy.keeper import Keeper
from tests.support.proxy.store import Store
from tests.support.wire import Client, Connection, Listener, Reply, Request


class Proxy(Listener):
    """Stands in front of the emulator at `upstream`. With `bare` it passes every request on as it is."""

    def __init__(
        self,
        upstream: str,
        *,
        port: int = 0,
        bare: bool = False,
        shared: bool = False,
        logged: bool = True,
        hold_from: int | None = None,
    ):
        self.upstream = Client(upstream)
        self.keeper = Keeper(Store(self.upstream, shared=shared, hold_from=hold_from))
        self.log = Log()
        self.faults = Faults()
        self._bare, self._logged = bare, logged
        self._retired: set[str] = set()
        self._errors: list[BaseException] = []
        super().__init__(self.handle, port=port)

    def close(self) -> None:
        super().close()
        self.faults.clear()
        self.upstream.close()

    def reset(self, *, retire: Iterable[str]) -> list[BaseException]:
        """Forget a test, and give the exceptions raised while serving it.

        Its background threads may still ask for the buckets in `retire`. They get 404, and reach no log or fault.
        """
        self._retired.update(retire)
        errors, self._errors = self._errors, []
        self.faults.clear()
        self.keeper = Keeper(self.keeper.store)
        self.log = Log()
        return errors

    def handle(self, request: Request, connection: Connection) -> None:
        # Taken first, so that a request that races with `reset` stays with the test that made it.
        log, errors = self.log, self._errors
        call = understand(request)
        if call.bucket in self._retired:
            connection.reply(Refusal(404, "The specified bucket does not exist.").reply())
            return
        record = call.record
        record.start, record.connection = time.monotonic(), connection.id
        if self._logged:
            log.append(record)
        faults = []
        try:
            faults = self.faults.striking(record)
            reply = self._answer(call, faults, connection)
        except BaseException as error:  # pytest.fail inside a Call fault is no Exception.
            errors.append(error)
            print(traceback.format_exc(), file=sys.stderr)
            reply = Refusal(400, f"The test proxy failed: {error!r}").reply()
        record.end = time.monotonic()
        if connection.open:
            if request.method == "HEAD" and reply.body:
                reply.headers["content-length"] = len(reply.body)
                reply = replace(reply, body=b"")
            record.status = reply.status
            _deliver(reply, record, connection, next((f for f in faults if isinstance(f, Interruption)), None))

    def _answer(self, call: Call, faults: list[Fault], connection: Connection) -> Reply | None:
        request, sent = call.request, call.request.body
        for fault in faults:
            reply = fault.before(call, connection)
            if reply is not None or not connection.open:
                return reply
        if request.body is not sent:
            call = understand(request)
        if self._bare:
            reply = self.upstream.send(request.method, request.target, request.headers, request.body)
        else:
            reply = self.keeper.answer(call)
        for fault in faults:
            reply = fault.after(reply, connection)
        return reply


def _deliver(reply: Reply, record: Record, connection: Connection, fault: Interruption | None) -> None:
    if fault is None:
        record.bytes_out = len(reply.body)
        connection.reply(reply)
        return
    head, body = reply.head(), memoryview(reply.body)
    if fault.offset is None or not body:
        first, rest = (), (head, body)
    else:
        record.bytes_out = min(fault.offset, len(body) - 1)
        first, rest = (head, body[: record.bytes_out]), (body[record.bytes_out :],)
    fault.announce()
    connection.send(*first)
    fault.interrupt(connection)
    if connection.open:
        record.bytes_out, record.end = len(body), time.monotonic()
        connection.send(*rest, reply.tail())
