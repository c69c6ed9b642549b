"""GFile, beyond what the recording shows."""

import gc
import gzip
import io
import pickle
import threading
import warnings

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tffs
from tests.support.faults import Status
from tffs import errors
from tffs._base.setup import setup_lock
from tffs.gfile import GFile, _output


def sent(server):
    return sum(record.bytes_in for record in server.log)


def test_opening_makes_no_request(server):
    for mode in ("r", "w", "a"):
        GFile(server.url("f"), mode)
    assert server.log == []


def test_small_reads_lines_and_seeks_share_one_request(server):
    server.put("f", b"line\n" * 2000)
    with GFile(server.url("f")) as file:
        assert [file.read(5) for _ in range(1000)] + list(file) == ["line\n"] * 2000
        file.seek(-3, io.SEEK_END)
        assert (file.read(), file.size()) == ("ne\n", 10_000)
    assert server.log.kinds == ["download"]


def test_small_writes_share_one_request(server):
    with GFile(server.url("f"), "w") as file:
        file.writelines(["line\n"] * 2000)
    assert server.log.kinds == ["upload"]
    assert server.get("f") == b"line\n" * 2000


def test_flush_publishes_and_sends_only_the_new_bytes(server):
    head = bytes(300_000)
    with GFile(server.url("log"), "wb") as file:
        file.write(head)
        assert server.get("log") is None
        file.flush()
        assert server.get("log") == head
        server.log.clear()
        file.write(b"tail")
        file.flush()
        assert server.get("log") == head + b"tail"
        assert sent(server) < 5000
        assert server.log.downloads == []
        server.log.clear()
        file.flush()
    assert server.log == []
    assert server.names() == ["log"]


def test_flush_publishes_on_a_store_that_cannot_append(plain):
    with GFile(f"{plain}/f", "w") as file:
        file.write("a")
        file.flush()
        file.flush()
        assert (tffs.read_text(file.name), file.tell()) == ("a", 1)
        file.write("b")
        assert (tffs.read_text(file.name), file.tell()) == ("a", 2)
        file.flush()
        assert tffs.read_text(file.name) == "ab"
        file.write("c")
    assert tffs.read_text(file.name) == "abc"


def test_a_store_that_cannot_append_keeps_another_writers_file(plain):
    with GFile(f"{plain}/f", "w") as file:
        file.write("mine")
        file.flush()
        tffs.write_text(file.name, "theirs")
        with pytest.raises(errors.FileChangedError):
            file.write(" too")
    with pytest.raises(errors.UnimplementedError), GFile(file.name, "a") as appender:
        appender.write("more")
    assert tffs.read_text(file.name) == "theirs"


def test_a_failed_flush_is_not_followed_by_a_quiet_close(server):
    server.put("f", "old")
    server.faults.add(Status(403), kind="upload")
    file = GFile(server.url("f"), "w")
    file.write("new")
    for call in (file.flush, file.close):
        with pytest.raises(errors.PermissionDeniedError):
            call()
    assert file.closed
    assert server.get("f") == b"old"


def test_close_after_a_failed_open_leaves_the_file_alone(tmp_path):
    file = GFile(tmp_path / "d" / "f", "w")
    with pytest.raises(errors.NotFoundError):
        file.write("new")
    (tmp_path / "d").mkdir()
    (tmp_path / "d" / "f").write_text("old")
    file.close()
    assert (tmp_path / "d" / "f").read_text() == "old"


def test_a_full_disk_raises_tensorflows_error(python, tmp_path):
    program = """
import resource, sys
from tffs import errors, gfile
file = gfile.GFile(sys.argv[1], "w")
file.write("x" * 100)
resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
for call in (file.flush, lambda: file.write(bytes(1 << 20)), file.close):
    try:
        call()
    except errors.ResourceExhaustedError as error:
        print(error.filename)
"""
    assert python(program, tmp_path / "f").stdout.split() == [str(tmp_path / "f")] * 3


def test_dropping_an_unused_writer_changes_nothing(root):
    tffs.write_text(f"{root}/f", "old")
    GFile(f"{root}/f", "w")
    assert tffs.read_text(f"{root}/f") == "old"


def dropped_in_a_cycle(path):
    cycle = [GFile(path, "w")]
    cycle.append(cycle)
    cycle[0].write("kept")


def await_commits():
    for thread in threading.enumerate():
        if thread.name == "tffs-gfile-close":
            thread.join()


@pytest.mark.filterwarnings("ignore:unclosed <socket")  # an earlier test's, which the collection finds too
@pytest.mark.filterwarnings("error")
def test_a_writer_in_a_reference_cycle_commits(root):
    with warnings.catch_warnings(action="ignore"):
        gc.collect()  # what earlier tests have left
    dropped_in_a_cycle(f"{root}/f")
    gc.collect()
    await_commits()
    assert tffs.read_text(f"{root}/f") == "kept"


def test_a_collection_under_a_lock_of_the_core_does_not_hang(server, monkeypatch):
    monkeypatch.setattr(_output, "_COLLECTOR_WAIT", 0.01)
    dropped_in_a_cycle(server.url("f"))
    with setup_lock:
        gc.collect()
    await_commits()
    assert server.get("f") == b"kept"


