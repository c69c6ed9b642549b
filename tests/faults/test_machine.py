"""Random sequences of calls against the conformance kit's model, with tiny blocks and a tiny budget."""

import contextlib
import random
from collections import Counter

import pytest
from hypothesis import stateful
from hypothesis import strategies as st

import tffs
from tests.faults.helpers import configure
from tests.support.faults import Cut, Flip, LostReply, Reset, Status
from tffs import errors
from tffs.testing._kit import Kit, noise
from tffs.testing._machine import StoreMachine, run

BLOCK = 32  # a file of 700 bytes takes three requests, and two such files do not fit the budget
NAMES = st.sampled_from(["a/x", "a/y", "ab"])

TRANSIENT = [
    lambda: Status(503),
    lambda: Status(503, applied=True),
    lambda: Status(429),
    Reset,
    LostReply,
    lambda: Cut(40),
]


@pytest.fixture(autouse=True)
def _tiny(_small_and_impatient):
    configure(block_size=BLOCK, cache_size=32 * BLOCK, stat_cache_entries=3, stat_ttl=3600, workers=2)


def is_cleanup(record):
    return record.kind == "delete" and ".tffs-part-" in record.name


class TinyMachine(StoreMachine):
    def step(self, operation, *args):
        """A file of a whole chunk would take a thousand requests, so contents are cut down."""
        super().step(operation, *(arg[:1500] if isinstance(arg, bytes) else arg for arg in args))

    @stateful.rule(name=NAMES, spans=st.lists(st.tuples(st.integers(0, 800), st.integers(0, 300)), max_size=4))
    def read_across_blocks(self, name, spans):
        self.step("write", name, noise(750, len(spans)))
        for start, length in spans:
            self.step("read_range", name, start, start + length)


class FaultyMachine(TinyMachine):
    """Some operations meet transient faults, which must not show. Others meet one that may fail them."""

    def __init__(self, kit, server, tally):
        super().__init__(kit)
        self.server, self.tally = server, tally
        self.random, self.excuse = random.Random(0), ()

    @stateful.initialize(seed=st.integers(0, 1 << 30))
    def choose_faults(self, seed):
        self.random.seed(seed)

    @contextlib.contextmanager
    def disturbed(self, operation):
        add, pick = self.server.faults.add, self.random
        faults = [add(pick.choice(TRANSIENT)(), nth=nth) for nth in pick.sample(range(1, 6), 2)]
        self.excuse, luck = (), pick.random()
        if luck < 0.15:
            # An append outlives a refusal to delete its part, which the model would not expect to find.
            faults.append(add(Status(400), nth=pick.randint(1, 4), where=lambda record: not is_cleanup(record)))
            self.excuse = errors.InvalidArgumentError, errors.OutcomeUnknownError, errors.UnavailableError
        elif luck < 0.3:
            faults.append(add(Flip("request"), kind="upload"))
            self.excuse = errors.DataLossError, errors.OutcomeUnknownError, errors.UnavailableError
        try:
            yield
        finally:
            self.server.faults.clear()
            self.tally["faults"] += sum(fault.fired for fault in faults)

    def accepts(self, error):
        self.tally["errors"] += 1
        return isinstance(error, self.excuse)


@pytest.mark.parametrize("scheme", ["ram", "file", "gs"])
def test_any_sequence_agrees_with_the_model(request, tmp_path, scheme):
    roots = {
        "ram": lambda: f"ram://{tmp_path.name}",
        "file": tmp_path.as_uri,
        "gs": lambda: request.getfixturevalue("server").url(),
    }
    kit = Kit(roots[scheme]())
    run(lambda: TinyMachine(kit), examples=5, steps=20)
    assert tffs.stats()["cached_bytes"] <= 32 * BLOCK


def test_any_sequence_under_random_faults_agrees_with_the_model(server):
    kit, tally = Kit(server.url()), Counter()
    run(lambda: FaultyMachine(kit, server, tally), examples=6, steps=20)
    assert tally["faults"] >= 50
    assert tally["errors"] >= 1
