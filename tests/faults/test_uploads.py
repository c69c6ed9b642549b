"""Nothing is visible before `close()`, and all of it is afterwards."""

import contextlib
import gc
import io
import logging
import pickle
import traceback
import zipfile

import pytest

import tffs
from tests.faults.helpers import CHUNK, LARGE, SMALL, both_sizes, configure, contents, noise, write
from tests.support.faults import Call, Cut, Gate, LostReply, Reset, Status
from tffs import errors
from tffs._files import upload


@pytest.mark.parametrize("size", [0, 1, CHUNK, CHUNK + 1, 2 * CHUNK, 2 * CHUNK + 1])
@pytest.mark.parametrize("composite", [False, True])
def test_every_size_arrives_at_close(either, size, composite):
    configure(composite_uploads=composite)
    data = noise(size)
    either.put("f", b"old", contentType="text/csv")  # the emulator's compose keeps the type that its target had
    with tffs.open(either.url("f"), "wb", content_type="text/csv", metadata={"k": "v"}) as file:
        for start in range(0, size, 100_000):
            file.write(data[start : start + 100_000])
        file.flush()
        assert either.get("f") == b"old"
    assert contents(either) == {"f": data}
    assert (either.resource("f")["contentType"], either.resource("f")["metadata"]["k"]) == ("text/csv", "v")
    assert tffs.read_bytes(either.url("f")) == data


@pytest.mark.parametrize("mode", ["wb", "w", "ab", "a"])
@pytest.mark.parametrize("composite", [False, True])
def test_an_exception_commits_nothing_then_or_later(either, mode, composite):
    configure(composite_uploads=composite)
    either.put("f", b"old")
    with pytest.raises(KeyError), tffs.open(either.url("f"), mode) as file:
        file.write(LARGE * 2 if "b" in mode else "é" * len(LARGE))
        raise KeyError
    assert file.closed
    file.close()
    del file
    gc.collect(0)
    assert contents(either) == {"f": b"old"}
    assert either.open_sessions == 0


@pytest.mark.parametrize("mode", ["wb", "w"])
def test_a_dropped_writer_warns_and_cancels_its_upload(server, mode):
    cancel = server.faults.add(Call(lambda: None, applied=True), kind="cancel")
    cycle = [tffs.open(server.url("f"), mode)]
    cycle[0].write(LARGE if "b" in mode else "x" * len(LARGE))
    cycle.append(cycle)
    with pytest.warns(RuntimeWarning, match="was not written"):
        del cycle
        gc.collect()
    cancel.wait()
    assert (server.names(), server.open_sessions) == ([], 0)


def test_after_a_failed_write_close_commits_nothing(server):
    server.faults.add(Status(403), kind="chunk")
    file = tffs.open(server.url("f"), "wb")
    with pytest.raises(errors.PermissionDeniedError):
        file.write(LARGE)
    with pytest.raises(errors.PermissionDeniedError):
        file.close()
    assert (server.names(), server.open_sessions) == ([], 0)


def test_a_foreign_wrapper_that_closes_while_unwinding_commits(server):
    with pytest.raises(KeyError), contextlib.closing(tffs.open(server.url("f"), "wb")) as file:
        file.write(b"half")
        raise KeyError
    assert server.get("f") == b"half"


