"""Which fsspec class serves a scheme, never one that leads back to tffs."""

from __future__ import annotations

import pkgutil
from typing import Any

from fsspec.registry import get_filesystem_class, known_implementations, registry

from tffs.errors import UnimplementedError


def filesystem_class(scheme: str) -> Any:
    """Raises UnimplementedError, which the core reports as an unknown scheme, if there is none."""
    try:
        if scheme == "gcsfs":
            return pkgutil.resolve_name("gcsfs:GCSFileSystem")
        if scheme not in registry and scheme not in known_implementations:
            raise UnimplementedError("neither a plugin nor fsspec serves it")
        found = get_filesystem_class(scheme)
        if _is_tffs(found) and scheme in known_implementations:
            # `install` has replaced the class, but fsspec still knows the original.
            found = pkgutil.resolve_name(known_implementations[scheme]["class"])
    except ImportError as error:
        cause = error.__cause__ if isinstance(error.__cause__, ImportError) else error
        package = (cause.name or "").partition(".")[0]
        if not package:
            raise UnimplementedError(f"fsspec cannot import its filesystem: {cause}") from error
        advice = known_implementations.get(scheme, {}).get("err") or f"Install {package}"
        raise UnimplementedError(f"it needs the package {package}. {advice.rstrip('.')}") from error
    if _is_tffs(found):
        raise UnimplementedError("fsspec hands it back to tffs, which has no plugin for it")
    return found


def comes_from(kind: Any, module: str) -> bool:
    """Whether the class or one of its bases is defined in this module or package, which need not be installed."""
    return any(f"{base.__module__}.".startswith(f"{module}.") for base in kind.__mro__)


def _is_tffs(kind: Any) -> bool:
    return comes_from(kind, "tffs")
