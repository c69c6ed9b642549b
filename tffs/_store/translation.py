"""What a driver raises or returns, checked and put in the terms of tffs."""

from __future__ import annotations

import errno

import tffs.errors as errors
from tffs._base import uri
from tffs._base.frames import from_signal_handler
from tffs._base.pool import on_main_thread
from tffs.errors import OpError, PluginError
from tffs.plugin import Stat

_BY_CLASS: dict[type[OSError], type[OpError]] = {
    FileNotFoundError: errors.NotFoundError,
    FileExistsError: errors.AlreadyExistsError,
    PermissionError: errors.PermissionDeniedError,
    IsADirectoryError: errors.IsDirectoryError,
    NotADirectoryError: errors.NotDirectoryError,
    ConnectionRefusedError: errors.UnreachableError,
    ConnectionError: errors.UnavailableError,
}
_BY_NUMBER: dict[int | None, type[OpError]] = {
    errno.ENOTEMPTY: errors.NotEmptyError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOTSUP: errors.UnimplementedError,
    **dict.fromkeys((errno.EINVAL, errno.ENAMETOOLONG), errors.InvalidArgumentError),
    **dict.fromkeys((errno.ELOOP, errno.EBUSY, errno.ETXTBSY), errors.FailedPreconditionError),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.EFBIG), errors.ResourceExhaustedError),
}


class Translator:
    """Knows a driver's scheme and name, so that each error says where it comes from."""

    def __init__(self, scheme: str, plugin: str) -> None:
        self.scheme = scheme
        self.plugin = plugin
        self.remote = False

    def url(self, path: str) -> str:
        return path if self.scheme == uri.LOCAL else uri.join(self.scheme, path)

    def translate(self, error: Exception, path: str | None) -> OpError:
        """Whatever a driver raised, as a tffs error with the full path. A signal handler's error is raised as it is."""
        if isinstance(error, OpError):
            result = error
        elif on_main_thread() and from_signal_handler(error):
            raise error
        elif isinstance(error, OSError):
            kind = next((ours for theirs, ours in _BY_CLASS.items() if isinstance(error, theirs)), None)
            if isinstance(error, TimeoutError):
                kind = errors.UnavailableError if self.remote else errors.DeadlineExceededError
            kind = kind or _BY_NUMBER.get(error.errno)
            message = error.strerror or str(error) or type(error).__name__
            result = kind(message) if kind else errors.UnknownError(f"{message} (from {self.plugin})")
            result.errno = error.errno or result.errno
            result.__cause__ = None if error.errno else error
        else:
            result = self.plugin_error(f"raised {error!r}", None)
            result.__cause__ = error
        if result.filename is None and path is not None:
            result.filename = self.url(path)
        return result

    def plugin_error(self, fault: str, path: str | None) -> PluginError:
        message = f"the {self.scheme}:// plugin {self.plugin} {fault}. Report this to its authors"
        return PluginError(message, None if path is None else self.url(path))

    def checked(self, stat: object, path: str, *, listed: bool = False) -> Stat:
        """`stat`, if it is a sound one for `path`; with `listed`, for something under `path`."""
        if not isinstance(stat, Stat):
            fault = f"gave a {type(stat).__name__} where a Stat is due"
        elif type(stat.path) is not str or not (stat.path.startswith(path) if listed else stat.path == path):
            fault = f"answered with the path {stat.path!r}"
        elif type(stat.size) is not int or stat.size < 0:
            fault = f"gave the size {stat.size!r}"
        elif stat.crc32c is not None and type(stat.crc32c) is not int:
            fault = f"gave the checksum {stat.crc32c!r}, which is not an int"
        elif type(stat.version) is not str and (
            stat.version is not None or (self.remote and not stat.is_dir and not stat.path.endswith("/"))
        ):
            fault = f"gave the version {stat.version!r}, which is not a str"
        else:
            return stat
        raise self.plugin_error(fault, path)
