"""How a filesystem is got, and what gcsfs's options mean to it."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest
from google.oauth2 import service_account

import tffs
from tffs_ram import RamDriver

TOKENS = {
    "path": lambda oauth: oauth.service_account_file(),
    "dict": lambda oauth: json.loads(Path(oauth.service_account_file()).read_text()),
    "dict without a type": lambda oauth: {
        key: value for key, value in json.loads(Path(oauth.authorized_user_file()).read_text()).items() if key != "type"
    },
    "object": lambda oauth: service_account.Credentials.from_service_account_file(oauth.service_account_file()),
    "raw": lambda oauth: oauth.valid.add("ya29.raw-token") or "ya29.raw-token",
    "cloud": lambda oauth: "cloud",
    "google_default": lambda oauth: "google_default",
    "none": lambda oauth: None,
}


@pytest.mark.parametrize("kind", TOKENS)
def test_tokens(server, oauth, metadata_server, kind):
    server.put("a", b"a")
    fs = fsspec.filesystem("tffs+gs", token=TOKENS[kind](oauth), endpoint_url=server.endpoint)
    assert fs.cat(f"{server.bucket}/a") == b"a"
    assert pickle.loads(pickle.dumps(fs))._core is fs._core


def test_anon_sends_no_credentials(server, oauth, metadata_server):
    server.put("a", b"a")
    server.rules.public = {"a"}
    assert fsspec.filesystem("tffs+gs", token="anon", endpoint_url=server.endpoint).cat(f"{server.bucket}/a") == b"a"
    assert [record.headers.get("authorization") for record in server.log] == [None]


@pytest.mark.parametrize("options", [{"requester_pays": True, "project": "payer"}, {"requester_pays": "payer"}])
def test_requester_pays(server, options):
    server.put("a", b"a")
    server.rules.requester_pays = True
    assert fsspec.filesystem("tffs+gs", **options).cat(f"{server.bucket}/a") == b"a"
    assert [record.query["userProject"] for record in server.log] == ["payer"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"requester_pays": True}, "pass project="),
        ({"token": "keys/secret.json"}, "No such file"),
        ({"token": '{"private_key": "secret"}'}, "cannot be used"),
        ({"token": "browser"}, "gcloud auth"),
        ({"token": "anon", "anonymous": False}, "twice"),
        ({"tokn": "secret"}, "no setting 'tokn'"),
    ],
)
def test_bad_options(server, options, words):
    with pytest.raises(tffs.errors.OpError, match=words) as caught:
        fsspec.filesystem("tffs+gs", **options)
    assert "secret" not in str(caught.value)


def test_tuning_is_accepted(server):
    options = {"block_size": 5, "cache_type": "none", "consistency": "md5", "project": "p", "timeout": None}
    assert tffs.fsspec.filesystem("gcs", use_listings_cache=False, **options)._core is tffs.filesystem("gs")
    assert tffs.fsspec.filesystem("gs", cache_timeout=0)._core is tffs.filesystem("gs", stat_ttl=0)


def test_configure_reaches_new_filesystems_and_their_pickles(server):
    before = fsspec.filesystem("tffs+gs")
    tffs.configure("gs", user_project="payer")
    after = fsspec.filesystem("tffs+gs")
    pickled = pickle.dumps(after)
    tffs.configure("gs", user_project="other")

    assert before != after == pickle.loads(pickled)
    pickle.loads(pickled).ls(server.bucket)
    assert {record.query["userProject"] for record in server.log} == {"payer"}


def test_invalidate_cache_shows_anothers_write(gs, server):
    server.put("a", b"old")
    assert gs.cat(f"gs://{server.bucket}/a") == b"old"
    server.put("a", b"new")
    gs.invalidate_cache(server.bucket)
    assert gs.cat(f"/{server.bucket}/a") == b"new"


def test_any_plugin_has_a_filesystem():
    tffs.register("adapted", RamDriver, replace=True)
    fs = tffs.fsspec.filesystem("adapted")
    fs.pipe("adapted://top/a", b"a")
    assert tffs.read_bytes("adapted://top/a") == pickle.loads(pickle.dumps(fs)).cat("top/a") == b"a"
    assert fsspec.AbstractFileSystem.from_json(fs.to_json()) == fs
    with pytest.raises(tffs.errors.UnimplementedError, match="unknown scheme"):
        tffs.fsspec.filesystem("nowhere")


@pytest.mark.parametrize("scheme", ["s3", "file"])
def test_install_refuses_what_is_fsspecs_own(scheme):
    with pytest.raises(ValueError, match="cannot take over"):
        tffs.fsspec.install(scheme)


def test_only_install_takes_over_gs(server):
    server.put("a", b"a")
    program = f"""
import pickle, sys, fsspec, tffs.fsspec
fsspec.filesystem("tffs+gs")
assert "gs" not in fsspec.registry and fsspec.available_protocols().count("gs") == 1
assert sys.modules["fsspec.registry"].known_implementations["gs"]["class"].startswith("gcsfs")
tffs.fsspec.install("gs")
for scheme in "gs", "gcs":
    with fsspec.open(scheme + "://{server.bucket}/a", token="anon") as file:
        assert file.read() == b"a"
fs = pickle.loads(pickle.dumps(fsspec.filesystem("gs")))
assert fs.unstrip_protocol("b/a") == "gs://b/a" and "gcsfs" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert [record.headers["user-agent"] for record in server.log] == ["tffs"]
