"""Plain paths and `file://`: the local disk."""

from tffs_local._driver import LocalDriver

__all__ = ["LocalDriver"]
