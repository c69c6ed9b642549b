"""Bringing back a file, or the files of a tree, from old or soft-deleted versions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tffs._files import attributes, versions
from tffs._files.copy import copy_version, unwatched
from tffs._files.parts import is_part
from tffs._mounts import Location
from tffs._trees.failures import Failures
from tffs.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, OpError
from tffs.plugin import CreateOptions, Stat

_FILES_AHEAD = 32


class _Step(NamedTuple):
    wanted: Stat
    live: Stat | None


def restore(
    at: Location,
    *,
    version: versions.Version | None,
    deleted_after: datetime | str | None,
    overwrite: bool,
    dry_run: bool,
    matches: Callable[[str], bool] | None = None,
) -> list[Stat]:
    """The versions that were brought back, in the order of their paths. `matches` chooses among a tree's."""
    if version is not None and deleted_after is not None:
        raise InvalidArgumentError("version and deleted_after both choose what to restore; give one", at.url)
    name = None if version is None else versions.checked(at, version)
    after = (
        0 if deleted_after is None else round(attributes.moment(at, "deleted_after", deleted_after).timestamp() * 1e6)
    )
    is_file, found = versions.listed(at, soft_deleted=True)
    at.store.require_writable(at.path)
    if name is not None and not is_file:
        raise versions.missing(at, name)
    if is_file:
        steps = _file_steps(at, list(found), name, after * 1000, overwrite)
    else:  # all of it is listed first, or the listing might meet what this call has replaced
        chosen = [each for each in found if matches is None or matches(each.path)]
        if not chosen:
            raise NotFoundError("no version under it matches the pattern", at.url)
        steps = list(_tree_steps(chosen, after * 1000, overwrite))
    if dry_run:
        return [step.wanted for step in steps]
    failures = Failures()

    def run(step: _Step) -> Stat | None:
        try:
            _bring_back(at.to(step.wanted.path), step)
        except OpError as error:
            if is_file:
                raise
            if not isinstance(error, AlreadyExistsError):  # a file that has become live meanwhile is left alone
                failures.add(error, at.to(step.wanted.path).url)
            return None
        return step.wanted

    done = [stat for stat in at.store.map(run, failures.until_fatal(steps), _FILES_AHEAD) if stat is not None]
    failures.check("restored", at.url)
    return done


def _file_steps(at: Location, found: list[Stat], name: str | None, after_ns: int, overwrite: bool) -> list[_Step]:
    wanted, live = _choose(found, after_ns)
    if name is not None:
        if (wanted := next((each for each in found if each.version == name), None)) is None:
            raise versions.missing(at, name)
        if wanted is live:
            return []
    if wanted is None:
        when = " that was replaced or deleted after that time" if after_ns else ""
        raise NotFoundError(f"the store keeps no earlier version of it{when}", at.url)
    if live is not None and not overwrite:
        raise AlreadyExistsError("it has a live version. Allow overwriting, or copy the old one elsewhere", at.url)
    return [_Step(wanted, live)]


def _tree_steps(found: Iterable[Stat], after_ns: int, overwrite: bool) -> Iterator[_Step]:
    for path, group in groupby(found, attrgetter("path")):
        wanted, live = _choose(list(group), after_ns)
        if wanted is not None and not is_part(path) and (live is None or (overwrite and not path.endswith("/"))):
            yield _Step(wanted, live)


def _choose(newest_first: list[Stat], after_ns: int) -> tuple[Stat | None, Stat | None]:
    """The newest version that stopped being live after that time, and the live one."""
    return (
        next((each for each in newest_first if each.deleted_ns is not None and each.deleted_ns >= after_ns), None),
        next((each for each in newest_first if each.deleted_ns is None), None),
    )


def _bring_back(at: Location, step: _Step) -> None:
    """It replaces only the live version that was listed, if there was one."""
    store, (wanted, live) = at.store, step
    options = CreateOptions(if_absent=live is None, if_version=live.version if live else None)
    if wanted.soft_deleted:
        store.undelete(wanted, options)
    elif at.path.endswith("/"):
        store.put(at.path, store.prepare(at.path, options), b"")
    else:
        copy_version(at, wanted, at, attributes.in_place(wanted, options), unwatched)
