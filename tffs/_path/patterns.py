"""pathlib's patterns, matched against names."""

from __future__ import annotations

import fnmatch
import re
import string
from collections.abc import Sequence

_LETTER_OR_SET = re.compile(r"\[(!?+)(\]?+[^]/]*)\]|[^\W\d_]")


def fits(name: str, pattern: str, case_sensitive: bool | None) -> bool:
    return fnmatch.fnmatchcase(name, pattern if case_sensitive in (None, True) else in_any_case(pattern))


def fits_all(names: Sequence[str | None], parts: Sequence[str], case_sensitive: bool | None) -> bool:
    """`**` stands for any number of names, but for one at least at the end. None is a name that only it matches."""
    reached = {0}  # how many names the parts so far can cover
    for index, part in enumerate(parts):
        if part == "**":
            is_last = 0 < index == len(parts) - 1
            reached = set(range(min(reached, default=len(names) + 1) + is_last, len(names) + 1))
        else:
            following = {count: names[count] for count in reached if count < len(names)}
            reached = {n + 1 for n, name in following.items() if name is not None and fits(name, part, case_sensitive)}
    return len(names) in reached


def in_any_case(pattern: str) -> str:
    """The pattern with the other case of each letter added, which lets a glob ignore case in any store."""
    return _LETTER_OR_SET.sub(_with_other_case, pattern)


def _with_other_case(token: re.Match[str]) -> str:
    negation, members = token[1] or "", token[2] or token[0]
    held = {each for each in string.ascii_letters + members if fnmatch.fnmatchcase(each, token[0]) != bool(negation)}
    others = sorted(other for other in map(str.swapcase, held) if len(other) == 1 and other not in held)
    end = len(members.removesuffix("-"))  # a final dash has to stay last
    return f"[{negation}{members[:end]}{''.join(others)}{members[end:]}]" if others else token[0]
