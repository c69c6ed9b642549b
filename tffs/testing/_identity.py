"""What the caches know a file and a store by, and what a driver says about itself."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise

import pytest

from tffs import _api
from tffs.errors import InvalidArgumentError, OpError, PluginError, UnimplementedError
from tffs.plugin import SignOptions
from tffs.testing._concurrency import in_forked_child
from tffs.testing._expect import expect, same_bytes
from tffs.testing._hooks import Hooks
from tffs.testing._kit import CHUNK, Kit, noise
from tffs.testing._rules import rule

_SECRET = re.compile(r"secret|passw|passphrase|token$|(^|_)key$", re.IGNORECASE)
_CLOCK_TICK = 0.02  # seconds; a disk stamps files with a coarse clock


def _alike(size: int) -> list[bytes]:
    """Contents of one size, which a length, a sum, or a hash of the first and last bytes does not tell apart."""
    data, middle = noise(size), size // 2
    return [data[:middle] + part + data[middle + 2 :] for part in (b"ab", b"ba", b"ac", b"ca")]


def _versions(kit: Kit) -> dict[str, str | None]:
    return {
        "stat": kit.stat("d/file").version,
        "read": kit.read("d/file", 0, 1)[0].version,
        "list": next(kit.in_full(entry).version for entry in kit.list("d/") if entry.path == kit.path("d/file")),
    }


class IdentityRules(Hooks):
    @pytest.mark.parametrize("way", ["small", "streamed", "deleted", "copied", "renamed"])
    @rule("stat", "read", "list", "Upload.commit")
    def test_same_size_gets_a_new_version(self, kit: Kit, way: str) -> None:
        """Other bytes of the same size get another version, however soon and by whichever way they replace a file."""
        if way != "small":
            kit.require_writable()
        relied_on = kit.driver.remote or kit.driver.supports_if_version
        seen: list[dict[str, str | None]] = []
        for data in _alike(kit.chunk + 9 if way == "streamed" else 9):
            if way == "deleted" and seen:
                kit.delete("d/file")
            if way == "streamed" and seen:
                kit.commit(kit.begin("d/file", data))
            elif way in ("copied", "renamed") and seen:
                kit.put("d/source", data)
                (kit.fs.copy if way == "copied" else kit.fs.rename)(kit.url("d/source"), kit.url("d/file"))
            else:
                kit.put("d/file", data)
            seen.append(found := _versions(kit))
            expect(found, dict.fromkeys(found, found["stat"]), "the version")
            if not relied_on and found["stat"] is not None:
                time.sleep(_CLOCK_TICK)
        versions = [found["stat"] for found in seen]
        if relied_on:
            assert len(set(versions) - {None}) == len(versions), f"expected four different versions, got {versions}"
        elif any(versions) and way != "deleted":
            assert all(old != new for old, new in pairwise(versions)), f"expected a new version each time: {versions}"

    @rule("stat", "read", "cache_identity")
    def test_disk_cache_never_serves_old_bytes(self, kit: Kit, tmp_path_factory: pytest.TempPathFactory) -> None:
        """A process that shares a disk cache with an earlier one reads the bytes that a file has now."""
        kit.require("remote")
        cache = tmp_path_factory.mktemp("disk-cache")

        def read(data: bytes) -> None:
            _api.configure(disk_cache=cache)
            with kit.open("file", "rb") as file:
                file.seek(len(data) // 2)
                same_bytes(file.read(9), data[len(data) // 2 :][:9], "a range")
            same_bytes(kit.fs.read_bytes(kit.url("file")), data)

        for data in _alike(5 * CHUNK)[:2]:
            kit.put("file", data)
            in_forked_child(partial(read, data))

    @rule("cache_identity")
    def test_cache_identity_is_the_same_everywhere(self, kit: Kit) -> None:
        """`cache_identity` is None or a str, and the same for every driver and process that reaches this store."""
        kit.require("cache_identity")
        identity = kit.fast_path("cache_identity")
        assert identity in (None, NotImplemented) or type(identity) is str, f"expected a str or None, got {identity!r}"

        def compare() -> None:
            expect(kit.with_new_driver().fast_path("cache_identity"), identity)

        compare()
        in_forked_child(compare)

    @rule("cache_identity")
    def test_cache_identity_tells_stores_apart(self, kit: Kit) -> None:
        """Two stores never share a `cache_identity`, or the disk cache could serve one's bytes for the other's."""
        kit.require("cache_identity")
        if self.other_store_settings is None:
            pytest.skip("the test class has no other_store_settings")
        own, other = (
            each.fast_path("cache_identity") for each in (kit, kit.with_new_driver(**self.other_store_settings))
        )
        assert own in (None, NotImplemented) or own != other, f"expected two identities, got {own!r} for both stores"

    @rule("describe")
    def test_description_is_text_without_secrets(self, kit: Kit) -> None:
        """`describe` maps names to text, and shows no setting that is named like a key, a token or a password."""
        kit.require("describe")
        facts = kit.direct(kit.driver.describe)
        assert isinstance(facts, Mapping), f"expected a mapping, got a {type(facts).__name__}"
        expect({type(each) for each in (*facts, *facts.values())} - {str}, set(), "types other than str")
        secrets = {name: value for name, value in kit.at.mount.settings.items() if _SECRET.search(name)}
        text = repr(dict(facts))
        shown = [name for name, value in secrets.items() if isinstance(value, str) and len(value) > 7 and value in text]
        expect(shown, [], "the secret settings that it shows")

    @rule("stat", "read", "list")
    def test_requests_are_counted(self, kit: Kit) -> None:
        """A driver with `counts_requests` calls `context.count_request` for each request."""
        kit.require("counts_requests")
        kit.put("d/file", b"bytes")
        for call, name in (kit.stat, "d/file"), (kit.read, "d/file"), (kit.list, "d/"):
            before = _api.stats()["requests"]
            call(name)
            assert _api.stats()["requests"] > before, f"expected `{call.__name__}` to count a request, got none"

    @rule("signed_url")
    def test_signed_url_is_for_its_file(self, kit: Kit) -> None:
        """`signed_url` gives a URL that depends on the file, the method and the lifetime. The kit does not fetch it."""
        kit.require("signed_url")
        kit.plant({"one": b"1", "two": b"2"})
        try:
            first = kit.call(kit.driver.signed_url, kit.path("one"), SignOptions())
        except OpError as error:
            if isinstance(error, PluginError):
                raise
            pytest.skip("the driver cannot sign with these settings")
        assert isinstance(first, str) and "://" in first, f"expected a URL, got a {type(first).__name__} that is none"
        for name, options in (
            ("two", SignOptions()),
            ("one", SignOptions(method="PUT")),
            ("one", SignOptions(expires=9)),
        ):
            with suppress(UnimplementedError, InvalidArgumentError):
                same = kit.call(kit.driver.signed_url, kit.path(name), options) == first
                assert not same, f"expected another URL for {name!r} and {options}, got the same"
