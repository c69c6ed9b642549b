"""One file object under threads, interrupts and re-entry, and the ways in which a writer can end."""

import contextlib
import gc
import gzip
import io
import itertools
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tests.faults.helpers import CHUNK, configure, noise, together
from tests.promises.adapters import Aio, Api, Fsspec, Gfile, Path, through
from tests.promises.interrupts import interrupted_at, is_tffs
from tests.support.faults import Gate, Status
from tffs import errors

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(autouse=True)
def _gzips_own_complaint(request, monkeypatch):
    """A newer GzipFile whose `close` is interrupted leaves bytes in a buffer of its own, which complains as it goes."""
    report = sys.unraisablehook
    monkeypatch.setattr(sys, "unraisablehook", lambda it: str(it.exc_value) == "lost gzip_file" or report(it))
    yield
    if Compressing.name in request.node.name:
        gc.collect()


class OnRam(Fsspec):
    fs = property(lambda self: tffs.fsspec.filesystem("ram"))


class Compressing(OnRam):
    name = "fsspec_gzip"

    def open(self, url, mode):
        return self.fs.open(url, mode, compression="gzip")


def text_of(url):
    data = tffs.read_bytes(url)
    return (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode()


def among(*kinds):
    return pytest.mark.parametrize("adapter", [kind() for kind in kinds], ids=lambda adapter: adapter.name)


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture
def other():
    """Make a call on a second thread."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda call, *arguments: pool.submit(call, *arguments).result()


@through("open")
def test_a_reader_that_is_handed_from_thread_to_thread_reads_on_in_order(adapter, server, other):
    data = server.put_random("f", 40)
    with adapter.open(server.url("f"), "rb") as file:
        assert b"".join([file.read(10), other(file.read, 10), file.read(10), other(file.read)]) == data
        other(file.seek, 5)
        assert file.read(5) + other(file.read, 5) + file.read(5) == data[5:20]
        file.seek(1)
        assert (other(file.read, 5), file.tell(), file.read(5)) == (data[1:6], 6, data[6:11])
        file.seek(0, io.SEEK_END)
        other(file.seek, 2)
        assert file.read(5) == data[2:7]


@among(Api, Path, Gfile, Fsspec)
def test_a_threads_seek_and_read_stay_a_pair(adapter, server, other):
    data = server.put_random("f", 40)
    with adapter.open(server.url("f"), "rb") as file:
        file.seek(10)
        other(file.seek, 30)
        assert (file.tell(), other(file.tell)) == (10, 30)
        file.seek(2, io.SEEK_CUR)
        assert (file.read(5), other(file.read, 5)) == (data[12:17], data[30:35])


@among(Api, Fsspec)
def test_threads_that_seek_and_read_at_once_get_their_own_bytes(adapter, server, eager_switching):
    data = server.put_random("f", 100_000)

    def read(thread):
        for start in range(thread, len(data) - 50, 997):
            file.seek(start)
            if thread % 2:
                file.readinto(piece := bytearray(50))
            else:
                piece = file.read(50)
            assert piece == data[start : start + 50]

    with adapter.open(server.url("f"), "rb") as file:
        together(read, 8)


def test_an_aio_file_has_one_position_whichever_threads_serve_it(server, other):
    data = server.put_random("f", 40)
    with Aio().open(server.url("f"), "rb") as file:
        below = file._wrapped._file
        below.seek(10)
        other(below.seek, 30)
        assert below.read(5) == data[30:35]


@among(Api, Path, Fsspec)
def test_a_second_thread_inside_a_text_reader_is_refused(adapter, server):
    lines = [f"{number:099}\n" for number in range(3000)]
    server.put("f", "".join(lines).encode())
    gate = server.faults.add(Gate(), kind="download", nth=2, times=None)
    with adapter.open(server.url("f"), "r") as file, ThreadPoolExecutor(1) as pool:
        reading = pool.submit(list, file)
        gate.wait()
        while not file.buffer._refilling:
            assert not reading.done()
        try:
            with pytest.raises(errors.FailedPreconditionError, match="one thread at a time"):
                file.readline()
        finally:
            gate.release()
        assert reading.result() == lines


@pytest.mark.parametrize("mode", ["wb", "w"])
def test_a_write_beside_another_threads_close_is_published_or_raises(mode, eager_switching):
    for size in [10, 100_000] * 15:
        file, started = tffs.open("ram://racing", mode), threading.Event()

        def work(thread, file=file, started=started, piece=b"x" * size if mode == "wb" else "x" * size):
            if thread < 2:
                started.wait()
                file.close()
                assert tffs.exists("ram://racing")
                return 0
            written = 0
            with contextlib.suppress(ValueError):
                for _ in range(50):
                    written += file.write(piece)
                    started.set()
            return written

        assert sum(together(work, 5)) == tffs.stat("ram://racing").size
        tffs.remove("ram://racing")


@among(Api, Gfile, OnRam, Compressing)
@pytest.mark.parametrize("mode", ["wb", "w"])
@pytest.mark.parametrize("call", ["write", "close"])
def test_after_an_interrupt_close_raises_or_publishes_each_byte_once(adapter, mode, call):
    first, second, url = "a" * 1000, "b" * 600_000, "ram://interrupted"
    for point in itertools.count():
        tffs.write_text(url, "old")
        file = adapter.open(url, mode)
        file.write(first.encode() if "b" in mode else first)
        arguments = [second.encode() if "b" in mode else second] * (call == "write")
        with contextlib.suppress(KeyboardInterrupt), interrupted_at(point) as reached:
            getattr(file, call)(*arguments)
        try:
            file.close()
        except errors.AbortedError:
            assert reached and text_of(url) in ["old", first][: 1 + (call == "close")]
            continue
        stored = text_of(url)
        assert stored.startswith(first) and (first + second).startswith(stored), reached
        if not reached:
            return


@pytest.mark.filterwarnings("ignore:.*dropped unclosed:RuntimeWarning")
@among(Api, OnRam)
@pytest.mark.parametrize("mode", ["wb", "w", "rb", "r"])
def test_an_interrupt_in_open_leaves_the_file_and_upsets_no_finalizer(adapter, mode):
    tffs.write_text("ram://opened", "old")
    for point in itertools.count():
        with contextlib.suppress(KeyboardInterrupt):
            with interrupted_at(point):
                file = adapter.open("ram://opened", mode)
            break
    assert point > 10 and tffs.read_text("ram://opened") == "old"
    file.close()


@pytest.mark.parametrize("inner", ["write", "flush", "sync", "close", "abort"])
@pytest.mark.parametrize("outer", ["write", "sync", "close"])
def test_a_signal_handler_that_uses_the_same_writer_works_or_raises(outer, inner):
    url = "ram://entered"
    for point in itertools.count():
        tffs.write_bytes(url, b"old")
        file, places, outcomes = tffs.open(url, "wb"), itertools.count(), {}
        file.write(b"first")

        def attempt(who, name, byte, file=file, outcomes=outcomes):
            outcomes[who] = False
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                getattr(file, name)(*[byte * 100_000] * (name == "write"))
                outcomes[who] = True

        def handler(frame, event, _, point=point, places=places, attempt=attempt):
            if event in ("call", "c_return") and is_tffs(frame) and next(places) == point:
                attempt("inner", inner, b"I")

        sys.setprofile(handler)
        attempt("outer", outer, b"O")
        sys.setprofile(None)
        attempt("last", "close", b"")
        stored = tffs.read_bytes(url)
        assert stored == b"old" or stored.startswith(b"first"), point
        if all(outcomes.values()) and inner != "abort":
            writes = [outer, inner if "inner" in outcomes else None].count("write")
            assert len(stored) == 5 + 100_000 * writes, point
        if "inner" not in outcomes:
            return


@among(Api, Path, Fsspec)
@pytest.mark.parametrize("below", [lambda file: file.buffer, lambda file: file.detach()], ids=["buffer", "detach"])
def test_a_text_writer_that_is_closed_from_below_is_published(adapter, server, below):
    file = adapter.open(server.url("f"), "w")
    file.write("text, ")
    binary = below(file)
    del file
    binary.write(b"bytes")
    binary.close()
    assert server.get("f") == b"text, bytes"


def test_a_writer_whose_raw_file_was_closed_raises_at_close(server):
    file = tffs.open(server.url("f"), "wb")
    file.write(b"data")
    with pytest.raises(io.UnsupportedOperation):
        file.detach()
    with pytest.warns(RuntimeWarning, match="was not written"):
        file.raw.close()
    with pytest.raises(errors.AbortedError):
        file.close()
    assert server.names() == []


@among(Api, Gfile, Fsspec)
@pytest.mark.parametrize("kind", ["upload", "chunk", "download"])
def test_an_error_that_is_kept_keeps_no_buffer(adapter, server, kind):
    configure(chunk_size=8 * CHUNK, block_size=CHUNK, cache_size=0)
    piece, url = noise(10_000), server.url("f")
    server.put("f", piece * 1200)

    refused = {"kind": kind, "where": lambda record: "bytes=0-" not in record.headers.get("range", "")}
    server.faults.add(Status(403), times=None, **refused)

    def fail():
        with pytest.raises(PermissionError) as caught, adapter.open(url, "rb" if kind == "download" else "wb") as file:
            for _ in range(200 if kind == "upload" else 1000):
                file.read(8 << 20) if kind == "download" else file.write(piece)
        return caught.value

    fail()
    tracemalloc.start()
    try:
        kept = [fail()]
        gc.collect()
        before = tracemalloc.get_traced_memory()[0]
        kept.clear()
        gc.collect()
        assert before - tracemalloc.get_traced_memory()[0] < CHUNK
    finally:
        tracemalloc.stop()


@among(Api, Gfile, OnRam, Compressing)
def test_threads_that_share_a_text_writer_get_each_line_stored_once(adapter, eager_switching):
    lines = [[f"{thread} {number:0100}\n" for number in range(1500)] for thread in range(8)]
    with adapter.open("ram://shared", "w") as file:
        together(lambda thread: [file.write(line) for line in lines[thread]], len(lines))
    assert sorted(text_of("ram://shared").splitlines(keepends=True)) == sorted(itertools.chain(*lines))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_an_fsspec_text_file_has_one_byte_order_mark(encoding):
    for mode in "wa":
        with OnRam().fs.open("ram://marked", mode, encoding=encoding) as file:
            file.write(mode)
    assert tffs.read_bytes("ram://marked") == "wa".encode(encoding)


def test_a_wrapper_that_a_failed_program_leaves_open_publishes_nothing(tmp_path):
    program = """if True:
        import io, sys, tffs.fsspec
        def job():
            first = io.TextIOWrapper(tffs.open(sys.argv[1] + "/a", "wb", atomic=True))
            second = io.TextIOWrapper(tffs.fsspec.filesystem("file").open(sys.argv[1] + "/b", "wb"))
            first.write("half"), second.write("half")
            raise KeyError
        job()
    """
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=False)
    assert "KeyError" in done.stderr and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("call", ["write", "remove"])
def test_after_an_interrupt_the_listings_of_ram_agree_with_its_files(call):
    for point in itertools.count():
        url = f"ram://agreeing-{call}-{point}/d/f"
        if call == "remove":
            tffs.write_bytes(url, b"data")
        with contextlib.suppress(KeyboardInterrupt), interrupted_at(point) as reached:
            tffs.remove(url) if call == "remove" else tffs.write_bytes(url, b"data")
        assert tffs.isfile(url) == tffs.isdir(url[:-2]) == tffs.isdir(url[:-4]), reached
        if not reached:
            return


@pytest.mark.filterwarnings("ignore:.*dropped unclosed:RuntimeWarning")
@among(Api, Gfile, OnRam, Compressing)
def test_an_interrupt_leaves_a_with_block_as_an_interrupt(adapter):
    for point in itertools.count():
        with contextlib.suppress(KeyboardInterrupt):
            with adapter.open("ram://left", "wb") as file:
                file.write(b"first")
                with interrupted_at(point) as reached:
                    file.write(bytes(100_000))
                    file.close()
            assert not reached
            return
