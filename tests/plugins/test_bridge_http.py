"""http:// through the bridge, from well and badly behaved servers."""

import base64
import gzip
import random
import socket
import traceback
from email.utils import formatdate

import pytest

import tffs
from tffs import errors

DATA = random.Random(0).randbytes(2_500_000)


@pytest.mark.parametrize("lacking", [(), ("ranges",), ("etags",), ("ranges", "lengths", "etags")], ids=str)
def test_ranges_are_right_whatever_the_server_lacks(web, lacking):
    for manner in lacking:
        setattr(web, manner, False)
    web.files = {"/data": DATA, "/empty": b""}

    with tffs.open(f"{web.url}/data", "rb") as file:
        file.seek(2_000_001)
        assert file.read(10) == DATA[2_000_001:2_000_011]
    assert tffs.read_bytes(f"{web.url}/data") == DATA
    assert tffs.read_bytes(f"{web.url}/empty") == b""
    tffs.flush_caches()
    assert tffs.read_ranges(f"{web.url}/data", [(9_000_000, 9_000_001)]) == [b""]


def test_small_file_costs_one_request_and_then_none(web):
    web.files["/a*b?x=1"] = b"hello"
    assert [tffs.read_bytes(f"{web.url}/a*b?x=1") for _ in range(2)] == [b"hello"] * 2
    assert len(web.requests) == 1


@pytest.mark.parametrize("known_by", ["etag", "time", "this very second", "nothing"])
def test_change_of_the_same_size_is_seen_after_the_ttl(web, known_by):
    tffs.configure(stat_ttl=0)
    web.etags = known_by == "etag"
    for moment, content in enumerate([b"old", b"new"]):
        stamp = {"time": 1e9 + moment, "this very second": 4e9}.get(known_by)
        web.headers = {"Last-Modified": formatdate(stamp, usegmt=True)} if stamp else {}
        web.files["/file"] = content
        assert tffs.read_bytes(f"{web.url}/file") == content


def test_open_file_never_mixes_versions(web):
    web.files["/data"] = DATA
    with tffs.open(f"{web.url}/data", "rb") as file:
        file.read(1)
        web.files["/data"] = DATA[::-1]
        with pytest.raises(errors.FileChangedError):
            file.read()


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (401, errors.UnauthenticatedError),
        (403, errors.PermissionDeniedError),
        (418, errors.UnknownError),
        (503, errors.UnavailableError),
    ],
)
@pytest.mark.parametrize("call", [tffs.exists, tffs.isdir, tffs.read_bytes])
def test_failure_is_not_missing(web, call, status, kind):
    tffs.configure(retry_deadline=0)
    web.statuses = [status]
    with pytest.raises(kind, match=str(status)):
        call(f"{web.url}/file")


def test_missing_is_missing_even_while_another_error_is_handled(web):
    try:
        raise ConnectionError("the caller's own")
    except ConnectionError:
        assert not tffs.exists(f"{web.url}/file")


def test_refused_connection_and_silence_are_not_missing():
    tffs.configure(retry_deadline=0, timeout=0.1)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}/file"
        with pytest.raises(errors.UnreachableError):
            tffs.exists(url)
        port.listen()
        with pytest.raises(errors.UnavailableError, match="Timeout"):
            tffs.exists(url)


def test_outage_and_cut_body_are_retried(web):
    tffs.configure(retry_delay=0.001)
    web.files["/file"], web.statuses = b"whole", [503, "cut", 429]
    assert tffs.read_bytes(f"{web.url}/file") == b"whole"
    assert tffs.stats()["retries"] == 3


def test_gzip_that_the_server_insists_on_is_decoded(web):
    web.files["/file"], web.headers = gzip.compress(b"plain"), {"Content-Encoding": "gzip"}
    assert tffs.read_bytes(f"{web.url}/file") == b"plain"


def test_index_page_is_a_directory(web):
    links = ["a.txt", "sub/", "../", "?C=N", "dead", "/elsewhere", "mailto:x", "a.txt#top"]
    web.files = {"/d/": "".join(f'<a href="{link}">x</a>' for link in links).encode(), "/d/a.txt": b"abc"}
    assert [(entry.path, entry.size) for entry in tffs.scandir(f"{web.url}/d")] == [
        (f"{web.url}/d/sub", 0),
        (f"{web.url}/d/a.txt", 3),
    ]
    assert tffs.glob(f"{web.url}/d/*.txt") == [f"{web.url}/d/a.txt"]


def test_it_is_read_only(web):
    web.files["/file"] = b"kept"
    with pytest.raises(errors.UnimplementedError, match="read-only"):
        tffs.open(f"{web.url}/file", "wb")
    with pytest.raises(errors.UnimplementedError, match="read-only"):
        tffs.remove(f"{web.url}/file")


@pytest.mark.parametrize("status", [403, 404])
def test_login_and_signature_are_sent_and_stay_out_of_errors(web, status):
    url = web.url.replace("//", "//ann:open-sesame@") + "/file?signature=by-hand"
    web.statuses = [status]
    with pytest.raises(errors.OpError) as caught:
        tffs.read_bytes(url)

    assert web.requests[0]["Authorization"] == f"Basic {base64.b64encode(b'ann:open-sesame').decode()}"
    told = "".join(traceback.format_exception(caught.value)) + repr(caught.value) + str(caught.value.args)
    assert "/file" in told
    assert "open-sesame" not in told
    assert "by-hand" not in told


def test_settings_are_storage_options(web):
    web.files["/file"] = b"x"
    tffs.filesystem("http", headers={"X-Team": "data"}).read_bytes(f"{web.url}/file")
    assert web.requests[0]["X-Team"] == "data"
