"""Listings, and the folders of a bucket with a hierarchical namespace, which are shown to the core as markers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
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
from tffs.plugin import ListOptions, Page, RangeOptions, Stat, Task
from tffs_gcs import _objects
from tffs_gcs._client import Client, body_of
from tffs_gcs._transport import Turn
from tffs_gcs._upload import missing_bucket

_PAGE = 1000
_FIELDS = f"items({_objects.FIELDS}),prefixes,nextPageToken"
# The first letter of our page tokens. After _EMPTY (no entry so far) and _BEGUN comes the server's own token, and after
# _AFTER the last name that was listed.
_EMPTY, _BEGUN, _AFTER = "EBA"


class Lister:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._hierarchical: dict[str, bool] = {}
        self._asked: dict[str, Task[bool]] = {}
        self._lock = Turn()

    def range(self, path: str, options: RangeOptions) -> Page:
        bucket, prefix = _split(path)
        if not options.recursive or self._hierarchical.get(bucket) is False:
            return self._page(path, options)
        if bucket not in self._hierarchical:
            with self._layout_beside(bucket, prefix):
                page = self._page(path, options)
            if not self._hierarchical[bucket]:
                return page
        raise UnimplementedError("a flat listing of this bucket would leave out its empty folders")

    def directory(self, path: str, options: ListOptions) -> Iterator[Stat]:
        folders: set[str] = set()  # an emulator repeats them
        for entry in self._entries(path, RangeOptions(starts_with=options.starts_with, limit=options.limit)):
            if not entry.is_dir:
                yield entry
            elif entry.path not in folders:
                folders.add(entry.path)
                yield entry

    def tree(self, path: str) -> Iterator[Stat]:
        bucket, prefix = _split(path)
        markers: set[str] = set()
        with self._layout_beside(bucket, prefix):
            for entry in self._entries(path, RangeOptions(recursive=True)):
                if entry.path.endswith("/"):
                    markers.add(entry.path)
                yield entry
        if self._hierarchical[bucket]:
            url, query = f"{_objects.bucket_url(bucket)}/folders", {"prefix": prefix, "pageSize": str(_PAGE)}
            folders = (f"{bucket}/{folder['name']}" for folder in self._client.items(url, query))
            with in_bucket(bucket):
                yield from (Stat(path=folder) for folder in folders if folder not in markers)

    def siblings(self, paths: Sequence[str]) -> dict[str, list[Stat]]:
        """One page of the names from the first directory to the last."""
        first, end = min(paths), f"{max(paths)[:-1]}0"  # "0" is the character after "/"
        parent = first[: first.rfind("/", 0, -1) + 1]
        try:
            page = self.range(parent, RangeOptions(recursive=True, start=first, end=end))
        except UnimplementedError:
            return {}
        found: dict[str, list[Stat]] = {}
        directory = ""
        for stat in page.entries:
            directory = stat.path[: stat.path.find("/", len(parent)) + 1]
            found.setdefault(directory, []).append(stat)
        if page.token is not None:
            found.pop(directory, None)  # it may go on
        return {path: found[path] for path in paths if path in found}

    def is_hierarchical(self, bucket: str, prefix: str) -> bool:
        """Asked once for each bucket. It takes only the right to list that prefix."""
        if bucket not in self._hierarchical:
            self._hierarchical[bucket] = self._client.context.retry(partial(self._ask_layout, bucket, prefix))
        return self._hierarchical[bucket]

    def delete_folder(self, bucket: str, prefix: str) -> None:
        try:
            body_of(self._client.send("DELETE", self._client.target(_folder_url(bucket, prefix), {})))
        except FailedPreconditionError:
            raise NotEmptyError("the folder is not empty") from None

    @contextmanager
    def _layout_beside(self, bucket: str, prefix: str) -> Iterator[None]:
        """Ask for the bucket's layout while a listing runs, in one request for all threads.

        If the listing fails, the answer is dropped: a refusal of the same login would have counted as "flat".
        """
        ask = partial(self._ask_layout, bucket, prefix)  # one try, so that it cannot outlive its listing for long
        nested = self._lock.entered  # this call may have interrupted the very task that it would wait for
        with self._lock:
            if nested or (layout := self._asked.get(bucket)) is None:
                layout = self._asked[bucket] = self._client.context.submit(ask)
        try:
            yield
            self._hierarchical.setdefault(bucket, layout.result())
        except BaseException:
            self._asked.pop(bucket, None)
            raise

    def _ask_layout(self, bucket: str, prefix: str) -> bool:
        """A server that does not know the call, or will not say, is taken to have flat buckets."""
        if bucket in self._hierarchical:
            return self._hierarchical[bucket]
        url = f"{_objects.bucket_url(bucket)}/storageLayout"
        try:
            layout = self._client.call("GET", url, {"prefix": prefix})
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

    def _page(self, path: str, options: RangeOptions) -> Page:
        bucket, prefix = _split(path)
        size = min(options.limit or _PAGE, _PAGE)
        query = {"prefix": prefix + options.starts_with, "maxResults": str(size), "fields": _FIELDS}
        if not options.recursive:
            query |= {"delimiter": "/", "includeFoldersAsPrefixes": "true"}
        for name, bound in ("startOffset", options.start), ("endOffset", options.end):
            if bound is not None:
                query[name] = bound[len(bucket) + 1 :]
        state, resume = (options.token[0], options.token[1:]) if options.token else (_EMPTY, "")
        if state == _AFTER:
            query |= {"startOffset": resume, "maxResults": str(size + 1)}
        elif resume:
            query["pageToken"] = resume
        with in_bucket(bucket):
            reply = self._client.call("GET", f"{_objects.bucket_url(bucket)}/o", query)
        items, token = reply.get("items") or [], reply.get("nextPageToken")
        files = [_objects.stat_of(bucket, item) for item in items]
        if state == _AFTER:
            files = [file for file in files if file.path != f"{bucket}/{resume}"]
        folders = [f"{bucket}/{folder}" for folder in reply.get("prefixes") or () if folder != prefix]
        if token and len(items) >= size and files and folders:
            # Only fake-gcs-server gives so many. It adds later pages' directories, and its token may skip some.
            folders = [folder for folder in folders if folder < files[-1].path]
            token = _AFTER + items[-1]["name"]
        elif token:  # only a missing token ends a listing: a page can be empty
            token = (_EMPTY if state == _EMPTY and not (files or folders) else _BEGUN) + token
        entries = files + [Stat(path=folder[:-1], is_dir=True) for folder in folders]
        if token or entries or state != _EMPTY:
            return Page(entries=entries, token=token or None)
        whole = not (options.recursive or options.starts_with or options.start or options.end)
        if whole and (not prefix or self._has_folder(bucket, prefix)):
            entries.append(Stat(path=path))
        return Page(entries=entries)

    def _entries(self, path: str, options: RangeOptions) -> Iterator[Stat]:
        while True:
            page = self._client.context.retry(partial(self._page, path, options))
            yield from page.entries
            if page.token is None:
                return
            options = replace(options, token=page.token)


@contextmanager
def in_bucket(bucket: str) -> Iterator[None]:
    """For a listing, whose 404 can only be for the bucket."""
    try:
        yield
    except NotFoundError:
        raise missing_bucket(bucket) from None


def _split(directory: str) -> tuple[str, str]:
    bucket, _ = _objects.split(directory.removesuffix("/"))
    return bucket, directory[len(bucket) + 1 :]


def _folder_url(bucket: str, prefix: str) -> str:
    return f"{_objects.bucket_url(bucket)}/folders/{quote(prefix, safe='')}"
