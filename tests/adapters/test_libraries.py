"""Libraries that take an open file, on files that span several blocks and upload chunks."""

import csv
import gzip
import io
import json
import pickle
import random
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

import tffs

DATA = random.Random(0).randbytes(700_000)


@pytest.fixture
def path(root):
    tffs.configure(block_size=16 << 10, chunk_size=256 << 10)
    return f"{root}/file"


@pytest.mark.parametrize("order", ["C", "F"])
def test_numpy_save_and_load(path, order):
    array = np.asarray(np.arange(90_000.0).reshape(300, 300), order=order)
    with tffs.open(path, "wb") as file:
        np.save(file, array)
        np.save(file, array[0])
    with tffs.open(path, "rb") as file:
        np.testing.assert_array_equal(np.load(file), array)
        np.testing.assert_array_equal(np.load(file), array[0])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpy_archives(path, save):
    array = np.frombuffer(DATA, np.uint8)
    with tffs.open(path, "wb") as file:
        save(file, first=array, second=array[:5])
    with tffs.open(path, "rb") as file, np.load(file) as archive:
        np.testing.assert_array_equal(archive["second"], array[:5])
        np.testing.assert_array_equal(archive["first"], array)


def test_pickle(path):
    array = np.asfortranarray(np.arange(40_000).reshape(200, 200))
    with tffs.open(path, "wb") as file:
        pickle.dump({"data": DATA}, file)
        pickle.dump(array, file, protocol=5)
    with tffs.open(path, "rb") as file:
        assert pickle.load(file) == {"data": DATA}
        np.testing.assert_array_equal(pickle.load(file), array)
        with pytest.raises(EOFError):
            pickle.load(file)


def test_json(path):
    document = {"text": "é漢\n" * 60_000, "numbers": list(range(100))}
    with tffs.open(path, "w") as file:
        json.dump(document, file, ensure_ascii=False)
    with tffs.open(path) as file:
        assert json.load(file) == document


def test_a_dump_that_fails_halfway_keeps_the_old_file(path):
    tffs.write_text(path, "old")
    with pytest.raises(TypeError), tffs.open(path, "w", atomic=True) as file:
        json.dump(["x" * 700_000, object()], file)
    assert tffs.read_text(path) == "old"


def test_csv(path):
    rows = [[str(number), 'a "b",\r\nc', "é" * 100] for number in range(2000)]
    for mode, part in (("w", rows[:1500]), ("a", rows[1500:])):
        with tffs.open(path, mode, newline="") as file:
            csv.writer(file).writerows(part)
    with tffs.open(path, newline="") as file:
        assert list(csv.reader(file)) == rows


def test_gzip(path):
    with tffs.open(path, "wb") as file, gzip.open(file, "wb") as packed:
        packed.write(DATA)
    assert gzip.decompress(tffs.read_bytes(path)) == DATA
    with tffs.open(path, "rb") as file, gzip.open(file) as packed:
        assert packed.read() == DATA
        packed.seek(1000)
        assert packed.read(10) == DATA[1000:1010]


def test_zipfile(path):
    with tffs.open(path, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("stored", DATA)
        archive.writestr("deflated", b"text" * 1000, zipfile.ZIP_DEFLATED)
    assert zipfile.ZipFile(io.BytesIO(tffs.read_bytes(path))).testzip() is None
    with tffs.open(path, "rb") as file, zipfile.ZipFile(file) as archive:
        assert archive.read("deflated") == b"text" * 1000
        assert archive.read("stored") == DATA


def test_one_member_of_a_zip_is_read_without_the_rest(server):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for number in range(12):
            archive.writestr(str(number), DATA)
    server.put("zip", packed.getvalue())
    with tffs.open(server.url("zip"), "rb") as file, zipfile.ZipFile(file) as archive:
        assert archive.read("9") == DATA
    assert sum(record.bytes_out for record in server.log.downloads) < packed.tell() / 2


@pytest.mark.parametrize("kind", [":", ":gz", "|", "|gz"])
def test_tarfile(path, kind):
    members = {"large": DATA, "small": b"text"}
    with tffs.open(path, "wb") as file, tarfile.open(fileobj=file, mode=f"w{kind}") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    with tffs.open(path, "rb") as file, tarfile.open(fileobj=file, mode=f"r{kind}") as archive:
        assert {member.name: archive.extractfile(member).read() for member in archive} == members


def test_copyfileobj(path, server):
    server.put("source", DATA)
    with tffs.open(server.url("source"), "rb") as source, tffs.open(path, "wb") as target:
        shutil.copyfileobj(source, target)
    with tffs.open(path, "rb") as source, tffs.open(server.url("back"), "wb") as target:
        shutil.copyfileobj(source, target)
    assert server.get("back") == DATA
