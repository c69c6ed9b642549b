"""For any driver, a checksum or a size that is unknown is never taken for "equal" or "empty"."""

from dataclasses import replace

import pytest

import tffs
from tests.sync.trees import read, write
from tffs import errors
from tffs_ram import RamDriver


def remote(place, listed=lambda stat: stat, stated=lambda stat: stat):
    class Vague(RamDriver):
        remote = True

        def stat(self, path):
            return stated(super().stat(path))

        def list(self, path, options):
            return [each if each.is_dir else listed(each) for each in super().list(path, options)]

    tffs.register("vague", Vague, replace=True)
    return place("ram").replace("ram", "vague")


def test_an_older_file_of_the_same_size_is_not_equal(place):
    source = write(place("local"), {"a": b"old", "b": b"two"})
    target = write(remote(place), {"a": b"new", "b": b"two"})
    assert tffs.sync(source, target).copied == ("a",)
    assert read(target) == {"a": b"old", "b": b"two"}


@pytest.mark.parametrize("call", [tffs.sync, tffs.copytree, tffs.rename])
def test_an_abridged_size_is_not_empty(place, call):
    source = write(remote(place, lambda stat: replace(stat, size=0, abridged=True)), {"a": b"data"})
    target = write(place("local"), {"a": b""})
    call(source, target)
    assert read(target) == {"a": b"data"}


def test_a_growing_file_outlives_its_move(place):
    source = write(remote(place, stated=lambda stat: replace(stat, growing=True)), {"a": b"data"})
    target = write(place("local"), {"a": b""})
    with pytest.raises(errors.FailedPreconditionError, match="not deleted"):
        tffs.rename(f"{source}/a", f"{target}/a")
    assert read(source) == read(target) == {"a": b"data"}
