"""Drivers with one fault each. The rule that names the fault passes without it, and fails with it."""

import itertools
import threading
import zlib
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

import pytest
from hypothesis import Phase

from tests.conformance.minimal import FILES, RemoteMinimal, Upload, held, keep
from tffs.errors import AlreadyExistsError, NotFoundError
from tffs.plugin import CreateOptions, DeleteOptions, Download, Page, Stat
from tffs.testing import DriverTests
from tffs.testing._kit import Kit
from tffs_local import LocalDriver
from tffs_ram import RamDriver

PLANTED = []


def caught_by(rule, **case):
    def plant(driver):
        PLANTED.append(pytest.param(driver, getattr(DriverTests, f"test_{rule}"), case, id=driver.__name__))
        return driver

    return plant


@caught_by("read_gives_exactly_the_range")
class RangeOffByOne(RemoteMinimal):
    def read(self, path, options):
        return super().read(path, replace(options, stop=options.stop + 1))


@caught_by("long_body_is_complete")
class ShortRead(RemoteMinimal):
    """The core resumes such a body, so no read through it goes wrong."""

    def read(self, path, options):
        return super().read(path, replace(options, stop=min(options.stop, options.start + (1 << 20))))


@caught_by("read_describes_the_whole_file")
class SizeOfTheRange(RemoteMinimal):
    def read(self, path, options):
        download = super().read(path, options)
        return replace(download, stat=replace(download.stat, size=len(download.body[0])))


@caught_by("only_a_missing_path_is_not_found")
class RangeErrorTurnedIntoMissing(RemoteMinimal):
    def read(self, path, options):
        if options.start >= self.stat(path).size:
            raise NotFoundError("the server said 416")
        return super().read(path, options)


@caught_by("only_a_missing_path_is_not_found")
class EveryErrorTurnedIntoMissing(LocalDriver):
    def stat(self, path):
        try:
            return super().stat(path)
        except OSError:
            raise NotFoundError("no such file") from None


@caught_by("version_changes_with_the_content")
class VersionIsTheSize(RemoteMinimal):
    def stat(self, path):
        stat = super().stat(path)
        return replace(stat, version=str(stat.size))


@caught_by("version_is_not_used_again")
class VersionsRestartAfterADelete(RemoteMinimal):
    class upload(Upload):
        def commit(self):
            count = int(held(self.path)[0].version) if self.path in FILES else 0
            stat = replace(super().commit(), version=str(count + 1))
            FILES[self.path] = stat, held(self.path)[1]
            return stat


@caught_by("old_version_never_gets_new_bytes")
class EchoesTheVersion(RemoteMinimal):
    def read(self, path, options):
        download = super().read(path, options)
        return replace(download, stat=replace(download.stat, version=options.version or download.stat.version))


@caught_by("body_is_of_the_version_in_its_stat")
class BodyFetchedLater(RemoteMinimal):
    def read(self, path, options):
        return Download(stat=self.stat(path), body=(held(each)[1][options.start : options.stop] for each in [path]))


@caught_by("checksum_is_of_the_whole_file")
class WrongKindOfChecksum(RemoteMinimal):
    def stat(self, path):
        return replace(super().stat(path), crc32c=zlib.crc32(held(path)[1]))


@caught_by("list_keeps_to_its_directory")
class ListingLeaksASibling(RemoteMinimal):
    def list(self, path, options):
        return [stat for name, (stat, _) in FILES.items() if name.startswith(path.rstrip("/"))]


@caught_by("list_gives_each_direct_entry_once")
class ListingRepeatsDirectories(RemoteMinimal):
    def list(self, path, options):
        entries = super().list(path, options)
        return [entry for entry in entries for name in FILES if f"{name}/".startswith(f"{entry.path}/")]


@caught_by("large_directory_is_listed_and_removed_whole")
class ListsOnePage(RemoteMinimal):
    def list(self, path, options):
        return itertools.islice(super().list(path, options), 100)


@caught_by("file_name_is_literal", names=["a%20b", "a b"])
class DecodesNames(RemoteMinimal):
    def read(self, path, options):
        download = super().read(unquote(path), options)
        return replace(download, stat=replace(download.stat, path=path))


@caught_by("abort_leaves_no_trace", streamed=True)
class AbortCommits(RemoteMinimal):
    class upload(Upload):
        def abort(self):
            self.commit()


