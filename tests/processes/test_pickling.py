"""What travels to another process: settings and the credentials that were passed, and never a live client."""

import json
import multiprocessing
import pickle
import pickletools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from google.oauth2 import service_account

import tffs
from tests.processes import released
from tests.processes.children import PATIENCE
from tffs import errors


def twice(value):
    return pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(value))))


def explicit_credentials(oauth):
    path = oauth.service_account_file()
    return path, json.loads(Path(path).read_text()), service_account.Credentials.from_service_account_file(path)


def test_unpickling_gives_the_same_filesystem(server, oauth):
    for settings in ({}, {"timeout": 3}, *({"credentials": each} for each in explicit_credentials(oauth))):
        fs = tffs.filesystem("gs", **settings)
        if "credentials" in settings:
            fs.write_bytes(server.url("a"), b"used")

        assert twice(fs) is fs is tffs.filesystem("gcs", **settings)
        assert twice(fs.read_bytes) == fs.read_bytes
    assert twice(tffs.read_bytes) == tffs.read_bytes


def test_discovered_credentials_and_live_clients_stay_behind(server, oauth, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", oauth.service_account_file())
    fs = tffs.filesystem("gs", endpoint=server.endpoint)
    unused = pickle.dumps(fs)
    fs.write_bytes(server.url("a"), b"used")

    assert pickle.dumps(fs) == unused
    words = [word for _, word, _ in pickletools.genops(unused) if isinstance(word, str)]
    assert not [word for word in words if "google" in word or "PRIVATE" in word or "service_account" in word]


@pytest.mark.parametrize("name", [name for name in errors.__all__ if name.endswith("Error")])
def test_error_survives_pickling(name):
    error = getattr(errors, name)("what to do", "gs://bucket/name")
    error.failures = {"gs://bucket/other": errors.NotFoundError("gone", "gs://bucket/other")}

    copy = twice(error)

    assert (type(copy), str(copy), copy.errno, copy.filename) == (type(error), str(error), error.errno, error.filename)
    assert repr(copy.failures) == repr(error.failures)


def same_object(first, second):
    return pickle.loads(first) is pickle.loads(second)


def test_spawned_workers_read_with_the_credentials_that_were_passed(server, oauth):
    data, url = server.put_random("data", 100_000), server.url("data")
    server.put("public", b"for all")
    server.rules.public.add("public")
    filesystems = [tffs.filesystem("gs", credentials=each) for each in explicit_credentials(oauth)]
    before_use = pickle.dumps(filesystems[-1])
    assert [fs.read_bytes(url) for fs in filesystems] == [data] * 3

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:

        def remotely(function, *arguments):
            return pool.submit(function, *arguments).result(PATIENCE)

        assert [remotely(fs.read_bytes, url) for fs in filesystems] == [data] * 3
        assert remotely(same_object, before_use, pickle.dumps(filesystems[-1]))
        assert remotely(twice, filesystems[-1]) is filesystems[-1]
        assert remotely(tffs.Path(server.url("public")).read_bytes) == b"for all"
        assert remotely(twice, tffs.Path(url)) == tffs.Path(url)
        with pytest.raises(FileNotFoundError) as caught:
            remotely(filesystems[0].read_bytes, server.url("missing"))
        assert caught.value.filename == server.url("missing")


@pytest.fixture
def load():
    released.prepare()
    yield released.load
    tffs.remove(released.URL)


@pytest.mark.parametrize("name", released.EQUAL)
def test_value_pickled_by_the_first_release_equals_one_made_today(load, name):
    old, new = load(name), released.EQUAL[name]()

    assert (type(old), old, repr(old)) == (type(new), new, repr(new))
    assert twice(old) == new


@pytest.mark.parametrize("name", released.READING)
def test_object_pickled_by_the_first_release_still_reads(load, server, name):
    server.put("a", released.DATA)
    _, read = released.READING[name]

    assert read(load(name), server.url("a")) == released.DATA
    assert read(twice(load(name)), server.url("a")) == released.DATA


def test_filesystems_pickled_by_the_first_release_keep_their_settings(load, server, tmp_path):
    assert load("gs filesystem") is tffs.filesystem("gs", anonymous=True, timeout=3)
    assert load("fsspec gs").storage_options == {"token": "anon", "project": "p"}
    assert load("fsspec installed").unstrip_protocol("kept/a") == released.URL
    assert load("Stat of a Path").st_size == 3
    load("fsspec disk").pipe_file(str(tmp_path / "a"), b"local")
    assert (tmp_path / "a").read_bytes() == b"local"


def test_errors_pickled_by_the_first_release_keep_their_fields(load):
    tensorflows = "TensorFlow's form of an error"
    old, new = [*load("errors"), load(tensorflows)], [*released.OTHER["errors"](), released.OTHER[tensorflows]()]

    assert list(map(released.described, old)) == list(map(released.described, new))
    assert [getattr(errors, kind.__name__) for kind in load("error classes")] == load("error classes")
