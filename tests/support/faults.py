"""Faults that strike a chosen request: `server.faults.add(Status(503), kind="download", nth=2)`."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from tests.support.log import Record, check_kinds
from tests.support.proxy import calls
from tests.support.proxy.errors import Refusal
from tests.support.wire import Connection, Reply


class Fault:
    """Hooks into the steps of one exchange. `fired` counts the requests that it has struck."""

    def __init__(self):
        self.fired = 0
        self._changed = threading.Condition()
        self._released = threading.Event()

    def __repr__(self):
        settings = (f"{name}={value!r}" for name, value in vars(self).items() if not name.startswith("_"))
        return f"{type(self).__name__}({', '.join(settings)})"

    def wait(self, count: int = 1, timeout: float = 20) -> None:
        """Block until the fault has struck `count` requests, and fail the test if it does not."""
        with self._changed:
            if not self._changed.wait_for(lambda: self.fired >= count, timeout):
                raise AssertionError(f"{self!r} did not strike {count} requests within {timeout} s")

    def release(self) -> None:
        """Let every request that the fault is holding go on, and hold no more."""
        self._released.set()

    def before(self, call: calls.Call, connection: Connection) -> Reply | None:
        """Act before the request is applied. A reply, or a connection ended here, keeps it from being applied."""
        return None

    def after(self, reply: Reply, connection: Connection) -> Reply:
        """Act once there is a reply. If the connection is ended here, none is sent."""
        return reply

    def _fire(self) -> None:
        with self._changed:
            self.fired += 1
            self._changed.notify_all()


class Status(Fault):
    """Answer with an error: instead of applying the request or, with `applied`, after applying it."""

    def __init__(self, code: int, *, message: str = "Injected fault.", headers=(), applied: bool = False):
        super().__init__()
        self.code, self.applied = code, applied
        self._message, self._headers = message, dict(headers)

    def before(self, call, connection):
        return None if self.applied else self._reply()

    def after(self, reply, connection):
        return self._reply() if self.applied else reply

    def _reply(self) -> Reply:
        self._fire()
        return Refusal(self.code, self._message, headers=self._headers).reply()


class Reset(Fault):
    """Reset the connection without applying the request."""

    def before(self, call, connection):
        self._fire()
        connection.reset()


class LostReply(Fault):
    """Apply the request, then reset the connection."""

    def after(self, reply, connection):
        self._fire()
        connection.reset()
        return reply


class Interruption(Fault):
    """Stops a reply after `after` bytes of its body, and always short of its end. None stops it before its headers."""

    def __init__(self, after: int | None = 0):
        super().__init__()
        self.offset = after

    def interrupt(self, connection: Connection) -> None:
        """Act where the reply stops. Unless the connection is ended here, the rest follows."""
        raise NotImplementedError

    def announce(self) -> None:
        self._fire()


class Cut(Interruption):
    """Close the connection partway through the reply."""

    def interrupt(self, connection):
        connection.close()


class Stall(Interruption):
    """Fall silent partway through the reply, until `release()` or the end of the test."""

    def interrupt(self, connection):
        self._released.wait()


class Flip(Fault):
    """Invert one byte of the "reply" or "request" body, by default the middle one.

    In an upload, `at` counts within the object's data. Where there is no such byte, the fault does not fire.
    """

    def __init__(self, where: str = "reply", at: int | None = None):
        super().__init__()
        if where not in ("reply", "request"):
            raise ValueError(f"a byte is flipped in the 'reply' or the 'request', not in {where!r}")
        self.where, self.at = where, at

    def before(self, call, connection):
        if self.where == "request":
            call.request.body = self._flipped(call.request.body, *call.data_span)

    def after(self, reply, connection):
        return replace(reply, body=self._flipped(reply.body, 0, len(reply.body))) if self.where == "reply" else reply

    def _flipped(self, body: bytes, start: int, stop: int) -> bytes:
        size = stop - start
        at = size // 2 if self.at is None else self.at
        if not -size <= at < size:
            return body
        changed = bytearray(body)
        changed[start + at % size] ^= 0xFF
        self._fire()
        return bytes(changed)


class Call(Fault):
    """Run `function()` before the request is applied or, with `applied`, between that and the reply."""

    def __init__(self, function: Callable[[], object], *, applied: bool = False):
        super().__init__()
        self._function, self.applied = function, applied

    def before(self, call, connection):
        if not self.applied:
            self._run()

    def after(self, reply, connection):
        if self.applied:
            self._run()
        return reply

    def _run(self) -> None:
        self._function()
        self._fire()


class Gate(Fault):
    """Keep requests waiting, not yet applied, until `release()`. `wait(n)` returns once n have arrived."""

    def __init__(self):
        super().__init__()
        self._records: list[Record] = []

    @property
    def served(self) -> bool:
        """Whether the server is done with what was kept. It applies a request even if its client has left."""
        return all(record.end is not None for record in self._records)

    def before(self, call, connection):
        self._records.append(call.record)
        self._fire()
        self._released.wait()


class Hold(Fault):
    """Apply requests, and keep their replies until `release()`. `wait(n)` returns once n are applied."""

    def after(self, reply, connection):
        self._fire()
        self._released.wait()
        return reply


@dataclass
class _Trap:
    fault: Fault
    kinds: set[str] | None
    name: str | None
    where: Callable[[Record], bool] | None
    nth: int
    times: int | None
    seen: int = 0

    def springs(self, record: Record) -> bool:
        if self.kinds is not None and record.kind not in self.kinds:
            return False
        if self.name is not None and self.name not in (record.name, record.destination):
            return False
        if self.where is not None and not self.where(record):
            return False
        self.seen += 1
        return self.seen >= self.nth and (self.times is None or self.seen < self.nth + self.times)


class Faults:
    """The faults that are set. Each counts matching requests for itself, from the moment it is added."""

    def __init__(self):
        self._lock = threading.Lock()
        self._traps: list[_Trap] = []

    def add(
        self,
        fault,
        *,
        kind: str | Collection[str] | None = None,
        name: str | None = None,
        nth: int = 1,
        times: int | None = 1,
        where: Callable[[Record], bool] | None = None,
    ):
        """Strike `times` matching requests (None: all) from the `nth` on, and return the fault."""
        fault = fault() if isinstance(fault, type) else fault
        kinds = None if kind is None else {kind} if isinstance(kind, str) else set(kind)
        check_kinds(kinds or ())
        with self._lock:
            self._traps.append(_Trap(fault, kinds, name, where, nth, times))
        return fault

    def clear(self) -> None:
        """Remove every fault, and release what they hold."""
        with self._lock:
            traps, self._traps = self._traps, []
        for trap in traps:
            trap.fault.release()

    def striking(self, record: Record) -> list[Fault]:
        with self._lock:
            return [trap.fault for trap in self._traps if trap.springs(record)]
