"""Faults in the five methods that every writable driver has."""

import io
import itertools
import os
import shutil
import threading
import time
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

import google_crc32c

from tests.conformance.complete import Complete
from tests.conformance.minimal import FILES, RemoteMinimal, Upload, held, keep
from tests.conformance.planted import caught_by, with_stat
from tffs.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError
from tffs.plugin import DeleteOptions, Download, Stat
from tffs_local import LocalDriver
from tffs_ram import RamDriver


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


@caught_by("any_sequence_of_calls_agrees_with_the_model")
class DirectoriesOutliveTheirFiles(RemoteMinimal):
    def delete(self, path, options):
        super().delete(path, options)
        marker = path[: path.rindex("/") + 1]
        FILES[marker] = Stat(path=marker, version="0"), b""


@caught_by("stat_describes_the_file")
class TimeInSeconds(RemoteMinimal):
    def stat(self, path):
        return replace(super().stat(path), mtime_ns=int(time.time()))


@caught_by("stat_describes_the_file")
class SizeInCharacters(RemoteMinimal):
    def stat(self, path):
        return replace(super().stat(path), size=len(held(path)[1].decode()))


@caught_by("stat_describes_the_file")
class StatGivesTheNameAlone(RemoteMinimal):
    def stat(self, path):
        return replace(super().stat(path), path=path.rpartition("/")[2])


@caught_by("stat_describes_the_file")
class RemoteWithoutVersions(RemoteMinimal):
    def stat(self, path):
        return replace(super().stat(path), version=None)


@caught_by("missing_file_is_not_found")
class MissingFileIsAKeyError(RemoteMinimal):
    def stat(self, path):
        return FILES[path][0]


@caught_by("missing_file_is_not_found")
class StatMatchesAPrefix(RemoteMinimal):
    def stat(self, path):
        return replace(super().stat(next((name for name in FILES if name.startswith(path)), path)), path=path)


@caught_by("stat_of_a_directory")
class DirectoryIsAFile(LocalDriver):
    def stat(self, path):
        return replace(super().stat(path), is_dir=False)


@caught_by("checksum_is_of_the_whole_file")
class ChecksumOfTheRange(Complete):
    def read(self, path, options):
        download = super().read(path, options)
        return with_stat(download, crc32c=google_crc32c.value(bytes(download.body[0])))


@caught_by("read_past_the_end_is_short")
class RangePastTheEndRaises(RemoteMinimal):
    def read(self, path, options):
        if options.start > self.stat(path).size:
            raise InvalidArgumentError("the server said 416")
        return super().read(path, options)


@caught_by("download_can_be_left_unread")
class UnreadBodySpoilsTheNext(RemoteMinimal):
    left = b""

    def read(self, path, options):
        def body():
            self.left = b""
            yield data

        download = super().read(path, options)
        data = self.left = self.left + download.body[0]
        return replace(download, body=body())


@caught_by("same_call_runs_twice_at_once")
class ReadsShareAStream(RemoteMinimal):
    def read(self, path, options):
        download = super().read(path, options)
        self.stream = io.BytesIO(download.body[0])
        return replace(download, body=iter(lambda: self.stream.read(1000), b""))


@caught_by("same_call_runs_twice_at_once")
class ListingsShareACursor(RemoteMinimal):
    def list(self, path, options):
        self.cursor = iter(super().list(path, options))
        return iter(lambda: next(self.cursor, None), None)


@caught_by("list_gives_each_direct_entry_once")
class DirectoriesEndInASlash(RemoteMinimal):
    def list(self, path, options):
        return [replace(entry, path=entry.path + "/" * entry.is_dir) for entry in super().list(path, options)]


@caught_by("list_agrees_with_stat")
class ListsAnUnknownSizeAsZero(RemoteMinimal):
    """It would be sound with `abridged`."""

    def list(self, path, options):
        return [replace(entry, size=0) for entry in super().list(path, options)]


