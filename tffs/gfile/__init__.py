"""`tf.io.gfile` without TensorFlow: `from tffs import gfile`. Its errors are in `tffs.errors`."""

from tffs.gfile._file import GFile
from tffs.gfile._functions import (
    copy,
    exists,
    get_registered_schemes,
    isdir,
    join,
    listdir,
    makedirs,
    mkdir,
    remove,
    rename,
    rmtree,
    stat,
    walk,
)
from tffs.gfile._glob import glob

__all__ = [
    "GFile",
    "copy",
    "exists",
    "get_registered_schemes",
    "glob",
    "isdir",
    "join",
    "listdir",
    "makedirs",
    "mkdir",
    "remove",
    "rename",
    "rmtree",
    "stat",
    "walk",
]
