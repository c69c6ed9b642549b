"""The driver: each operation as requests of the JSON API."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from tffs.errors import (
    AlreadyExistsError,
    FileChangedError,
    InvalidArgumentError,
    NotFoundError,
    OpError,
    PermissionDeniedError,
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
from tffs_gcs._client import Client, body_of, idempotency
from tffs_gcs._encryption import Keys
from tffs_gcs._folders import FolderRename
from tffs_gcs._managed import ManagedFolderLister, remains
from tffs_gcs._reads import REPLACED, Reads
from tffs_gcs._rewrite import rewrite
from tffs_gcs._upload import MultipartUpload, ResumableUpload

log = logging.getLogger("tffs")

_NO_SUCH_CALL = ("400: Bad Request", "the request couldn't decode")  # a 400 for an unknown URL, from emulators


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
        self._reads = Reads(self._client, self._keys)
        self._lister = ManagedFolderLister(self._client)
        self._cannot_move: set[str] = set()  # the buckets whose server has no move call
        self._warned: set[str] = set()  # the buckets in which a folder rename has been refused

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
        """With a customer-supplied key there is no disk cache, since it would hold the decrypted bytes."""
        return None if self._keys.supplied else self._client.public_endpoint

    def check_name(self, path: str) -> None:
        _objects.split_object(path)

    def stat(self, path: str) -> Stat:
        return self._reads.stat(path, None)

    def stat_version(self, path: str, version: str) -> Stat:
        _objects.named_generation(version)
        try:
            return self._reads.stat(path, version)
        except NotFoundError:
            raise FileChangedError(REPLACED) from None

    def read(self, path: str, options: ReadOptions) -> Download:
        return self._reads.read(path, options)

    def pipeline(self) -> Pipeline:
        if self._client.origin.longest_window is None or type(self).read is not GcsDriver.read:
            raise UnimplementedError("only libcurl runs many requests on one thread, and only this class's own reads")
        if self._keys.supplied:
            raise UnimplementedError("with a customer-supplied key, a read may take a request for each key")
        pipeline: Pipeline = self.context.import_module("tffs_gcs._pipeline").ReadPipeline(self._client, self._reads)
        return pipeline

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
        try:
            response = self._client.send("DELETE", target, idempotency(options.idempotency_key))
            body_of(response, guarded=options.if_version is not None)
        except NotFoundError:
            if not folder:  # a folder can exist without a marker object
                raise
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
        if source.path == path:  # fail rather than undo a concurrent change of its attributes
            query |= _objects.metageneration(source, "ifSourceMetagenerationMatch")
        old = self._keys.of(source)
        keys = key.headers() | (old.headers("X-Goog-Copy-Source-Encryption") if old else {})
        resource = _objects.resource_of(options, source)
        if "storage_class" not in options.attributes:
            resource.pop("storageClass", None)  # a copy gets the default class of its bucket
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
            # The source is there, so a 404 means that there is no such call. A 400 may concern this object alone.
            if isinstance(error, NotFoundError) or error.message.endswith(_NO_SUCH_CALL):
                self._cannot_move.add(bucket)
            raise UnimplementedError(f"the server does not move it: {error.message}") from None

    def rename_tree(self, source: str, target: str) -> None:
        (bucket, old), (other, new) = _objects.split(source), _objects.split(target)
        if not (bucket == other and old and new and self._lister.is_hierarchical(bucket, old)):
            raise UnimplementedError("only a folder of a hierarchical bucket is renamed at once, within that bucket")
        try:
            FolderRename(self._client, bucket, old, new).run()
        except PermissionDeniedError as error:  # nothing has moved, and the login may still be allowed to move files
            if bucket not in self._warned:
                self._warned.add(bucket)
                log.warning(
                    "directories in gs://%s are renamed file by file, which is not atomic, since this login may not "
                    "rename folders. That takes storage.folders.get, .create and .rename. %s",
                    bucket,
                    error.message,
                )
            raise UnimplementedError("this login may not rename the folder") from None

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

    def _delete_target(self, path: str, version: str | None) -> str:
        query = {} if version is None else {"ifGenerationMatch": _objects.generation_of(version)}
        return self._client.target(_objects.object_url(path), query)
