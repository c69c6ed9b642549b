"""Random calls through every adapter against a plain model of a store, with threads, faults and interrupts.

`make test-model` makes the long run. A seed fixes each user's choices. Where a fault or an interrupt lands also depends
on how threads are scheduled, so a failure prints the last steps.
"""

import os
import random
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.faults.helpers import BLOCK, configure, together
from tests.promises.adapters import ADAPTERS, Command, having
from tests.promises.model import PASSING, User
from tffs import errors

SEEDS = range(int(os.environ.get("MODEL_SEEDS", 2)))

# An interrupt can make a writer's owner drop it, and can land in a finalizer, where Python discards it.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*dropped unclosed:RuntimeWarning",
    "ignore:(?s).*KeyboardInterrupt:pytest.PytestUnraisableExceptionWarning",
)


def for_threads(*calls):
    return [kind() for kind in having(*calls) if kind is not Command]


def add_passing_faults(server, seed):
    pick = random.Random(seed)
    for nth in pick.sample(range(1, 60), 8):
        server.faults.add(pick.choice(PASSING)(), nth=nth)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_sequence_of_calls_agrees_with_the_model(server, tmp_path, seed):
    configure(block_size=4 * BLOCK, cache_size=256 * BLOCK, stat_ttl=3600, workers=[128, 8, 3][seed % 3])
    server.rules.move = seed % 2 == 0
    tally, stride = Counter(), [97, 23, 7, 1][seed % 4]
    main, *others = (
        User(server, f"{seed}{letter}", tmp_path, tally, stride=stride, main_thread=letter == "a") for letter in "abc"
    )
    with ThreadPoolExecutor() as threads:
        running = [threads.submit(user.run, 80) for user in others]
        main.run(40 if stride == 1 else 120)
        for each in running:
            each.result()
    assert all(tally[name] for name in ("faults", "errors", "interrupts")), tally
    assert stride == 1 or all(tally[kind.name] for kind in ADAPTERS), tally


@pytest.mark.parametrize("seed", SEEDS)
def test_of_racing_appenders_each_succeeds_once_or_raises(server, seed):
    adapters = for_threads("append")
    add_passing_faults(server, seed)

    def append(number):
        outcomes = {}
        for line in (f"{number} {count}".encode() for count in range(3)):
            try:
                adapters[number].append(server.url("f"), line + b"\n")
                outcomes[line] = {1}
            except errors.OutcomeUnknownError:
                outcomes[line] = {0, 1}
            except errors.FileChangedError:
                outcomes[line] = {0}
        return outcomes

    allowed = {line: counts for each in together(append, len(adapters)) for line, counts in each.items()}
    stored = Counter(server.get("f").splitlines())
    assert stored.keys() <= allowed.keys() and {1} in allowed.values()
    assert {line: stored[line] for line in allowed if stored[line] not in allowed[line]} == {}
    assert server.names() == ["f"]


@pytest.mark.parametrize("seed", SEEDS)
def test_of_racing_creators_at_most_one_succeeds(server, seed):
    adapters = for_threads("create")
    add_passing_faults(server, seed)

    def create(number):
        try:
            adapters[number].create(server.url("f"), bytes([number]))
        except (errors.AlreadyExistsError, errors.OutcomeUnknownError):
            return None
        return bytes([number])

    assert [data for data in together(create, len(adapters)) if data] == [server.get("f")]


@pytest.mark.parametrize("seed", SEEDS)
def test_readers_beside_a_writer_get_whole_versions_and_none_older_than_the_last_write(server, seed):
    adapters, url, size = for_threads("read", "write"), server.url("f"), 20 * BLOCK
    server.put("f", bytes(size))
    add_passing_faults(server, seed)
    written, turn = [0], threading.Lock()

    def work(number):
        for _ in range(2):
            with turn:
                adapters[number].write(url, bytes([written[-1] + 1]) * size)
                written.append(written[-1] + 1)
            for _ in range(2):
                oldest = written[-1]
                try:
                    data = adapters[number].read(url)
                except errors.FileChangedError:
                    continue
                assert (data.count(data[0]), len(data)) == (size, size) and data[0] >= oldest

    together(work, len(adapters))
    assert {adapter.read(url) for adapter in adapters} == {bytes([written[-1]]) * size}


@pytest.mark.parametrize("seed", SEEDS)
def test_threads_that_share_a_writer_get_each_line_stored_once(server, seed, request):
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5 * (1 + seed % 10))
    lines = [[f"{thread} {number:0100}\n" for number in range(1500)] for thread in range(8)]
    # An aio file serves one event loop.
    for adapter in (each for each in for_threads("open") if each.name != "aio"):
        for mode in ("wb", "w"):
            with adapter.open(server.url("f"), mode) as file:
                spelled = [[line.encode() if "b" in mode else line for line in own] for own in lines]
                together(lambda thread, own=spelled: [file.write(line) for line in own[thread]], len(lines))
            stored = server.get("f").decode().splitlines(keepends=True)
            assert Counter(stored) == Counter(line for own in lines for line in own), (adapter.name, mode)
