"""Pickles of version 1.0 name `tffs._sync.SyncResult` and `tffs._sync.tally.SyncProgress`."""

import sys

from tffs._trees import tally
from tffs._trees.sync import SyncResult

__all__ = ["SyncResult"]

sys.modules[f"{__name__}.tally"] = tally
