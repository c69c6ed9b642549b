"""`gs://` and `gcs://`: Google Cloud Storage, through its JSON API."""

from tffs_gcs._driver import GcsDriver

__all__ = ["GcsDriver"]