def test_zipfile_writes_a_valid_archive(either):
    with tffs.open(either.url("a.zip"), "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("small", SMALL)
        archive.writestr("large", LARGE)
        assert either.names() == []
    with zipfile.ZipFile(io.BytesIO(either.get("a.zip"))) as archive:
        assert (archive.read("small"), archive.read("large")) == (SMALL, LARGE)
    with tffs.open(either.url("a.zip"), "rb") as file, zipfile.ZipFile(file) as archive:
        assert archive.testzip() is None


@pytest.mark.parametrize("kept", [CHUNK, CHUNK + 1000])
def test_a_server_that_keeps_part_of_each_chunk_gets_the_rest(server, kept):
    configure(chunk_size=2 * CHUNK)
    server.rules.accept_at_most = kept
    data = noise(8 * CHUNK + 5)
    with tffs.open(server.url("f"), "wb") as file:
        file.write(data)
        assert len(server.log.of("chunk")) >= 3, "chunks pile up in memory"
    assert server.get("f") == data


@pytest.mark.parametrize("chunks", [0, 1, 2])
def test_an_expired_session_leaves_the_old_file(server, chunks):
    server.put("f", b"old")
    server.rules.session_chunks = chunks
    with pytest.raises(errors.AbortedError, match="expired"):
        write(server.url("f"), LARGE)
    assert server.get("f") == b"old"


@pytest.mark.parametrize(**both_sizes)
def test_mode_x_is_enforced_at_the_commit(server, data):
    with pytest.raises(FileExistsError), tffs.open(server.url("f"), "xb") as file:
        file.write(data)
        server.put("f", b"theirs")
    with pytest.raises(FileExistsError):
        tffs.open(server.url("f"), "xb")
    assert contents(server) == {"f": b"theirs"}


@pytest.mark.parametrize(**both_sizes)
@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_if_version_is_enforced_at_the_commit(server, data, mode):
    version = server.put("f", b"old")["generation"]
    with pytest.raises(errors.FileChangedError), tffs.open(server.url("f"), mode, if_version=version) as file:
        file.write(data)
        server.put("f", b"theirs")
    assert contents(server) == {"f": b"theirs"}


def test_x_and_if_version_work_on_the_bare_emulator(bare):
    write(bare.url("f"), b"one", "xb")
    first = tffs.stat(bare.url("f")).version
    write(bare.url("f"), b"two", if_version=first)
    with pytest.raises(errors.FileChangedError):
        write(bare.url("f"), b"three", if_version=first)
    assert bare.get("f") == b"two"


@pytest.mark.parametrize("move", [tffs.copy, tffs.rename])
def test_copy_and_rename_work_on_the_bare_emulator(bare, move):
    bare.put("s", SMALL, contentType="text/csv", metadata={"k": "v"})
    move(bare.url("s"), bare.url("f"))
    assert contents(bare) == ({"f": SMALL, "s": SMALL} if move == tffs.copy else {"f": SMALL})
    assert (bare.resource("f")["contentType"], bare.resource("f")["metadata"]) == ("text/csv", {"k": "v"})


class TestComposite:
    @pytest.fixture(autouse=True)
    def _composite(self, _small_and_impatient):
        configure(composite_uploads=True)

    def test_more_than_32_parts_are_joined_in_order(self, server):
        data = noise(33 * CHUNK + 1)
        server.faults.add(LostReply, kind="compose")
        write(server.url("d/f"), data, content_type="text/csv")
        assert server.resource("d/f")["contentType"] == "text/csv"
        assert contents(server) == {"d/f": data}
        assert sorted(len(record.json["sourceObjects"]) for record in server.log.of("compose")) == [2, 2, 32]

    def test_a_refused_join_of_more_than_32_parts_leaves_none(self, server):
        server.faults.add(Status(403), kind="compose", nth=2)
        with pytest.raises(errors.PermissionDeniedError):
            write(server.url("f"), bytes(33 * CHUNK))
        assert server.names() == []

    @pytest.mark.parametrize(("kind", "count"), [("upload", 5), ("compose", 6)])
    def test_a_refusal_at_any_level_leaves_no_part(self, server, monkeypatch, kind, count):
        monkeypatch.setattr(upload, "_COMPOSE_LIMIT", 2)
        server.put("f", b"old")
        for nth in range(1, count + 1):
            server.faults.add(Status(403), kind=kind, nth=nth)
            with pytest.raises(errors.PermissionDeniedError):
                write(server.url("f"), bytes(5 * CHUNK))
            assert contents(server) == {"f": b"old"}

    def test_cleaning_up_waits_for_a_join_that_is_under_way(self, server, monkeypatch):
        def sources(count):
            return {"kind": "compose", "where": lambda record: len(record.json["sourceObjects"]) == count}

        monkeypatch.setattr(upload, "_COMPOSE_LIMIT", 2)
        gate, abort = server.faults.add(Gate, **sources(1)), upload.BufferedUpload.abort
        server.faults.add(Call(gate.wait), **sources(2))
        server.faults.add(Status(403), **sources(2))
        monkeypatch.setattr(upload.BufferedUpload, "abort", lambda spool: (gate.release(), abort(spool)))
        with pytest.raises(errors.PermissionDeniedError):
            write(server.url("f"), LARGE)
        assert server.log.kinds[-1] == "batch"
        assert server.names() == []

    def test_a_failed_precondition_leaves_no_part(self, server):
        with pytest.raises(FileExistsError), tffs.open(server.url("f"), "xb") as file:
            file.write(LARGE)
            server.put("f", b"theirs")
        assert contents(server) == {"f": b"theirs"}

    def test_a_part_that_someone_deleted_fails_the_write(self, server):
        server.faults.add(Call(lambda: server.delete(server.names()[0])), kind="compose")
        with pytest.raises(errors.OpError):
            write(server.url("f"), LARGE)
        assert server.names() == []


def test_the_session_url_reaches_no_log_error_or_repr(server, caplog):
    def secret():
        return server.log.of("chunk")[-1].query["upload_id"]

    class Echo(Status):
        def before(self, call, connection):
            self._message = f"No route for {call.request.target}, upload_id%3D{secret()}"
            return super().before(call, connection)

    caplog.set_level(logging.DEBUG)
    configure(retry_deadline=0.02)
    for fault in (Echo(400), Echo(401), Echo(403), Echo(410), Echo(429), Echo(503), Reset(), LostReply(), Cut(None)):
        for nth in (1, 3):
            server.faults.add(fault, kind=("chunk", "cancel"), nth=nth, times=None)
            server.faults.add(Status(404), kind="metadata", times=None)
            with pytest.raises(errors.OpError) as caught, tffs.open(server.url("f"), "wb") as file:
                file.write(LARGE)
            error = caught.value
            shown = [*traceback.format_exception(error), repr(error), repr(file), repr(file.raw), caplog.text]
            assert secret() not in "".join(shown), fault
            assert secret().encode() not in pickle.dumps(error)
            server.faults.clear()
    assert "retrying" in caplog.text
