"""The rules of real GCS, on the wire."""

import contextlib
import gzip
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.infrastructure.raw import Raw
from tests.support.proxy.store import crc32c
from tests.support.proxy.uploads import QUANTUM as Q


@pytest.mark.parametrize(
    ("data", "asked", "status", "body", "content_range", "hashes"),
    [
        (b"0123456789", None, 200, b"0123456789", None, ["crc32c", "md5"]),
        (b"0123456789", "2-4", 206, b"234", "bytes 2-4/10", []),
        (b"0123456789", "-2", 206, b"89", "bytes 8-9/10", []),
        (b"0123456789", "0-99", 206, b"0123456789", "bytes 0-9/10", ["crc32c"]),
        (b"0123456789", "10-", 416, None, "bytes */10", []),
        (b"0123456789", "0-1,4-5", 501, None, None, []),
        (b"", "0-", 416, None, "bytes */0", []),
        (b"", None, 200, b"", None, ["crc32c", "md5"]),
    ],
)
def test_ranges(server, raw, data, asked, status, body, content_range, hashes):
    resource = server.put("x", data)

    reply = raw.download("x", headers={"Range": f"bytes={asked}"} if asked else {})

    assert (reply.status, reply.headers.get("content-range")) == (status, content_range)
    assert [name for name in ("crc32c", "md5") if f"{name}=" in reply.headers.get("x-goog-hash", "")] == hashes
    if body is not None:
        assert reply.data == body
        assert reply.headers["x-goog-generation"] == resource["generation"]
        assert reply.headers["x-goog-stored-content-length"] == str(len(data))


def test_gzip_transcoding_ignores_the_range(server, raw):
    stored = gzip.compress(b"text" * 100)
    server.put("z", stored, contentEncoding="gzip")
    server.put("fixed", stored, contentEncoding="gzip", cacheControl="no-transform")

    decoded = raw.download("z", headers={"Range": "bytes=0-3"})
    encoded = raw.download("z", headers={"Range": "bytes=0-3", "Accept-Encoding": "gzip"})

    assert (decoded.status, decoded.data, decoded.headers.get("content-length")) == (200, b"text" * 100, None)
    assert (encoded.status, encoded.data, encoded.headers["content-encoding"]) == (206, stored[:4], "gzip")
    assert raw.download("fixed").data == stored


def test_a_big_bucket_comes_in_pages_of_1000(server, raw):
    names = [f"big/{number:05}" for number in range(20_000)]
    server.put_many([*names, "top"])

    pages = raw.pages(prefix="big/", maxResults=5000, fields="items(name),nextPageToken")

    assert [len(page["items"]) for page in pages] == [1000] * 20
    assert [item for page in pages for item in page["items"]] == [{"name": name} for name in names]
    assert raw.pages(delimiter="/", fields="items/name,prefixes") == [
        {"items": [{"name": "top"}], "prefixes": ["big/"]}
    ]


def test_prefixes_count_towards_a_page_and_never_repeat(server, raw):
    server.put_many(["a/", "a/1", "a/2", "b", "c/1", "d"])
    server.rules.page_size, server.rules.empty_pages = 2, 1

    def listed(**query):
        return [[item["name"] for item in p.get("items", [])] + p.get("prefixes", []) for p in raw.pages(**query)]

    assert listed(delimiter="/") == [[], ["b", "a/"], [], ["d", "c/"]]
    assert listed(delimiter="/", includeTrailingDelimiter="true", endOffset="b") == [[], ["a/", "a/"]]
    assert listed(startOffset="a/2", endOffset="c/1") == [[], ["a/2", "b"]]


