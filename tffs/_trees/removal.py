"""Removing many files, and the directories that held them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, islice

from tffs._base.pool import Task
from tffs._files import directories, paths
from tffs._mounts import Location
from tffs._store.store import DELETE_BATCH
from tffs._trees import walking
from tffs._trees.failures import Failures
from tffs.errors import IsDirectoryError, NotFoundError, OpError
from tffs.plugin import Stat

_BATCHES_AHEAD = 8
_SINGLES_AHEAD = 32


def rmtree(at: Location) -> None:
    store = at.store
    store.require_writable(at.path)
    paths.refuse_link(at)
    failures = Failures()
    folders: list[Stat] = []
    begun = False
    # Made beside the deletes, which spares a round trip. Only if it fails is it made again after them.
    early_check = Task(partial(store.check_removed, at.prefix))

    def files() -> Iterator[Stat]:
        nonlocal begun
        for entry in walking.entries(at, follow_links=False, onerror=failures.collector(at)):
            if entry.path.endswith("/"):
                folders.append(entry)
                continue
            if not begun and "check_removed" in store.capabilities:
                store.pool.start(early_check)
            begun = True
            yield entry

    try:
        delete_files(at, files(), failures)
        if early_check.queued and not failures.errors:
            early_check.join()
    except OpError as error:
        if begun:
            error.message += ". Its listing broke off, so it is partly deleted; repeat the call"
            error.failures = failures.errors
        raise
    finally:
        early_check.stop()
    delete_directories(at, folders, failures)
    failures.check("deleted", at.url)
    if early_check.failed:
        store.check_removed(at.prefix)


def preview(at: Location, found: Stat, onerror: Callable[[OpError], object]) -> Iterator[Stat]:
    """What removing a file or a tree would delete, with `onerror` called for what it would not. Nothing changes."""
    store = at.store
    store.require_writable(at.path)
    is_tree = found.is_dir and not found.is_link
    if is_tree:
        paths.refuse_link(at)
    for entry in walking.entries(at, follow_links=False, onerror=onerror) if is_tree else [found]:
        try:
            store.check_access(entry.path)
        except OpError as error:
            onerror(error)
        else:
            yield entry


def remove_many(at: Location, files: Sequence[Stat]) -> None:
    """Delete files of `at`'s store, passing over those that are missing. An error for several bears `at`'s URL."""
    failures = Failures()
    at.store.require_writable(at.path)
    delete_files(at, files, failures)
    failures.check_named("deleted", at.url, len(files))


def remove_file_and_tree(at: Location) -> bool:
    """Remove the file and the directory of this name, and say whether there was either."""
    removed = False
    if not directories.spelled_as_directory(at):
        with suppress(NotFoundError, IsDirectoryError):
            directories.remove(at)
            removed = True
    if directories.isdir(at):
        rmtree(at)
        return True
    return removed


def delete_files(at: Location, files: Iterable[Stat], failures: Failures) -> None:
    """Delete files of `at`'s store, each at the version that was listed, in parallel batches."""
    store, source = at.store, failures.until_fatal(files)
    size, ahead = (DELETE_BATCH, _BATCHES_AHEAD) if "delete_many" in store.capabilities else (1, _SINGLES_AHEAD)
    batches = iter(lambda: list(islice(source, size)), [])
    for errors in store.map(store.delete_many, batches, ahead):
        for path, error in errors.items():
            failures.add(error, at.to(path).url)


def delete_directories(at: Location, folders: Iterable[Stat], failures: Failures) -> None:
    """Remove emptied directories or markers, deepest first, but none that a failure has left something in."""
    store = at.store
    occupied = {url[: end + 1] for url in failures.errors for end, letter in enumerate(url) if letter == "/"}
    deepest_first = sorted((each for each in folders if at.to(each.path).url not in occupied), key=_depth)[::-1]
    for _, level in groupby(deepest_first, _depth):
        if store.is_object_store:
            delete_files(at, level, failures)
            continue
        for directory in failures.until_fatal(level):
            try:
                store.rmdir(directory.path)
            except NotFoundError:
                pass
            except OpError as error:
                failures.add(error, at.to(directory.path).url)


def _depth(directory: Stat) -> int:
    return directory.path.count("/")
