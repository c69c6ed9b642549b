"""Faults that show only in a long listing or a large file, and versions that stay when they should change."""

import hashlib
import itertools
from dataclasses import replace

from tests.conformance import complete
from tests.conformance.complete import Complete
from tests.conformance.minimal import FILES, RemoteMinimal, Upload, held, keep
from tests.conformance.planted import caught_by, with_stat
from tffs.plugin import Page

MIB = 1 << 20
LISTED = "large_directory_is_listed_and_removed_whole"
STORED = "large_file_is_stored_and_read_whole"
REPLACED = "large_file_is_replaced_aborted_and_copied"
AS_SHIPPED = {"many_files": None, "large_file_size": None}


@caught_by(LISTED, **AS_SHIPPED)
class StopsAfterAThousandNames(RemoteMinimal):
    def list(self, path, options):
        return itertools.islice(super().list(path, options), 1000)


@caught_by(LISTED)
class StopsAfterTheSecondPage(RemoteMinimal):
    def list(self, path, options):
        return itertools.islice(super().list(path, options), 2 * 50)


@caught_by(LISTED)
class RepeatsTheLastNameOfAPage(RemoteMinimal):
    def list(self, path, options):
        entries = list(super().list(path, options))
        return entries[:100] + entries[99:] if entries[100:] else entries


@caught_by(LISTED)
class DirectoriesOnlyFromTheFirstPage(RemoteMinimal):
    def list(self, path, options):
        entries = sorted(super().list(path, options), key=lambda entry: entry.path)
        return entries[:100] + [entry for entry in entries[100:] if not entry.is_dir]


@caught_by(LISTED)
class TreeStopsAfterAPage(Complete):
    def list_tree(self, path):
        return super().list_tree(path)[:100]


@caught_by(LISTED)
class TreeIsPagedByOffset(Complete):
    def list_tree(self, path):
        offset = 0
        while page := super().list_tree(path)[offset : offset + 100]:
            yield from page
            offset += 100


@caught_by(LISTED)
class RangeForgetsItsToken(Complete):
    def list_range(self, path, options):
        return Page(entries=super().list_range(path, options).entries[:100])


@caught_by(LISTED)
class SiblingsFromOnePage(Complete):
    def list_siblings(self, paths):
        return {path: entries[:100] for path, entries in super().list_siblings(paths).items()}


@caught_by(STORED, way="streamed", **AS_SHIPPED)
@caught_by(STORED, way="whole", **AS_SHIPPED)
class LosesWhatComesAfterNineMib(RemoteMinimal):
    class upload(Upload):
        def commit(self):
            return keep(self.path, b"".join(self.pieces)[: 9 * MIB])


@caught_by(STORED, way="streamed", **AS_SHIPPED)
class KeepsOnlyItsLastPart(RemoteMinimal):
    """It gathers chunks into parts of 16 MiB."""

    class upload(Upload):
        def write(self, data):
            if sum(map(len, self.pieces)) >= 16 * MIB:
                self.pieces.clear()
            super().write(data)


@caught_by(STORED, way="streamed")
class SortsItsPartsAsText(RemoteMinimal):
    class upload(Upload):
        def commit(self):
            return keep(self.path, b"".join(self.pieces[index] for index in sorted(range(len(self.pieces)), key=str)))


@caught_by(STORED, way="streamed")
class PublishesWhenItsBufferIsFull(RemoteMinimal):
    class upload(Upload):
        def write(self, data):
            super().write(data)
            if len(self.pieces) == 8:
                self.commit()


@caught_by(STORED, way="streamed")
class NeedsChunksOfOneSize(Complete):
    class upload(complete.Upload):
        def write(self, data):
            super().write(data[: len(self.pieces[0])] if self.pieces else data)


@caught_by(STORED, way="whole")
class LongBodyEndsEarly(RemoteMinimal):
    def read(self, path, options):
        return super().read(path, replace(options, stop=min(options.stop, options.start + 2 * MIB)))


@caught_by(REPLACED)
class LargeCopyIsCutShort(Complete):
    def copy(self, source, path, options):
        return self.publish(path, self.content(source)[:MIB], options)


@caught_by(REPLACED)
class LargeAbortCommits(RemoteMinimal):
    class upload(Upload):
        def abort(self):
            if sum(map(len, self.pieces)) > MIB:
                self.commit()


class Versioned(RemoteMinimal):
    """A sound driver whose version is made from the content."""

    def create(self, path, options):
        driver = self

        class Stamping(Upload):
            def commit(self):
                data = b"".join(self.pieces)
                stat = replace(super().commit(), version=driver.version_of(data, self))
                FILES[path] = stat, data
                return stat

        return Stamping(path, options)

    def version_of(self, data, upload):
        return hashlib.sha1(data).hexdigest()


@caught_by("same_size_gets_a_new_version", way="small")
class VersionIsASum(Versioned):
    def version_of(self, data, upload):
        return f"{len(data)}-{sum(data)}"


@caught_by("same_size_gets_a_new_version", way="streamed")
@caught_by("disk_cache_never_serves_old_bytes")
class VersionIsOfTheFirstBytes(Versioned):
    def version_of(self, data, upload):
        return f"{len(data)}-{super().version_of(data[:1024], upload)}"


@caught_by("same_size_gets_a_new_version", way="streamed")
class VersionOfAStreamIsItsSize(Versioned):
    def version_of(self, data, upload):
        return str(len(data)) if len(upload.pieces) > 1 else super().version_of(data, upload)


@caught_by(REPLACED)
class VersionIsOfTheFirstMib(Versioned):
    def version_of(self, data, upload):
        return super().version_of(data[:MIB], upload)


@caught_by("same_size_gets_a_new_version", way="deleted")
class VersionCountsOverwrites(Versioned):
    def version_of(self, data, upload):
        return f"{len(data)}-{upload.before}+"

    def create(self, path, options):
        upload = super().create(path, options)
        upload.before = held(path)[0].version if path in FILES else ""
        return upload


@caught_by("same_size_gets_a_new_version", way="small")
class ReadGivesTheSizeAsVersion(RemoteMinimal):
    def read(self, path, options):
        return with_stat(super().read(path, options), version=str(self.stat(path).size))


@caught_by("same_size_gets_a_new_version", way="copied")
class CopyKeepsTheTargetsVersion(Complete):
    def copy(self, source, path, options):
        stat = replace(held(path)[0], crc32c=None)
        FILES[path] = stat, self.content(source)
        return stat
