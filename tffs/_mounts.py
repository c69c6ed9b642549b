"""A scheme with one set of settings, and a path in it. Both outlive a fork and survive a pickle; a `Store` does not."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from tffs._base import process, registry, uri
from tffs._base.cancellation import begin_call
from tffs._base.process import Process
from tffs._base.settings import (
    LATER_NAMES,
    PROCESS_NAMES,
    STORE_NAMES,
    ProcessSettings,
    StoreSettings,
    is_valid,
    resolve,
)
from tffs._base.setup import setup_lock
from tffs._cache.store import CachedStore
from tffs._store.calls import connect
from tffs._store.store import Store
from tffs.errors import InvalidArgumentError, OpError, PluginError, UnimplementedError
from tffs.plugin import Driver

_T = TypeVar("_T")
_R = TypeVar("_R")


class Mount:
    """Equal settings give the same Mount. Get one from `mount` or `default`."""

    def __init__(self, scheme: str, driver: type[Driver], settings: dict[str, Any], token: bytes) -> None:
        self.scheme = scheme
        self.driver_class = driver
        self.settings = settings
        self.token = token  # lets a pickle find this Mount again, though its credentials would compare unequal
        self._connect()
        self._filesystem: Callable[[], Any] = lambda: None

    @property
    def store(self) -> Store:
        """This process's store."""
        if self._process is not process.active:
            with setup_lock:
                if self._process is not process.active:
                    self._connect()
        return self._store

    def serves(self, scheme: str) -> bool:
        """Whether `scheme` is its scheme, or another name for that."""
        return scheme == self.scheme or uri.meant(scheme) in (self.scheme, *self.driver_class.aliases)

    def describe(self) -> Mapping[str, str]:
        """What the driver says of its setup, such as its login and endpoint."""
        return self.store.describe()

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern, (self.scheme, self.settings, self.token)

    def interned(self, filesystem: Any) -> Any:
        """This mount's one FileSystem. It is held weakly: a cycle would keep connections open until a collection."""
        with setup_lock:
            if (known := self._filesystem()) is None:
                self._filesystem = weakref.ref(known := filesystem)
        return known

    def _connect(self) -> None:
        own = _own_settings(self.driver_class, self.settings)
        core = {name: value for name, value in self.settings.items() if name not in own}
        driver, calls = connect(self.scheme, self.driver_class, core, own, process.current())
        self._store: Store = CachedStore(driver, calls, own) if calls.remote else Store(driver, calls)
        self._process: Process = calls.process


class Location:
    """A path in a store. Only the core uses `store`: an adapter calls a function of the core, or asks what is here.

    Attributes:
        scheme: as the caller spelled it, and empty for a plain local path.
        path: as the driver gets it.
        explains_missing: whether a missing file is worth another request, to learn if the path is a directory or its
            bucket is missing.
    """

    __slots__ = ("explains_missing", "mount", "path", "scheme")

    def __init__(self, mount: Mount, scheme: str, path: str, explains_missing: bool = True) -> None:
        begin_call()
        self.mount = mount
        self.scheme = scheme
        self.path = path
        self.explains_missing = explains_missing

    @property
    def store(self) -> Store:
        return self.mount.store

    @property
    def url(self) -> str:
        return uri.join(self.scheme, self.path)

    @property
    def prefix(self) -> str:
        """The path as a directory's."""
        return uri.as_directory(self.path)

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.rstrip("/").rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return self.mount.scheme == uri.LOCAL

    @property
    def is_remote(self) -> bool:
        """Whether it is reached over a network. `ram://` is neither local nor remote."""
        return self.store.remote

    @property
    def in_object_store(self) -> bool:
        return self.store.is_object_store

    def to(self, path: str) -> Location:
        """Another path of the same store."""
        return Location(self.mount, self.scheme, path)

    def map(self, call: Callable[[_T], _R], items: Iterable[_T], ahead: int) -> Iterator[_R]:
        """Yield the results in order. On a remote store, up to `ahead` calls run at once."""
        return self.store.map(call, items, ahead)

    def translate(self, error: OSError) -> OpError:
        """The error of a driver's own file object, as one of tffs's."""
        return self.store.translate(error, self.path)


_mounts: weakref.WeakValueDictionary[object, Mount] = weakref.WeakValueDictionary()
# A program may ask for the same filesystem again and again without keeping it. That should not cost its connections.
_recent: dict[Mount, None] = {}
_RECENT_KEPT = 16
_defaults: dict[str, tuple[Process, Mount]] = {}  # by scheme as spelled


def default(scheme: str) -> Mount:
    """The Mount with the configured settings."""
    known = _defaults.get(scheme)
    if known is None or known[0] is not process.active:
        with setup_lock:
            known = _defaults[scheme] = process.current(), mount(scheme or uri.LOCAL, {})
    return known[1]


