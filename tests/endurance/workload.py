"""The soak's calls, from threads, forks, `aio`, signal handlers and finalizers. Each checks the bytes that it gets."""

import asyncio
import collections
import contextlib
import faulthandler
import gc
import itertools
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings

import tffs
from tffs import aio, errors, gfile
from tffs_gcs._transport import origin

HANG_SECONDS = 90
FILES = 8
SIZES = [0, 300, 20_000, 100_000, 600_000]
# The faults can cause these. Any other error fails the soak.
EXPECTED = errors.UnavailableError, errors.OutcomeUnknownError, errors.FileChangedError, errors.DataLossError

counts = collections.Counter()
numbers = itertools.count()
busy_since = {}


class AlarmError(TimeoutError):
    """What the signal handler sometimes raises."""


def content(seed, size):
    """It begins with its own recipe, so that any version of a file can be checked."""
    return seed.to_bytes(4) + size.to_bytes(4) + random.Random(seed).randbytes(size)


def fresh():
    return content(random.getrandbits(32), random.choice(SIZES))


def check(data):
    assert data == content(int.from_bytes(data[:4]), min(int.from_bytes(data[4:8]), SIZES[-1])), "wrong bytes"


def fail(reason):
    print(f"FAILED: {reason}", flush=True)
    traceback.print_exc()
    faulthandler.dump_traceback()
    os._exit(1)


@contextlib.contextmanager
def watched(name):
    key = next(numbers)
    busy_since[key] = time.monotonic()
    try:
        yield
        counts[name] += 1
    except (*EXPECTED, asyncio.CancelledError, TimeoutError) as error:
        if isinstance(error, AlarmError):
            raise
        counts[type(error).__name__] += 1
    except Exception as error:
        fail(f"{name} raised {error!r}")
    finally:
        del busy_since[key]


def watchdog():
    while True:
        time.sleep(1)
        if min(busy_since.copy().values(), default=time.monotonic()) < time.monotonic() - HANG_SECONDS:
            fail("a call hangs")


class Calls:
    """Shared files are overwritten all the time. Nobody else touches a name from `own`."""

    def __init__(self, root, transports):
        self.root, self.transports = root, transports

    def fs(self, **settings):
        return tffs.filesystem("gs", transport=random.choice(self.transports), **settings)

    def shared(self):
        return f"{self.root}shared/{random.randrange(FILES)}"

    @contextlib.contextmanager
    def own(self):
        url = f"{self.root}own/{os.getpid()}-{next(numbers)}"
        yield url
        self.fs().remove(url)

    def read(self):
        check(self.fs().read_bytes(self.shared()))

    def overwrite(self):
        self.fs().write_bytes(self.shared(), fresh())

    def stream(self):
        with self.fs().open(self.shared(), "rb") as file:
            check(b"".join(iter(lambda: file.read(30_000), b"")))

    def drop_a_reader(self):
        self.fs().open(self.shared(), "rb").read(random.randrange(40_000))

    def read_many(self):
        for data in itertools.islice(self.fs().read_many([self.shared() for _ in range(6)]), random.randrange(2, 8)):
            check(data)

    def append(self):
        fs, first, second = self.fs(), fresh(), fresh()
        with self.own() as url:
            fs.write_bytes(url, first)
            with fs.open(url, "ab") as file:
                file.write(second)
            assert fs.read_bytes(url) == first + second, "wrong bytes"

    def abort(self):
        with self.fs().open(self.shared(), "wb") as file:
            file.write(bytes(random.choice(SIZES)))
            file.abort()

    def listdir(self):
        assert len(self.fs().listdir(f"{self.root}shared")) == FILES

    def sync(self):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self.fs().sync(f"{self.root}shared", folder)
            for number in range(FILES):
                check(tffs.read_bytes(f"{folder}/{number}"))

    def throwaway(self):
        check(self.fs(timeout=2 + random.random()).read_bytes(self.shared()))

    def by_gfile(self):
        with gfile.GFile(self.shared(), "rb") as file:
            check(file.read())

    def by_fsspec(self):
        check(tffs.fsspec.filesystem("gs", retry_deadline=2 + random.random()).cat_file(self.shared()))

    def leave_a_finalizer(self):
        cycle = Finalizer(self)
        cycle.me = cycle

    def one(self, *names):
        name = random.choice(names or BLOCKING)
        with watched(name):
            getattr(self, name)()

    async def awaited(self):
        fs, url, kind = aio.FileSystem(self.fs()), self.shared(), random.randrange(5)
        if kind == 0:
            await fs.write_bytes(url, fresh())
        elif kind == 1:
            async with fs.open(url, "wb") as file:
                await file.write(fresh())
        elif kind == 2:
            async with fs.open(url, "rb") as file:
                check(await file.read())
        elif kind == 3:
            async for data in fs.read_many([url, self.shared()]):
                check(data)
        else:
            check(await fs.read_bytes(url))

    async def some_awaited(self):
        async def one():
            with watched("aio"):
                await asyncio.wait_for(self.awaited(), random.choice([0.001, 0.01, 0.05, None]))

        await asyncio.gather(*(one() for _ in range(6)))


