"""Old versions, undo and attributes, alike on ram:// and on GCS; and their refusal by a store that lacks them."""

import asyncio
import secrets
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

import tffs
from tffs import errors
from tffs.plugin import Driver
from tffs_ram import RamDriver

WHEN = datetime(2030, 1, 31, 12, tzinfo=UTC)
SET = {"storage_class": "NEARLINE", "cache_control": "no-store", "content_disposition": "inline", "custom_time": WHEN}
SET |= {"content_language": "en"}
CHUNK = 256 << 10


@pytest.fixture(params=["ram", "gs"])
def top(request):
    """A directory in a store that keeps versions."""
    tffs.configure(chunk_size=CHUNK)
    if request.param == "ram":
        tffs.configure("ram", versioning=True)
        return f"ram://{secrets.token_hex(4)}/top"
    server = request.getfixturevalue("server")
    server.rules.versioning, server.rules.page_size = True, 2
    return server.url("top")


def write(url, *contents, **options):
    """Give the version of each."""
    return [tffs.write_bytes(url, each, **options) and tffs.stat(url).version for each in contents]


def shown(url):
    stat = tffs.stat(url)
    return {name: getattr(stat, name) for name in SET}


def test_each_version_is_listed_and_can_be_used(top, tmp_path):
    url = f"{top}/a"
    one, two, three = write(url, b"one", b"second", b"3")
    for neighbour in "a b", "a/below", "ab":
        write(f"{top}/{neighbour}", b"x")

    listed = [(each.path, each.version, each.size, each.deleted_ns is None) for each in tffs.versions(url)]
    assert listed == [(url, three, 1, True), (url, two, 6, False), (url, one, 3, False)]
    assert [each.path[len(top) :] for each in tffs.versions(top)] == ["/a"] * 3 + ["/a b", "/a/below", "/ab"]
    assert [tffs.read_bytes(url, version=each) for each in (one, int(two), three)] == [b"one", b"second", b"3"]
    assert tffs.read_ranges(url, [(1, 3), (-2, None)], version=two) == [b"ec", b"nd"]
    assert tffs.stat(url, version=two) == tffs.versions(url)[1]
    with tffs.open(url, version=one) as file:
        assert (file.read(), file.version) == ("one", one)
    for target in f"{top}/copy", tmp_path / "copy":
        tffs.copy(url, target, version=two)
        assert tffs.read_text(target) == "second"
    assert (tffs.read_bytes(url), tffs.stat(url).version) == (b"3", three)

    tffs.remove(url, version=two)
    for call in tffs.stat, tffs.read_bytes, tffs.remove, tffs.restore, tffs.open:
        with pytest.raises(FileNotFoundError, match=f"no version '{two}'"):
            call(url, version=two)
    tffs.copy(url, url, version=one)
    assert tffs.read_bytes(url) == b"one"
    tffs.remove(url, version=tffs.stat(url).version)
    assert [each.version for each in tffs.versions(url)] == [three, one] and not tffs.isfile(url)


@pytest.mark.parametrize("version", ["", 0, "0", "1&generation=2", True, 1.5, "9" * 5000])
def test_a_wrong_version_never_means_the_live_one(top, version):
    write(f"{top}/a", b"a")
    for call in tffs.read_bytes, tffs.remove:
        with pytest.raises((errors.InvalidArgumentError, errors.NotFoundError)):
            call(f"{top}/a", version=version)
    assert tffs.read_bytes(f"{top}/a") == b"a"


def test_a_version_cannot_be_written(top):
    [version] = write(f"{top}/a", b"a")
    with pytest.raises(ValueError, match="version is for reading"):
        tffs.open(f"{top}/a", "w", version=version)


def test_restore_replaces_a_live_file_only_when_told_to(top):
    url = f"{top}/a"
    one, two = write(url, b"one", b"two", metadata={"k": "v"}, **SET)
    with pytest.raises(FileExistsError):
        tffs.restore(url)
    assert [each.version for each in tffs.restore(url, overwrite=True, dry_run=True)] == [one]
    assert tffs.restore(url, version=two) == [] and tffs.stat(url).version == two

    tffs.restore(url, overwrite=True)
    assert (tffs.read_bytes(url), shown(url), tffs.stat(url).metadata) == (b"one", SET, {"k": "v"})
    tffs.remove(url)
    tffs.restore(url, version=two)
    assert tffs.read_bytes(url) == b"two"

    write(f"{top}/new", b"new")
    for name in "new", "never":
        with pytest.raises(FileNotFoundError):
            tffs.restore(f"{top}/{name}", overwrite=True)


