"""What can be said of a path without asking its store.

pathlib folds `//` and `.`, which are part of an object's name, so it parses only the local paths here.
"""

from __future__ import annotations

import functools
import os
import pathlib
import posixpath
import sys
from types import ModuleType
from typing import Any, Self

from tffs._base import uri
from tffs._base.uri import PathArg, split
from tffs._path import patterns
from tffs.errors import InvalidArgumentError

_Split = tuple[str, tuple[str, ...]]  # the anchor, such as "gs://", "/" or "", and the names under it
_EMPTY: _Split = "", ()


@functools.total_ordering
class Lexical:
    """An anchor and the names under it. The base of `Path`, and never used alone."""

    __slots__ = ("_anchor", "_names")

    _anchor: str
    _names: tuple[str, ...]

    def __init__(self, *segments: PathArg) -> None:
        self._anchor, self._names = functools.reduce(_join, segments, _EMPTY)

    @classmethod
    def _of(cls, anchor: str, names: tuple[str, ...]) -> Self:
        path = object.__new__(cls)
        path._anchor, path._names = anchor, names
        return path

    @classmethod
    def from_uri(cls, uri: str) -> Self:
        """The inverse of `as_uri`, for any scheme."""
        if not split(uri)[0]:
            raise InvalidArgumentError("it has no scheme; write it as in 'gs://bucket/name' or 'file:///name'", uri)
        return cls(uri)

    def with_segments(self, *segments: PathArg) -> Self:
        """Makes each path that is derived from this one, so a subclass can hand its state on."""
        return type(self)(*segments)

    def _derived(self, anchor: str, names: tuple[str, ...]) -> Self:
        return self.with_segments(Lexical._of(anchor, names))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._anchor, self._names)

    def __str__(self) -> str:
        return _spell(self._anchor, self._names)

    def __repr__(self) -> str:
        return f"tffs.Path({str(self)!r})"

    @property
    def __tffs_url__(self) -> str:
        return str(self)

    def __fspath__(self) -> str:
        if not self._local:
            # Neither an OSError nor a ValueError, which `os.path.exists` and its like would turn into False.
            raise TypeError(
                f"{str(self)!r} is not on local disk, and this call takes only local paths. "
                "Use the path's own methods, pass path.open(...), or pass str(path) to a library that knows URLs"
            )
        return str(self)

    def __bytes__(self) -> bytes:
        return os.fsencode(self)

    def __hash__(self) -> int:
        return hash(self.parts)

    def __eq__(self, other: object) -> bool:
        return self.parts == other.parts if isinstance(other, Lexical) else NotImplemented

    def __lt__(self, other: Lexical) -> bool:
        return self.parts < other.parts if isinstance(other, Lexical) else NotImplemented

    def __truediv__(self, other: PathArg) -> Self:
        return self.joinpath(other) if isinstance(other, str | os.PathLike) else NotImplemented

    def __rtruediv__(self, other: PathArg) -> Self:
        return self.with_segments(other, self) if isinstance(other, str | os.PathLike) else NotImplemented

    @property
    def _local(self) -> bool:
        return not is_url(self._anchor)

    @property
    def parser(self) -> ModuleType:
        return os.path if self._local else posixpath

    @property
    def drive(self) -> str:
        """`scheme:`, or a local path's drive. With the root it makes the anchor."""
        return pathlib.PurePath(self._anchor).drive if self._local else self._anchor.removesuffix("//")

    @property
    def root(self) -> str:
        return self._anchor.removeprefix(self.drive)

    @property
    def anchor(self) -> str:
        """`scheme://`, or a local path's drive and root."""
        return self._anchor

    @property
    def parts(self) -> tuple[str, ...]:
        return (self._anchor, *self._names) if self._anchor else self._names

    @property
    def parent(self) -> Self:
        return self._derived(self._anchor, self._names[:-1])

    @property
    def parents(self) -> tuple[Self, ...]:
        return tuple(self._derived(self._anchor, self._names[:end]) for end in reversed(range(len(self._names))))

    @property
    def name(self) -> str:
        return self._names[-1] if self._names else ""

    @property
    def suffix(self) -> str:
        return pathlib.PurePosixPath(self.name).suffix

    @property
    def suffixes(self) -> list[str]:
        return pathlib.PurePosixPath(self.name).suffixes

    @property
    def stem(self) -> str:
        return self.name.removesuffix(self.suffix)

    def joinpath(self, *segments: PathArg) -> Self:
        """A segment with a scheme starts anew, as an absolute one does after a local path."""
        return self.with_segments(self, *segments)

    def with_name(self, name: str) -> Self:
        if not self.name:
            raise InvalidArgumentError("it has no name to replace; add one with /", str(self))
        if not name or "/" in name or (self._local and (name == "." or os.sep in name)):
            raise InvalidArgumentError(f"{name!r} is not a name; give one part of a path", str(self))
        return self._derived(self._anchor, (*self._names[:-1], name))

    def with_stem(self, stem: str) -> Self:
        return self.with_name(stem and stem + self.suffix)

    def with_suffix(self, suffix: str) -> Self:
        if suffix and (not suffix.startswith(".") or (suffix == "." and sys.version_info < (3, 14))):  # as in pathlib
            raise InvalidArgumentError(f"{suffix!r} is not a suffix; write it as in '.txt', or '' for none", str(self))
        return self.with_name(self.stem + suffix)

    def is_relative_to(self, other: PathArg) -> bool:
        base = Lexical(other)
        return self._anchor == base._anchor and self._names[: len(base._names)] == base._names

    def relative_to(self, other: PathArg, *, walk_up: bool = False) -> Self:
        """The result keeps its names as they are, so `other / result` is this path again."""
        base = Lexical(other)
        for steps, above in enumerate((base, *base.parents) if walk_up and base._local else (base,)):
            if self.is_relative_to(above):
                return self._derived("", ("..",) * steps + self._names[len(above._names) :])
            if above.name == "..":
                break
        raise InvalidArgumentError(f"it is not under {str(base)!r}; ask is_relative_to first", str(self))

    def match(self, pattern: PathArg, *, case_sensitive: bool | None = None) -> bool:
        """Whether the last names match a relative pattern, or all of them an absolute one."""
        wanted = Lexical(pattern)
        if not wanted.parts:
            raise InvalidArgumentError("the pattern is empty; '*' matches any name", str(self))
        names = self._names if wanted._anchor else self._names[-len(wanted._names) :]
        fits = wanted._anchor in ("", self._anchor) and len(names) == len(wanted._names)
        return fits and all(patterns.fits(*pair, case_sensitive) for pair in zip(names, wanted._names, strict=True))

    def full_match(self, pattern: PathArg, *, case_sensitive: bool | None = None) -> bool:
        """Whether the whole path matches. `**` stands for any number of names, and at the start for the anchor too."""
        wanted = Lexical(pattern)
        if wanted._anchor not in ("", self._anchor):
            return False
        names = self._names if wanted._anchor == self._anchor else (None, *self._names)
        return patterns.fits_all(names, wanted._names, case_sensitive)

    def is_absolute(self) -> bool:
        return not self._local or pathlib.PurePath(self).is_absolute()

    def as_posix(self) -> str:
        return str(self).replace(os.sep, "/") if self._local else str(self)

    def as_uri(self) -> str:
        return pathlib.Path(self).as_uri() if self._local else str(self)


