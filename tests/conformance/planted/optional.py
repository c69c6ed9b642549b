"""Faults in the optional methods and declarations."""

import os
import uuid
from dataclasses import replace

from tests.conformance import complete
from tests.conformance.complete import UNFINISHED, Complete, Resumed
from tests.conformance.minimal import FILES, RemoteMinimal, held
from tests.conformance.planted import caught_by
from tffs import errors
from tffs.plugin import CreateOptions, DeleteOptions, Page
from tffs_local import LocalDriver
from tffs_ram import RamDriver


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


@caught_by("list_range_gives_its_range_in_order")
class RangeIncludesItsEnd(Complete):
    def list_range(self, path, options):
        return super().list_range(path, replace(options, end=options.end and f"{options.end}\0"))


@caught_by("list_range_gives_its_range_in_order")
class RangeIsAlwaysRecursive(Complete):
    def list_range(self, path, options):
        return super().list_range(path, replace(options, recursive=True))


@caught_by("list_range_gives_its_range_in_order")
class TokenNeverAdvances(Complete):
    def list_range(self, path, options):
        return super().list_range(path, replace(options, token=None))


@caught_by("list_range_gives_its_range_in_order")
class RangeHintMatchesWholeNames(Complete):
    def list_range(self, path, options):
        page, name = super().list_range(path, options), path + options.starts_with
        return replace(page, entries=[each for each in page.entries if not options.starts_with or each.path == name])


@caught_by("page_can_be_asked_for_again")
class TokenIsACursor(Complete):
    position = None

    def list_range(self, path, options):
        page = super().list_range(path, replace(options, token=options.token and self.position))
        self.position = page.token
        return page


@caught_by("list_tree_gives_every_file_and_marker")
class TreeLeavesOutMarkers(Complete):
    def list_tree(self, path):
        return [entry for entry in super().list_tree(path) if not entry.path.endswith("/")]


@caught_by("delete_many_answers_for_each_file")
class BulkDeleteGivesOnlyErrors(Complete):
    def delete_many(self, files):
        return [error for error in super().delete_many(files) if error]


@caught_by("delete_many_spares_a_newer_version")
class BulkDeleteIgnoresVersions(Complete):
    def delete_many(self, files):
        return super().delete_many([replace(file, version=None) for file in files])


@caught_by("transfer_takes_only_the_given_version", operation="copy")
@caught_by("transfer_takes_only_the_given_version", operation="rename")
@caught_by("transfer_takes_only_the_given_version", operation="compose")
class TakesTheCurrentVersion(Complete):
    def content(self, file):
        return held(file.path)[1]


@caught_by("transfer_enforces_if_absent", operation="rename")
class RenameOverwrites(Complete):
    def rename(self, source, path, options):
        super().rename(source, path, CreateOptions())


@caught_by("fast_path_agrees_with_the_default", operation="rename")
class RenameLeavesItsSource(Complete):
    def rename(self, source, path, options):
        self.copy(source, path, options)


@caught_by("transfer_gives_a_new_version", operation="copy")
class CopyGivesItsSourcesStat(Complete):
    def copy(self, source, path, options):
        return replace(super().copy(source, path, options), version=source.version)


@caught_by("transfer_takes_the_attributes_in_its_options", operation="copy")
class CopyKeepsItsSourcesMetadata(Complete):
    def copy(self, source, path, options):
        return super().copy(source, path, replace(options, metadata=source.metadata))


@caught_by("compose_enforces_if_version")
class ComposeIgnoresTheVersion(Complete):
    def compose(self, parts, path, options):
        return super().compose(parts, path, replace(options, if_version=None))


@caught_by("compose_joins_in_order")
class ComposeDeletesItsTarget(Complete):
    def compose(self, parts, path, options):
        stat = super().compose(parts, path, options)
        for part in parts:
            self.delete(part.path, DeleteOptions())
        return stat


@caught_by("other_stats_agree_with_stat")
class StatVersionGivesTheCurrentOne(Complete):
    def stat_version(self, path, version):
        return self.stat(path)


@caught_by("resolve_tells_places_apart")
class ResolvesToTheDirectory(RemoteMinimal):
    def resolve(self, path):
        return path.rpartition("/")[0]


@caught_by("file_name_is_literal", names=["a b", "ab"])
class CheckNameRaisesAnotherError(RemoteMinimal):
    def check_name(self, path):
        if " " in path.rpartition("/")[2]:
            raise errors.NotFoundError("no such name")


@caught_by("fast_path_agrees_with_the_default", operation="open")
class OpenNeverTruncates(LocalDriver):
    def open(self, path, mode, *args):
        return super().open(path, mode.replace("w", "a"), *args)


@caught_by("fast_path_agrees_with_the_default", operation="mmap")
class MapPadsToAPage(LocalDriver):
    def mmap(self, path):
        return memoryview(bytes(super().mmap(path)).ljust(4096, b"\0"))


@caught_by("map_is_read_only")
class MapIsWritable(LocalDriver):
    def mmap(self, path):
        return memoryview(bytearray(super().mmap(path)))


@caught_by("link_is_described_and_deleted_as_one")
class DeleteFollowsALink(LocalDriver):
    def delete(self, path, options):
        super().delete(os.path.realpath(path), options)


@caught_by("link_is_described_and_deleted_as_one")
class LstatFollowsALink(LocalDriver):
    def lstat(self, path):
        return self.stat(path)


