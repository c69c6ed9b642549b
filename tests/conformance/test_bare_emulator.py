"""The kit on the GCS plugin with nothing between it and the emulator.

The emulator lacks a few of GCS's rules, which `TestGcs` checks behind the rule-keeping proxy. For each of those the kit
must notice the gap here, and the log must show that the driver asked for the check.
"""

import functools

import pytest

from tffs.testing import DriverTests


def _ignored(rule, asked, when=lambda **case: True):
    @functools.wraps(rule)
    def test(self, kit, **case):
        if not when(**case):
            rule(self, kit, **case)
            return
        with pytest.raises((AssertionError, pytest.fail.Exception), match="Broken rule"):
            rule(self, kit, **case)
        requests = [each for record in self.bare.log for each in (record, *record.parts)]
        assert any(map(asked, requests))

    return test


def _conditional(*kinds):
    return lambda request: request.kind in kinds and "ifGenerationMatch" in request.query


def _pinned_compose(request):
    return request.kind == "compose" and all("generation" in part for part in request.json["sourceObjects"])


def _streamed(streamed, **_):
    return streamed


def _composing(operation):
    return operation == "compose"


class TestGcsOnTheBareEmulator(DriverTests):
    many_files, large_file_size = 103, 4 << 20

    @pytest.fixture
    def root(self, bare):
        self.bare = bare
        return bare.url("under/a/prefix")

    # Only a multipart upload has its precondition checked.
    test_if_absent_is_enforced_at_the_commit = _ignored(
        DriverTests.test_if_absent_is_enforced_at_the_commit, _conditional("start"), _streamed
    )
    test_if_version_is_enforced_at_the_commit = _ignored(
        DriverTests.test_if_version_is_enforced_at_the_commit, _conditional("start"), _streamed
    )
    test_delete_enforces_if_version = _ignored(DriverTests.test_delete_enforces_if_version, _conditional("delete"))
    test_delete_many_spares_a_newer_version = _ignored(
        DriverTests.test_delete_many_spares_a_newer_version, _conditional("delete")
    )
    test_compose_enforces_if_version = _ignored(DriverTests.test_compose_enforces_if_version, _conditional("compose"))
    test_transfer_enforces_if_absent = _ignored(
        DriverTests.test_transfer_enforces_if_absent,
        _conditional("rewrite", "compose"),
        lambda operation: operation != "rename",
    )
    # A compose takes the current version of each part, and its target keeps the generation that it had.
    test_transfer_takes_only_the_given_version = _ignored(
        DriverTests.test_transfer_takes_only_the_given_version, _pinned_compose, _composing
    )
    test_transfer_gives_a_new_version = _ignored(
        DriverTests.test_transfer_gives_a_new_version, _pinned_compose, _composing
    )
    # A copy loses its custom time. A patch has no precondition checked, and keeps a removed entry as an empty one.
    test_supported_attributes_come_back = _ignored(
        DriverTests.test_supported_attributes_come_back,
        lambda request: request.kind == "rewrite" and "customTime" in request.json,
    )
    test_update_changes_only_what_it_names = _ignored(
        DriverTests.test_update_changes_only_what_it_names,
        lambda request: request.method == "PATCH" and request.json["metadata"]["gone"] is None,
    )
    test_update_spares_a_changed_file = _ignored(
        DriverTests.test_update_spares_a_changed_file,
        lambda request: request.method == "PATCH" and "ifMetagenerationMatch" in request.query,
    )