def test_a_writer_open_at_exit_commits_but_not_from_a_forked_child(server, python):
    program = """
import os, sys
from tffs import gfile
kept, dropped = (gfile.GFile(sys.argv[1] + name, "w") for name in ("kept", "dropped"))
kept.write("a")
dropped.write("a")
if not os.fork():
    del dropped
    sys.exit()
os.wait()
print(gfile.glob(sys.argv[1] + "*"))
kept.write("b")
del dropped
"""
    done = python(program, server.url())
    assert (done.stdout, done.stderr) == ("[]\n", "")
    assert (server.get("kept"), server.get("dropped")) == (b"ab", b"a")


def test_size_and_offsets_of_a_gzip_encoded_object_are_the_decoded_ones(server):
    server.put("f", gzip.compress(b"x" * 999 + b"y"), contentEncoding="gzip")
    with GFile(server.url("f"), "rb") as file:
        assert file.read(file.size()) == b"x" * 999 + b"y"
        file.seek(-1, io.SEEK_END)
        assert file.read() == b"y"


def test_a_refused_seek_keeps_the_position(root):
    tffs.write_text(f"{root}/f", "abcdef")
    with GFile(f"{root}/f") as file:
        file.read(2)
        with pytest.raises(errors.OutOfRangeError):
            file.seek(7)
        with pytest.raises(TypeError):
            file.seek(1, position=1)
        assert file.read() == "cdef"


def test_plus_modes_read_what_was_written(root):
    with GFile(f"{root}/f", "w+") as file:
        assert file.tell() == 0
        file.write("abc")
        assert (file.tell(), file.read(2), file.tell()) == (3, "ab", 2)
        file.write("d")
        assert file.read() == "cd"
        file.seek(1)
        with pytest.raises(errors.UnimplementedError, match=r"seek\(4\)"):
            file.write("X")
        file.seek(0, io.SEEK_END)
        file.write("e")
    with GFile(f"{root}/f", "a+") as file:
        file.seek(1)
        file.write("f")
        assert file.read() == "bcdef"


@given(st.text("a\r\n\xe9\u20ac\U0001f600", max_size=20), st.integers(1, 5))
def test_counted_text_reads_give_whole_characters(text, count):
    tffs.write_bytes("ram://gfile/text", text.encode())
    with GFile("ram://gfile/text") as file:
        assert "".join(iter(lambda: file.read(count), "")) == text
        file.seek(0)
        assert "".join(iter(lambda: file.readline(count), "")).replace("\r", "") == text.replace("\r", "")
        for lines in (list, GFile.readlines, lambda file: list(iter(file.readline, ""))):
            file.seek(0)
            assert lines(file) == io.StringIO(text.replace("\r\n", "\n"), newline="\n").readlines()


def test_a_file_that_ends_inside_a_character_raises():
    tffs.write_bytes("ram://gfile/cut", "a\u20ac".encode()[:-1])
    with pytest.raises(UnicodeDecodeError):
        GFile("ram://gfile/cut").read(2)


def test_libraries_take_it(root):
    array = numpy.arange(100_000)
    with GFile(f"{root}/f", "wb") as file:
        numpy.save(file, array)
        pickle.dump(array, file, protocol=5)
        file.write(memoryview(b"a-b-")[::2])
    with GFile(f"{root}/f", "rb") as file:
        assert (numpy.load(file) == array).all()
        assert (pickle.load(file) == array).all()
        assert file.read() == b"ab"
    with io.TextIOWrapper(GFile(f"{root}/f", "wb"), "utf-16-le") as text:
        text.write("a")
    assert tffs.read_bytes(f"{root}/f") == b"a\0"


@pytest.mark.parametrize("empty", [False, True], ids=["missing", "empty"])
def test_mode_r_plus_writes_a_file_that_has_nothing_to_lose(root, empty):
    if empty:
        tffs.write_bytes(f"{root}/f", b"")
    with GFile(f"{root}/f", "r+") as file:
        assert file.writable()
        file.write("one\n")
        file.flush()
        assert file.read(100) == "one\n"
        file.write("two\n")
    assert (file.size(), file.readline(), file.tell(), file.readline()) == (8, "one\n", 4, "two\n")

    with pytest.raises(errors.UnimplementedError, match="in place"), GFile(f"{root}/f", "r+") as file:
        file.write("three")
    assert tffs.read_text(f"{root}/f") == "one\ntwo\n"


def test_mode_r_plus_without_preconditions(plain):
    with GFile(f"{plain}/f", "r+b") as file:
        file.write(b"new")
    assert tffs.read_bytes(f"{plain}/f") == b"new"


def test_mode_r_plus_keeps_what_another_process_wrote(server):
    server.put("was-empty", b"")
    assert tffs.stat(server.url("was-empty")).size == 0
    server.put("was-empty", b"theirs")
    with pytest.raises(errors.UnimplementedError):
        GFile(server.url("was-empty"), "r+").write("mine")

    with pytest.raises(errors.AlreadyExistsError), GFile(server.url("raced"), "r+") as file:
        file.write("mine")
        server.put("raced", b"theirs")
    assert server.get("was-empty") == server.get("raced") == b"theirs"
