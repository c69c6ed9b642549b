"""The conformance kit, on the bridge.

Where docs/other-stores.md says that a store differs, its cell of the matrix has to fail, and in that very way. The
state machine would meet those cells at random, so it is left out for such a store.
"""

import pytest

from tffs import errors
from tffs.testing import DriverTests

WRITES = ("write", "write_atomically", "copy_to", "rename_to")


def expect(request, cells, failure, reason):
    params = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if (params.get("row"), params.get("situation")) in cells:
        request.applymarker(pytest.mark.xfail(strict=True, raises=failure, reason=reason))


class TestMemory(DriverTests):
    many_files, large_file_size = 103, 4 << 20
    test_any_sequence_of_calls_agrees_with_the_model = None

    @pytest.fixture
    def root(self, memory, request):
        reason = "fsspec's memory cannot give a file and a directory one name"
        under_a_file = {(row, "parent_is_file") for row in (*WRITES, "mkdir", "makedirs")}
        on_a_directory = {(row, situation) for row in WRITES for situation in ("directory", "empty_directory")}
        expect(request, under_a_file, errors.NotDirectoryError, reason)
        expect(request, on_a_directory, errors.IsDirectoryError, reason)
        if request.node.name == "test_name_can_be_file_and_directory":
            request.applymarker(pytest.mark.xfail(strict=True, raises=errors.NotDirectoryError, reason=reason))
        return memory


class TestLocal(DriverTests):
    many_files, large_file_size = 103, 4 << 20
    test_any_sequence_of_calls_agrees_with_the_model = None

    @pytest.fixture
    def root(self, local, request):
        cells = {(row, "parent_missing") for row in (*WRITES, "mkdir")}
        expect(request, cells, pytest.fail.Exception, "the bridge makes missing parents")
        return local