BLOCKING = [
    *("read", "read", "overwrite", "stream", "drop_a_reader", "read_many", "append", "abort", "listdir", "sync"),
    *("throwaway", "by_gfile", "by_fsspec", "leave_a_finalizer"),
]


class Finalizer:
    def __init__(self, calls):
        self.calls, self.pid = calls, os.getpid()

    def __del__(self):
        if self.pid == os.getpid():
            calm, Alarm.calm = Alarm.calm, True  # Python would discard what a handler raises here
            self.calls.one("read", "overwrite")
            Alarm.calm = calm


class Alarm:
    """Strikes the main thread every few milliseconds of work: it makes a call of its own, or raises."""

    calm = True

    def __init__(self, calls):
        self.calls, self.raised = calls, None
        signal.signal(signal.SIGALRM, self.handle)

    def handle(self, _, frame):
        stack = [each.f_code for each, _ in traceback.walk_stack(frame)]
        if not frame.f_globals["__name__"].startswith("tffs") or any(code.co_name == "__del__" for code in stack):
            return
        if random.random() < 0.5:
            self.calls.one("read", "overwrite", "read_many", "sync")
        elif not Alarm.calm:
            self.raised = AlarmError()
            raise self.raised

    def during_a_call(self):
        self.raised, Alarm.calm = None, False
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.03))
            self.calls.one()
            counts["signals swallowed"] += self.raised is not None
        except AlarmError:
            counts["signals raised"] += 1
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def fork(calls):
    with watched("fork"):
        if not (pid := os.fork()):
            faulthandler.register(signal.SIGALRM, chain=False)
            signal.alarm(HANG_SECONDS - 5)  # the child shows its stacks before its parent gives up
            for _ in range(3):
                calls.one("read", "overwrite", "read_many", "append")
            asyncio.run(calls.some_awaited())
            os._exit(0)
        assert not os.waitpid(pid, 0)[1], "a forked child has failed"


def work(calls, seconds):
    end, alarm = time.monotonic() + seconds, Alarm(calls)

    def repeat(step):
        while time.monotonic() < end:
            step()

    steps = [calls.one] * 3 + [lambda: asyncio.run(calls.some_awaited())]
    threads = [threading.Thread(target=repeat, args=(step,), name="soak") for step in steps]
    for thread in threads:
        thread.start()
    fork(calls)
    repeat(lambda: fork(calls) if random.random() < 0.02 else alarm.during_a_call())
    for thread in threads:
        thread.join()


def levels():
    """Once the finalizers have run and the threads have left."""
    gc.collect()
    with watched("rest"):
        while threading.active_count() > 2:
            time.sleep(0.1)
    tffs.flush_caches()
    with_idle = len(os.listdir("/dev/fd"))
    for each in list(origin._origins):
        each.drop_idle()
    gc.collect()
    with open("/proc/self/statm") as pages:
        resident = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
    return {
        "threads": threading.active_count(),
        "descriptors": len(os.listdir("/dev/fd")),
        "with idle connections": with_idle,
        "objects": sys.getallocatedblocks(),
        "MiB": resident,
    }


def main(root, seconds):
    seconds, transport = float(seconds), os.environ.pop("TFFS_TRANSPORT")
    warnings.simplefilter("ignore")
    faulthandler.enable()
    threading.Thread(target=watchdog, daemon=True).start()
    tffs.configure(block_size=4096, cache_size=2 << 20, chunk_size=256 << 10, stat_cache_entries=64, workers=16)
    tffs.configure(stat_ttl=0.2, timeout=2, retry_delay=0.01, retry_deadline=3)
    tffs._base.pool._IDLE_SECONDS = 0.2  # threads come and go all the time
    tffs._cache.invalidation._REMEMBERED = 64  # or it would still be filling up at the end
    calls = Calls(root, ["curl", "http.client"] if transport == "both" else [transport])
    for number in range(FILES):
        calls.fs(retry_deadline=60).write_bytes(f"{root}shared/{number}", fresh())
    calls.one("by_fsspec")  # a handler cannot use what the code that it interrupts is still importing
    calls.one("sync")
    rounds, found = 5 if seconds >= 600 else 1, []  # a shorter run ends before the levels have settled
    for _ in range(rounds):
        work(calls, seconds / rounds)
        found.append(levels())
        print(found[-1], flush=True)
    print(dict(counts), flush=True)
    first, last = found[min(1, rounds - 1)], found[-1]  # in the first round, bounded caches are still filling
    slack = {"threads": 0, "descriptors": 0, "with idle connections": origin._MOST_IDLE, "objects": 5000, "MiB": 48}
    if grown := [name for name in slack if last[name] > first[name] + slack[name]]:
        fail(f"{', '.join(grown)} grew")
    assert counts["fork"] and counts["aio"] + counts["TimeoutError"]


if __name__ == "__main__":
    main(*sys.argv[1:])
