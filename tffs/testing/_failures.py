"""What a driver does when its store refuses, fails or stays silent."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

import pytest

from tffs._base import cancellation
from tffs.errors import (
    CancelledError,
    FileChangedError,
    NotFoundError,
    OpError,
    PluginError,
    UnavailableError,
    UnimplementedError,
)
from tffs.plugin import CreateOptions, DeleteOptions, ListOptions, RangeOptions, ReadOptions, Transfer, VersionOptions
from tffs.testing._expect import expect, raises, same_bytes
from tffs.testing._hooks import Hooks
from tffs.testing._kit import CHUNK, Kit, noise
from tffs.testing._rules import rule

_PATIENCE = 30.0  # seconds; a client library may retry for a while by itself
_NO_HOOK = "the test class has no store_fails"
_DATA = b"bytes"
_MISLEADING = (NotFoundError, FileChangedError, FileExistsError)
_TIMEOUTS = (UnavailableError, TimeoutError)
_CHANGES = ("create", "delete", "delete_many", "copy", "rename", "compose")


def _requests(kit: Kit, asked: Kit) -> dict[str, Callable[[], object]]:
    """A call of each method of `asked` that needs the store. Each has a file of its own, so they can run at once."""
    driver, path, top = asked.driver, kit.path, kit.path("d/")
    changes = _CHANGES if kit.writable else ()
    kit.plant({f"d/{name}": _DATA for name in ("file", *changes)})
    stats = {name: kit.stat(f"d/{name}") for name in ("file", *changes)}

    def read() -> object:
        download = driver.read(path("d/file"), ReadOptions(start=0, stop=100))
        try:
            return b"".join(map(bytes, download.body))
        finally:
            asked.close(download)

    def create() -> object:
        upload = driver.create(path("d/create"), CreateOptions(size=3))
        try:
            upload.write(b"new")
            return upload.commit()
        except Exception:
            with suppress(Exception):  # the store may refuse this too
                upload.abort()
            raise

    def delete_many() -> None:
        if (error := driver.delete_many([stats["delete_many"]])[0]) is not None:
            raise error

    calls: dict[str, Callable[[], object]] = {
        "stat": lambda: driver.stat(path("d/file")),
        "read": read,
        "list": lambda: list(driver.list(top, ListOptions())),
        "lstat": lambda: driver.lstat(path("d/file")),
        "stat_version": lambda: driver.stat_version(path("d/file"), str(stats["file"].version)),
        "list_tree": lambda: list(driver.list_tree(top)),
        "list_range": lambda: driver.list_range(top, RangeOptions()),
        "list_siblings": lambda: driver.list_siblings([top]),
        "list_versions": lambda: list(driver.list_versions(top, VersionOptions())),
        "create": create,
        "delete": lambda: driver.delete(path("d/delete"), DeleteOptions()),
        "delete_many": delete_many,
        "copy": lambda: driver.copy(stats["copy"], path("d/copy2"), CreateOptions()),
        "rename": lambda: driver.rename(stats["rename"], path("d/rename2"), CreateOptions()),
        "compose": lambda: driver.compose([stats["compose"]], path("d/compose2"), CreateOptions()),
    }
    return {name: call for name, call in calls.items() if kit.has(name) and (name in changes or name not in _CHANGES)}


def _start(kit: Kit, call: Callable[[], object], scope: cancellation.Scope | None = None) -> Future[object]:
    """Make the call on a thread that a hung driver cannot keep the run alive with."""
    future: Future[object] = Future()

    def run() -> None:
        cancellation.current.set(scope)
        try:
            future.set_result(kit.direct(call))
        except OpError as error:
            future.set_result(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def during(trouble: AbstractContextManager[object], kit: Kit, call: Callable[[], object]) -> object:
    """The call's result or error. The trouble ends in time for a driver that never stops trying."""
    with trouble:
        wait([future := _start(kit, call)], _PATIENCE)
    return future.result()


