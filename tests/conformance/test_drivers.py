"""The kit on the built-in plugins, and on the least that a plugin can be."""

import pytest

from tests.conformance.minimal import Minimal, RemoteMinimal
from tffs.testing import DriverTests


class TestLocalPaths(DriverTests):
    @pytest.fixture
    def root(self, tmp_path):
        return str(tmp_path)


class TestFileUris(DriverTests):
    @pytest.fixture
    def root(self, tmp_path):
        (folder := tmp_path / "100% [odd] #1").mkdir()
        return folder.as_uri()


class TestRam(DriverTests):
    @pytest.fixture
    def root(self, monkeypatch):
        monkeypatch.setattr("tffs_ram._memories", {})
        return "ram://"


class TestGcs(DriverTests):
    @pytest.fixture
    def root(self, server):
        return server.url()


class TestMinimal(DriverTests):
    @pytest.fixture
    def root(self, serve):
        return serve(Minimal)


class TestMinimalAsRemote(DriverTests):
    @pytest.fixture
    def root(self, serve):
        return serve(RemoteMinimal)
