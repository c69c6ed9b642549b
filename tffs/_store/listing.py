"""Taking a driver's listing: by ranges if it has them, or else entry by entry, starting again when it breaks off."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice

from tffs._store.calls import Call, Calls
from tffs._store.ranges import RangeListing
from tffs._store.retry import Backoff
from tffs.errors import AbortedError, OpError, UnimplementedError
from tffs.plugin import Driver, Page, RangeOptions, Stat

_BATCH = 100


def has_ranges(driver: Driver) -> bool:
    """False for a subclass that changes `list` or `list_tree` alone, which its parent's `list_range` would bypass."""
    nearest = next(kind for kind in type(driver).__mro__ if vars(kind).keys() & {"list", "list_tree", "list_range"})
    return "list_range" in vars(nearest) and not driver.directories


def entries(
    calls: Calls,
    prefix: str,
    options: RangeOptions,
    whole: Callable[[], Iterable[Stat]],
    list_range: Callable[[str, RangeOptions], Page] | None,
) -> Generator[Stat, None, None]:
    """Yield each entry once, from `list_range` if the driver has it for this listing, and otherwise from `whole`."""
    wanted, begun = prefix + options.starts_with, False
    if list_range is not None:
        try:
            with closing(RangeListing(calls, list_range, prefix).pages(options)) as pages:
                for page in pages:
                    begun = True
                    yield from (each for each in page if each.path.startswith(wanted)) if options.starts_with else page
            return
        except UnimplementedError:
            if begun:
                raise
    for stat in _in_turn(calls, prefix, whole, direct=not options.recursive, limit=options.limit):
        if stat.path.startswith(wanted):
            yield stat


def _in_turn(
    calls: Calls, prefix: str, begin: Callable[[], Iterable[Stat]], *, direct: bool, limit: int | None
) -> Iterator[Stat]:
    """A second try skips what the first one gave, if a digest shows that part to be the same.

    Args:
        direct: every entry has to be in the directory `prefix` itself.
        limit: the caller wants only this many, so none is taken ahead.
    """
    errors, backoff = calls.errors, Backoff(calls.policy)
    given = given_digest = 0
    while True:
        seen = digest = 0
        try:
            for stat in _attempt(calls, prefix, begin, _BATCH if calls.remote and limit is None else 1, backoff.tries):
                errors.checked(stat, prefix, listed=True)
                if direct and "/" in stat.path[len(prefix) :]:
                    fault = f"listed {stat.path!r}, which is not a direct entry without a final slash"
                    raise errors.plugin_error(fault, prefix)
                seen, digest = seen + 1, hash((digest, stat.path))
                if seen == given and digest != given_digest:
                    break
                if seen > given:
                    yield stat
                    given, given_digest = seen, digest
                    backoff.restart()
        except OpError as error:
            if backoff.pause(error):
                continue
            raise
        if (seen, digest) != (given, given_digest):
            raise AbortedError("it changed while its listing was broken off; list it again", errors.url(prefix))
        return


def _attempt(
    calls: Calls, prefix: str, begin: Callable[[], Iterable[Stat]], batch: int, retries: int
) -> Iterator[Stat]:
    """The entries of one try, taken in batches since each call may be a trip to another thread."""

    def first() -> tuple[Iterator[Stat], list[Stat]]:
        source = iter(begin())
        return source, list(islice(source, 1))

    source, taken = calls.once(Call(prefix, first, "list", hedged=True), retries)
    count = wanted = 1
    while len(taken) == wanted:
        yield from taken
        taken, wanted = [], min(batch, 9 * count)  # batches end where pages of a round size do
        try:
            calls.once(Call(prefix, partial(taken.extend, islice(source, wanted)), "list", counted=False))
        except OpError:
            yield from taken.copy()
            raise
        count += wanted
    yield from taken