def is_url(text: str) -> bool:
    scheme, slashes, _ = text.partition("://")
    return bool(slashes and uri.SCHEME.fullmatch(scheme))


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.removesuffix("/").split("/")) if text else ()


def _spell(anchor: str, names: tuple[str, ...]) -> str:
    separator = "/" if is_url(anchor) else os.sep
    text = separator.join(names)
    if names and not names[-1]:  # the nameless directory of `a//b`, which only `a//` spells
        text += separator
    if anchor or not names:
        return anchor + text or "."
    # A relative path must pass neither for an absolute one nor for a URL.
    return f".{separator}{text}" if not names[0] or (names[0].endswith(":") and len(names) > 1) else text


def _join(base: _Split, segment: PathArg) -> _Split:
    anchor, names = base
    remote = is_url(anchor)
    if isinstance(segment, Lexical):
        head, tail = segment._anchor, segment._names
    else:
        text = uri.text(segment)
        # Only a whole path can be a malformed URL. Further on, `run:/1` is two names.
        scheme, rest = split(text) if base == _EMPTY or is_url(text) else ("", text)
        if scheme not in ("", uri.LOCAL):
            return f"{scheme}://", _names(rest)
        if remote and isinstance(segment, str) and not rest.startswith("/"):
            return anchor, names + _names(rest)
        local = pathlib.PurePath(rest)
        head, tail = local.anchor, local.parts[bool(local.anchor) :]
    if is_url(head) or base == _EMPTY:
        return head, tail
    if remote and head:
        raise InvalidArgumentError(
            f"{_spell(head, tail)!r} is absolute, so joining it would leave this store. Drop its first slash",
            _spell(anchor, names),
        )
    if head:
        return pathlib.PurePath(anchor, head).anchor, tail
    return anchor, names + (tail if remote else tuple(name for name in tail if name not in ("", ".")))