@caught_by("list_agrees_with_stat")
class FullStatLacksTheSizeToo(Complete):
    def stat_version(self, path, version):
        return replace(super().stat_version(path, version), size=0)


@caught_by("list_of_a_missing_directory")
class MissingPrefixRaises(RemoteMinimal):
    def list(self, path, options):
        return super().list(path, options) or held(path)


@caught_by("list_of_a_missing_directory")
class MissingDirectoryIsEmpty(LocalDriver):
    def list(self, path, options):
        return super().list(path, options) if os.path.exists(path) else []


@caught_by("list_hints_lose_nothing")
class HintLosesDirectories(RemoteMinimal):
    def list(self, path, options):
        return [entry for entry in super().list(path, options) if not (options.starts_with and entry.is_dir)]


@caught_by("empty_directory_is_kept")
class HidesItsMarker(RemoteMinimal):
    def list(self, path, options):
        return [entry for entry in super().list(path, options) if entry.path != path]


@caught_by("empty_directory_is_kept")
class RmdirTakesTheFilesToo(LocalDriver):
    def rmdir(self, path):
        shutil.rmtree(path)


@caught_by("situation", row="mkdir", situation="parent_missing")
class MkdirMakesParents(LocalDriver):
    def mkdir(self, path):
        os.makedirs(path)


@caught_by("delete_takes_one_file")
class DeletesByPrefix(RemoteMinimal):
    def delete(self, path, options):
        for name in [name for name in FILES if name.startswith(path)] or [path]:
            super().delete(name, options)


@caught_by("commit_replaces_the_whole_file")
class KeepsTheOldTail(RemoteMinimal):
    class upload(Upload):
        def commit(self):
            data = b"".join(self.pieces)
            return keep(self.path, data + FILES.get(self.path, (None, b""))[1][len(data) :])


@caught_by("commit_stores_every_byte", size=1, streamed=False)
class CommitGivesAnotherVersion(RemoteMinimal):
    class upload(Upload):
        def commit(self):
            return replace(super().commit(), version="0")


@caught_by("commit_stores_every_byte", size=600_000, streamed=True)
class HidesItsLeastChunkSize(Complete):
    least_chunk_size = None


@caught_by("abort_leaves_no_trace", streamed=False)
class AbortDeletesTheOldFile(RemoteMinimal):
    class upload(Upload):
        def abort(self):
            FILES.pop(self.path, None)


@caught_by("uploads_of_one_path_are_independent")
class UploadsShareATemporaryName(RemoteMinimal):
    class upload(Upload):
        parts = defaultdict(list)  # noqa: RUF012

        def __init__(self, path, options):
            super().__init__(path, options)
            self.pieces = self.parts[path]


@caught_by("if_version_is_enforced_at_the_commit", streamed=True, meanwhile="replaced")
class StreamIgnoresTheVersion(RamDriver):
    def create(self, path, options):
        return super().create(path, options if options.size is not None else replace(options, if_version=None))


@caught_by("metadata_comes_back", streamed=True)
class StreamDropsMetadata(RamDriver):
    def create(self, path, options):
        return super().create(path, options if options.size is not None else replace(options, metadata={}))


@caught_by("metadata_comes_back", streamed=False)
class DownloadHidesThatItIsAbridged(Complete):
    def read(self, path, options):
        return with_stat(super().read(path, options), metadata={})


@caught_by("gzip_encoding_is_kept_and_decoded_once")
class ForgetsTheEncoding(RamDriver):
    def create(self, path, options):
        return super().create(path, replace(options, content_encoding=None))


@caught_by("other_options_leave_the_content_alone")
class TakesTheContentOfItsModel(RemoteMinimal):
    class upload(Upload):
        def commit(self):
            return keep(self.path, held(self.options.like.path)[1]) if self.options.like else super().commit()


@caught_by("forked_child_reads_and_writes")
class ConnectsOnImport(RemoteMinimal):
    owner = os.getpid()

    def list(self, path, options):
        if os.getpid() != self.owner:
            raise RuntimeError("the connection is another process's")
        return super().list(path, options)
