"""Adding bytes to the end of a file, all or nothing."""

from __future__ import annotations

from dataclasses import replace

from tffs._files.parts import Part, delete_parts, part_beside, part_options
from tffs._files.reader import Reader
from tffs._files.upload import BufferedUpload
from tffs._mounts import Location
from tffs._store import commit
from tffs._store.store import Store
from tffs.errors import AlreadyExistsError, FileChangedError, IsDirectoryError, NotFoundError, UnimplementedError
from tffs.plugin import CreateOptions, Stat

_TRIES = 16


class Append:
    """New bytes for the end of a file. They go up as a part, and the store joins it to the file as it then is.

    Args:
        base: the file when it was last seen, or None if it was missing.
        seen: the store's `change_mark` from when `base` was current.
        pinned: raise if another writer has changed the file since, rather than append to that writer's version.
    """

    def __init__(self, at: Location, options: CreateOptions, base: Stat | None, *, seen: int, pinned: bool) -> None:
        self._store, self._path = at.store, at.path
        self._options = options
        self._base = base
        self._seen = seen
        self._pinned = pinned
        self._upload = BufferedUpload(self._store, part_beside(self._store, at.path), part_options(options, base))
        self._part: Part | None = None

    def write(self, data: memoryview) -> None:
        self._upload.write(data)

    def commit(self) -> Stat:
        if self._base is not None and not self._upload.size:
            self._upload.abort()
            return self._base
        stat = self._join()
        self._clean_up()
        return stat

    def abort(self) -> None:
        self._clean_up()  # first, since the part may still be committing the upload
        self._upload.abort()

    def _join(self) -> Stat:
        if not self._pinned and self._store.changed_since(self._path, self._seen):
            self._base = self._store.find(self._path)  # GCS would refuse the old one, but an emulator would not
        for _ in range(1 if self._pinned else _TRIES):
            base = self._base
            options = _append_options(self._store, self._path, self._options, base)
            try:
                return self._attempt(base, options)
            except (AlreadyExistsError, FileChangedError, NotFoundError) as error:
                latest = self._base = self._store.find(self._path)
                if latest is not None and commit.has_token(latest, options):
                    return latest  # a gateway sent the request twice, and the second met the first
                if isinstance(error, NotFoundError) and (latest and latest.version) == (base and base.version):
                    raise  # what is missing is the bucket, or the part
        raise FileChangedError("another writer changed it first, so nothing was appended. Open it again")

    def _attempt(self, base: Stat | None, options: CreateOptions) -> Stat:
        store = self._store
        if base is None and not self._upload.sent:
            return store.put(self._path, options, self._upload.unsent())
        if self._part is None or self._part.failed:
            self._part = Part(self._upload.path, self._upload.commit)
        part = self._part.result()
        crc = part.crc32c
        if base is None:
            return store.compose([part], self._path, options, crc)
        if store.remote and base.crc32c is not None and crc is not None:
            from tffs._base.checksum import combine

            return store.compose([base, part], self._path, options, combine(base.crc32c, crc, part.size))
        return store.compose([base, part], self._path, options, None)

    def _clean_up(self) -> None:
        part, self._part = self._part, None
        if part is not None:
            delete_parts(self._store, [part])


def begin(
    at: Location, options: CreateOptions, base: Stat | None, *, seen: int, pinned: bool
) -> BufferedUpload | Append:
    store = at.store
    conditional = _append_options(store, at.path, options, base)
    if "compose" in store.capabilities:
        return Append(at, options, base, seen=seen, pinned=pinned)
    rewrite = BufferedUpload(store, at.path, conditional)
    if base is not None:
        reader = Reader(at, base)
        try:
            for view in reader.views(0, base.size):
                rewrite.write(view)
        except BaseException:
            rewrite.abort()
            raise
        finally:
            reader.close()
    return rewrite


def _append_options(store: Store, path: str, options: CreateOptions, base: Stat | None) -> CreateOptions:
    """The file keeps its attributes, and the write holds only if the file is still `base`."""
    require_versions(store, path)
    if base is None:
        return store.prepare(path, replace(options, if_absent=True, if_version=None))
    if base.is_dir:
        raise IsDirectoryError("it is a directory, not a file", store.url(path))
    if (encoding := base.content_encoding or "").strip().lower() not in ("", "identity"):
        raise UnimplementedError(
            f"it has Content-Encoding {encoding!r}, which plain bytes at its end would break. Write it anew",
            store.url(path),
        )
    kept = CreateOptions(
        if_version=base.version,
        content_type=options.content_type or base.content_type,
        content_encoding=base.content_encoding,
        metadata={**commit.without_token(base.metadata), **options.metadata},
        like=base,
        attributes=options.attributes,
    )
    return store.prepare(path, kept)


def require_versions(store: Store, path: str) -> None:
    if not store.supports_if_version:
        raise UnimplementedError(
            f"{store.scheme}:// cannot add to a file all-or-nothing, since it cannot guarantee the file's version. "
            "Write the whole file, or on local disk leave out atomic=True",
            store.url(path),
        )