def mount(scheme: str, settings: Mapping[str, Any]) -> Mount:
    """The Mount with these settings on top of the configured ones."""
    with setup_lock:
        scheme, driver = _served(scheme)
        shared = {
            name: value
            for name, value in process.configured.get(None, {}).items()
            if name in STORE_NAMES and not _belongs_to_driver(driver, name, value)
        }
        return _intern(scheme, {**shared, **process.configured.get(scheme, {}), **settings})


def configure(scheme: str | None, settings: Mapping[str, Any]) -> None:
    with setup_lock:
        if scheme is not None:
            scheme = mount(scheme, settings).scheme
        merged = {**process.configured.get(scheme, {}), **settings}
        if scheme is None:
            _refuse_unknown(settings, PROCESS_NAMES | STORE_NAMES, "tffs.configure() without a scheme")
            resolve(StoreSettings, merged)
            shared = resolve(ProcessSettings, merged)
            if "disk_cache" in settings:
                merged["disk_cache"] = shared.disk_cache  # a child may be forked in another working directory
            if process.active is not None and PROCESS_NAMES & settings.keys():
                process.active.apply(shared)
                CachedStore.invalidate_all(process.active)
        process.configured[scheme] = merged
        _defaults.clear()


@contextmanager
def configured(scheme: str | None, settings: Mapping[str, Any]) -> Iterator[None]:
    """As `configure`, for the length of a block. It is not for the settings of the whole process."""
    before = process.configured.get(scheme, {})
    if settings:
        configure(scheme, settings)
    try:
        yield
    finally:
        with setup_lock:
            process.configured[scheme] = before
            _defaults.clear()


def register(scheme: str, driver: type[Driver], *, replace: bool) -> None:
    with setup_lock:
        registry.add(scheme, driver, replace=replace)
        _defaults.clear()


def _served(scheme: str) -> tuple[str, type[Driver]]:
    """The scheme's usual spelling, and its driver class."""
    scheme = scheme if registry.find(scheme) else uri.meant(scheme)
    driver = registry.find(scheme) or registry.find(registry.FALLBACK)
    if driver is None:
        raise _unknown(scheme, "no plugin serves it")
    return (driver.aliases[0] if scheme in driver.aliases else scheme), driver


def _intern(scheme: str, settings: dict[str, Any], token: bytes | None = None) -> Mount:
    with setup_lock:
        scheme, driver = _served(scheme)
        key = scheme, driver, _frozen(settings)
        found = _mounts.get((driver, token)) or _mounts.get(key)
        if found is None:
            _check_names(scheme, driver, settings)
            try:
                found = Mount(scheme, driver, settings, token or os.urandom(16))
            except UnimplementedError as error:
                if registry.find(scheme) is None:
                    raise _unknown(scheme, error.message) from None
                raise
            _mounts[key] = _mounts[driver, found.token] = found
        _recent[found] = _recent.pop(found, None)
        if len(_recent) > _RECENT_KEPT:
            del _recent[next(iter(_recent))]
        _ = found.store  # so that a wrong environment shows here, and not in the middle of a call
        return found


def _frozen(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    if isinstance(value, bool):
        return bool, value  # True equals 1, and only one of them is a valid setting
    return value if isinstance(value, Hashable) else ("object", id(value))


def _own_settings(driver: type[Driver], settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if _belongs_to_driver(driver, name, value)}


def _belongs_to_driver(driver: type[Driver], name: str, value: Any) -> bool:
    """Whether a setting goes to the driver, and not to the core.

    A plugin may have had a setting of one of the `LATER_NAMES` before the core did. It keeps that if it has a
    parameter of that name, or if it takes `**settings` and the value is not one that the core could use.
    """
    if name not in LATER_NAMES:
        return name not in STORE_NAMES and name not in PROCESS_NAMES
    parameters = inspect.signature(driver).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return name in parameters or (takes_any and not (name in STORE_NAMES and is_valid(name, value)))


def _check_names(scheme: str, driver: type[Driver], settings: Mapping[str, Any]) -> None:
    if shared := sorted(PROCESS_NAMES & settings.keys() - _own_settings(driver, settings).keys()):
        raise InvalidArgumentError(
            f"{shared[0]} holds for the whole process: set it with tffs.configure({shared[0]}=...)"
        )
    parameters = list(inspect.signature(driver).parameters.values())
    if not parameters:
        raise PluginError(f"{registry.name_of(driver)} cannot serve {scheme}://: its __init__ must take the context")
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
        _refuse_unknown(settings, STORE_NAMES | {parameter.name for parameter in parameters[1:]}, f"{scheme}://")


def _refuse_unknown(settings: Mapping[str, Any], known: frozenset[str], owner: str) -> None:
    if unknown := sorted(settings.keys() - known):
        raise InvalidArgumentError(f"{owner} has no setting {unknown[0]!r}; it has {', '.join(sorted(known))}")


def _unknown(scheme: str, reason: str) -> UnimplementedError:
    return UnimplementedError(
        f"unknown scheme {scheme!r}: {reason}. Use one of {', '.join(registry.schemes())}, or install a plugin for it"
    )
