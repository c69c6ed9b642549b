"""pytest fixtures for applications that use tffs. Every pytest run loads this module, so it imports little."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import pytest

import tffs

if TYPE_CHECKING:
    from tffs._emulator import Emulator

_REAL_ACCESS = ("endpoint", "credentials", "user_project")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """The conformance kit's table. Under pytest-xdist, the process that prints it has not imported the kit."""
    from tffs import _kit_table

    _kit_table.pytest_terminal_summary(terminalreporter)


@pytest.fixture
def tffs_ram() -> Iterator[str]:
    """The URI of a new, empty directory under ram://, without a final slash. It is removed after the test."""
    root = f"ram://{_unique_name()}"
    tffs.mkdir(root)
    yield root
    with suppress(FileNotFoundError):
        tffs.rmtree(root)


@pytest.fixture
def tffs_bucket(_tffs_emulator: Emulator) -> Iterator[str]:
    """The URI of a new, empty gs:// bucket on an emulator, without a final slash. All of gs:// goes there meanwhile."""
    name = _unique_name()
    _tffs_emulator.create_bucket(name)
    with _pointed_at(_tffs_emulator.endpoint):
        yield f"gs://{name}"
        # The emulator keeps everything in memory. The test may have removed the bucket, or changed the settings.
        with suppress(FileNotFoundError):
            tffs.filesystem("gs", endpoint=_tffs_emulator.endpoint, anonymous=True, credentials=None).rmtree(
                f"gs://{name}"
            )


@pytest.fixture(scope="session")
def _tffs_emulator() -> Iterator[Emulator]:
    from tffs import _emulator

    with _emulator.running() as emulator:
        yield emulator


def _unique_name() -> str:
    return f"test-{os.urandom(8).hex()}"


@contextmanager
def _pointed_at(endpoint: str) -> Iterator[None]:
    from tffs._base import process

    def start_anew(settings: dict[str | None, dict[str, object]]) -> None:
        # Drivers read the variable when they are built. This rebuilds them all, for filesystems already held too.
        process.reset()
        process.configured.update(settings)

    before = dict(process.configured)
    kept = {name: value for name, value in before.get("gs", {}).items() if name not in _REAL_ACCESS}
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("STORAGE_EMULATOR_HOST", endpoint)
            start_anew({**before, "gs": kept})
            yield
    finally:
        start_anew(before)
