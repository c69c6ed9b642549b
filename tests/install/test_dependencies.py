"""No platform needs a compiler."""

import errno
import os
import sys
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the dependency's marker leaves it out")
@pytest.mark.parametrize(("libc", "asked"), [("glibc 2.36", True), ("glibc 2.17", False), (None, False)])
def test_pycurl_is_asked_for_only_where_it_has_a_wheel(monkeypatch, libc, asked):
    def confstr(name):
        if libc is None:
            raise OSError(errno.EINVAL, "as musl says")
        return libc

    monkeypatch.setattr(os, "confstr", confstr)
    dependencies = WheelBuilder(str(Path(__file__).parents[2])).metadata.core.dependencies
    assert any(each.startswith("pycurl") for each in dependencies) == asked
    assert any(each.startswith("fsspec") for each in dependencies)
