"""Faults in old versions and attributes."""

from contextlib import suppress
from dataclasses import replace

from tests.conformance.planted import caught_by
from tffs.errors import NotFoundError
from tffs.plugin import CreateOptions, DeleteOptions, ReadOptions, VersionOptions
from tffs_ram import RamDriver


class Keeping(RamDriver):
    """A sound driver that keeps old versions, and soft-deletes the ones that are deleted."""

    def __init__(self, context):
        super().__init__(context, versioning=True)
        self.bin = []

    def list_versions(self, path, options):
        deleted = [stat for stat, _ in self.bin if options.soft_deleted and stat.path == path]
        return [*super().list_versions(path, options), *deleted]

    def delete_version(self, path, version, options):
        found = [stat for stat in RamDriver.list_versions(self, path, VersionOptions()) if stat.version == version]
        for stat in found:
            body = RamDriver.read(self, path, ReadOptions(start=0, stop=stat.size, version=version)).body
            self.bin.append((replace(stat, soft_deleted=True, deleted_ns=1), b"".join(body)))
        super().delete_version(path, version, options)

    def undelete(self, file, options):
        upload = self.create(file.path, options)
        upload.write(dict(self.bin)[file])
        return upload.commit()


@caught_by("versions_are_listed_in_order")
class OldestVersionFirst(Keeping):
    def list_versions(self, path, options):
        return sorted(super().list_versions(path, options), key=lambda stat: (stat.path, int(stat.version)))


@caught_by("versions_are_listed_in_order")
class VersionsOfANeighbourToo(Keeping):
    def list_versions(self, path, options):
        everything = super().list_versions(path[: path.rindex("/") + 1], options)
        return [stat for stat in everything if stat.path.startswith(path)]


@caught_by("versions_are_listed_in_order")
class EveryVersionLooksLive(Keeping):
    def list_versions(self, path, options):
        return [replace(stat, deleted_ns=None) for stat in super().list_versions(path, options)]


@caught_by("versions_are_listed_in_order")
class NoVersionsIsAnError(Keeping):
    def list_versions(self, path, options):
        return super().list_versions(path, options) or [self.stat(path)]


@caught_by("listed_version_is_served")
class ReadsOnlyTheLiveVersion(Keeping):
    def read(self, path, options):
        return super().read(path, replace(options, version=None))


@caught_by("listed_version_is_served")
class CopiesOnlyTheLiveVersion(Keeping):
    def copy(self, source, path, options):
        return super().copy(self.stat(source.path), path, options)


@caught_by("delete_version_takes_that_one")
class DeletesTheLiveVersionInstead(Keeping):
    def delete_version(self, path, version, options):
        self.delete(path, DeleteOptions())


@caught_by("delete_version_takes_that_one")
class DeletesAVersionThatIsMissing(Keeping):
    def delete_version(self, path, version, options):
        with suppress(NotFoundError):
            super().delete_version(path, version, options)


@caught_by("soft_deleted_version_comes_back")
class AlwaysListsSoftDeleted(Keeping):
    def list_versions(self, path, options):
        return super().list_versions(path, VersionOptions(soft_deleted=True))


@caught_by("soft_deleted_version_comes_back")
class UndeleteOverwrites(Keeping):
    def undelete(self, file, options):
        return super().undelete(file, CreateOptions())


@caught_by("supported_attributes_come_back")
class StreamDropsAttributes(RamDriver):
    def create(self, path, options):
        return super().create(path, options if options.size is not None else replace(options, attributes={}))


@caught_by("supported_attributes_come_back")
class ModelGoesBeforeTheOptions(RamDriver):
    def create(self, path, options):
        taken = options.like.attributes if options.like else {}
        return super().create(path, replace(options, attributes={**options.attributes, **taken}))


@caught_by("update_changes_only_what_it_names")
class UpdateReplacesAllMetadata(RamDriver):
    def update_attributes(self, file, options):
        return super().update_attributes(
            file, replace(options, metadata=dict.fromkeys(file.metadata) | options.metadata)
        )


@caught_by("update_changes_only_what_it_names")
class UpdateMakesANewVersion(RamDriver):
    def update_attributes(self, file, options):
        new = super().update_attributes(file, options)
        return self.copy(new, new.path, CreateOptions(content_type=new.content_type, metadata=new.metadata))


@caught_by("update_spares_a_changed_file", meanwhile="replaced")
@caught_by("update_spares_a_changed_file", meanwhile="updated")
class UpdateTakesTheFileAsItIs(RamDriver):
    def update_attributes(self, file, options):
        return super().update_attributes(self.stat(file.path), options)