@caught_by("nothing_shows_before_the_commit", streamed=True)
class WritesInPlace(RemoteMinimal):
    class upload(Upload):
        def write(self, data):
            super().write(data)
            self.commit()


@caught_by("commit_stores_every_byte", size=600_000, streamed=True)
class KeepsOnlyTheLastChunk(RemoteMinimal):
    class upload(Upload):
        def write(self, data):
            self.pieces = [data]


@caught_by("delete_takes_one_file")
class DeletesWhatIsMissing(RemoteMinimal):
    def delete(self, path, options):
        with suppress(NotFoundError):
            super().delete(path, options)


@caught_by("upload_moves_between_threads")
class UploadBoundToAThread(RemoteMinimal):
    class upload(Upload):
        def __init__(self, path, options):
            super().__init__(path, options)
            self.thread = threading.current_thread()

        def commit(self):
            if threading.current_thread() is not self.thread:
                raise RuntimeError("objects created in a thread can only be used in that same thread")
            return keep(self.path, b"".join(self.pieces))


@caught_by("if_absent_is_enforced_at_the_commit", streamed=False)
class ChecksThePreconditionEarly(RamDriver):
    def create(self, path, options):
        if options.if_absent and path in self._memory.files:
            raise AlreadyExistsError("it exists")
        return super().create(path, replace(options, if_absent=False))


@caught_by("delete_enforces_if_version")
class DeleteIgnoresTheVersion(RamDriver):
    def delete(self, path, options):
        super().delete(path, DeleteOptions())


@caught_by("data_is_in_the_store_and_not_the_driver")
class KeepsDataInTheDriver(RamDriver):
    def __init__(self, context):
        super().__init__(context)
        self._memory = type(self._memory)()


@caught_by("fast_path_agrees_with_the_default", operation="copy")
class CopyDropsMetadata(RamDriver):
    def copy(self, source, path, options):
        return super().copy(source, path, CreateOptions(if_absent=options.if_absent))


@caught_by("compose_joins_in_order")
class ComposeSortsItsParts(RamDriver):
    def compose(self, parts, path, options):
        return super().compose(sorted(parts, key=lambda part: part.path), path, options)


@caught_by("fast_path_agrees_with_the_default", operation="list_tree")
class TreeListingIsShallow(RemoteMinimal):
    def list_tree(self, path):
        return [entry for entry in self.list(path, None) if not entry.is_dir]


@caught_by("list_range_gives_its_range_in_order")
class RangeLeavesOutItsStart(RemoteMinimal):
    def list_range(self, path, options):
        entries = [FILES[name][0] for name in FILES if name.startswith(path)]
        entries = entries if options.recursive else self.list(path, None)
        named = {entry.path + "/" * entry.is_dir: entry for entry in entries}
        return Page(
            entries=[named[name] for name in named if (options.start or "") < name < (options.end or "\U0010ffff")]
        )


@caught_by("list_siblings_gives_whole_directories")
class SiblingsCutShort(RemoteMinimal):
    def list_siblings(self, paths):
        page = sorted(name for name in FILES if name >= min(paths))[:2]
        return {path: [self.stat(name) for name in page if name.startswith(path)] for path in paths}


@caught_by("any_sequence_of_calls_agrees_with_the_model")
class DirectoriesOutliveTheirFiles(RemoteMinimal):
    def delete(self, path, options):
        super().delete(path, options)
        marker = path[: path.rindex("/") + 1]
        FILES[marker] = Stat(path=marker, version="0"), b""


@pytest.mark.parametrize(("driver", "rule", "case"), PLANTED)
def test_the_fault_is_caught_by_its_rule(driver, rule, case, serve, tmp_path, monkeypatch):
    def check(candidate, folder):
        serve(candidate)
        (tmp_path / folder).mkdir()
        rule(DriverTests(), Kit(f"kit://{tmp_path / folder}"), **case)

    monkeypatch.setattr("tffs.testing._machine._PHASES", [Phase.generate])  # to shrink the sequence takes seconds
    check(driver.__base__, "sound")

    with pytest.raises((Exception, pytest.fail.Exception)) as caught:
        check(driver, "faulty")

    assert f"Broken rule: {rule.__doc__}" in caught.value.__notes__
    # Any other kind would be a slip in the planted driver or in the kit, and not the fault.
    assert isinstance(caught.value, AssertionError | OSError | RuntimeError | pytest.fail.Exception)
