"""Which driver class serves a scheme: entry points, registrations, and the checks on both."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import importlib.util
import os
import sys
import zlib
from types import ModuleType

from tffs._base import uri
from tffs._base.setup import setup_lock
from tffs.errors import InvalidArgumentError, PluginError
from tffs.plugin import API_VERSION, Driver

GROUP = "tffs.filesystems"
FALLBACK = "fsspec"  # the entry point that is offered every scheme without a plugin
_LOOSE = "_tffs_plugin_"  # starts the module name of a plugin that was loaded from a path

_drivers: dict[str, type[Driver]] = {}  # registered, or loaded from an entry point


@functools.cache
def claims() -> dict[str, list[importlib.metadata.EntryPoint]]:
    """The installed entry points, by scheme."""
    found: dict[str, list[importlib.metadata.EntryPoint]] = {}
    for entry in importlib.metadata.entry_points(group=GROUP):
        found.setdefault(entry.name.lower(), []).append(entry)
    return found


def schemes() -> list[str]:
    """The schemes that have a plugin, in order. None is imported."""
    with setup_lock:
        return sorted({*claims(), *_drivers} - {FALLBACK})


def find(scheme: str) -> type[Driver] | None:
    """The scheme's own driver class, imported if this is its first use."""
    with setup_lock:
        if scheme not in _drivers and scheme in claims():
            _drivers[scheme] = _load(scheme, claims()[scheme])
        return _drivers.get(scheme)


def add(scheme: str, driver: type[Driver], *, replace: bool) -> None:
    with setup_lock:
        if _drivers.get(scheme) is driver:
            return
        if not replace and (scheme in _drivers or scheme in claims()):
            holder = name_of(_drivers[scheme]) if scheme in _drivers else origin(claims()[scheme][0])
            raise PluginError(f"{scheme}:// is already served by {holder}; pass replace=True to take it over")
        _drivers[scheme] = _checked(scheme, driver, name_of(driver))


def offered_by(plugin: uri.PathArg | ModuleType) -> dict[str, type[Driver]]:
    """What the `tffs_plugin()` of a module, a module's name, a file or a package's folder returns."""
    label = plugin.__name__ if isinstance(plugin, ModuleType) else os.fspath(plugin)
    module = None
    try:
        with setup_lock:
            module = plugin if isinstance(plugin, ModuleType) else _import(label)
        return dict(module.tffs_plugin())
    except Exception as error:
        if module is not None and module.__name__.startswith(_LOOSE):
            sys.modules.pop(module.__name__, None)  # so that the file is read again once it is mended
        raise PluginError(
            f"cannot load the plugin: {error!r}. It must import, and have a tffs_plugin() that returns "
            "{scheme: driver class}",
            label,
        ) from error


def normal(scheme: str) -> str:
    """The scheme as the registry keys it, from a name such as "GS" or "gs://"."""
    if not isinstance(scheme, str) or not uri.SCHEME.fullmatch(scheme.removesuffix("://")):
        raise InvalidArgumentError(f"{scheme!r} is not a scheme: that is a letter, then one or more of a-z 0-9 + - .")
    return scheme.removesuffix("://").lower()


def implements(driver: type[Driver], operation: str) -> bool:
    method = getattr(driver, operation)
    return callable(method) and method is not getattr(Driver, operation)


def name_of(driver: object) -> str:
    return f"{driver.__module__}.{driver.__qualname__}" if isinstance(driver, type) else repr(driver)


def origin(entry: importlib.metadata.EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version} ({entry.value})" if entry.dist else entry.value


def _import(name: str) -> ModuleType:
    if not (name.endswith(".py") or os.sep in name or os.path.isfile(os.path.join(name, "__init__.py"))):
        return importlib.import_module(name)
    path = os.path.realpath(os.path.join(name, "__init__.py") if os.path.isdir(name) else name)
    key = f"{_LOOSE}{zlib.crc32(os.fsencode(path)):08x}"
    if key not in sys.modules:
        spec = importlib.util.spec_from_file_location(key, path)
        if spec is None or spec.loader is None:
            raise ImportError("it is not a Python file")
        sys.modules[key] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[key])
        except BaseException:
            del sys.modules[key]
            raise
    return sys.modules[key]


def _load(scheme: str, entries: list[importlib.metadata.EntryPoint]) -> type[Driver]:
    if len(entries) > 1:
        raise PluginError(
            f"{scheme}:// is claimed by {' and by '.join(sorted(map(origin, entries)))}. "
            f"Uninstall one, or choose with tffs.register({scheme!r}, driver_class, replace=True)"
        )
    source = origin(entries[0])
    try:
        driver = entries[0].load()
    except Exception as error:
        raise PluginError(
            f"{source} serves {scheme}:// but cannot be imported: {error!r}. Reinstall it with what it depends on"
        ) from error
    return _checked(scheme, driver, source)


def _checked(scheme: str, driver: object, source: str) -> type[Driver]:
    refusal = f"{source} cannot serve {scheme}://"
    if not (isinstance(driver, type) and issubclass(driver, Driver)):
        raise PluginError(f"{refusal}: it is not a subclass of tffs.plugin.Driver. Give the class itself")
    version = getattr(driver, "api_version", None)
    if type(version) is not int or version < 1:
        raise PluginError(
            f"{refusal}: its api_version is {version!r}. State `api_version = {API_VERSION}` in the class"
        )
    if version > API_VERSION:
        raise PluginError(
            f"{refusal}: it needs driver API {version}, but this tffs provides {API_VERSION}. "
            "Upgrade tffs, or install an older release of the plugin"
        )
    required = ["stat", "read", "list"]
    if implements(driver, "create") or implements(driver, "delete"):
        required += ["create", "delete", *(["mkdir", "rmdir"] if driver.directories else [])]
    if missing := [operation for operation in required if not implements(driver, operation)]:
        raise PluginError(f"{refusal}: it lacks {', '.join(missing)}. Implement all of {', '.join(required)}")
    return driver
