"""The options that the commands which move bytes have in common."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Annotated

from typer import BadParameter, Option

from tffs import _mounts
from tffs._base import settings

Exclude = Annotated[
    list[str] | None, Option("-x", "--exclude", metavar="PATTERN", help="Leave these paths alone. Repeatable.")
]
Include = Annotated[list[str] | None, Option("--include", metavar="PATTERN", help="Take only these paths. Repeatable.")]
Limit = Annotated[
    str | None, Option("--bandwidth-limit", "--bwlimit", metavar="RATE", help="Bytes a second, as in 500KiB or 10MB.")
]
Composite = Annotated[
    bool, Option("--composite-uploads", help="Upload a large file in parallel parts; it gets no MD5.")
]


def applied(limit: str | None, composite: bool = False) -> AbstractContextManager[None]:
    """Hold the options as settings while a block runs. Paths must be located inside it."""
    given: dict[str, object] = {"guess_content_type": True}
    if limit is not None:
        if not settings.is_valid("bandwidth_limit", limit):
            raise BadParameter(f"--bandwidth-limit is {limit!r}; give bytes a second above 0, as in 500KiB or 10MB")
        given["bandwidth_limit"] = limit
    if composite:
        given["composite_uploads"] = True
    return _mounts.configured(given)
