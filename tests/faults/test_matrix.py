"""Each operation, with each fault at each of its requests in turn."""

import pytest

import tffs
from tests.core.conftest import settled
from tests.faults.helpers import configure, contents, stalling
from tests.faults.operations import READS, WRITES
from tests.support.faults import Cut, Flip, LostReply, Reset, Status
from tffs import errors
from tffs._base import process

TRANSIENT = {
    "503": lambda: Status(503),
    "503 after it was applied": lambda: Status(503, applied=True),
    "429": lambda: Status(429),
    "reset": Reset,
    "lost reply": LostReply,
    "cut": lambda: Cut(100),
}

# Each trial makes new connections, so TLS is costly. These few send and receive every shape of body.
OVER_TLS = [each for each in WRITES + READS if each.name in ("small", "resumable", "listdir") or "read" in each.name]

every_operation = pytest.mark.parametrize(
    ("operation", "link"),
    [pytest.param(each, "plain", id=each.name) for each in WRITES + READS]
    + [pytest.param(each, "tls", id=f"{each.name} over TLS") for each in OVER_TLS],
)


@pytest.fixture(autouse=True)
def _route(request, transport, link, monkeypatch):
    if link == "tls":
        front = request.getfixturevalue("tls")
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", front.endpoint)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", front.ca_file)


class Trial:
    """Runs one operation again and again, each time in a new process's state and on the same bucket content."""

    def __init__(self, server, operation):
        self.server, self.operation = server, operation
        for rule, value in operation.rules.items():
            setattr(server.rules, rule, value)
        self.prepare()
        assert operation.run(server) == operation.result
        settled()
        self.requests = list(server.log)
        assert self.requests
        assert contents(server) == operation.after

    def prepare(self, **settings):
        server, before = self.server, self.operation.before
        server.faults.clear()
        for name in set(server.names()) - set(before):
            server.delete(name)
        for name, data in before.items():
            server.put_many([name], data)
        process.reset()
        configure(**self.operation.settings, **settings)
        server.log.clear()

    def each_request(self, **settings):
        for nth, request in enumerate(self.requests, 1):
            self.prepare(**settings)
            yield nth, request

    def run(self, fault, nth, *, may_raise=(), parts_may_stay=False):
        """Check the outcome, whichever it is."""
        server, operation = self.server, self.operation
        try:
            try:
                result, error = operation.run(server), None
            except may_raise as caught:
                result, error = None, caught
            settled()  # a request for bytes that turned out not to be needed may still be on its way
            # The number of parallel ranges can differ from run to run, and a flip needs a body.
            # A request that is to stall may also be cancelled as unneeded, or time out, while it is still connecting.
            cancelled = hasattr(fault, "transfer") and (fault.transfer.cancelled or fault.transfer.stalled)
            assert fault.fired or len(server.log) < nth or isinstance(fault, Flip) or cancelled
            state = contents(server)
            if parts_may_stay:
                state = {name: data for name, data in state.items() if ".tffs-part-" not in name}
            if error is None:
                assert result == operation.result
                assert state == operation.after
            else:
                self.check_failure(error, state)
        except BaseException as failure:
            failure.add_note(f"with {fault!r} at request {nth} of {server.log.kinds}")
            raise

    def check_failure(self, error, state):
        before, after, stages = self.operation.before, self.operation.after, self.operation.stages
        assert error.filename.startswith(self.server.url())
        assert ".tffs-part-" not in error.filename
        if stages is None:
            assert all(data in (before.get(name), after.get(name)) for name, data in state.items())
            assert set(after.values()) <= set(state.values()), "a file is at neither of its names"
        elif isinstance(error, errors.OutcomeUnknownError):
            assert "may have been applied" in str(error)
            assert state in (before, *stages, after)
        else:
            assert state in (before, *stages), f"it was applied, but the error is {error!r}"


@every_operation
def test_one_transient_fault_ends_in_success(server, operation):
    trial = Trial(server, operation)
    for make in TRANSIENT.values():
        for nth, _ in trial.each_request():
            trial.run(server.faults.add(make(), nth=nth), nth)
    for nth, _ in trial.each_request():
        with stalling(server, nth) as stall:
            trial.run(stall, nth)


@every_operation
def test_a_flipped_byte_never_passes(server, operation):
    trial = Trial(server, operation)
    for nth, request in trial.each_request():
        if operation.checked or request.kind != "download":
            trial.run(server.faults.add(Flip("reply"), nth=nth), nth, may_raise=errors.DataLossError)
    for kind in ("upload", "chunk"):
        for nth in range(1, 1 + sum(request.kind == kind and request.bytes_in > 0 for request in trial.requests)):
            trial.prepare()
            trial.run(server.faults.add(Flip("request"), kind=kind, nth=nth), nth, may_raise=errors.DataLossError)


@every_operation
def test_a_refusal_leaves_the_data_whole(server, operation):
    trial = Trial(server, operation)
    for nth, request in trial.each_request():
        refusal = server.faults.add(Status(403), nth=nth)
        trial.run(
            refusal, nth, may_raise=errors.PermissionDeniedError, parts_may_stay=request.kind in ("delete", "batch")
        )


@every_operation
def test_a_lost_reply_and_then_an_outage_leave_the_data_whole(server, operation):
    trial = Trial(server, operation)
    for nth, _ in trial.each_request(retry_deadline=0):
        server.faults.add(Status(503), nth=nth + 1, times=None)
        lost = server.faults.add(LostReply, nth=nth)
        trial.run(lost, nth, may_raise=(errors.UnavailableError, errors.OutcomeUnknownError), parts_may_stay=True)
        if "f" in operation.before and operation in WRITES:
            server.faults.clear()
            seen = tffs.read_bytes(server.url("f")) if tffs.exists(server.url("f")) else None
            assert seen == server.get("f")