def test_restore_of_a_tree(top):
    write(f"{top}/long-gone", b"gone")
    tffs.remove(f"{top}/long-gone")
    write(f"{top}/d/a", b"a1", b"a2")
    write(f"{top}/b", b"b1")
    with tffs.open(f"{top}/b", "ab") as file:  # which leaves an old version of its temporary part
        file.write(b"+")
    tffs.mkdir(f"{top}/empty")
    time.sleep(0.003)
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    tffs.rmtree(top)
    write(f"{top}/b", b"rewritten")

    planned = tffs.restore(top, deleted_after=before, dry_run=True)
    assert [each.path[len(top) :] for each in planned] == ["/d/a", "/empty/"] and tffs.listdir(top) == ["b"]
    assert tffs.restore(top, deleted_after=before) == planned
    assert tffs.listdir(top) == ["b", "d", "empty"]
    assert list(tffs.read_many([f"{top}/d/a", f"{top}/b"])) == [b"a2", b"rewritten"]
    assert [each.path for each in tffs.restore(top)] == [f"{top}/long-gone"]
    assert tffs.restore(top) == []
    tffs.restore(top, deleted_after=before, overwrite=True)
    assert tffs.read_bytes(f"{top}/b") == b"b1+"


@pytest.mark.parametrize(("size", "composite"), [(3, False), (2 * CHUNK + 1, False), (2 * CHUNK + 1, True)])
def test_attributes_of_a_write_last_through_an_append_and_a_rename(top, size, composite):
    tffs.configure(composite_uploads=composite)
    tffs.write_bytes(f"{top}/a", bytes(size), **SET)
    assert shown(f"{top}/a") == SET
    with tffs.open(f"{top}/a", "ab", cache_control="private") as file:
        file.write(b"more")
    tffs.rename(f"{top}/a", f"{top}/b")
    assert shown(f"{top}/b") == SET | {"cache_control": "private"}
    assert [each.custom_time for each in tffs.scandir(top)] == [WHEN]


def test_attributes_of_copies(top, tmp_path):
    (tmp_path / "a").write_text("a")
    tffs.sync(tmp_path, f"{top}/synced", metadata={"k": "v"}, **SET)
    tffs.copytree(f"{top}/synced", f"{top}/tree", storage_class="ARCHIVE", content_type="text/x")
    tffs.copy(f"{top}/synced/a", f"{top}/plain", metadata={"l": "w"})
    tffs.copy(f"{top}/synced/a", f"{top}/synced/a", cache_control="private")

    assert shown(f"{top}/synced/a") == SET | {"cache_control": "private"}
    assert shown(f"{top}/tree/a") == SET | {"storage_class": "ARCHIVE"}
    assert tffs.stat(f"{top}/tree/a").content_type == "text/x"
    plain = tffs.stat(f"{top}/plain")
    assert (plain.cache_control, plain.metadata) == ("no-store", {"k": "v", "l": "w"})
    assert plain.storage_class != "NEARLINE"


def test_content_encoding_labels_the_bytes(top):
    import gzip

    tffs.write_bytes(f"{top}/a", gzip.compress(b"text"), content_encoding="gzip")
    assert tffs.read_bytes(f"{top}/a") == b"text"
    with pytest.raises(ValueError, match="content_encoding"):
        tffs.open(f"{top}/b", "ab", content_encoding="gzip")


