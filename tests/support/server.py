"""What a test holds: a proxy with a bucket of its own, and the means to act as another client."""

import bisect
import contextlib
import copy
import itertools
import random
import secrets
from collections.abc import Iterable

from tests.support.faults import Faults
from tests.support.log import Log
from tests.support.proxy.front import Proxy
from tests.support.proxy.store import Bucket
from tests.support.rules import Rules


class Server:
    """A proxy in front of the emulator at `upstream`, which keeps real GCS's rules unless `bare`.

    The methods that read and change objects are not logged, meet no rule or fault, and take `bucket=` for a
    bucket other than the test's own. They do not work in a forked child.
    """

    def __init__(self, upstream: str, *, bare: bool = False):
        self.proxy = Proxy(upstream, bare=bare)
        self.endpoint = self.proxy.endpoint
        self._bare = bare
        self._buckets: list[str] = []
        self._seeds = itertools.count()
        self.bucket = self.create_bucket()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with contextlib.closing(self.proxy):
            self._retire()

    @property
    def log(self) -> Log:
        return self.proxy.log

    @property
    def faults(self) -> Faults:
        return self.proxy.faults

    @property
    def rules(self) -> Rules:
        if self._bare:
            raise AttributeError("the bare emulator keeps no rules; use the `server` fixture")
        return self.proxy.keeper.rules

    @property
    def open_sessions(self) -> int:
        """Count the resumable uploads that were started and have not ended."""
        return sum(session.outcome is None for session in list(self.proxy.keeper.uploads.sessions.values()))

    def expire_sessions(self, status: int = 410) -> None:
        """Make the resumable uploads that are open now answer `status` from here on."""
        self.proxy.keeper.uploads.expire(status)

    def reset(self) -> None:
        """Start afresh: a new bucket, an empty log, no faults, default rules. Raises what went wrong in the proxy."""
        try:
            self._retire()
        finally:
            self._seeds = itertools.count()
            self.bucket = self.create_bucket()

    def create_bucket(self) -> str:
        """Create one more bucket, and return its name."""
        name = f"bucket-{secrets.token_hex(6)}"
        self.proxy.keeper.store.create(name)
        self._buckets.append(name)
        return name

    def url(self, name: str = "") -> str:
        return f"gs://{self.bucket}/{name}"

    def put(self, name: str, data: bytes | str = b"", *, bucket: str | None = None, **resource_fields) -> dict:
        """Write an object, with fields such as `contentEncoding="gzip"`, and return its resource."""
        data = data.encode() if isinstance(data, str) else bytes(data)
        return copy.deepcopy(self._bucket(bucket).write(name, [data], resource_fields).resource)

    def put_random(self, name: str, size: int, **options) -> bytes:
        """Write bytes that differ from call to call, but not from run to run."""
        generator = random.Random(next(self._seeds))
        step = 16 << 20  # randbytes overflows at 256 MiB.
        data = b"".join(generator.randbytes(min(step, size - start)) for start in range(0, size, step))
        self.put(name, data, **options)
        return data

    def put_many(self, names: Iterable[str], data: bytes = b"", *, bucket: str | None = None) -> None:
        """Write `data` under each name. On the bare emulator the time is quadratic: keep to a few hundred."""
        target = self._bucket(bucket)
        for name in sorted(names):
            target.write(name, [data], {}, hold=not self._bare)

    def append(self, name: str, data: bytes, *, finalize: bool = False) -> dict:
        """Begin or extend an object of a zonal bucket, within one generation, and return its resource."""
        return copy.deepcopy(self._bucket(None).append(name, data, finalize=finalize).resource)

    def get(self, name: str, *, bucket: str | None = None) -> bytes | None:
        """Give an object's stored bytes, or None if it is missing."""
        source = self._bucket(bucket)
        with source.lock:
            found = source.find(name)
            return found and source.read(found)

    def resource(self, name: str, *, bucket: str | None = None) -> dict | None:
        found = self._bucket(bucket).find(name)
        return found and copy.deepcopy(found.resource)

    def delete(self, name: str, *, bucket: str | None = None) -> None:
        self._bucket(bucket).remove(name)

    def names(self, *, bucket: str | None = None) -> list[str]:
        """List every object, markers included, in order."""
        source = self._bucket(bucket)
        with source.lock:
            source.refresh("")
            return list(source.names)

    def put_folder(self, name: str, *, bucket: str | None = None) -> None:
        """Make a folder and its parents, in a hierarchical bucket."""
        self._bucket(bucket).add_folders(name.removesuffix("/") + "/")

    def put_managed_folder(self, name: str) -> None:
        self.put_folder(name)
        bisect.insort(self.managed_folders(), name.removesuffix("/") + "/")

    def managed_folders(self) -> list[str]:
        return self._bucket(None).managed_folders

    def folders(self, *, bucket: str | None = None) -> list[str]:
        """List a hierarchical bucket's folders, each ending in a slash."""
        return list(self._bucket(bucket).folders)

    def _bucket(self, name: str | None) -> Bucket:
        if self._bare:
            return Bucket(name or self.bucket, self.proxy.upstream, shared=True)
        return self.proxy.keeper.store.bucket(name or self.bucket)

    def _retire(self) -> None:
        names, self._buckets = self._buckets, []
        errors = self.proxy.reset(retire=names)
        for name in names:
            self.proxy.keeper.store.destroy(name)
        if errors:
            raise errors[0]
