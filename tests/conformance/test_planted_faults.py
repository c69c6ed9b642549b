"""The rule that names a planted fault passes without it, and fails with it."""

import inspect
import os

import pytest
from hypothesis import Phase

import tffs
from tests.conformance.complete import Complete, CompleteHooks
from tests.conformance.planted import PLANTED, basics, optional, sizes, trouble, versions  # noqa: F401 - they fill PLANTED
from tffs.testing import DriverTests
from tffs.testing._kit import METHODS, Kit
from tffs.testing._scale import _COUNTS

SMALL = {"many_files": 120, "large_file_size": 4 << 20}
_found_sound = set()


class WithLinks(DriverTests):
    def put_link(self, url, target):
        os.symlink(target, url.removeprefix("kit://"))


class WithHooks(CompleteHooks, DriverTests):
    pass


@pytest.fixture
def check(serve, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("tffs.testing._machine._PHASES", [Phase.generate])  # to shrink the sequence takes seconds
    monkeypatch.setattr("tffs.testing._scale._COUNTS", dict.fromkeys(_COUNTS, 0))  # as on the slowest store
    monkeypatch.setattr("tffs.testing._concurrency._MEETING", 30)  # the threads must meet on a busy machine too

    def run(driver, rule, case):
        serve(driver)
        suite = WithHooks() if issubclass(driver, Complete) else WithLinks()
        if issubclass(driver, Complete):
            tffs.configure("kit", secret_key="not for people to read")
        given = {**SMALL, **case, "tmp_path_factory": tmp_path_factory}
        vars(suite).update({name: given[name] for name in SMALL if given[name] is not None})
        test, kit = getattr(suite, rule), Kit(f"kit://{tmp_path_factory.mktemp('root')}")
        try:
            test(kit, **{name: given[name] for name in inspect.signature(test).parameters if name != "kit"})
        except pytest.skip.Exception as skip:
            raise LookupError(f"the rule was skipped: {skip}") from None

    return run


@pytest.mark.parametrize(("driver", "rule", "case"), PLANTED, ids=[driver.__name__ for driver, *_ in PLANTED])
def test_the_fault_is_caught_by_its_rule(driver, rule, case, check, monkeypatch):
    if (sound := (driver.__base__, rule, repr(case))) not in _found_sound:
        check(driver.__base__, rule, case)
        _found_sound.add(sound)
    if "patience" in case:
        monkeypatch.setattr("tffs.testing._failures._PATIENCE", case["patience"])
        monkeypatch.setattr("tffs.testing._optional._PATIENCE", case["patience"])

    with pytest.raises((Exception, pytest.fail.Exception)) as caught:
        check(driver, rule, case)

    *_, method, words = caught.value.__notes__
    assert words == f"Broken rule: {' '.join(getattr(DriverTests, rule).__doc__.split())}"
    assert method.startswith("Driver method: ") and "." in method
    said = "\n".join([str(caught.value), *caught.value.__notes__]).lower()
    assert "expected " in said and "got " in said
    # Any other kind would be a slip in the planted driver or in the kit, and not the fault.
    assert isinstance(caught.value, AssertionError | OSError | RuntimeError | pytest.fail.Exception)


def test_every_method_of_a_driver_has_a_planted_fault():
    broken = {name for driver, *_ in PLANTED for name in vars(driver)}
    assert set(METHODS) - broken == {"make_bucket"}  # the kit changes nothing outside its root


def test_a_rule_about_several_methods_names_the_one_that_failed(check):
    with pytest.raises(AssertionError, match="`list_tree`: expected 121 entries, got 100") as caught:
        check(sizes.TreeStopsAfterAPage, f"test_{sizes.LISTED}", {})
    assert "Driver method: TreeStopsAfterAPage.list_tree" in caught.value.__notes__
