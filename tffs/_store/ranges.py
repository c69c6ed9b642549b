"""A long listing as ranges of names that are listed at once, and handed over in order.

Only the consumer's thread changes the list of ranges. A task fetches and checks one page.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile

from tffs._base.pool import Task
from tffs._store import cuts
from tffs._store.calls import Call, Calls
from tffs.plugin import Page, RangeOptions, Stat

PAGES_AHEAD = 32
MOST_PAGES_HELD = 64  # with those of far ranges, which were fetched before a near one turned out to be long

_PAGES_BEFORE_SPLITTING = 3
_REQUESTS_PER_PAGE = 2  # the most, against listing page by page
_SAMPLES_PER_PAGE = 23  # not a round number, which numbered names would keep step with
_PAGES_REMEMBERED = 24


@dataclass(slots=True)
class _Range:
    """Names to list, until `entries` has them all.

    Attributes:
        after: the last name that was listed before it.
        sample: of the page that it goes on from, if that can guide a split.
    """

    options: RangeOptions
    after: str | None = None
    sample: Sequence[str] = ()
    task: Task[Page] | None = None
    entries: Sequence[Stat] | None = None


def position(entry: Stat) -> str:
    """Where an entry comes in a listing. Strings compare as their UTF-8 does."""
    return f"{entry.path}/" if entry.is_dir else entry.path


class RangeListing:
    def __init__(self, calls: Calls, list_range: Callable[[str, RangeOptions], Page], prefix: str) -> None:
        self._calls, self._list_range, self._prefix = calls, list_range, prefix
        self._ranges: list[_Range] = []
        self._requests = 1  # made or certain to be, less the store's own empty pages
        self._listed = 0
        self._page_size = 1  # the most that the store has put in a page
        self._history: deque[str] = deque(maxlen=_PAGES_REMEMBERED * _SAMPLES_PER_PAGE)

    def pages(self, options: RangeOptions) -> Generator[Sequence[Stat], None, None]:
        """Nothing is fetched ahead until the caller asks for a second page, or ever if it gave a limit."""
        ranges = self._ranges = [_Range(options)]
        pool, ahead = self._calls.process.pool, False
        try:
            while ranges:
                if pool.inherited:  # a forked child goes on page by page, and leaves its parent's requests alone
                    ahead = False
                    for each in ranges:
                        each.task = None
                first = ranges[0]
                if first.entries is None:
                    first.task = first.task or self._task(first)
                    self._receive(0, first.task.result())
                entries = ranges.pop(0).entries or ()
                if ranges:
                    self._history.extend(self._sample(entries))
                    if ahead:
                        self._fetch_ahead()
                if entries:
                    yield entries
                    ahead = self._calls.remote and options.limit is None
        finally:
            for each in ranges:
                if each.task is not None and not pool.inherited:
                    each.task.stop()

    def _task(self, part: _Range) -> Task[Page]:
        return Task(partial(_fetch, self._calls, self._list_range, self._prefix, part.options, part.after))

    def _receive(self, index: int, page: Page) -> None:
        """Give a range its page, and put what is left of it next."""
        part, entries = self._ranges[index], page.entries
        part.entries, part.task = entries, None
        self._listed += len(entries)
        if page.token is not None:
            self._requests += bool(entries)
            self._page_size = max(self._page_size, len(entries))
            rest = _Range(replace(part.options, token=page.token), position(entries[-1]) if entries else part.after)
            if len(entries) > 1:
                rest.sample = [*self._sample(entries), entries[-1].path]
            self._ranges.insert(index + 1, rest)

    def _sample(self, entries: Sequence[Stat]) -> list[str]:
        return [entry.path for entry in entries[:: max(1, self._page_size // _SAMPLES_PER_PAGE)]]

    def _fetch_ahead(self) -> None:
        """Take in the pages that have come, and start the nearest ranges. A failure waits for its turn."""
        ranges = self._ranges
        for index in reversed(range(len(ranges))):
            if (task := ranges[index].task) is not None and task.done and not task.failed:
                self._receive(index, task.result())
        ranges[:] = [each for each in ranges if each.entries is None or each.entries]
        held = sum(each.task is not None or each.entries is not None for each in ranges)
        for index, part in enumerate(ranges):
            room = min(PAGES_AHEAD - index, MOST_PAGES_HELD - held)
            if room <= 0:
                return
            if part.task is None and part.entries is None:
                ranges[index : index + 1] = self._split(part, room)
                part = ranges[index]
                part.task = self._task(part)
                self._calls.process.pool.start(part.task)
                held += 1

    def _split(self, part: _Range, most: int) -> list[_Range]:
        """The last piece keeps the end, so its page shows where names go on if the guesses found none."""
        size, end = self._page_size, part.options.end
        count = min(most - 1, _REQUESTS_PER_PAGE * self._listed // size - self._requests)
        if count <= 0 or not part.sample or self._listed < _PAGES_BEFORE_SPLITTING * size:
            return [part]
        # Cuts are made of entries' paths. So in one directory they gain no slash, and divide no subdirectory.
        skip, after = len(self._prefix), part.after or ""
        page, history = [path[skip:] for path in part.sample], [path[skip:] for path in self._history]
        names = cuts.guess(page, history, size // max(1, size // _SAMPLES_PER_PAGE))
        paths = (self._prefix + name for name in islice(names, count))
        bounds = [path for path in takewhile(lambda path: end is None or path < end, paths) if path > after]
        if not bounds:
            return [part]
        self._requests += len(bounds)
        # A token is good only for the range that it came from, so the first piece begins with the last name again.
        return [
            _Range(replace(part.options, start=start, end=stop, token=None), after if start == after else None)
            for start, stop in zip([after, *bounds], [*bounds, end], strict=True)
        ]


def _fetch(
    calls: Calls, list_range: Callable[[str, RangeOptions], Page], prefix: str, options: RangeOptions, after: str | None
) -> Page:
    """One page: checked, sorted, and without what is out of its range or has been listed."""
    errors = calls.errors
    page = calls.retry(Call(prefix, partial(list_range, prefix, options), "list", hedged=True))
    if not isinstance(page, Page) or not isinstance(page.entries, Sequence):
        raise errors.plugin_error(f"gave a {type(page).__name__} where a Page with a list of entries is due", prefix)
    if page.token is not None and page.token == options.token:
        raise errors.plugin_error("answered a page's token with the same token", prefix)
    checked, skip = errors.checked, len(prefix)
    for entry in page.entries:
        checked(entry, prefix, listed=True)
        if not options.recursive and "/" in entry.path[skip:]:
            fault = f"listed {entry.path!r}, which is not a direct entry without a final slash"
            raise errors.plugin_error(fault, prefix)
    entries = sorted(page.entries, key=position)
    start = 0 if options.start is None else bisect_left(entries, options.start, key=position)
    stop = len(entries) if options.end is None else bisect_left(entries, options.end, key=position)
    if after is not None:
        for entry in entries[start : bisect_left(entries, after, key=position)]:
            if not entry.is_dir:  # a directory may come again, with more of the names under it
                raise errors.plugin_error(f"listed {entry.path!r} after {after!r}, which is out of order", prefix)
        start = max(start, bisect_right(entries, after, key=position))
    return Page(entries=entries[start:stop], token=page.token if stop == len(entries) else None)
