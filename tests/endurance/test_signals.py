"""What a signal handler raises comes out as it is, at once, and leaves tffs in working order."""

import itertools
import os
import signal
import sys
import threading

import pytest

import tffs
from tests.endurance.stores import EVERY_LINE, REMOTE, on_remote_stores
from tests.faults.helpers import LARGE, SMALL, noise, write
from tests.promises import adapters
from tests.promises.interrupts import _RESUMABLE, has_returned, is_left_out, is_tffs

RANGES = noise(40_000, 3)
BLOCKING = [adapters.Api(), adapters.Path(), adapters.Gfile(), adapters.Fsspec()]
CALLS = {
    "size": lambda root, _: [f"{root}/tree/a"],
    "exists": lambda root, _: [f"{root}/missing"],
    "read": lambda root, _: [f"{root}/tree/a"],
    "read_many": lambda root, _: [[f"{root}/tree/a", f"{root}/tree/b"]],
    "write": lambda root, _: [f"{root}/new", SMALL],
    "listdir": lambda root, _: [f"{root}/tree"],
    "walk": lambda root, _: [f"{root}/tree"],
    "copytree": lambda root, folder: [f"{root}/tree", str(folder)],
    "rmtree": lambda root, _: [f"{root}/tree"],
}
# A buffered file's constructor ignores what `tell` raises, and `abort` is also a finalizer.
DISCARDED_BY_PYTHON = {"_RawReader.tell", "_RawWriter.tell", "AtomicUpload.abort"}

if EVERY_LINE:
    pytestmark = pytest.mark.timeout(1200)


def fill(root):
    tffs.makedirs(f"{root}/tree", exist_ok=True)
    tffs.write_bytes(f"{root}/tree/a", RANGES)
    tffs.write_bytes(f"{root}/tree/b", SMALL)
    tffs.flush_caches()


@on_remote_stores
def test_a_handlers_error_ends_each_wait(store, tmp_path):
    fill(store.root)
    kinds = itertools.cycle([TimeoutError, FileNotFoundError, ConnectionError, RuntimeError])

    def handler(_, frame):
        if frame.f_globals["__name__"].startswith(("tffs._base.pool", "tffs._trees.scheduler")):
            raise error
        ring()  # it has not begun to wait

    def ring():
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGUSR1)).start()

    before = signal.signal(signal.SIGUSR1, handler)
    store.fall_silent()
    try:
        for adapter in BLOCKING if store.server else BLOCKING[:3]:
            for name in sorted(CALLS.keys() - adapter.lacks.keys()):
                error = next(kinds)("time is up")
                with pytest.raises(type(error)) as raised:
                    ring()
                    getattr(adapter, name)(*CALLS[name](store.root, tmp_path))
                assert raised.value is error, (adapter.name, name)
    finally:
        signal.signal(signal.SIGUSR1, before)


def use_everything(root, folder):
    tffs.flush_caches()
    assert not tffs.exists(f"{root}/missing")
    assert tffs.read_bytes(f"{root}/tree/a") == RANGES
    with tffs.gfile.GFile(f"{root}/tree/b", "rb") as file:
        assert file.read() == SMALL
    tffs.write_bytes(f"{root}/new", LARGE, atomic=True)
    write(f"{root}/new", SMALL, "ab")
    assert list(tffs.read_many([f"{root}/tree/b"])) == [SMALL]
    tffs.copytree(f"{root}/tree", folder)
    assert len(tffs.glob(f"{root}/tree/**/?")) == 2


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("store", "on_disk"), [*((name, False) for name in [*REMOTE, "ram", "local"]), ("curl", True)], indirect=["store"]
)
def test_a_handlers_error_comes_out_wherever_it_is_raised(store, on_disk, tmp_path):
    """Once at each place where a signal can arrive. The profile function has a frame as an argument, as handlers do."""
    tffs.configure(disk_cache=tmp_path / "cache" if on_disk else None)
    fill(store.root)
    use_everything(store.root, tmp_path / "copy")
    tried, swallowed = set(), []

    def profile(frame, event, argument):
        possible = has_returned(event, argument) or (event == "call" and not frame.f_code.co_flags & _RESUMABLE)
        if possible and is_tffs(frame):
            place = frame.f_globals["__name__"], frame.f_lineno
            if place not in tried and not is_left_out(frame) and frame.f_code.co_qualname not in DISCARDED_BY_PYTHON:
                tried.add(place)
                if EVERY_LINE or not len(tried) % 40:
                    raised.append(TimeoutError(place))
                    raise raised[0]

    while True:
        raised, caught = [], None
        try:
            sys.setprofile(profile)
            use_everything(store.root, tmp_path / "copy")
        except Exception as error:
            caught = error
        finally:
            sys.setprofile(None)
        if not raised:
            break
        if caught is not raised[0]:
            swallowed.append((*raised[0].args, repr(caught)))
    assert (swallowed, caught) == ([], None), str(swallowed)
