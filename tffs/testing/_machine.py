"""Random sequences of operations, each compared with the model."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from hypothesis import HealthCheck, Phase, settings, stateful
from hypothesis import strategies as st

from tffs.errors import OpError, OutcomeUnknownError
from tffs.testing._kit import CHUNK, Kit, Tree, noise
from tffs.testing._model import Calls, Model, ancestors
from tffs.testing._rules import rule

# Few names, so that operations meet; one is the start of another, and each of the short ones can be a parent.
_NAMES = st.sampled_from(["a", "a/x", "ab", "a/y", "b", "b/x", "a/x/z", "ab/x"])
_SIZES = st.sampled_from([3, 0, 3, 1, 700, 700, CHUNK + 5])
_OFFSETS = st.sampled_from([0, 1, 3, 699, CHUNK])
_WRITES = ("write", "write_atomically", "create", "append", "abort")
_SINGLE_STEPS = (*_WRITES, "copy", "remove", "mkdir", "rmdir")
_PHASES = (Phase.generate, Phase.shrink)
_START = ("a/x", "a/y", "ab")


class StoreMachine(stateful.RuleBasedStateMachine):
    """Each run works in a new directory under the kit's root.

    To test under faults, a subclass overrides `disturbed` and `accepts`.
    """

    def __init__(self, kit: Kit) -> None:
        super().__init__()
        self.kit = kit.under(f"run-{os.urandom(6).hex()}")
        for name in _START:
            self.kit.put(name, name.encode())
        self.model = Model(self.kit, self.kit.tree())
        self._calls = Calls(self.kit)
        self._writes = 0
        self._excused = False

    def disturbed(self, operation: str) -> AbstractContextManager[object]:
        """Surrounds each operation, and none of the checks: faults are switched on and off here."""
        return nullcontext()

    def accepts(self, error: OpError) -> bool:
        """Whether the faults excuse an error that the model does not expect.

        Even so, each file must be whole and as it was or as it would have been, a rename must lose nothing, and a
        change to one file must not have happened unless the error is OutcomeUnknownError.
        """
        return False

    @stateful.rule(operation=st.sampled_from(_WRITES), name=_NAMES, size=_SIZES)
    def write(self, operation: str, name: str, size: int) -> None:
        self._writes += 1
        self.step(operation, name, noise(size, self._writes))
        self.step("read", name)

    @stateful.rule(
        operation=st.sampled_from(["read", "stat", "exists", "isfile", "isdir", "listdir", "walk", "mmap"]), name=_NAMES
    )
    def look(self, operation: str, name: str) -> None:
        self.step(operation, name)

    @stateful.rule(name=_NAMES, start=_OFFSETS, length=_SIZES)
    def read_range(self, name: str, start: int, length: int) -> None:
        self.step("read_range", name, start, start + length)

    @stateful.rule(operation=st.sampled_from(["remove", "mkdir", "makedirs", "rmdir", "rmtree"]), name=_NAMES)
    def change(self, operation: str, name: str) -> None:
        self.step(operation, name)
        self.step("stat", name)

    @stateful.rule(operation=st.sampled_from(["copy", "rename"]), source=_NAMES, to=_NAMES)
    def transfer(self, operation: str, source: str, to: str) -> None:
        if operation == "copy" or not self._merge_could_stop_halfway(source, to):
            self.step(operation, source, to)
            self.step("read", to)
            self.step("stat", source)

    def step(self, operation: str, *args: Any) -> None:
        """Make one call on both sides, and compare the outcomes and what is left."""
        call = f"{operation}({', '.join(map(_short, args))})"
        before = dict(self.model.tree)
        wanted = _outcome(getattr(self.model, operation), args)
        with self.disturbed(operation):
            got = _outcome(getattr(self._calls, operation), args)
        # A native file raises the built-in that the model's error also is.
        if isinstance(got, OSError) and not (type(got) is not OSError and isinstance(wanted, type(got))):
            if not (isinstance(got, OpError) and self.accepts(got)):
                raise AssertionError(f"{call}: expected {_short(wanted)}, got {got!r}") from got
            self._recover(f"{call}, which raised {got!r},", operation, args, got, before)
            return
        if not isinstance(got, OSError) and got != wanted:
            raise AssertionError(f"{call}: expected {_short(wanted)}, got {_short(got)}")
        if operation in (*_SINGLE_STEPS, "makedirs", "rmtree", "rename"):
            _compare(call, self._held(), self.model.tree)

    def _recover(self, call: str, operation: str, args: tuple[Any, ...], error: OpError, before: Tree) -> None:
        self._excused = True
        held, after = self._held(), self.model.tree
        if operation in _SINGLE_STEPS and not isinstance(error, OutcomeUnknownError):
            _compare(call, held, before)
        either = {name: after if held.get(name) == after.get(name) else before for name in {*before, *after}}
        _compare(call, held, {name: tree[name] for name, tree in either.items() if name in tree})
        if operation == "rename":
            for name in before.keys() - held.keys():
                moved = args[1] + name[len(args[0]) :]
                assert name.endswith("/") or held.get(moved) == before[name], f"{call} lost {name!r}"
        self.model.tree = held

    def _held(self) -> Tree:
        tree = self.kit.tree()
        parts = [name for name in tree if ".tffs-part-" in name] if self._excused else []
        for name in parts:  # the fault that stopped a write may also stop it from clearing up
            self.kit.delete(name)
            del tree[name]
        return tree

    def _merge_could_stop_halfway(self, source: str, target: str) -> bool:
        model = self.model
        if model.isfile(source) or not model.isdir(target):
            return False
        kinds_clash = any(
            model.isfile(target + rest[:-1]) if rest.endswith("/") else model.isdir(target + rest)
            for rest in model.under(source)
        )
        return target in ancestors(source) or (kinds_clash and not self.kit.is_object_store)


def run(machine: Callable[[], StoreMachine], *, examples: int = 10, steps: int = 20) -> None:
    """The same sequences every time, whatever Hypothesis profile is loaded."""
    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps,
        derandomize=True,
        database=None,
        deadline=None,
        phases=_PHASES,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    stateful.run_state_machine_as_test(machine, settings=chosen)  # type: ignore[arg-type]


def _outcome(call: Callable[..., object], args: tuple[Any, ...]) -> object:
    try:
        return call(*args)
    except OSError as error:
        return error


def _short(value: object) -> str:
    if isinstance(value, bytes) and len(value) > 8:
        return f"{len(value)} bytes from {value[:4]!r} to {value[-4:]!r}"
    return type(value).__name__ if isinstance(value, OSError) else repr(value)


def _compare(call: str, held: Tree, wanted: Tree) -> None:
    for name in sorted({*held, *wanted}):
        if held.get(name) != wanted.get(name):
            raise AssertionError(
                f"after {call} expected {_short(wanted.get(name))} at {name!r}, got {_short(held.get(name))}"
            )


class MachineRules:
    @rule()
    def test_any_sequence_of_calls_agrees_with_the_model(self, kit: Kit) -> None:
        """After any sequence of calls, results, errors and content are those of a plain model of the store."""
        kit.require_writable()
        run(lambda: StoreMachine(kit))
