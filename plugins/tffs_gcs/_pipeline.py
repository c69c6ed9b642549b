"""The driver's `Pipeline`: reads of many files from one thread, on libcurl."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

from tffs.errors import OpError
from tffs.plugin import Download, ReadOptions, Transfer
from tffs_gcs._client import Client
from tffs_gcs._reads import Reads
from tffs_gcs._transport import Response
from tffs_gcs._transport.batch import Batch
from tffs_gcs._transport.curl import CurlOrigin
from tffs_gcs._transport.origin import Request


class ReadPipeline:
    def __init__(self, client: Client, reads: Reads) -> None:
        self._client, self._reads = client, reads
        self._batch = Batch(cast("CurlOrigin", client.origin), client.context.timeout)
        self._sent: dict[Transfer, tuple[str, ReadOptions, Request, dict[str, str]]] = {}
        self.close = self._batch.close

    def send(self, path: str, options: ReadOptions) -> Transfer | None:
        request = self._reads.request(path, options, {})
        headers = self._client.signed(request.headers)
        transfer = self._batch.begin(Request("GET", request.target, headers, None, request.window))
        if transfer is not None:
            self._sent[transfer] = path, options, request, headers
        return transfer

    def receive(self, seconds: float) -> Iterator[tuple[Transfer, Download | Callable[[], Download]]]:
        for transfer, is_whole, response in self._batch.ended(seconds):
            path, options, request, headers = self._sent.pop(transfer)
            reply: Download | Callable[[], Download] = partial(self._finish, path, options, request, headers, response)
            if is_whole:
                try:
                    reply = self._reads.answer(path, options, response())
                except OpError as error:
                    reply = partial(_fail, error)
            yield transfer, reply

    def _finish(
        self, path: str, options: ReadOptions, request: Request, sent: dict[str, str], first: Callable[[], Response]
    ) -> Download:
        """Go on as `read` would, with a redirect, a new token or an error."""
        response = self._client.send(
            "GET", request.target, request.headers, window=request.window, first=(sent, first())
        )
        return self._reads.answer(path, options, response)


def _fail(error: OpError) -> Download:
    raise error