def test_session_keeps_part_ignores_resent_bytes_and_commits_once(server, raw):
    data = server.put_random("model", 2 * Q + 3)
    server.rules.accept_at_most = Q
    session = raw.start("x")

    assert "range" not in raw.chunk(session, "*/*").headers
    assert raw.chunk(session, "0-9/*", data[:10]).status == 400
    assert raw.chunk(session, f"0-{2 * Q - 1}/*", data[: 2 * Q]).headers["range"] == f"bytes=0-{Q - 1}"
    assert raw.chunk(session, f"0-{2 * Q - 1}/*", data[: 2 * Q]).headers["range"] == f"bytes=0-{2 * Q - 1}"
    assert (raw.chunk(session, "*/*").status, server.get("x"), server.open_sessions) == (308, None, 1)
    last = (f"{2 * Q}-{2 * Q + 2}/{len(data)}", data[2 * Q :], {"X-Goog-Hash": f"crc32c={crc32c([data])}"})
    done = raw.chunk(session, *last).json()

    assert raw.chunk(session, *last).json() == raw.chunk(session, "*/*").json() == done
    assert (server.get("x"), server.open_sessions) == (data, 0)


def test_ranges_span_the_chunks_of_an_object_in_a_crowded_bucket(server, raw):
    data = server.put_random("model", Q + 5)
    server.put_many(map(str, range(500)))
    session = raw.start("x")
    raw.chunk(session, f"0-{Q - 1}/*", data[:Q])
    raw.chunk(session, f"{Q}-{Q + 4}/{Q + 5}", data[Q:])

    for start, stop in [(0, 3), (Q - 2, Q + 2), (Q + 1, Q + 5)]:
        assert raw.download("x", headers={"Range": f"bytes={start}-{stop - 1}"}).data == data[start:stop]


def test_sessions_end_for_good(server, raw):
    cancelled, ruined, expired = (raw.start("x") for _ in range(3))
    assert raw.send("DELETE", cancelled).status == 499
    assert raw.chunk(ruined, "nonsense").status == 400
    server.expire_sessions()
    server.rules.session_chunks = 1
    short_lived = raw.start("x")
    assert raw.chunk(short_lived, f"0-{Q - 1}/*", bytes(Q)).status == 308

    statuses = [raw.chunk(session, "*/0").status for session in (cancelled, ruined, expired, short_lived)]
    assert (statuses, server.names()) == ([499, 400, 410, 410], [])


def test_a_sessions_precondition_is_judged_at_commit(server, raw):
    session = raw.start("x", ifGenerationMatch=0)
    server.put("x", b"first")

    assert (raw.chunk(session, "*/0").status, server.get("x")) == (412, b"first")


def test_one_of_many_racing_creators_wins(server, raw):
    barrier = threading.Barrier(8)

    def create(number):
        barrier.wait()
        return raw.upload("x", bytes([number]), ifGenerationMatch=0).status

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(create, range(8)))
    assert sorted(statuses) == [200] + [412] * 7
    assert server.get("x") == bytes([statuses.index(200)])


def test_downloads_match_their_headers_while_the_object_is_overwritten(server, raw):
    versions = {server.put("x", b"first")["generation"]: b"first"}
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda _: raw.download("x"), range(80))
        for number in range(40):
            data = b"v" * (number + 1)
            versions[server.put("x", data)["generation"]] = data

    assert all(reply.data == versions[reply.headers["x-goog-generation"]] for reply in replies)


def test_compose_can_delete_its_sources(server, raw):
    server.put_many(["log", "part"], b"ab")
    body = {"sourceObjects": [{"name": "log"}, {"name": "part"}], "deleteSourceObjects": True}

    assert raw.call("POST", "/o/log/compose", json=body).status == 200
    assert (server.names(), server.get("log")) == (["log"], b"abab")
    assert raw.call("POST", "/o/log/compose", json=body).status == 404


def test_move_can_be_absent_or_hide_a_missing_source(server, raw):
    assert raw.call("POST", "/o/a/moveTo/o/b").status == 404
    server.rules.move_missing_is_403 = True
    assert raw.call("POST", "/o/a/moveTo/o/b").status == 403
    server.rules.move = False
    assert raw.call("POST", "/o/a/moveTo/o/b").status == 400


