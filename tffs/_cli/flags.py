"""The flags for attributes and keys, which several commands share. Their names are `gcloud storage`'s."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import BadParameter, Option

from tffs import _api
from tffs._base import process
from tffs._cli.operands import locate
from tffs.errors import UnimplementedError

_Command = Callable[..., None]

# The command's parameter for each flag, which is the keyword of the API.
_ATTRIBUTES = {
    "content_type": Option("--content-type", metavar="TYPE", help="Set the content type."),
    "content_encoding": Option("--content-encoding", metavar="NAME", help="Say how the bytes are encoded already."),
    "content_disposition": Option("--content-disposition", metavar="TEXT", help="Set the content disposition."),
    "cache_control": Option("--cache-control", metavar="TEXT", help="Set the cache control."),
    "custom_time": Option("--custom-time", metavar="TIME", help="Set the custom time, as in 2030-01-31T12:00:00Z."),
    "metadata": Option("--custom-metadata", "--update-custom-metadata", metavar="KEY=VALUE,...", help="Add metadata."),
    "storage_class": Option("-s", "--storage-class", metavar="CLASS", help="Set the storage class."),
    "acl": Option("-a", "--predefined-acl", metavar="NAME", help="Apply a predefined ACL."),
    "kms_key": Option("--encryption-key", metavar="KEY", help="A KMS key's name, or a supplied key in base64."),
}
_DECRYPTION = {"keys": Option("--decryption-keys", metavar="KEY,...", help="Supplied keys to read with, in base64.")}


def with_keys(command: _Command) -> _Command:
    """Give a command `--decryption-keys`."""

    def run(*, keys: str | None = None, **arguments: Any) -> None:
        with _configured(decryption_keys=None if keys is None else keys.split(",")):
            command(**arguments)

    return _with_flags(run, command, _DECRYPTION)


def with_attributes(command: _Command) -> _Command:
    """Give a command the flags for attributes and keys. It gets them as `given`, with the keywords of the API."""

    def run(**arguments: Any) -> None:
        given = {name: value for name in _ATTRIBUTES if (value := arguments.pop(name, None)) is not None}
        if "metadata" in given:
            given["metadata"] = _pairs(given["metadata"])
        supplied = None if given.get("kms_key", "projects/").startswith("projects/") else given.pop("kms_key")
        if supplied is not None and locate(arguments.get("destination", ".")).mount.scheme != "gs":
            raise UnimplementedError(
                "a supplied --encryption-key is for what cp and sync write to gs://; --decryption-keys is for reading"
            )
        with _configured(encryption_key=supplied):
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


@contextmanager
def _configured(**settings: object) -> Iterator[None]:
    """For one command, since a program may run several."""
    if not (given := {name: value for name, value in settings.items() if value is not None}):
        yield
        return
    before = process.configured.get("gs", {})
    _api.configure("gs", **given)
    try:
        yield
    finally:
        process.configured["gs"] = before
        _api.configure("gs")


def _pairs(text: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in text.split(",")]
    if not all(key and equals for key, equals, _ in pairs):
        raise BadParameter("--custom-metadata takes KEY=VALUE, with commas between several")
    return {key: value for key, _, value in pairs}
