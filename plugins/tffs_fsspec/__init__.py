"""Every fsspec filesystem as a tffs scheme. The core offers this driver each scheme that has no plugin of its own."""

from tffs_fsspec._driver import FsspecDriver

__all__ = ["FsspecDriver"]
