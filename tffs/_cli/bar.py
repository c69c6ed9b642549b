"""The progress bar: on standard error, if that is a terminal, and gone when the work is."""

from __future__ import annotations

import sys
from logging import DEBUG
from typing import TYPE_CHECKING

from tffs._base.log import log

if TYPE_CHECKING:
    from rich.progress import Progress

    from tffs._trees.sync import SyncProgress


class Bar:
    """Until the total is known it pulses."""

    def __init__(self, *, wanted: bool = True) -> None:
        shown = wanted and sys.stderr.isatty() and not log.isEnabledFor(DEBUG)  # the log's lines would tear it
        self._display = _display() if shown else None

    def __enter__(self) -> Bar:
        if self._display is not None:
            self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._display is not None:
            self._display.stop()

    def show(self, done: int, total: int | None = None, label: str = "") -> None:
        if self._display is not None:
            self._display.update(self._display.task_ids[0], completed=done, total=total, description=label)

    def show_tree(self, progress: SyncProgress) -> None:
        self.show(progress.bytes_done, progress.bytes_total, f"{progress.files_done}/{progress.files_total} files")


def _display() -> Progress:
    from rich import console, progress

    display = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(bar_width=24),  # short of a full line, which the echo of Ctrl-C would wrap
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    display.add_task("", total=None)
    return display
