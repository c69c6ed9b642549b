"""The driver: each operation as requests of the JSON API."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from tffs.errors import (
    AlreadyExistsError,
    FileChangedError,
    InvalidArgumentError,
    NotFoundError,
    OpError,
    UnavailableError,
    UnimplementedError,
)
from tffs.plugin import (
    BucketOptions,
    Context,
    CreateOptions,
    DeleteOptions,
    Download,
    Driver,
    ListOptions,
    Page,
    Pipeline,
    RangeOptions,
    ReadOptions,
    SignOptions,
    Stat,
    UpdateOptions,
    Upload,
    VersionOptions,
)
from tffs_gcs import _admin, _attributes, _batch, _objects, _versions, _zonal
from tffs_gcs._client import Client, error_for, idempotency
from tffs_gcs._encryption import Keys
from tffs_gcs._folders import FolderRename
from tffs_gcs._managed import ManagedFolderLister, remains
from tffs_gcs._rewrite import rewrite
from tffs_gcs._transport import Response, Window
from tffs_gcs._transport.origin import Request
from tffs_gcs._upload import MultipartUpload, ResumableUpload

_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_NO_SUCH_CALL = ("400: Bad Request", "the request couldn't decode")  # a 400 for an unknown URL, from emulators
_CRC = re.compile(r"crc32c=([A-Za-z0-9+/]{6}==)")


class GcsDriver(Driver):
    """Google Cloud Storage.

    Args:
        endpoint: the server, instead of Google's or the one in STORAGE_EMULATOR_HOST.
        credentials: a google.auth object, or a key as a file's path or a dict. By default, Google's default chain.
        anonymous: send no credentials, and look for none.
        user_project: the project to bill, for requester-pays buckets.
        transport: "curl", "http.client", or "auto" for the first if it loads. By default, TFFS_TRANSPORT.
        kms_key: the Cloud KMS key of every object that is written.
        encryption_key: a customer-supplied key, of 32 bytes or their base64, to write and read with.
        decryption_keys: more such keys, only to read with.
    """

    api_version = 1
    aliases = ("gs", "gcs")
    remote = counts_requests = interruptible = True
    least_chunk_size = 256 << 10
    supports_if_absent = supports_if_version = supports_metadata = supports_versions = True
    supported_attributes = _attributes.SUPPORTED

    def __init__(
        self,
        context: Context,
        *,
        endpoint: str | None = None,
        credentials: object = None,
        anonymous: bool = False,
        user_project: str | None = None,
        transport: str | None = None,
        kms_key: str | None = None,
        encryption_key: bytes | str | None = None,
        decryption_keys: Sequence[bytes | str] = (),
    ) -> None:
        super().__init__(context)
        for name, value in ("endpoint", endpoint), ("user_project", user_project):
            if value is not None and not (isinstance(value, str) and value):
                raise InvalidArgumentError(f"the setting {name} is {value!r}; it must be a str that is not empty")
        if not isinstance(anonymous, bool) or (anonymous and credentials is not None):
            raise InvalidArgumentError("the setting anonymous must be True or False, and False beside credentials")
        self._client = Client(context, endpoint, credentials, anonymous, user_project, transport)
        self._keys = Keys(self._client.origin.route, kms_key, encryption_key, decryption_keys)
        self._lister = ManagedFolderLister(self._client)
        self._cannot_move: set[str] = set()  # buckets

    def describe(self) -> Mapping[str, str]:
        client, route = self._client, self._client.origin.route
        facts = {"transport": client.transport.words, "endpoint": client.endpoint}
        facts["login"] = "anonymous" if client.identity is None else client.identity.describe()
        if route.certificate is not None:
            facts["client certificate"] = "presented"
        if route.proxy is not None:
            facts["proxy"] = f"{route.proxy[0]}:{route.proxy[1]}"
        if route.trust is not None:
            facts["CA bundle"] = str(route.trust)
        return facts

    def cache_identity(self) -> str | None:
        """What a customer-supplied key decrypts stays off the disk."""
        return None if self._keys.supplied else self._client.public_endpoint

    def check_name(self, path: str) -> None:
        _objects.split_object(path)

    def stat(self, path: str) -> Stat:
        return self._stat(path, None)

    def stat_version(self, path: str, version: str) -> Stat:
        _objects.named_generation(version)
        try:
            return self._stat(path, version)
        except NotFoundError:
            raise FileChangedError("it was replaced or deleted while it was being read; open it again") from None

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
        _, target, headers, _, window = self._ask(path, options, key)
        return self._answer(path, options, self._client.send("GET", target, headers, window=window))

    def pipeline(self) -> Pipeline:
        if self._client.origin.longest_window is None or type(self).read is not GcsDriver.read:
            raise UnimplementedError("only libcurl runs many requests on one thread, and only this class's own reads")
        if self._keys.supplied:
            raise UnimplementedError("with a customer-supplied key, a read may take a request for each key")

        def answer(path: str, options: ReadOptions, response: Response) -> Download:
            if response.status == 400:  # as for an object that needs such a key
                return self._keys.reading(path, lambda _: self._answer(path, options, response))
            return self._answer(path, options, response)

        module = self.context.import_module("tffs_gcs._pipeline")
        batch = module.Batch(self._client.origin, self.context.timeout)
        pipeline: Pipeline = module.ReadPipeline(self._client, batch, partial(self._ask, key={}), answer)
        return pipeline

    def _ask(self, path: str, options: ReadOptions, key: Mapping[str, str]) -> Request:
        start, stop = options.start, options.stop
        pin = {} if options.version is None else {"generation": options.version.partition("+")[0]}
        target = self._client.target(f"/download{_existing_url(path)}", {"alt": "media", **pin})
        window = Window(start, stop, options.into, bool(pin)) if start < stop else Window(start, start + 1)
        # Unless gzip is accepted, GCS decodes a gzip-encoded object and ignores the range.
        headers = {"Range": f"bytes={start}-{window.stop - 1}", "Accept-Encoding": "gzip", **key}
        return Request("GET", target, headers, None, window)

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
        stat = self._stat(path, options.version)  # the range starts past the end, of a version that is not named
        if stat.size > options.start:
            raise UnavailableError("the object grew while it was being opened")
        return Download(stat=stat, body=())

    def list(self, path: str, options: ListOptions) -> Iterable[Stat]:
        return self._lister.directory(path, options)

    def list_tree(self, path: str) -> Iterable[Stat]:
        return self._lister.tree(path)

    def list_range(self, path: str, options: RangeOptions) -> Page:
        return self._lister.range(path, options)

    def list_siblings(self, paths: Sequence[str]) -> Mapping[str, Sequence[Stat]]:
        return self._lister.siblings(paths)

    def create(self, path: str, options: CreateOptions) -> Upload:
        kind = ResumableUpload if options.size is None else MultipartUpload
        return kind(self._client, path, options, self._keys.for_new(options))

    def delete(self, path: str, options: DeleteOptions) -> None:
        bucket, name = _objects.split(path)
        if not name:
            raise InvalidArgumentError("it is a bucket, and tffs never removes one")
        managed = name.endswith("/") and self._lister.is_managed(bucket, name)
        folder = managed or (name.endswith("/") and self._lister.is_hierarchical(bucket, name))
        if _zonal.has_grown(options.if_version, partial(self.stat, path)):
            raise FileChangedError("another writer has changed it, so it was not deleted; read it again")
        target = self._delete_target(path, options.if_version)
        response = self._client.send("DELETE", target, idempotency(options.idempotency_key))
        body = response.read()
        if not 200 <= response.status < 300 and not (folder and response.status == 404):
            raise error_for(response.status, body, None, response.headers, guarded=options.if_version is not None)
        if managed:
            raise remains(name)
        if folder:
            self._lister.delete_folder(bucket, name)

    def check_removed(self, path: str) -> None:
        if (folder := self._lister.first_managed(*_objects.split(path))) is not None:
            raise remains(folder)

    def delete_many(self, files: Sequence[Stat]) -> Sequence[OpError | None]:
        markers = (_objects.split(file.path) for file in files if file.path.endswith("/"))
        if any(self._lister.is_hierarchical(*marker) for marker in markers):
            raise UnimplementedError("folders are deleted one by one")
        return _batch.delete(self._client, [self._delete_target(file.path, file.version) for file in files])

    def copy(self, source: Stat, path: str, options: CreateOptions) -> Stat:
        url = f"{_objects.object_url(source.path)}/rewriteTo{_objects.object_url(path).removeprefix('/storage/v1')}"
        if (source.native or {}).get("storageClass") == _objects.ZONAL_CLASS:
            raise UnimplementedError("the service does not copy the objects of a zonal bucket")
        query = {"sourceGeneration": str(source.version), **_objects.precondition(options)}
        bucket, _ = _objects.split(path)
        key = self._keys.for_new(options, source, elsewhere=bucket != _objects.split(source.path)[0])
        query |= key.query("destinationKmsKeyName") | _attributes.acl(options.attributes, "destinationPredefinedAcl")
        if source.path == path:  # a change of its attributes meanwhile would be lost
            query |= _objects.metageneration(source, "ifSourceMetagenerationMatch")
        old = self._keys.of(source)
        keys = key.headers() | (old.headers("X-Goog-Copy-Source-Encryption") if old else {})
        resource = _objects.resource_of(options, source)
        if "storage_class" not in options.attributes:
            resource.pop("storageClass", None)  # a copy takes its own bucket's
        return _objects.stat_of(bucket, rewrite(self._client, url, query, resource, options, keys))

    def rename(self, source: Stat, path: str, options: CreateOptions) -> None:
        bucket, _ = _objects.split_object(path)
        if bucket != _objects.split(source.path)[0] or bucket in self._cannot_move:
            raise UnimplementedError("there is no move between these two")
        url = f"{_objects.object_url(source.path)}/moveTo/o/{_objects.object_url(path).rpartition('/')[2]}"
        generation = _objects.generation_of(source.version)
        query = {"ifSourceGenerationMatch": generation, **_objects.precondition(options)}
        try:
            self._client.call("POST", url, query, options=options)
        except (AlreadyExistsError, InvalidArgumentError, NotFoundError) as error:
            if _objects.generation_of(self.context.retry(partial(self.stat, source.path)).version) != generation:
                raise FileChangedError("it was replaced before it could be moved; repeat the call") from None
            if isinstance(error, AlreadyExistsError):
                raise
            # The source is there, so a 404 is for the call itself. A 400 may concern this object alone.
            if isinstance(error, NotFoundError) or error.message.endswith(_NO_SUCH_CALL):
                self._cannot_move.add(bucket)
            raise UnimplementedError(f"the server does not move it: {error.message}") from None

    def rename_tree(self, source: str, target: str) -> None:
        (bucket, old), (other, new) = _objects.split(source), _objects.split(target)
        if not (bucket == other and old and new and self._lister.is_hierarchical(bucket, old)):
            raise UnimplementedError("only a folder of a hierarchical bucket is renamed at once, within that bucket")
        FolderRename(self._client, bucket, old, new).run()

    def compose(self, parts: Sequence[Stat], path: str, options: CreateOptions) -> Stat:
        document: dict[str, Any] = {
            "sourceObjects": [
                {"name": _objects.split(part.path)[1], "generation": int(_objects.generation_of(part.version))}
                for part in parts
            ],
            "destination": _objects.resource_of(options),
        }
        if all(part.path != path for part in parts) and options.like is None and not options.if_absent:
            document["deleteSourceObjects"] = True  # spares the parts a week of billed soft deletion
        url, query = f"{_objects.object_url(path)}/compose", _objects.precondition(options)
        key = self._keys.for_compose(parts, options)
        query |= key.query() | _attributes.acl(options.attributes, "destinationPredefinedAcl")
        reply = self._client.call("POST", url, query, document, options=options, slow=True, headers=key.headers())
        return _objects.stat_of(_objects.split(path)[0], reply)

    def list_versions(self, path: str, options: VersionOptions) -> Iterable[Stat]:
        return _versions.listed(self._client, path, options.soft_deleted)

    def delete_version(self, path: str, version: str, options: DeleteOptions) -> None:
        _versions.delete(self._client, path, version, options.idempotency_key)

    def undelete(self, file: Stat, options: CreateOptions) -> Stat:
        return _versions.undelete(self._client, file, options)

    def update_attributes(self, file: Stat, options: UpdateOptions) -> Stat:
        return _objects.changeable(_objects.split(file.path)[0], _attributes.update(self._client, file, options))

    def signed_url(self, path: str, options: SignOptions) -> str:
        return _admin.sign(self._client, *_objects.split_object(path), options)

    def make_bucket(self, path: str, options: BucketOptions) -> None:
        bucket, name = _objects.split(path)
        if name:
            raise InvalidArgumentError("give the bucket alone, as in gs://bucket")
        _admin.make_bucket(self._client, bucket, options.project, options.location)

    def list_buckets(self, options: BucketOptions) -> Iterable[Stat]:
        return _admin.list_buckets(self._client, options.project)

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
            raise FileChangedError("it was replaced or deleted while it was being read; open it again")

    def _stat(self, path: str, version: str | None) -> Stat:
        query = {} if version is None else {"generation": _objects.generation_of(version)}
        bucket, ask = _objects.split(path)[0], partial(self._client.call, "GET", _existing_url(path), query)
        stat = self._keys.describing(path, lambda key: _objects.changeable(bucket, ask(headers=key)))
        try:
            return _zonal.settled(self._client, stat, version)
        except NotFoundError:
            if version is not None:
                raise
            raise UnavailableError("it was replaced or deleted while its size was being asked for") from None

    def _delete_target(self, path: str, version: str | None) -> str:
        query = {} if version is None else {"ifGenerationMatch": _objects.generation_of(version)}
        return self._client.target(_objects.object_url(path), query)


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
