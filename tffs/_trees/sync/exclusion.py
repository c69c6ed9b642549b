"""Which paths of a tree a sync leaves alone."""

from __future__ import annotations

from collections.abc import Iterable

from tffs._trees.globbing import Pattern
from tffs.errors import InvalidArgumentError


class Exclusion:
    """Glob patterns, anchored as in .gitignore: one with no slash before its end matches at any depth."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [Pattern(_anchored(each)) for each in ([patterns] if isinstance(patterns, str) else patterns)]
        # Each pattern's states in a directory, or None if the directory is excluded.
        self._states: dict[str, list[frozenset[int]] | None] = {"": [each.enter(0) for each in self._patterns]}

    def covers(self, relative: str) -> bool:
        """Whether a file, or a directory spelled with its final slash, matches or lies in a directory that does."""
        if not self._patterns:
            return False
        cut = relative.rfind("/") + 1
        states = self._states_in(relative[:cut])
        return states is None or self._matches(states, relative[cut:])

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


def _anchored(pattern: str) -> str:
    if not isinstance(pattern, str) or not pattern.strip("/"):
        raise InvalidArgumentError(f"cannot exclude {pattern!r}; give a glob pattern such as '*.tmp' or 'logs/'")
    return pattern.removeprefix("./").lstrip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
