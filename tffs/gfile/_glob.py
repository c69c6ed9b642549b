"""TensorFlow's glob dialect, which is C's `fnmatch`, rewritten into Python's."""

from __future__ import annotations

import fnmatch
import os
import re
import string
from collections.abc import Iterable
from glob import escape

from tffs import _api
from tffs.errors import NotFoundError
from tffs.gfile._functions import REFUSALS, exists
from tffs.gfile._names import Name, is_local, resolved, spelled

_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "digit": string.digits,
    "lower": string.ascii_lowercase,
    "punct": string.punctuation,
    "space": string.whitespace,
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_CLASS = rf"\[:({'|'.join(_CLASSES)}):\]"
_SPECIAL = re.compile(r"[*?\[\\]")
_TOKEN = re.compile(
    rf"(?P<wild>\*+|\?)|\[(?P<not>[!^]?+)(?P<set>(?>\]?(?:{_CLASS}|\\.|[^]\\])*))\]|\\?(?P<plain>.)", re.DOTALL
)
_MEMBER = re.compile(rf"{_CLASS}|\\?(.)(?:-\\?(.))?", re.DOTALL)


def glob(pattern: Name | Iterable[Name]) -> list[str]:
    """The paths that match a pattern, sorted; for several patterns, one such list after another.

    `*` and `?` match within one name, a leading dot included, and `**` is `*`. `[a-c]` and `[^a-c]` match one
    character. A backslash makes the next character an ordinary one.
    """
    patterns = [pattern] if isinstance(pattern, str | bytes) or not isinstance(pattern, Iterable) else pattern
    return [path for each in patterns for path in _matches(spelled(each))]


def _matches(pattern: str) -> list[str]:
    special = _SPECIAL.search(pattern)
    if special is None:
        return [pattern] if exists(pattern) else []
    cut = pattern.rfind("/", 0, special.start()) + 1
    top, parts = pattern[:cut], [_translated(part) for part in pattern[cut:].rstrip("/").split("/")]
    if not is_local(pattern):
        return _api.glob(top + "/".join(parts))
    # tffs.glob would stop at a directory that it may not read, and would not fold '..'.
    found = [top]
    for part in filter(None, parts):
        found = [os.path.join(directory, name) for directory in found for name in _local_names(directory, part)]
    return sorted(found)


def _local_names(directory: str, part: str) -> list[str]:
    if not _SPECIAL.search(part):
        return [part] if exists(os.path.join(directory, part)) else []
    url = resolved(directory or os.curdir)
    try:
        return [name for name in _api.listdir(url) if fnmatch.fnmatchcase(name, part)]
    except (NotFoundError, *REFUSALS):
        return []


def _translated(part: str) -> str:
    """One name's pattern in Python's dialect."""
    return _TOKEN.sub(_translated_token, part)


def _translated_token(token: re.Match[str]) -> str:
    if token["set"] is None:
        return token["wild"][0] if token["wild"] else escape(token["plain"])
    members: set[str] = set()
    for name, first, last in _MEMBER.findall(token["set"]):
        members.update(_CLASSES[name] if name else map(chr, range(ord(first), ord(last or first) + 1)))
    # Python has no escapes: ']' must come first, '-' last, and '!' not first. NUL, which is in no name, sees to that.
    ordered = ["]" if "]" in members else "\0", *sorted(members - set("]-/")), "-" if "-" in members else ""]
    return f"[{'!' if token['not'] else ''}{''.join(ordered)}]"
