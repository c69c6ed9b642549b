"""The calls of `tffs` for asyncio. They run on tffs's own threads, and share its caches and settings."""

from tffs import _api
from tffs.aio._files import File
from tffs.aio._filesystem import FileSystem, filesystem

__all__ = [
    "File",
    "FileSystem",
    "copy",
    "copytree",
    "exists",
    "filesystem",
    "glob",
    "isdir",
    "isfile",
    "listdir",
    "local_path",
    "makedirs",
    "mkdir",
    "mmap",
    "open",
    "read_bytes",
    "read_many",
    "read_ranges",
    "read_text",
    "remove",
    "rename",
    "restore",
    "rmdir",
    "rmtree",
    "scandir",
    "set_attributes",
    "signed_url",
    "staged",
    "stat",
    "sync",
    "versions",
    "walk",
    "write_bytes",
    "write_text",
]

_default = FileSystem(_api.default)

open = _default.open
read_bytes = _default.read_bytes
read_text = _default.read_text
write_bytes = _default.write_bytes
write_text = _default.write_text
read_many = _default.read_many
read_ranges = _default.read_ranges
mmap = _default.mmap
stat = _default.stat
exists = _default.exists
isfile = _default.isfile
isdir = _default.isdir
listdir = _default.listdir
scandir = _default.scandir
walk = _default.walk
glob = _default.glob
mkdir = _default.mkdir
makedirs = _default.makedirs
remove = _default.remove
rmdir = _default.rmdir
rmtree = _default.rmtree
rename = _default.rename
copy = _default.copy
copytree = _default.copytree
sync = _default.sync
local_path = _default.local_path
staged = _default.staged
signed_url = _default.signed_url
set_attributes = _default.set_attributes
versions = _default.versions
restore = _default.restore