def _outcomes(
    kit: Kit, trouble: Callable[[str], AbstractContextManager[object]], *, changes: bool = True, **settings: Any
) -> dict[str, object]:
    """Each method's result or error while the store is in trouble. A call that takes too long gives a TimeoutError."""
    asked = kit.with_new_driver(retry_deadline=0, **settings)
    requests = {name: call for name, call in _requests(kit, asked).items() if changes or name not in _CHANGES}
    with trouble(kit.url("d")):
        started = {name: _start(asked, call) for name, call in requests.items()}
        wait(started.values(), _PATIENCE)
        found = {name: each.result() if each.done() else TimeoutError("no answer") for name, each in started.items()}
    wait(started.values(), _PATIENCE)
    # With UnimplementedError, or from `list_siblings` an empty mapping, a driver leaves the call to the core.
    return {name: got for name, got in found.items() if not isinstance(got, UnimplementedError) and got != {}}


def _require(outcomes: dict[str, object], words: str, is_right: Callable[[object], bool]) -> None:
    __tracebackhide__ = True
    wrong = [f"`{name}`: expected {words}, got {got!r:.200}" for name, got in outcomes.items() if not is_right(got)]
    if wrong:
        raise AssertionError("\n".join(wrong))


class _Observer(cancellation.Scope):
    """A scope that notes each transfer that the driver has the core watch."""

    def __init__(self) -> None:
        self.watched: list[Transfer] = []
        self.watching = threading.Event()
        super().__init__()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "_transfer" and value is not None:
            self.watched.append(value)
            self.watching.set()


@contextmanager
def _inside(scope: cancellation.Scope) -> Iterator[None]:
    token = cancellation.current.set(scope)
    try:
        yield
    finally:
        cancellation.current.reset(token)


