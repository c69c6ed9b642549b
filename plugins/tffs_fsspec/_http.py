"""`http://` and `https://`, on the session of fsspec's filesystem.

Its own calls will not do: `info` reports every failure as a missing file, and `cat_file` hands over the whole file as
the range when a server ignores the Range header.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from fsspec.asyn import sync

from tffs.errors import InternalError, NotFoundError, UnimplementedError
from tffs.plugin import ListOptions, ReadOptions, Stat
from tffs_fsspec._backend import ObjectStore
from tffs_fsspec._details import as_version, file_stat, marker

_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")
_CHILD = re.compile(r"(?!\.\.?/?$)[^/?#:]+/?")  # not an index page's links to its parent, its sorting or a mailbox


class Http(ObjectStore):
    def stat(self, path: str) -> Stat:
        # Not HEAD: a signed URL is good for one method.
        return self.read(path, ReadOptions(start=0, stop=0))[0]

    def read(self, path: str, options: ReadOptions) -> tuple[Stat, bytes]:
        with self.using(path) as (fs, url):
            stat, data = sync(fs.loop, self._get, fs, url, path, options.start, options.stop)
        return as_version(stat, options.version), data

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        """The links of an index page, with a request for each file's size."""
        if "?" in path or "#" in path:
            return
        try:
            with self.using(path) as (fs, url):
                links = fs.ls(url, detail=False)
        except NotFoundError:
            return
        yield marker(path)
        names = sorted({link.removeprefix(url).removeprefix("./") for link in links})
        names = [name for name in names if _CHILD.fullmatch(name) and name.startswith(options.starts_with)]
        yield from (Stat(path=path + name[:-1], is_dir=True) for name in names if name.endswith("/"))
        for task in [self.context.submit(partial(self.stat, path + name)) for name in names if not name.endswith("/")]:
            with suppress(NotFoundError):  # a dead link
                yield task.result()

    def delete(self, path: str) -> None:
        self.check_name(path)

    def check_name(self, path: str) -> None:
        with self.translated(path):
            raise UnimplementedError(f"{self.context.scheme}:// is read-only")

    def resolve(self, path: str) -> str:
        return path

    def options_in(self, url: str) -> dict[str, Any]:
        from aiohttp import ClientTimeout  # installed, or fsspec would have no such filesystem

        return {"timeout": ClientTimeout(sock_connect=self.context.timeout, sock_read=self.context.timeout)}

    async def _get(
        self, fs: Any, url: str, path: str, start: int, stop: int, ranged: bool = True
    ) -> tuple[Stat, bytes]:
        headers = {**fs.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        if ranged:
            headers["Range"] = f"bytes={start}-{max(start, stop - 1)}"
        session, asked = await fs.set_session(), fs.encode_url(url)
        async with session.get(asked, **{**fs.kwargs, "headers": headers, "auto_decompress": False}) as reply:
            if ranged and reply.status == 416:
                return await self._get(fs, url, path, start, stop, ranged=False)
            reply.raise_for_status()
            if "/" not in path or reply.url.path == f"{asked.path}/":
                raise NotFoundError("it is a directory, not a file")
            offset, size = 0, reply.content_length
            if reply.status == 206:
                span = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", ""))
                if span is None and ranged:  # a range of a file whose size the server does not know
                    return await self._get(fs, url, path, start, stop, ranged=False)
                if span is None or int(span[1]) > start:
                    raise InternalError("the server sent a range other than the one that was asked for")
                offset, size = int(span[1]), int(span[2])
            elif reply.status != 200:
                raise InternalError(f"the server answered {reply.status} {reply.reason}, and sent no file")
            encoding = reply.headers.get("Content-Encoding", "").lower().replace("identity", "")
            if encoding not in ("", "gzip"):
                raise UnimplementedError(f"the server insists on Content-Encoding {encoding!r}, which tffs cannot read")
            info = {name: reply.headers.get(name) for name in ("ETag", "Last-Modified")}
            # A body of unknown length has to be read to its end, and then its digest is the best version.
            pieces, digest = [], hashlib.sha256()
            if size is None or reply.status == 206 or start < min(stop, size):
                async for piece in reply.content.iter_any():
                    pieces.append(piece[max(start - offset, 0) : max(stop - offset, 0)])
                    offset += len(piece)
                    if size is None:
                        digest.update(piece)
                    elif offset >= stop:
                        break
            if size is None:
                size, info["ETag"] = offset, digest.hexdigest()
            stat = file_stat(path, {**info, "size": size})
            stat = replace(stat, content_type=reply.headers.get("Content-Type"), content_encoding=encoding or None)
            return stat, b"".join(pieces)
