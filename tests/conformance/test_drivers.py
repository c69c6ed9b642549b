"""The kit on the built-in plugins, and on the least that a plugin can be."""

import os
from contextlib import contextmanager

import pytest

import tffs
from tests.conformance.complete import Complete, CompleteHooks
from tests.conformance.minimal import Minimal, RemoteMinimal
from tests.support.faults import Gate, Status
from tffs.testing import DriverTests


class Small(DriverTests):
    """The sizes that authors get run on the planted faults that need them, and on the example plugins."""

    many_files, large_file_size = 103, 4 << 20


class TestLocalPaths(Small):
    def put_link(self, url, target):
        os.symlink(target, url)

    @pytest.fixture
    def root(self, tmp_path):
        return str(tmp_path)


class TestFileUris(Small):
    @pytest.fixture
    def root(self, tmp_path):
        (folder := tmp_path / "100% [odd] #1").mkdir()
        return folder.as_uri()


class TestRam(Small):
    @pytest.fixture
    def root(self, monkeypatch):
        monkeypatch.setattr("tffs_ram._memories", {})
        tffs.configure("ram", versioning=True)
        return "ram://"


class TestGcs(Small):
    other_store_settings = {"endpoint": "http://127.0.0.1:1"}  # noqa: RUF012

    @pytest.fixture
    def root(self, server):
        self.server = server
        return server.url()

    def store_refuses(self, url):
        return self.striking(Status(403))

    def store_fails(self, url):
        return self.striking(Status(503))

    def store_stalls(self, url):
        return self.striking(Gate())

    @contextmanager
    def striking(self, fault):
        self.server.faults.add(fault, times=None)
        try:
            yield
        finally:
            self.server.faults.clear()


class TestGcsFeatures:
    """The rules that a plain bucket skips."""

    kit = DriverTests.kit
    put = DriverTests.put
    test_rename_tree_moves_all_and_no_more = DriverTests.test_rename_tree_moves_all_and_no_more
    test_rename_tree_refuses_a_target_that_exists = DriverTests.test_rename_tree_refuses_a_target_that_exists
    test_versions_are_listed_in_order = DriverTests.test_versions_are_listed_in_order
    test_listed_version_is_served = DriverTests.test_listed_version_is_served
    test_delete_version_takes_that_one = DriverTests.test_delete_version_takes_that_one
    test_soft_deleted_version_comes_back = DriverTests.test_soft_deleted_version_comes_back

    @pytest.fixture
    def root(self, server, request):
        server.rules.hierarchical = "rename_tree" in request.node.name
        server.rules.versioning = server.rules.soft_delete = not server.rules.hierarchical
        return server.url()


class TestComplete(CompleteHooks, Small):
    @pytest.fixture
    def root(self, serve):
        return serve(Complete)


class TestMinimal(Small):
    @pytest.fixture
    def root(self, serve):
        return serve(Minimal)


class TestMinimalAsRemote(Small):
    @pytest.fixture
    def root(self, serve):
        return serve(RemoteMinimal)
