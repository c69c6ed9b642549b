"""Which paths of a tree a copy or a sync takes, and which it leaves alone."""

from __future__ import annotations

from collections.abc import Iterable

from tffs._trees.globbing import Pattern
from tffs.errors import InvalidArgumentError


class Filter:
    """A path is taken if no `exclude` covers it, and some `include` does or there is none.

    Paths are relative to the top of the tree, and a directory's is spelled with its final slash.
    """

    def __init__(self, exclude: Iterable[str] = (), include: Iterable[str] = ()) -> None:
        included, excluded = _listed(include), _listed(exclude)
        if included:  # other tools spell "only these" as excluding all and including some
            excluded = [each for each in excluded if each not in ("*", "**")]
        self._excluded = _Patterns(excluded, "exclude")
        self._included = _Patterns(included, "include") if included else None

    def excludes(self, relative: str) -> bool:
        return self._excluded.cover(relative)

    def takes(self, relative: str) -> bool:
        return not self.excludes(relative) and (self._included is None or self._included.cover(relative))

    def enters(self, directory: str) -> bool:
        """Whether anything in this directory may be taken."""
        return not self.excludes(directory) and (self._included is None or self._included.reach_into(directory))


class _Patterns:
    """Glob patterns, anchored as in .gitignore: one with no slash before its end matches at any depth."""

    def __init__(self, patterns: list[str], verb: str) -> None:
        self._patterns = [Pattern(_anchored(each, verb)) for each in patterns]
        # Each pattern's states in a directory, or None if the whole directory is covered.
        self._states: dict[str, list[frozenset[int]] | None] = {"": [each.enter(0) for each in self._patterns]}

    def cover(self, relative: str) -> bool:
        """Whether a path matches, or lies in a directory that does."""
        if not self._patterns:
            return False
        cut = relative.rfind("/") + 1
        states = self._states_in(relative[:cut])
        return states is None or self._matches(states, relative[cut:])

    def reach_into(self, directory: str) -> bool:
        states = self._states_in(directory)
        return states is None or any(states)

    def _matches(self, states: list[frozenset[int]], name: str) -> bool:
        return any(pattern.matches(state, name) for pattern, state in zip(self._patterns, states, strict=True))

    def _states_in(self, directory: str) -> list[frozenset[int]] | None:
        if directory not in self._states:
            prefix = ""
            for name in directory.split("/")[:-1]:
                above, prefix = self._states[prefix], f"{prefix}{name}/"
                if prefix not in self._states:
                    self._states[prefix] = None if above is None else self._descend(above, name)
        return self._states[directory]

    def _descend(self, above: list[frozenset[int]], name: str) -> list[frozenset[int]] | None:
        states = [pattern.descend(state, name) for pattern, state in zip(self._patterns, above, strict=True)]
        ended = any(pattern.end in state for pattern, state in zip(self._patterns, states, strict=True))
        return None if ended or self._matches(above, name) else states


def _listed(patterns: Iterable[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _anchored(pattern: str, verb: str) -> str:
    if not isinstance(pattern, str) or not pattern.strip("/"):
        raise InvalidArgumentError(f"cannot {verb} {pattern!r}; give a glob pattern such as '*.tmp' or 'logs/'")
    return pattern.removeprefix("./").lstrip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
