"""Each mistake gives one clear error, and changes nothing."""

import pickle
import socket

import pytest

import tffs
from tffs import errors

CALLS = {
    "read": tffs.read_bytes,
    "write": lambda url: tffs.write_bytes(url, b"x"),
    "open to write": lambda url: tffs.open(url, "w").close(),
    "stat": tffs.stat,
    "listdir": tffs.listdir,
    "walk": lambda url: list(tffs.walk(url)),
    "glob": lambda url: tffs.glob(f"{url}/*"),
    "makedirs": tffs.makedirs,
    "remove": tffs.remove,
    "rmtree": tffs.rmtree,
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.mark.parametrize("name", [".", "..", "a\nb", "a\r", "é" * 513, "\udc80", ".well-known/acme-challenge/x"])
@pytest.mark.parametrize("call", ["read", "write", "open to write", "stat", "remove"])
def test_an_illegal_name_makes_no_request(server, name, call):
    with pytest.raises(errors.InvalidArgumentError) as caught:
        CALLS[call](server.url(name))
    assert caught.value.filename == server.url(name)
    assert str(caught.value).isprintable()
    assert server.log.kinds == []


@pytest.mark.parametrize("url", ["gs:///x", "gs://a b/x", "gs://b?alt=1/x", "gs://../x"])
@each_call
def test_an_illegal_bucket_makes_no_request(server, url, call):
    with pytest.raises(errors.InvalidArgumentError, match="gs://bucket/name"):
        call(url)
    assert server.log.kinds == []


@each_call
def test_a_missing_bucket_is_named(server, call):
    with pytest.raises(errors.NotFoundError, match="no bucket 'nowhere'") as caught:
        call("gs://nowhere/x")
    assert caught.value.filename.startswith("gs://nowhere/x")


@each_call
def test_an_unknown_scheme_lists_those_there_are(call):
    with pytest.raises(errors.UnimplementedError, match=r"nope://b/x.*unknown scheme 'nope'.* gs,"):
        call("nope://b/x")


@each_call
def test_an_unreachable_endpoint_is_named(monkeypatch, call):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", address)
        tffs.configure(retry_deadline=0.02)
        with pytest.raises(errors.UnavailableError, match=f"gs://b/x.*{address}.*STORAGE_EMULATOR_HOST"):
            call("gs://b/x")


@pytest.mark.parametrize("spelling", ["gs://{}", "gs://{}/"])
def test_removing_a_tree_never_removes_a_bucket(server, spelling):
    server.put_many(["f", "d/", "d/g"])
    root = spelling.format(server.bucket)
    tffs.rmtree(root)
    tffs.rmtree(root)
    with pytest.raises(errors.InvalidArgumentError, match="bucket"):
        tffs.rmdir(root)
    assert tffs.listdir(root) == []
    assert server.log.of("bucket") == []


@pytest.fixture(params=["file", "ram", "gs"])
def kept(request, tmp_path):
    """A file that no mistake may change."""
    url = f"{'ram:/' if request.param == 'ram' else ''}{tmp_path}/f"
    url = request.getfixturevalue("server").url("f") if request.param == "gs" else url
    tffs.write_bytes(url, b"kept")
    yield url
    assert tffs.read_bytes(url) == b"kept"


@pytest.mark.parametrize(
    ("mode", "options"),
    [(mode, {}) for mode in ("", "rw", "w+", "r+b", "wbt", "ww", "W")]
    + [("wb", {"newline": ""}), ("wb", {"encoding": "latin-1"}), ("w", {"newline": "x"})],
)
def test_a_bad_mode_is_a_value_error(kept, mode, options):
    with pytest.raises(ValueError, match=r"mode|newline"):
        tffs.open(kept, mode, **options)


def test_bad_content_truncates_nothing(kept):
    with pytest.raises(LookupError):
        tffs.open(kept, "w", encoding="no-such")
    with pytest.raises(UnicodeEncodeError):
        tffs.write_text(kept, "é", encoding="ascii")
    with pytest.raises(TypeError):
        tffs.write_bytes(kept, "text")
    with pytest.raises(TypeError):
        tffs.write_text(kept, b"bytes")


@pytest.mark.parametrize("options", [{"content_type": "a\r\nX: y"}, {"metadata": {"k": 1}}, {"if_version": "1&x=2"}])
def test_a_bad_attribute_makes_no_request(server, options):
    with pytest.raises(errors.InvalidArgumentError, match=next(iter(options))):
        tffs.write_bytes(server.url("f"), b"x", **options)
    assert server.log.kinds == []


@pytest.mark.parametrize("mode", ["r", "rb", "a", "ab"])
def test_a_closed_file_is_a_value_error(kept, mode):
    with tffs.open(kept, mode) as file:
        pass
    file.close()
    for use in file.tell, file.read if "r" in mode else lambda: file.write(b"x" if "b" in mode else "x"):
        with pytest.raises(ValueError, match="closed"):
            use()


@pytest.mark.parametrize(
    ("scheme", "settings"),
    [
        (None, {"cache_size": -1}),
        (None, {"cache_size": "1GB"}),
        (None, {"workers": 0}),
        (None, {"stat_ttl": float("nan")}),
        (None, {"endpoint": "x"}),
        ("gs", {"chunk_size": 1000}),
        ("gs", {"cache_size": 1}),
        ("gs", {"endpoint": "ftp://x"}),
        ("gs", {"endpoint": "x:port"}),
        ("gs", {"anonymous": "no"}),
        ("gs", {"user_projekt": "p"}),
        ("ram", {"endpoint": "x"}),
    ],
)
def test_a_wrong_setting_is_named_and_not_kept(server, scheme, settings):
    with pytest.raises(errors.InvalidArgumentError, match=next(iter(settings))):
        tffs.configure(scheme, **settings)
    assert tffs.listdir(server.url()) == []


@pytest.mark.parametrize(
    "variable",
    ["GCS_READ_CACHE_MAX_SIZE_MB", "GCS_STAT_CACHE_MAX_AGE", "GCS_STAT_CACHE_MAX_ENTRIES", "STORAGE_EMULATOR_HOST"],
)
@pytest.mark.parametrize("value", ["1 0", "a:-1"])
def test_a_wrong_environment_value_is_named(server, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(errors.InvalidArgumentError, match=f"{server.url('f')}.*{variable} is '{value}'"):
        tffs.read_bytes(server.url("f"))


def test_a_filesystem_refuses_another_schemes_path(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fs = tffs.filesystem("gs")
    with pytest.raises(errors.InvalidArgumentError, match="gs://"):
        fs.write_text("name", "as in gcsfs")
    (tmp_path / "f").write_text("x")
    with pytest.raises(errors.InvalidArgumentError, match="gs://"):
        fs.copy("f", "g")
    fs.copy("f", server.url("f"))
    assert (tffs.listdir("."), server.get("f")) == (["f"], b"x")


def test_equal_settings_give_the_same_filesystem(server):
    fs = tffs.filesystem("gs", user_project="p", timeout=5)
    assert fs is tffs.filesystem("GCS://", timeout=5, user_project="p") is pickle.loads(pickle.dumps(fs))
    assert fs is not tffs.filesystem("gs")


@pytest.mark.parametrize(
    "kind", [kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, OSError)]
)
def test_errors_pickle(kind):
    error = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(kind("why", "gs://b/x")))))
    assert (type(error), error.message, error.filename, str(error)) == (kind, "why", "gs://b/x", "'gs://b/x': why")
