"""Paths as people type them."""

import os
import pathlib

import pytest

import tffs
from tffs import errors
from tffs._base import uri


@pytest.mark.parametrize(
    ("url", "scheme", "path"),
    [
        ("GS://b/x", "gs", "b/x"),
        ("gs://b/a%20b?c#d//../e", "gs", "b/a%20b?c#d//../e"),
        ("gs://b/http://x", "gs", "b/http://x"),
        (r"C:\work\x", "", r"C:\work\x"),
        ("C:/", "", "C:/"),
        ("C://x", "", "C://x"),
        ("/", "", "/"),
        ("a%20b", "", "a%20b"),
        ("12:30.log", "", "12:30.log"),
        ("logs/gs://x", "", "logs/gs://x"),
        ("./gs:/x", "", "./gs:/x"),
        ("file:///C:/x", "file", "/C:/x"),
        ("File://localhost/a%20b#c", "file", "/a b#c"),
        ("file:/a", "file", "/a"),
        ("file:///", "file", "/"),
    ],
)
def test_split(url, scheme, path):
    assert uri.split(url) == (scheme, path)


@pytest.mark.parametrize(
    "url", ["://b/x", " gs://b/x", "\ufeffgs://b/x", "1gs://b", "file://relative/x", "file://", "gs:/b"]
)
def test_a_malformed_uri_is_refused_and_makes_nothing(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(errors.InvalidArgumentError) as caught:
        tffs.makedirs(url)
    assert caught.value.filename == url
    assert os.listdir() == []


def test_a_uri_that_pathlib_folded_names_the_cause():
    with pytest.raises(ValueError, match=r"pathlib\.Path"):
        tffs.write_text(pathlib.Path("gs://b/x"), "lost")


def test_file_uris_that_come_back_open_unchanged(tmp_path):
    (tmp_path / "a %20#é").write_text("x")
    (found,) = tffs.glob(f"{tmp_path.as_uri()}/*")
    assert found == (tmp_path / "a %20#é").as_uri()
    assert tffs.read_text(found) == "x"


def test_spellings_of_one_bucket_agree(server):
    server.put("f", b"x")
    for root in f"gs://{server.bucket}", f"gs://{server.bucket}/", f"GS://{server.bucket}", f"gcs://{server.bucket}/":
        assert tffs.listdir(root) == ["f"]
        assert tffs.isdir(root) and tffs.exists(root) and tffs.stat(root).is_dir and not tffs.isfile(root)
    assert tffs.glob(f"GCS://{server.bucket}/*") == [f"gcs://{server.bucket}/f"]


def test_the_empty_path_is_not_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept").touch()
    assert (tffs.exists(""), tffs.isdir(""), tffs.glob("")) == (False, False, [])
    with pytest.raises(FileNotFoundError):
        tffs.rmtree("")
    assert tffs.glob("*") == tffs.listdir(".") == ["kept"]
