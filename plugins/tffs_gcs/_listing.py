"""Listings, and the folders of a bucket with a hierarchical namespace, which are shown to the core as markers."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import quote

from tffs.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotEmptyError,
    NotFoundError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnimplementedError,
)
from tffs.plugin import ListOptions, Stat, Task
from tffs_gcs import _objects
from tffs_gcs._client import Client, error_for
from tffs_gcs._upload import missing_bucket

_PAGE = 1000
_FIELDS = f"items({_objects.FIELDS}),prefixes,nextPageToken"


class Lister:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._hierarchical: dict[str, bool] = {}
        self._asked: dict[str, Task[bool]] = {}
        self._lock = threading.Lock()

    def directory(self, path: str, options: ListOptions) -> Iterator[Stat]:
        bucket, _ = _objects.split(path.removesuffix("/"))
        prefix = path[len(bucket) + 1 :]
        query = {"prefix": prefix + options.starts_with, "delimiter": "/", "includeFoldersAsPrefixes": "true"}
        folders: set[str] = set()  # an emulator repeats them on every page
        empty = True
        for files, prefixes in self._pages(bucket, query, options.limit or _PAGE):
            for folder in prefixes:
                if folder not in folders and folder != prefix:
                    folders.add(folder)
                    files.append(Stat(path=f"{bucket}/{folder[:-1]}", is_dir=True))
            empty = empty and not files
            yield from files
        if empty and not options.starts_with and (not prefix or self._has_folder(bucket, prefix)):
            yield Stat(path=path)

    def tree(self, path: str) -> Iterator[Stat]:
        bucket, _ = _objects.split(path.removesuffix("/"))
        prefix = path[len(bucket) + 1 :]
        markers: set[str] = set()
        with self._layout_beside(bucket, prefix):
            for files, _ in self._pages(bucket, {"prefix": prefix}, _PAGE):
                markers.update(file.path for file in files if file.path.endswith("/"))
                yield from files
        if self._hierarchical[bucket]:
            url = f"{_objects.bucket_url(bucket)}/folders"
            for page in self._documents(bucket, url, {"prefix": prefix, "pageSize": str(_PAGE)}):
                folders = (f"{bucket}/{folder['name']}" for folder in page.get("items") or ())
                yield from (Stat(path=folder) for folder in folders if folder not in markers)

    def siblings(self, paths: Sequence[str]) -> dict[str, list[Stat]]:
        """One page of the names from the first directory to the last."""
        first, last = min(paths), max(paths)
        bucket, _ = _objects.split(first)
        start, parent = len(bucket) + 1, first[: first.rfind("/", 0, -1) + 1]
        if self._hierarchical.get(bucket):
            return {}  # only a listing of one directory shows its empty folders
        query = {
            "prefix": parent[start:],
            "startOffset": first[start:],
            "endOffset": f"{last[start:-1]}0",  # what follows the slash in order
            "maxResults": str(_PAGE),
            "fields": _FIELDS,
        }
        with self._layout_beside(bucket, parent[start:]):
            page = next(self._documents(bucket, f"{_objects.bucket_url(bucket)}/o", query))
        if self._hierarchical[bucket]:
            return {}
        found: dict[str, list[Stat]] = {}
        directory = ""
        for item in page.get("items") or ():
            stat = _objects.stat_of(bucket, item)
            directory = stat.path[: stat.path.find("/", len(parent)) + 1]
            found.setdefault(directory, []).append(stat)
        if page.get("nextPageToken"):
            found.pop(directory, None)  # it may go on
        return {path: found[path] for path in paths if path in found}

    def is_hierarchical(self, bucket: str, prefix: str) -> bool:
        """Asked once for each bucket. It takes only the right to list that prefix."""
        if bucket not in self._hierarchical:
            self._hierarchical[bucket] = self._ask_layout(bucket, prefix)
        return self._hierarchical[bucket]

    def delete_folder(self, bucket: str, prefix: str) -> None:
        response = self._client.send("DELETE", self._client.target(_folder_url(bucket, prefix), {}))
        body = response.read()
        if not 200 <= response.status < 300:
            error = error_for(response.status, body)
            raise NotEmptyError("the folder is not empty") if isinstance(error, FailedPreconditionError) else error

    @contextmanager
    def _layout_beside(self, bucket: str, prefix: str) -> Iterator[None]:
        """Ask while a listing runs, once for all. If the listing fails, a refusal may have passed for "flat"."""
        with self._lock:
            if bucket not in self._asked:
                self._asked[bucket] = self._client.context.submit(partial(self._ask_layout, bucket, prefix))
            layout = self._asked[bucket]
        try:
            yield
            self._hierarchical.setdefault(bucket, layout.result())
        except BaseException:
            with self._lock:
                self._asked.pop(bucket, None)
            raise

    def _ask_layout(self, bucket: str, prefix: str) -> bool:
        """A server that does not know the call, or will not say, is taken to have flat buckets."""
        if bucket in self._hierarchical:
            return self._hierarchical[bucket]
        url = f"{_objects.bucket_url(bucket)}/storageLayout"
        try:
            layout = self._client.context.retry(partial(self._client.call, "GET", url, {"prefix": prefix}))
        except (InvalidArgumentError, NotFoundError, PermissionDeniedError, UnauthenticatedError, UnimplementedError):
            return False
        return bool((layout.get("hierarchicalNamespace") or {}).get("enabled"))

    def _has_folder(self, bucket: str, prefix: str) -> bool:
        if not self.is_hierarchical(bucket, prefix):
            return False
        try:
            self._client.context.retry(partial(self._client.call, "GET", _folder_url(bucket, prefix), {}))
        except (InvalidArgumentError, NotFoundError):  # a folder's name has tighter limits than an object's
            return False
        return True

    def _pages(self, bucket: str, query: Mapping[str, str], size: int) -> Iterator[tuple[list[Stat], list[str]]]:
        query = {**query, "maxResults": str(size), "fields": _FIELDS}
        for page in self._documents(bucket, f"{_objects.bucket_url(bucket)}/o", query):
            yield [_objects.stat_of(bucket, item) for item in page.get("items") or ()], page.get("prefixes") or []

    def _documents(self, bucket: str, url: str, query: Mapping[str, str]) -> Iterator[dict[str, Any]]:
        """Only a missing token ends a listing: a page can be empty."""
        while True:
            try:
                page = self._client.context.retry(partial(self._client.call, "GET", url, query))
            except NotFoundError:
                raise missing_bucket(bucket) from None
            yield page
            if not page.get("nextPageToken"):
                return
            query = {**query, "pageToken": page["nextPageToken"]}


def _folder_url(bucket: str, prefix: str) -> str:
    return f"{_objects.bucket_url(bucket)}/folders/{quote(prefix, safe='')}"
