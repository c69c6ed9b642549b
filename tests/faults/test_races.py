"""Many threads on few names."""

import random
import secrets

import pytest

import tffs
from tests.faults.helpers import BLOCK, configure, together, write
from tests.support.faults import Gate, LostReply, Status
from tffs import errors


@pytest.fixture(params=["gs", "ram"])
def root(request):
    return request.getfixturevalue("server").url() if request.param == "gs" else f"ram://{secrets.token_hex(8)}/"


def version(number):
    """Every byte tells the version, and so what its size must be."""
    return bytes([number]) * (12 * BLOCK + number % 3)


@pytest.mark.parametrize("scheme", ["gs", "ram", "file"])
def test_32_threads_on_four_names_see_only_whole_versions(server, tmp_path, scheme):
    configure(cache_size=64 * BLOCK)
    root = {"gs": server.url(), "ram": f"ram://{server.bucket}/", "file": f"{tmp_path}/"}[scheme]
    urls = [root + name for name in "abcd"]
    for url in urls:
        tffs.write_bytes(url, version(255))

    def streamed(url):
        with tffs.open(url, "rb") as file:
            return b"".join(iter(lambda: file.read(5000), b""))

    def ranged(url):
        return b"".join(tffs.read_ranges(url, [(0, 100), (100, 9000), (9000, None)]))

    def work(thread):
        choose, seen = random.Random(thread).choice, []
        for step in range(7):
            url, read = choose(urls), choose([None, tffs.read_bytes, streamed, ranged])
            if read is None:
                tffs.write_bytes(url, version(7 * thread + step), atomic=True)
                continue
            try:
                seen.append(read(url))
            except errors.FileChangedError:
                continue
        return seen

    seen = [data for each in together(work, 32) for data in each]
    assert len(seen) >= 32
    assert all(data == version(data[0]) for data in seen)
    if scheme == "gs":
        assert [tffs.read_bytes(url) for url in urls] == [server.get(name) for name in "abcd"]


def append_in_a_race(url, threads):
    """Give each line with its error, or None."""

    def work(thread):
        outcomes = {}
        for line in (f"{thread}.{step}" for step in range(3)):
            try:
                write(url, f"{line}\n", "a")
                outcomes[line] = None
            except (errors.FileChangedError, errors.OutcomeUnknownError) as error:
                outcomes[line] = type(error)
        return outcomes

    return {line: error for outcomes in together(work, threads) for line, error in outcomes.items()}


def test_racing_appenders_lose_no_acknowledged_byte(root):
    outcomes = append_in_a_race(root + "log", 8)
    lines = tffs.read_text(root + "log").splitlines()
    assert sorted(lines) == sorted(line for line, error in outcomes.items() if error is None)
    assert tffs.listdir(root) == ["log"]


def test_racing_appenders_under_faults_duplicate_nothing(server):
    for nth in range(2, 60, 5):
        server.faults.add(LostReply() if nth % 2 else Status(503), kind=("compose", "upload"), nth=nth)
    outcomes = append_in_a_race(server.url("log"), 6)
    lines = server.get("log").decode().splitlines()
    assert len(lines) == len(set(lines))
    assert {line for line, error in outcomes.items() if error is None} <= set(lines)
    assert not any(outcomes[line] is errors.FileChangedError for line in lines)
    assert server.names() == ["log"]


def create_in_a_race(url, count):
    files = [tffs.open(url, "x") for _ in range(count)]

    def work(thread):
        try:
            with files[thread] as file:
                file.write(str(thread))
        except (FileExistsError, errors.OutcomeUnknownError):
            return None
        return str(thread)

    return [winner for winner in together(work, count) if winner is not None]


def test_one_of_many_creators_wins(root):
    assert create_in_a_race(root + "lock", 16) == [tffs.read_text(root + "lock")]


def test_one_of_many_creators_wins_when_every_reply_is_lost(server):
    server.faults.add(LostReply, kind="upload", times=8)
    assert create_in_a_race(server.url("lock"), 8) == [server.get("lock").decode()]


def test_a_counter_guarded_by_if_version_loses_no_update(root):
    url = root + "count"
    tffs.write_text(url, "0")

    def increment(_):
        while True:
            try:
                with tffs.open(url) as file:
                    count, seen = int(file.read()), file.version
                return tffs.write_text(url, str(count + 1), if_version=seen)
            except errors.FileChangedError:
                continue

    together(increment, 8)
    assert tffs.read_text(url) == "8"


def test_a_read_during_a_commit_does_not_outlive_it_in_the_cache(server):
    configure(stat_ttl=3600)
    server.put("f", b"old")
    gate = server.faults.add(Gate, kind="upload")

    def work(thread):
        if thread:
            return write(server.url("f"), b"newer")
        gate.wait()
        assert tffs.stat(server.url("f")).size == 3
        assert tffs.read_bytes(server.url("f")) == b"old"
        return gate.release()

    together(work, 2)
    assert tffs.stat(server.url("f")).size == 5
    assert tffs.read_bytes(server.url("f")) == b"newer"
