"""Getting exactly the bytes of a range, from one version, however often the body breaks off."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from tffs._base.cancellation import check_cancelled
from tffs._store.calls import Call, Calls
from tffs._store.hedging import Request
from tffs._store.pipeline import SentRead
from tffs._store.retry import SLOWEST_PROGRESS, Backoff
from tffs.errors import FileChangedError, IsDirectoryError, NotFoundError, OpError, UnavailableError
from tffs.plugin import Download, Driver, ReadOptions, Stat

Piece = bytes | memoryview
_Pieces = list[tuple[int, Piece]]  # each with its offset; a request and its hedge add to the same list


class Head(NamedTuple):
    """What the first request for a file brings. A `partial` stat has only what the headers of a reply say."""

    stat: Stat
    partial: bool
    data: Piece


class Downloader:
    def __init__(self, driver: Driver, calls: Calls) -> None:
        self._driver, self._calls = driver, calls
        self._errors = calls.errors

    def head(self, path: str, start: int, stop: int, sent: SentRead | None = None) -> Head:
        """The current version's stat, and as much of the range as the file has."""
        calls = self._calls
        call = Call(path, partial(self._receive_head, path, start, stop), "read", hedged=True, span=(start, stop))
        download, pieces, failure = calls.retry(call, sent.request if sent else None)
        stat = download.stat
        if calls.link.pacer is not None:  # afterwards, since the size was not known
            calls.link.pacer.wait_for(sum(len(piece) for _, piece in pieces))
        if failure is None and len(pieces) == 1 and start + len(pieces[0][1]) == min(stop, stat.size):
            return Head(stat, download.abridged, pieces[0][1])
        backoff = Backoff(calls.policy)
        if failure is not None and not backoff.pause(failure):
            raise failure
        return Head(stat, download.abridged, self._complete(stat, start, min(stop, stat.size), pieces, backoff, None))

    def request_for(self, sent: SentRead) -> Request[Any]:
        """The first try of `head`, for a read that a pipeline has sent."""
        receive = partial(self._receive_head, sent.path, 0, sent.stop)
        return self._calls.sent_read(Call(sent.path, receive, "read", hedged=True), partial(receive, sent))

    def range(self, stat: Stat, start: int, stop: int, into: memoryview | None = None) -> Piece:
        """Bytes [start, stop) of that version. With `into`, they are put there, and that is the result."""
        return self._complete(stat, start, stop, [], Backoff(self._calls.policy), into)

    def require_version(self, stat: Stat) -> None:
        self._calls.retry(Call(stat.path, lambda: self._close(self._begin_pinned(stat, 0, 0, None)), "read"))

    def _complete(
        self, stat: Stat, start: int, stop: int, pieces: _Pieces, backoff: Backoff, into: memoryview | None
    ) -> Piece:
        """Fetch what `pieces` lacks of the range."""
        calls = self._calls
        ordered, position = _in_order(pieces, start)
        while position < stop:
            end = stop
            if (pacer := calls.link.pacer) is not None:
                end = min(stop, position + pacer.read_step)
                pacer.wait_for(end - position)
            failure, count, resumed_at, began = None, len(pieces), position, time.monotonic()
            # Only the request that this thread waits out writes into `into`. A hedge has a buffer of its own.
            target = into[position - start : end - start] if into is not None and calls.interruptible else None
            rest = partial(self._receive, stat, position, end, pieces)
            run, span = partial(rest, 0, target), (position, end)
            call = Call(stat.path, run, "read", hedged=True, size=end - position, span=span, rest=rest)
            try:
                calls.once(call, backoff.tries)
            except UnavailableError as error:
                failure = error
            ordered, position = _in_order(pieces, start)
            if failure is not None:
                backoff.note_progress(position - resumed_at, time.monotonic() - began)
                if not backoff.pause(failure):
                    raise failure
            elif position >= end:
                backoff.restart()
            elif len(pieces) == count or not calls.remote:
                raise self._errors.plugin_error(f"ended a body at byte {position} of a file of {stat.size}", stat.path)
        if into is None:
            return ordered[0] if len(ordered) == 1 else b"".join(ordered)
        offset = 0
        for piece in ordered:
            if not (isinstance(piece, memoryview) and piece.obj is into.obj):
                into[offset : offset + len(piece)] = piece
            offset += len(piece)
        return into

    def _receive_head(
        self, path: str, start: int, stop: int, sent: SentRead | None = None
    ) -> tuple[Download, _Pieces, OpError | None]:
        """One try. If the body breaks off, the error is returned with the bytes that came before it."""
        began = sent.began if sent else (time.monotonic(), self._calls.link.down.moved)
        download = sent.download() if sent else self._driver.read(path, ReadOptions(start=start, stop=stop))
        self._checked(download, path)
        if download.stat.is_dir:
            self._close(download)
            raise IsDirectoryError("it is a directory, not a file")
        pieces: _Pieces = []
        try:
            self._calls.direct(path, self._drain, download, start, min(stop, download.stat.size), pieces, None, began)
        except UnavailableError as error:
            return download, pieces, error
        return download, pieces, None

    def _receive(
        self, stat: Stat, start: int, stop: int, pieces: _Pieces, skipped: int, into: memoryview | None = None
    ) -> None:
        """One try at a range of that version, less its first `skipped` bytes."""
        began, start = (time.monotonic(), self._calls.link.down.moved), start + skipped
        self._drain(self._begin_pinned(stat, start, stop, into), start, stop, pieces, into, began)

    def _checked(self, download: object, path: str) -> Download:
        if not isinstance(download, Download):
            raise self._errors.plugin_error(f"gave a {type(download).__name__} where a Download is due", path)
        try:
            self._errors.checked(download.stat, path)
        except OpError:
            self._close(download)
            raise
        self._calls.note_reply()
        return download

    def _begin_pinned(self, stat: Stat, start: int, stop: int, into: memoryview | None) -> Download:
        options = ReadOptions(start=start, stop=stop, version=stat.version, into=into)
        try:
            download = self._checked(self._calls.direct(stat.path, self._driver.read, stat.path, options), stat.path)
        except NotFoundError:
            pass
        else:
            if (download.stat.version, download.stat.size) == (stat.version, stat.size):
                return download
            self._close(download)
        raise FileChangedError("it was replaced or deleted while it was being read; open it again")

    def _drain(
        self,
        download: Download,
        start: int,
        stop: int,
        pieces: _Pieces,
        into: memoryview | None,
        began: tuple[float, int],
    ) -> None:
        """Add a body to `pieces`, and close it. `began` is the time, and the link's count of bytes, at its start."""
        calls, path, position = self._calls, download.stat.path, start
        try:
            guarded = calls.remote and not calls.interruptible
            body = _while_moving(download.body, calls.settings.timeout) if guarded else iter(download.body)
            for piece in body:
                if not isinstance(piece, bytes | bytearray | memoryview):
                    raise self._errors.plugin_error(f"gave a {type(piece).__name__} as a piece of a body", path)
                if not (into is not None and isinstance(piece, memoryview) and piece.obj is into.obj):
                    piece = bytes(piece)  # no copy of a bytes object; any other buffer the driver may use again
                if piece:
                    # The last piece counts only once the body has ended, in case the driver objects only then.
                    if position + len(piece) > stop or (position + len(piece) == stop and any(body)):
                        raise self._errors.plugin_error("gave more bytes than the range holds", path)
                    pieces.append((position, piece))
                    position += len(piece)
        finally:
            if calls.remote:
                calls.note_body(position - start)
            self._close(download)
        calls.link.down.record(position - start, began[1], calls.link.moving_time(time.monotonic() - began[0]))

    def _close(self, download: Download) -> None:
        if download.close is not None:
            download.close()


def _while_moving(body: Iterable[Piece], timeout: float) -> Iterator[Piece]:
    """For a driver that cannot be interrupted: end its body between two pieces, if it trickles or is unwanted."""
    since, count = time.monotonic(), 0
    for piece in body:
        yield piece
        check_cancelled()
        now, count = time.monotonic(), count + len(piece)
        if count >= SLOWEST_PROGRESS * timeout:
            since, count = now, 0
        elif now - since > timeout:
            raise UnavailableError(f"the reply has stalled: {count} bytes came in {now - since:.1f} s")


def _in_order(pieces: _Pieces, start: int) -> tuple[list[Piece], int]:
    """The pieces that follow each other from `start` without a gap, cut where they overlap, and where they end."""
    ordered = []
    for offset, piece in sorted(pieces, key=lambda each: each[0]):
        if offset <= start < offset + len(piece):
            ordered.append(piece if offset == start else memoryview(piece)[start - offset :])
            start = offset + len(piece)
    return ordered, start