@caught_by("link_is_described_and_deleted_as_one")
class ResolveFollowsNoLink(LocalDriver):
    def resolve(self, path):
        return os.path.abspath(path)


@caught_by("resumed_upload_goes_on_from_its_bytes")
class SuspendPublishes(Complete):
    class resumed(Resumed):
        def suspend(self):
            super().suspend()
            self.commit()


@caught_by("resumed_upload_goes_on_from_its_bytes")
class HidesItsKeptBytes(Complete):
    class resumed(Resumed):
        def kept(self):
            return []


@caught_by("resumed_upload_goes_on_from_its_bytes")
class HoldsOnToAView(Complete):
    class resumed(Resumed):
        def write(self, data):
            self.pieces.append(data)


@caught_by("resume_needs_the_same_path_and_key")
class ResumeIgnoresTheKey(Complete):
    def resume(self, path, key, options):
        return super().resume(path, "", options)


@caught_by("resume_needs_the_same_path_and_key")
class AbortKeepsTheBytes(Complete):
    class resumed(Resumed):
        def abort(self):
            UNFINISHED[self.path] = self.key, self.pieces


@caught_by("resume_needs_the_same_path_and_key")
class ResumeIgnoresIfAbsent(Complete):
    def resume(self, path, key, options):
        return super().resume(path, key, CreateOptions())


@caught_by("rename_tree_moves_all_and_no_more")
class MovesANeighbourToo(Complete):
    def move(self, source, target):
        super().move(source[:-1], target[:-1])


@caught_by("rename_tree_moves_all_and_no_more")
class ReturnsBeforeItHasMoved(Complete):
    def move(self, source, target):
        super().move(f"{source}sub/", f"{target}sub/")


@caught_by("rename_tree_refuses_a_target_that_exists")
class MergesIntoItsTarget(Complete):
    def rename_tree(self, source, target):
        self.move(source, target)


@caught_by("body_is_received_into_the_buffer")
class FillsTheBufferOutOfOrder(Complete):
    def read(self, path, options):
        download, into = super().read(path, options), options.into
        if into is None:
            return download
        into[:] = bytes(into[9:]) + bytes(into[:9])
        return replace(download, body=[into[-9:], into[:-9]])


@caught_by("body_is_received_into_the_buffer")
class UsesTheBufferAgain(Complete):
    into = None

    def read(self, path, options):
        self.into = options.into or self.into
        return super().read(path, replace(options, into=self.into))


@caught_by("cache_identity_is_the_same_everywhere")
class IdentityOfTheDriverObject(Complete):
    def cache_identity(self):
        return vars(self).setdefault("identity", uuid.uuid4().hex)


@caught_by("cache_identity_is_the_same_everywhere")
class IdentityOfTheProcess(Complete):
    def cache_identity(self):
        return str(os.getpid())


@caught_by("cache_identity_is_the_same_everywhere")
class IdentityIsNoText(Complete):
    def cache_identity(self):
        return self.endpoint, 443


@caught_by("cache_identity_tells_stores_apart")
class IdentityIsTheScheme(Complete):
    def cache_identity(self):
        return self.context.scheme


@caught_by("description_is_text_without_secrets")
class DescribesItsSecret(Complete):
    def describe(self):
        return {"login": f"with {self.secret_key}"}


@caught_by("description_is_text_without_secrets")
class DescribesWithNumbers(Complete):
    def describe(self):
        return {"port": 443}


@caught_by("requests_are_counted")
class CountsNothing(Complete):
    def request(self, size=0):
        self.check()


@caught_by("signed_url_is_for_its_file")
class SignsEveryMethodAlike(Complete):
    def signed_url(self, path, options):
        return super().signed_url(path, replace(options, method="GET"))


@caught_by("situation", row="rmtree", situation="directory")
class SaysThatEveryDirectoryRemains(RemoteMinimal):
    def check_removed(self, path):
        raise errors.FailedPreconditionError("it is still there")


@caught_by("pipeline_gives_each_read_once")
class PipelineMixesUpItsReplies(Complete):
    class reads(complete.Pipeline):
        def receive(self, seconds):
            ended = dict(super().receive(seconds))
            return zip(ended, reversed(ended.values()), strict=True)


@caught_by("pipeline_gives_each_read_once")
class PipelineGivesAReadAgain(Complete):
    class reads(complete.Pipeline):
        def receive(self, seconds):
            return self.sent


@caught_by("pipeline_gives_each_read_once", patience=0.1)
class PipelineDropsAFailedRead(Complete):
    def pipeline(self):
        reads = super().pipeline()
        receive = reads.receive
        reads.receive = lambda seconds: [each for each in receive(seconds) if each[1].args[0] in FILES]
        return reads


@caught_by("check_access_changes_nothing")
class ChecksAccessByWriting(LocalDriver):
    def check_access(self, path):
        os.makedirs(os.path.dirname(path), exist_ok=True)


@caught_by("check_access_changes_nothing")
class AccessNeedsTheDirectory(LocalDriver):
    def check_access(self, path):
        os.stat(os.path.dirname(path))


@caught_by("buckets_are_listed_as_directories")
class BucketsAreFiles(Complete):
    def list_buckets(self, options):
        return [replace(each, is_dir=False) for each in super().list_buckets(options)]
