"""The disk cache, which processes share. It is imported only where `disk_cache` is set.

docs/disk-cache.md describes the stored format. A change to it needs a new `layout.ROOT`.
"""
