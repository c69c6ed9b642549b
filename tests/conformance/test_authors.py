"""The kit as an author meets it: in a project of their own, with none of this one's fixtures."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from tests.conformance import minimal
from tffs.testing import DriverTests

AUTHORS_TESTS = """
import copy, sys

for name in ("fsspec", "tests"):
    sys.modules[name] = None

import pytest, minimal, tffs
from tffs._base import process
from tffs.testing import DriverTests

class OffByOne(minimal.Minimal):
    def read(self, path, options):
        return super().read(path, type(options)(start=options.start, stop=options.stop + 1))

tffs.register("sound", minimal.RemoteMinimal)
tffs.register("frozen", minimal.ReadOnly)
tffs.register("wrong", OffByOne)
tffs.configure(block_size=4096, chunk_size=1 << 20)

@pytest.fixture
def root(request):
    minimal.FILES.clear()
    minimal.keep("used/left-over", b"")
    before = copy.deepcopy(process.configured)
    yield request.cls.place
    assert process.configured == before

class TestSound(DriverTests):
    place = "sound://same/every/time"

class TestWithoutPut(DriverTests):
    place = "frozen://top"

class TestReadOnly(DriverTests):
    place = "frozen://top"
    many_files, large_file_size = 103, 1 << 20

    def put(self, url, data):
        minimal.keep(url.removeprefix("frozen://"), data)

class TestUsedRoot(DriverTests):
    place = "sound://used"

class TestWrong(DriverTests):
    place = "wrong://top"
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = tmp_path_factory.mktemp("author")
    shutil.copy(minimal.__file__, project)
    (project / "test_mine.py").write_text(AUTHORS_TESTS)
    chosen = "TestReadOnly or exactly_the_range or (TestSound and (large_file_reads or any_sequence))"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-W", "error", "-rA", "-k", chosen],
        cwd=project,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr


def outcomes(report, test_class):
    return Counter(re.findall(rf"^([A-Z]+) test_mine.py::{test_class}::", report, re.MULTILINE))


def test_a_sound_driver_passes_and_no_setting_changes(report):
    assert outcomes(report, "TestSound") == {"PASSED": 3}, report


def test_a_read_only_driver_passes_and_skips_only_what_it_lacks(report):
    assert outcomes(report, "TestReadOnly").keys() == {"PASSED"}, report
    assert outcomes(report, "TestReadOnly")["PASSED"] > 200
    reasons = set(re.findall(r"^SKIPPED \S+ \S+ (.*)", report, re.MULTILINE))
    assert {each for each in reasons if not re.fullmatch(r"the (driver|test class) has no \w+", each)} == {
        "the driver is read-only"
    }


def test_the_run_ends_with_capabilities_and_skips(report):
    table = report.partition("= tffs conformance kit =")[2]
    assert re.search(r"TestSound: 3 passed\n  driver +RemoteMinimal, for sound://\n  has +remote, stat, read,", table)
    read_only = table.partition("TestReadOnly:")[2].partition("TestSound:")[0]
    assert re.search(r"has +stat, read, list\n", read_only)
    assert re.search(r"\d+ skipped +the driver is read-only", read_only)
    assert re.search(r"\d+ skipped +the test class has no put_link, store_fails, store_refuses", read_only)


def test_a_failure_shows_the_values_and_the_rule(report):
    assert r"of [0, 1): expected b'\x00', got b'\x00\x01'" in report
    assert "Driver method: OffByOne.read" in report
    assert "Broken rule: `read` gives bytes [start, stop)" in report


def test_a_read_only_driver_is_told_to_override_put(report):
    assert "frozen:// is read-only" in report
    assert "Give TestWithoutPut a method `put(self, url, data)`" in report


def test_a_root_that_is_not_empty_is_refused(report):
    assert "a fresh, empty directory, but 'sound://used' lists ['used/left-over']" in report


def test_without_the_extra_the_import_names_it():
    script = "import sys; sys.modules['hypothesis'] = None; import tffs.testing"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "needs hypothesis: pip install 'tffs-vfs[testing]'" in done.stderr


def test_every_test_of_the_kit_states_its_rule():
    tests = [getattr(DriverTests, name) for name in dir(DriverTests) if name.startswith("test_")]
    assert tests
    assert [test.__name__ for test in tests if not (test.__doc__ and hasattr(test, "__wrapped__"))] == []
