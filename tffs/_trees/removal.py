"""Removing many files, and the directories that held them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby, islice

from tffs._mounts import Location
from tffs._store.store import DELETE_BATCH
from tffs._trees import walking
from tffs._trees.failures import Failures
from tffs.errors import NotDirectoryError, NotFoundError, OpError
from tffs.plugin import Stat

_BATCHES_AHEAD = 8
_SINGLES_AHEAD = 32


def rmtree(at: Location) -> None:
    store = at.store
    store.require_writable(at.path)
    refuse_link(at)
    failures = Failures()
    directories: list[Stat] = []
    begun = False

    def files() -> Iterator[Stat]:
        nonlocal begun
        for entry in walking.entries(at, follow_links=False, onerror=partial(note_below_top, at, failures)):
            if entry.path.endswith("/"):
                directories.append(entry)
            else:
                begun = True
                yield entry

    try:
        delete_files(at, files(), failures)
    except OpError as error:
        if begun:
            error.message += ". Its listing broke off, so it is partly deleted; repeat the call"
            error.failures = failures.errors
        raise
    delete_directories(at, directories, failures)
    failures.check("deleted", at.url)


def is_link(at: Location) -> bool:
    with suppress(NotFoundError):
        return (
            "lstat" in at.store.capabilities
            and at.store.fresh_stat(at.path.rstrip("/") or at.path, of_link=True).is_link
        )
    return False


def refuse_link(at: Location) -> None:
    if is_link(at):
        raise NotDirectoryError("it is a symbolic link; `remove` deletes the link itself", at.url)


def note_below_top(top: Location, failures: Failures, error: OpError) -> None:
    """An `onerror` for a tree's listing: without its top the call cannot start."""
    if error.filename in (top.url, top.store.url(top.path), top.store.url(top.prefix)):
        raise error
    failures.add(error)


def delete_files(at: Location, files: Iterable[Stat], failures: Failures) -> None:
    """Delete files of `at`'s store, each at the version that was listed, in parallel batches."""
    store, source = at.store, failures.until_hopeless(files)
    size, ahead = (DELETE_BATCH, _BATCHES_AHEAD) if "delete_many" in store.capabilities else (1, _SINGLES_AHEAD)
    batches = iter(lambda: list(islice(source, size)), [])
    for errors in store.map(store.delete_many, batches, ahead):
        for path, error in errors.items():
            failures.add(error, at.to(path).url)


def delete_directories(at: Location, directories: Iterable[Stat], failures: Failures) -> None:
    """Remove emptied directories or markers, deepest first, but none that a failure has left something in."""
    store = at.store
    occupied = {url[: end + 1] for url in failures.errors for end, letter in enumerate(url) if letter == "/"}
    deepest_first = sorted((each for each in directories if at.to(each.path).url not in occupied), key=_depth)[::-1]
    for _, level in groupby(deepest_first, _depth):
        if store.is_object_store:
            delete_files(at, level, failures)
            continue
        for directory in failures.until_hopeless(level):
            try:
                store.rmdir(directory.path)
            except NotFoundError:
                pass
            except OpError as error:
                failures.add(error, at.to(directory.path).url)


def _depth(directory: Stat) -> int:
    return directory.path.count("/")
