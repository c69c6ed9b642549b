"""The class that an author subclasses."""

from __future__ import annotations

from contextlib import suppress

import pytest

from tffs import _kit_table
from tffs._base.uri import PathArg
from tffs.errors import OpError
from tffs.testing._concurrency import ConcurrencyRules
from tffs.testing._failures import FailureRules
from tffs.testing._fast_paths import FastPathRules
from tffs.testing._files import FileRules
from tffs.testing._identity import IdentityRules
from tffs.testing._kit import Kit
from tffs.testing._listings import ListingRules
from tffs.testing._machine import MachineRules
from tffs.testing._matrix import MatrixRules
from tffs.testing._names import NameRules
from tffs.testing._optional import OptionalRules
from tffs.testing._reading import ReadingRules
from tffs.testing._scale import ScaleRules
from tffs.testing._trees import TreeRules
from tffs.testing._versions import VersionRules
from tffs.testing._writing import WritingRules


# pytest runs the last base first, so the driver's own methods come before what is built on them.
class DriverTests(
    MachineRules,
    ScaleRules,
    FailureRules,
    ConcurrencyRules,
    IdentityRules,
    VersionRules,
    OptionalRules,
    ListingRules,
    FastPathRules,
    TreeRules,
    FileRules,
    NameRules,
    MatrixRules,
    WritingRules,
    ReadingRules,
):
    """Subclass it as `TestSomething`, with a fixture `root` that gives the URI of a fresh, empty directory.

    In an object store the directory need not exist yet. The driver gets the settings that `tffs.configure` has when
    `root` returns. Each test is one rule, and a failure ends with the driver's method and that rule in words.
    The optional hooks, such as `store_refuses`, let the kit check more.
    """

    @pytest.fixture
    def kit(self, root: PathArg, request: pytest.FixtureRequest) -> Kit:
        """What the rules work with."""
        overridden = type(self).put is not DriverTests.put
        kit = Kit(root, self.put if overridden else None)
        _kit_table.record(request, f"{type(kit.driver).__name__}, for {kit.store.scheme}://", kit.capabilities())
        if not (kit.writable or overridden):
            pytest.fail(
                f"{kit.store.scheme}:// is read-only, so the kit cannot make its own files. Give "
                f"{type(self).__name__} a method `put(self, url, data)` that places a file in the store by other means",
                pytrace=False,
            )
        with suppress(OpError):  # a listing that fails has a rule of its own
            if held := [entry.path for entry in kit.list("") if entry.path != kit.path("")]:
                pytest.fail(
                    f"the `root` fixture must give each test a fresh, empty directory, but {root!r} lists {held[:3]}",
                    pytrace=False,
                )
        return kit