def test_set_attributes(top):
    url = f"{top}/a"
    [version] = write(url, b"a", metadata={"keep": "1", "drop": "2"}, **SET)
    before, later = tffs.stat(url), datetime(2031, 1, 1, tzinfo=timezone(timedelta(hours=2)))

    after = tffs.set_attributes(
        url, if_unchanged=before, metadata={"drop": None, "new": "3"}, cache_control=None, custom_time=later
    )

    assert after == tffs.stat(url) and (after.version, after.metadata) == (version, {"keep": "1", "new": "3"})
    assert shown(url) == SET | {"cache_control": None, "custom_time": later}
    for stale in {"if_unchanged": before}, {"if_version": "1"}:
        with pytest.raises(errors.FileChangedError):
            tffs.set_attributes(url, content_type="text/x", **stale)
    moved = tffs.set_attributes(url, storage_class="COLDLINE", content_type="text/x")
    assert (moved.storage_class, moved.content_type, moved.metadata) == ("COLDLINE", "text/x", after.metadata)
    assert (tffs.read_bytes(url), moved.custom_time, moved.cache_control) == (b"a", later, None)


@pytest.mark.parametrize(
    "bad", [{"cache_control": "a\r\nb"}, {"storage_class": 3}, {"custom_time": datetime(2030, 1, 1)}, {"acl": ""}]
)
def test_bad_attributes(top, bad):
    with pytest.raises(errors.InvalidArgumentError, match=next(iter(bad))):
        tffs.write_bytes(f"{top}/a", b"a", **bad)
    with pytest.raises(TypeError, match="storageclass"):
        tffs.write_bytes(f"{top}/a", b"a", storageclass="ARCHIVE")
    assert not tffs.exists(top)


def test_path_and_aio_follow(top):
    path = tffs.Path(top) / "a"
    one, _ = write(path, b"one", b"two")
    assert (path.read_text(version=one), path.stat(version=one).st_size, len(path.versions())) == ("one", 3, 2)
    assert path.set_attributes(cache_control="private").cache_control == path.stat().cache_control == "private"

    async def undo():
        await tffs.aio.remove(path)
        await tffs.aio.restore(path, version=one)
        await tffs.aio.set_attributes(path, metadata={"k": "v"})
        return await tffs.aio.versions(path)

    assert [each.metadata for each in asyncio.run(undo())] == [{"k": "v"}, {}, {}]
    path.unlink(version=one)
    assert path.restore(overwrite=True) and path.read_bytes() == b"two"


def test_ram_keeps_no_old_version_unless_asked():
    url = f"ram://{secrets.token_hex(4)}/a"
    _, last = write(url, b"one", b"two")
    assert [each.version for each in tffs.versions(url)] == [last]


class First(RamDriver):
    """Knows only the first options, and has a method of its own under a later name."""

    supports_versions, supported_attributes = Driver.supports_versions, Driver.supported_attributes

    def update_attributes(self):
        raise AssertionError


@pytest.mark.parametrize("scheme", ["file", "first"])
def test_a_store_that_lacks_one_refuses_it_by_name(scheme, tmp_path):
    tffs.register("first", First, replace=True)
    top = str(tmp_path) if scheme == "file" else f"first://{tmp_path.name}"
    url, source = f"{top}/a", f"ram://{tmp_path.name}"
    tffs.write_bytes(url, b"old")
    tffs.write_bytes(f"{source}/a", b"new")
    writes = [
        lambda **given: tffs.open(url, "w", **given),
        lambda **given: tffs.write_text(url, "new", **given),
        lambda **given: tffs.copy(f"{source}/a", url, **given),
        lambda **given: tffs.copytree(source, top, **given),
        lambda **given: tffs.sync(source, top, dry_run=True, **given),
        lambda **given: tffs.set_attributes(url, **given),
    ]
    for name, value in (SET | {"acl": "private", "kms_key": "k"}).items():
        for call in writes:
            with pytest.raises(errors.UnimplementedError, match=name):
                call(**{name: value})
    for call in tffs.open, tffs.read_bytes, tffs.stat, tffs.remove, lambda *_, **given: tffs.copy(url, source, **given):
        with pytest.raises(errors.UnimplementedError, match="version="):
            call(url, version="1")
    for call in tffs.versions, tffs.restore, lambda url: tffs.set_attributes(url, metadata={"k": "v"}):
        with pytest.raises(errors.UnimplementedError, match=r"versions|metadata"):
            call(url)
    assert tffs.read_bytes(url) == b"old"