class FailureRules(Hooks):
    @rule("stat", "read", "list", "create", "delete")
    def test_refusal_is_reported_as_one(self, kit: Kit) -> None:
        """A refusal raises PermissionDeniedError or UnauthenticatedError, and is never "missing", empty or done."""
        outcomes = _outcomes(kit, self.store_refuses)
        _require(outcomes, "PermissionDeniedError", lambda got: isinstance(got, PermissionError))
        same_bytes(kit.content("d/file"), _DATA)

    @rule("stat", "read", "list", "create", "delete")
    def test_outage_is_reported_as_one(self, kit: Kit) -> None:
        """An outage raises, and is never "missing", empty or done. From a remote driver it is an UnavailableError."""
        outcomes = _outcomes(kit, self.store_fails)
        if type(self).store_fails is not Hooks.store_fails:
            due = UnavailableError if kit.driver.remote else OpError
            wrong = (*_MISLEADING, PluginError)
            _require(outcomes, due.__name__, lambda got: isinstance(got, due) and not isinstance(got, wrong))
            return
        # The driver may have reached its store in another way, so a right answer passes too.
        right: dict[str, Callable[[Any], bool]] = {
            "read": lambda got: got == _DATA,
            "list": lambda got: kit.path("d/file") in [entry.path for entry in got],
            "list_tree": lambda got: kit.path("d/file") in [entry.path for entry in got],
            "list_range": lambda got: bool(got.entries or got.token),
            "create": lambda got: kit.content("d/create") == b"new",
            "delete": lambda got: kit.content("d/delete") is None,
            "delete_many": lambda got: kit.content("d/delete_many") is None,
        }
        errors = {name: got for name, got in outcomes.items() if isinstance(got, OSError)}
        wrong_answers = {
            name: got for name, got in outcomes.items() if name in right and name not in errors and not right[name](got)
        }
        _require(
            errors | wrong_answers,
            "UnavailableError",
            lambda got: isinstance(got, OSError) and not isinstance(got, _MISLEADING),
        )
        if not errors:
            pytest.skip(_NO_HOOK)

    @rule("Upload.write", "Upload.commit")
    def test_upload_that_breaks_off_publishes_nothing(self, kit: Kit) -> None:
        """If the store fails in the middle of an upload, a `write` or the commit raises, or no byte is lost."""
        kit.require_writable()
        kit.put("d/file", _DATA)
        asked, data = kit.with_new_driver(retry_deadline=0), noise(2 * kit.chunk + 9)
        upload = asked.begin("d/file", data[: kit.chunk])
        failure = during(self.store_fails(kit.url("d")), asked, partial(upload.write, data[kit.chunk : -9]))
        if isinstance(failure, OSError):
            with suppress(OpError):
                asked.direct(upload.abort)
            same_bytes(kit.content("d/file"), _DATA)
            return
        try:
            asked.direct(partial(upload.write, data[-9:]))
            asked.direct(upload.commit)
        except OpError:
            asked.direct(upload.abort)
            data = _DATA
        same_bytes(kit.content("d/file"), data)

    @rule("__init__", "check_name", "describe", "cache_identity")
    def test_some_calls_need_no_store(self, kit: Kit) -> None:
        """The constructor, `check_name`, `describe` and `cache_identity` make no request, so they work in an outage."""
        if type(self).store_fails is Hooks.store_fails:
            pytest.skip(_NO_HOOK)  # the default would also refuse a connection that is merely opened
        with self.store_fails(kit.url("")):
            asked = kit.with_new_driver(retry_deadline=0)
            asked.direct(partial(asked.driver.check_name, kit.path("file")))
            for name in filter(kit.has, ("describe", "cache_identity")):
                with suppress(UnimplementedError):
                    asked.direct(getattr(asked.driver, name))

    @rule("stat", "read", "list")
    def test_silence_ends_in_a_timeout(self, kit: Kit) -> None:
        """A request that gets no answer for `context.timeout` seconds raises UnavailableError or TimeoutError."""
        outcomes = _outcomes(kit, self.store_stalls, changes=False, timeout=0.1)  # a change could be applied later
        _require(outcomes, "a timeout", lambda got: isinstance(got, OpError) and isinstance(got, _TIMEOUTS))

    @rule("stat", "read", "list", "Transfer.moved", "Transfer.interrupt")
    def test_interruptible_driver_is_watched(self, kit: Kit) -> None:
        """An `interruptible` driver waits inside `context.watch`, and lets the CancelledError from it through.

        `moved` counts the bytes of the body, and `interrupt` does nothing once the request has ended.
        """
        kit.require("interruptible")
        stopped = cancellation.Scope()
        stopped.interrupt()
        outcomes = {name: _start(kit, call, stopped).result() for name, call in _requests(kit, kit).items()}
        _require(
            outcomes, "CancelledError", lambda got: isinstance(got, CancelledError | UnimplementedError) or got == {}
        )
        kit.put("large", data := noise(CHUNK))
        with _inside(observer := _Observer()):
            download = kit.direct(partial(kit.driver.read, kit.path("large"), ReadOptions(start=0, stop=CHUNK)))
            try:
                same_bytes(kit.direct(lambda: b"".join(map(bytes, download.body))), data)
            finally:
                kit.close(download)
        expect(observer.moved(), len(data), "`moved` at the end of the body")
        for transfer in observer.watched:
            transfer.interrupt()
        same_bytes(kit.direct(lambda: kit.read("large")[1]), data)

    @rule("Transfer.interrupt")
    def test_interrupt_ends_a_blocked_call(self, kit: Kit) -> None:
        """`Transfer.interrupt` makes a call that waits for the store raise CancelledError at once."""
        kit.require("interruptible")
        asked = kit.with_new_driver(retry_deadline=0, timeout=2 * _PATIENCE)
        requests = _requests(kit, asked)
        with self.store_stalls(kit.url("d")):
            for name in ("stat", "read", "list"):
                call = _start(asked, requests[name], observer := _Observer())
                observer.watching.wait(_PATIENCE)
                wait([call], 0.05)  # for the request to leave
                observer.interrupt()
                wait([call], _PATIENCE)
                with raises(CancelledError):
                    if call.done() and isinstance(error := call.result(), OSError):
                        raise error
        same_bytes(kit.content("d/file"), _DATA)