def test_denied_permissions(server, raw):
    server.rules.denied = {"buckets.get", "objects.list", "objects.delete"}

    refused = [raw.call("GET", ""), raw.call("GET", "/o")]
    assert (raw.upload("x", b"new").status, raw.download("x").data) == (200, b"new")
    refused += [raw.upload("x", b"again"), raw.call("DELETE", "/o/x")]
    assert [reply.status for reply in refused] == [403] * 4
    assert raw.download("missing").status == 404
    server.rules.hide_missing = True
    assert raw.download("missing").status == 403


def test_write_rate_is_limited_for_each_name(server, raw):
    server.rules.write_interval = 3600
    assert [raw.upload(name, b"").status for name in "aba"] == [200, 200, 429]


def test_requester_pays(server, raw):
    server.rules.requester_pays = True
    assert "requester pays" in raw.call("GET", "/o").json()["error"]["message"]
    assert raw.chunk(raw.start("x", userProject="p"), "*/0").status == 200


def test_folders_outlive_objects_and_move_whole(server, raw):
    assert raw.call("DELETE", "/folders/a").status == 409
    server.rules.hierarchical, server.rules.operation_polls = True, 1
    server.put("a/b/x", b"data")
    assert raw.call("GET", "/storageLayout").json()["hierarchicalNamespace"] == {"enabled": True}
    assert raw.call("POST", "/folders", json={"name": "a/empty"}).status == 200
    assert raw.call("DELETE", "/folders/a%2Fb%2F").status == 409

    operation = raw.call("POST", "/folders/a%2F/renameTo/folders/c%2F").json()
    polled = raw.call("GET", f"/operations/{operation['name'].rpartition('/')[2]}").json()
    assert (operation["done"], polled["done"], server.get("c/b/x")) == (False, True, b"data")

    server.delete("c/b/x")
    assert "prefixes" not in raw.pages(prefix="c/", delimiter="/")[0]
    assert raw.pages(prefix="c/", delimiter="/", includeFoldersAsPrefixes="true")[0]["prefixes"] == ["c/b/", "c/empty/"]
    assert raw.call("DELETE", "/folders/c%2Fb%2F").status == 204
    assert server.folders() == ["c/", "c/empty/"]


def test_zonal_bucket_is_read_but_not_written(server, raw):
    server.rules.zonal = True
    server.put("x", b"data")

    assert raw.download("x").data == b"data"
    assert "appendable objects" in raw.upload("x", b"").json()["error"]["message"]


def test_bare_emulator_keeps_no_rule(bare):
    bare.put("x", b"old")
    with contextlib.closing(Raw(bare)) as raw:
        assert raw.call("DELETE", "/o/x", ifGenerationMatch=1).status == 200
    assert (bare.log.kinds, bare.names()) == (["delete"], [])


def test_rule_keeper_runs_as_a_process_beside_other_users_of_the_emulator(bare, emulator, pytestconfig, monkeypatch):
    command = [sys.executable, "-m", "tests.support.proxy", "--upstream", emulator.endpoint, "--hold-from", "5"]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, text=True) as process:
        try:
            monkeypatch.setattr(bare, "endpoint", process.stdout.readline().strip())
            with contextlib.closing(Raw(bare)) as raw:
                assert raw.chunk(raw.start("small"), "0-3/4", b"data").status == 200
                assert raw.chunk(raw.start("large"), "0-4/5", b"large").status == 200
                bare.put("direct", b"behind its back")
                assert [item["name"] for item in raw.pages()[0]["items"]] == ["direct", "large", "small"]
                assert [raw.download(name).data for name in ("direct", "large")] == [b"behind its back", b"large"]
                assert raw.upload("direct", b"", ifGenerationMatch=0).status == 412
        finally:
            process.kill()
    assert (bare.get("small"), bare.get("large")) == (b"data", None)
