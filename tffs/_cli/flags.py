"""The flags that several commands share. Those for attributes and keys have `gcloud storage`'s names."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from tffs import _mounts
from tffs._base import settings
from tffs._cli.operands import locate
from tffs._trees import braces
from tffs._trees.sync import Filter
from tffs.errors import UnimplementedError

_Command = Callable[..., None]

Paths = Annotated[list[str], Argument(metavar="PATH", help="Paths or wildcards.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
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

# The command's parameter for each flag, which is the keyword of the API.
_ATTRIBUTES = {
    "content_type": Option("--content-type", metavar="TYPE", help="Set the content type."),
    "content_encoding": Option("--content-encoding", metavar="NAME", help="Say how the bytes are encoded already."),
    "content_disposition": Option("--content-disposition", metavar="TEXT", help="Set the content disposition."),
    "content_language": Option("--content-language", metavar="CODE", help="Set the content language, such as en."),
    "cache_control": Option("--cache-control", metavar="TEXT", help="Set the cache control."),
    "custom_time": Option("--custom-time", metavar="TIME", help="Set the custom time, as in 2030-01-31T12:00:00Z."),
    "metadata": Option("--custom-metadata", "--update-custom-metadata", metavar="KEY=VALUE,...", help="Add metadata."),
    "storage_class": Option("-s", "--storage-class", metavar="CLASS", help="Set the storage class."),
    "acl": Option("-a", "--predefined-acl", metavar="NAME", help="Apply a predefined ACL."),
    "kms_key": Option("--encryption-key", metavar="KEY", help="A KMS key's name, or a supplied key in base64."),
}
_DECRYPTION = {"keys": Option("--decryption-keys", metavar="KEY,...", help="Supplied keys to read with, in base64.")}


def chosen(exclude: list[str] | None, include: list[str] | None) -> Filter:
    return Filter(_with_braces_expanded(exclude or []), _with_braces_expanded(include or []))


def _with_braces_expanded(patterns: list[str]) -> list[str]:
    """Each pattern is also kept as it is, since a name may hold braces."""
    expanded = (each for pattern in patterns for each in braces.expand(pattern) if each.strip("/"))
    return list(dict.fromkeys([*patterns, *expanded]))


def for_transfers(limit: str | None, composite: bool = False) -> AbstractContextManager[None]:
    """Apply these flags as settings while a block runs. Paths must be located inside it."""
    given: dict[str, object] = {"guess_content_type": True}
    if limit is not None:
        if not settings.is_valid("bandwidth_limit", limit):
            raise BadParameter(f"--bandwidth-limit is {limit!r}; give bytes a second above 0, as in 500KiB or 10MB")
        given["bandwidth_limit"] = limit
    if composite:
        given["composite_uploads"] = True
    return _mounts.configured(None, given)


def with_keys(command: _Command) -> _Command:
    """Give a command `--decryption-keys`."""

    def run(*, keys: str | None = None, **arguments: Any) -> None:
        with _mounts.configured("gs", {} if keys is None else {"decryption_keys": keys.split(",")}):
            command(**arguments)

    return _with_flags(run, command, _DECRYPTION)


def with_attributes(command: _Command) -> _Command:
    """Give a command the flags for attributes and keys. It gets them as `given`, with the keywords of the API."""

    def run(**arguments: Any) -> None:
        given = {name: value for name in _ATTRIBUTES if (value := arguments.pop(name, None)) is not None}
        if "metadata" in given:
            given["metadata"] = _pairs(given["metadata"])
        supplied = None if given.get("kms_key", "projects/").startswith("projects/") else given.pop("kms_key")
        # A move within a bucket writes no bytes, and so would leave the file without the key.
        takes_key = command.__name__ in ("cp", "sync")
        if supplied is not None and not (takes_key and locate(arguments["destination"]).mount.scheme == "gs"):
            raise UnimplementedError(
                "a supplied --encryption-key is for what cp and sync write to gs://; --decryption-keys is for reading"
            )
        with _mounts.configured("gs", {} if supplied is None else {"encryption_key": supplied}):
            command(given=given, **arguments)

    return with_keys(_with_flags(run, command, _ATTRIBUTES))


def _with_flags(run: _Command, command: _Command, flags: dict[str, Any]) -> _Command:
    """typer takes a command's flags from its signature."""
    own = [each for each in inspect.signature(command, eval_str=True).parameters.values() if each.name != "given"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, flag])
        for name, flag in flags.items()
    ]
    functools.update_wrapper(run, command, updated=())
    run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in own + added}
    return run


def _pairs(text: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in text.split(",")]
    if not all(key and equals for key, equals, _ in pairs):
        raise BadParameter("--custom-metadata takes KEY=VALUE, with commas between several")
    return {key: value for key, _, value in pairs}
