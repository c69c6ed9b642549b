"""`tffs.gfile` against a recording of TensorFlow 2.22.0 on a local directory."""

import json

import pytest

from tests.gfile.expected import DEFECTS, FORCED, IN_A_BUCKET, ON_DISK
from tests.gfile.probe import RECORDED, SCENARIOS, Bucket, Disk, Memory, run

GROUPS = sorted({name.partition("/")[0] for name in SCENARIOS} - {"denied"})


def check(store, group, expected):
    names = [name for name in SCENARIOS if name.startswith(f"{group}/")]
    assert {name: run(store, name) for name in names} == {name: expected[name] for name in names}


def test_every_scenario_has_an_answer_and_every_departure_is_one():
    assert list(SCENARIOS) == list(RECORDED)
    assert [name for name in DEFECTS if DEFECTS[name] == RECORDED[name]] == []
    assert [name for name in FORCED if FORCED[name] == ON_DISK[name]] == []


@pytest.mark.parametrize("name", DEFECTS)
def test_defect_is_not_copied(name, tmp_path):
    assert run(Disk(tmp_path), name) == DEFECTS[name]


@pytest.mark.parametrize("group", GROUPS)
def test_on_disk(group, tmp_path):
    check(Disk(tmp_path), group, ON_DISK)


def test_on_disk_as_an_ordinary_user(python):
    report = json.loads(python("from tests.gfile import probe; probe.print_unprivileged_outcomes()").stdout)
    assert report["user"] != 0
    assert report["outcomes"] == ON_DISK


@pytest.mark.parametrize("group", [group for group in GROUPS if group != "local"])
def test_in_memory(group):
    check(Memory(), group, IN_A_BUCKET)


@pytest.mark.parametrize("group", [group for group in GROUPS if group != "local"])
def test_in_a_bucket(group, server):
    check(Bucket(server), group, IN_A_BUCKET)
