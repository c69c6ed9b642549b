"""Asking for one object: its resource, or a range of its bytes."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tffs.errors import (
    FileChangedError,
    NotFoundError,
    UnavailableError,
)
from tffs.plugin import (
    Download,
    ReadOptions,
    Stat,
)
from tffs_gcs import _objects, _zonal
from tffs_gcs._client import Client, error_for
from tffs_gcs._encryption import Keys
from tffs_gcs._transport import Response, Window
from tffs_gcs._transport.origin import Request

REPLACED = "it was replaced or deleted while it was being read; open it again"

_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_CRC = re.compile(r"crc32c=([A-Za-z0-9+/]{6}==)")


class Reads:
    def __init__(self, client: Client, keys: Keys) -> None:
        self._client, self._keys = client, keys

    def stat(self, path: str, version: str | None) -> Stat:
        query = {} if version is None else {"generation": _objects.generation_of(version)}
        bucket, ask = _objects.split(path)[0], partial(self._client.call, "GET", _existing_url(path), query)
        stat = self._keys.describing(path, lambda key: _objects.changeable(bucket, ask(headers=key)))
        try:
            return _zonal.sized(self._client, stat, version)
        except NotFoundError:
            if version is not None:
                raise
            raise UnavailableError("it was replaced or deleted while its size was being asked for") from None

    def read(self, path: str, options: ReadOptions) -> Download:
        return self._keys.reading(path, partial(self._read, path, options))

    def _read(self, path: str, options: ReadOptions, key: Mapping[str, str]) -> Download:
        start, stop, longest = options.start, options.stop, self._client.origin.longest_window
        if longest is not None and stop - start > longest and options.into is None:
            first = self.read(path, replace(options, stop=start + longest))
            body = self._in_turn(first, start, min(stop, first.stat.size), longest)
            return replace(first, body=body, close=body.close)
        if options.version is not None and "+" in options.version:  # a zonal object may have grown past this version
            stop = max(start, min(stop, _objects.size_in(options.version) or 0))
            options = replace(options, stop=stop, into=options.into and options.into[: stop - start])
        _, target, headers, _, window = self.request(path, options, key)
        return self._answer(path, options, self._client.send("GET", target, headers, window=window))

    def request(self, path: str, options: ReadOptions, key: Mapping[str, str]) -> Request:
        start, stop = options.start, options.stop
        pin = {} if options.version is None else {"generation": options.version.partition("+")[0]}
        target = self._client.target(f"/download{_existing_url(path)}", {"alt": "media", **pin})
        window = Window(start, stop, options.into, bool(pin)) if start < stop else Window(start, start + 1)
        # Unless gzip is accepted, GCS decodes a gzip-encoded object and ignores the range.
        headers = {"Range": f"bytes={start}-{window.stop - 1}", "Accept-Encoding": "gzip", **key}
        return Request("GET", target, headers, None, window)

    def answer(self, path: str, options: ReadOptions, response: Response) -> Download:
        """For the reply to a `request` that was sent without a key."""
        if response.status == 400:  # as for an object that needs one
            return self._keys.reading(path, lambda _: self._answer(path, options, response))
        return self._answer(path, options, response)

    def _answer(self, path: str, options: ReadOptions, response: Response) -> Download:
        if response.status in (200, 206):
            try:
                return _download(path, response, options)
            except BaseException:
                response.close()
                raise
        if response.status != 416:
            raise error_for(response.status, response.read(), None, response.headers)
        if "content-range" in response.headers:
            response.read()
        response.close()  # fake-gcs-server, which leaves that header out, hangs up without saying so
        stat = self.stat(path, options.version)  # the range starts past the end, of a version that is not named
        if stat.size > options.start:
            raise UnavailableError("the object grew while it was being opened")
        return Download(stat=stat, body=())

    def _in_turn(self, first: Download, start: int, stop: int, step: int) -> Generator[bytes | memoryview, None, None]:
        """A range that is too long to hold, as one request after another for the same version."""
        part, stat = first, first.stat
        while True:
            began = start
            for piece in part.body:
                start += len(piece)
                yield piece
            if start >= stop or start == began:
                return
            options = ReadOptions(start=start, stop=min(start + step, stop), version=stat.version)
            with suppress(NotFoundError):
                if (part := self.read(stat.path, options)).stat.version == stat.version:
                    continue
            raise FileChangedError(REPLACED)


def _existing_url(path: str) -> str:
    """A bucket is no object, and asking for it as one would take the right to read the bucket itself."""
    if not path.partition("/")[2]:
        _objects.split(path)  # a bucket's name that is wrong is the better error
        raise NotFoundError("no such object")
    return _objects.object_url(path)


def _download(path: str, response: Response, options: ReadOptions) -> Download:
    headers = response.headers
    try:
        if response.status == 206:
            span = _CONTENT_RANGE.fullmatch(headers["content-range"])
            if span is None or int(span[1]) != options.start:
                raise ValueError
            size, length = int(span[3]), int(span[2]) + 1 - options.start
            if int(headers.get("content-length", length)) != length or options.start + length > size:
                raise ValueError
        else:
            size = int(headers.get("x-goog-stored-content-length") or headers["content-length"])
            length = max(0, min(options.stop, size) - options.start)
        version = str(int(headers["x-goog-generation"]))
    except (KeyError, ValueError):
        raise UnavailableError("the server's reply to a read lacks the size, the range or the generation") from None
    encoding = headers.get("x-goog-stored-content-encoding") or headers.get("content-encoding")
    crc = _CRC.search(headers.get("x-goog-hash", ""))
    stat = Stat(
        path=path,
        size=size,
        version=version,
        crc32c=_objects.decode_crc(crc[1]) if crc else None,
        content_encoding=None if encoding == "identity" else encoding,
    )
    if headers.get("x-goog-storage-class") == _objects.ZONAL_CLASS or "+" in (options.version or ""):
        stat = _zonal.of_download(stat, options.version)
    body = _exactly(response.pieces(), length) if options.start < options.stop else _nothing(response.pieces())
    return Download(stat=stat, body=body, close=response.close, abridged=True)


def _exactly(pieces: Iterator[bytes | memoryview], length: int) -> Iterator[bytes | memoryview]:
    """Without a Content-Length, HTTP itself does not notice a body that is too short or too long."""
    for piece in pieces:
        length -= len(piece)
        if length >= 0:
            yield piece
        del piece  # an error's traceback would keep it
    if length:
        raise UnavailableError(f"the server's reply is {'shorter' if length > 0 else 'longer'} than it announced")


def _nothing(pieces: Iterator[bytes | memoryview]) -> Iterator[bytes]:
    """An empty range is asked for as one byte. Reading it frees the connection."""
    for _ in pieces:
        pass
    yield from ()
